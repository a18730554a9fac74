"""`rootrule serve`."""

import logging
import os
import signal
import time
from enum import StrEnum
from typing import Annotated

import typer

from rootrule.cli.connection import StoreOption
from rootrule.cli.output import say


class Role(StrEnum):
    TRAINING = "training"
    DIAGNOSIS = "diagnosis"


_Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")]


def serve(
    context: typer.Context,
    role: Annotated[Role | None, typer.Argument(help="Both, when left out.")] = None,
    training_port: _Port = 50051,
    diagnosis_port: _Port = 50052,
    store: StoreOption = None,
) -> None:
    """Run the services on loopback, until stopped. With ROOTRULE_TOKEN set, callers need it."""
    from rootrule.embedded import start

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    running = start(
        store or context.obj["store"],
        training_port=None if role is Role.DIAGNOSIS else training_port,
        diagnosis_port=None if role is Role.TRAINING else diagnosis_port,
        token=os.environ.get("ROOTRULE_TOKEN"),
    )
    try:
        for name, address in running.addresses.items():
            say(f"The {name} service is listening on {address}")
        while True:
            time.sleep(1)
    except KeyboardInterrupt:
        running.stop()
