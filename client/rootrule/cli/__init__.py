"""The `rootrule` command. It does everything through the SDK."""

import gc
import os
import sys
from typing import Annotated

import typer

from rootrule import Error, __version__
from rootrule.cli import (
    causes,
    connection,
    demo,
    learning,
    mining,
    patterns,
    rules,
    serve,
    studying,
    using,
)
from rootrule.cli.output import print_error

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    *(demo.demo, studying.profile, studying.screen, learning.train, learning.merge, causes.causes),
    *(using.diagnose, using.evaluate, using.describe),
):
    app.command()(command)
app.command(context_settings=serve.CONTEXT)(serve.serve)
app.add_typer(patterns.app, name="learn")
app.add_typer(mining.app, name="mine")
app.add_typer(rules.app, name="rules")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rootrule {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    store: connection.StoreOption = None,
    server: connection.ServerOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release.")
    ] = False,
) -> None:
    """Learn a few readable rules from fault records, and diagnose new records with them."""
    context.obj = {"store": store, "server": server}


def main() -> None:
    # gRPC's own log would repeat, less clearly, what the errors say.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Otherwise the collector slows a short command, by going over the imports again and again.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="rootrule")
    except Error as error:
        print_error(error)
        sys.exit(1)
    finally:
        # And again at exit.
        gc.freeze()
