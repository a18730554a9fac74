"""Runs the services in this process. The one place where the SDK imports them."""

from __future__ import annotations

import os
import secrets
from types import ModuleType
from typing import TYPE_CHECKING

from rootrule.client import Client
from rootrule.errors import Unavailable

if TYPE_CHECKING:
    from rootrule_service.server.roles import Running

DEFAULT_STORE = ".rootrule"


def local(store: str | os.PathLike[str] | None = None, *, author: str | None = None) -> Client:
    """Starts the services in this process, on loopback with a random token, and connects.

    `store` is a folder or a database URL. It defaults to ROOTRULE_STORE, and then to
    ".rootrule". Closing the client stops the services.
    """
    token = secrets.token_urlsafe()
    running = start(store, training_port=0, diagnosis_port=None, token=token, embedded=True)
    return Client(running.addresses["training"], token=token, author=author, on_close=running.stop)


def start(
    store: str | os.PathLike[str] | None,
    *,
    training_port: int | None,
    diagnosis_port: int | None,
    token: str | None,
    embedded: bool = False,
) -> Running:
    """Starts a service on each port that is given. Port 0 takes a free one."""
    location = os.fspath(store or os.environ.get("ROOTRULE_STORE") or DEFAULT_STORE)
    running: Running = _services().start(
        location,
        training_port=training_port,
        diagnosis_port=diagnosis_port,
        token=token,
        embedded=embedded,
    )
    return running


def _services() -> ModuleType:
    try:
        from rootrule_service.server import roles
    except ModuleNotFoundError as error:
        if error.name != "rootrule_service":
            raise
        raise Unavailable(
            "Only the Rootrule client is installed. Connect to a server (connect(), or --server), "
            "or replace rootrule-client with the full rootrule package."
        ) from None
    return roles
