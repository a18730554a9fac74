"""The options that say where the rules are, which every command takes."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any

import typer

import rootrule

_PANEL = "Where the rules are"

StoreOption = Annotated[
    str | None,
    typer.Option(
        help="The embedded store: a folder or a database URL. ROOTRULE_STORE, or else .rootrule.",
        rich_help_panel=_PANEL,
    ),
]
ServerOption = Annotated[
    str | None,
    typer.Option(
        help="HOST:PORT of a server to use instead, or ROOTRULE_SERVER. "
        "Its token is read from ROOTRULE_TOKEN.",
        rich_help_panel=_PANEL,
    ),
]
_DiagnosisServerOption = Annotated[
    str | None,
    typer.Option(
        help="HOST:PORT of the diagnosis service if it runs apart, or ROOTRULE_DIAGNOSIS_SERVER.",
        rich_help_panel=_PANEL,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
TargetOption = Annotated[str, typer.Option(help="The column to predict.")]
RefArgument = Annotated[str, typer.Argument(help="NAME, NAME@VERSION or NAME@ALIAS.")]
DataArgument = Annotated[
    str,
    typer.Argument(
        help="A CSV, Excel, Parquet or JSON Lines file; - for standard input; or a database's URL."
    ),
]


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the connection options, and a client as its first argument."""

    def run(
        *,
        context: typer.Context,
        store: StoreOption = None,
        server: ServerOption = None,
        diagnosis_server: _DiagnosisServerOption = None,
        **arguments: Any,
    ) -> None:
        store, server = store or context.obj["store"], server or context.obj["server"]
        with _client(store, server, diagnosis_server) as client:
            command(client, **arguments)

    _, *own = inspect.signature(command).parameters.values()
    *shared, _ = inspect.signature(run).parameters.values()
    return with_parameters(run, command, [*own, *shared])


def with_parameters(
    run: Callable[..., None], command: Callable[..., None], parameters: list[inspect.Parameter]
) -> Callable[..., None]:
    """Has Typer see `run` as the command, with these parameters."""
    functools.update_wrapper(run, command, assigned=("__name__", "__doc__"))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _client(store: str | None, server: str | None, diagnosis: str | None) -> "rootrule.Client":
    """An option beats the environment, so --store is never silently passed over."""
    if store and (server or diagnosis):
        raise rootrule.InvalidInput("Give --store or --server, not both.")
    if not (store or server or diagnosis):
        server = os.environ.get("ROOTRULE_SERVER")
        diagnosis = os.environ.get("ROOTRULE_DIAGNOSIS_SERVER")
    if server or diagnosis:
        tls = os.environ.get("ROOTRULE_TLS") or None
        return rootrule.connect(
            server,
            diagnosis=diagnosis,
            token=os.environ.get("ROOTRULE_TOKEN"),
            tls={"on": True, "off": False}.get(str(tls), tls),
            certificate=os.environ.get("ROOTRULE_CERTIFICATE"),
            key=os.environ.get("ROOTRULE_KEY"),
        )
    return rootrule.local(store)
