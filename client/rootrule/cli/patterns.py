"""`rootrule learn ...`, and `rootrule mine sequences`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

import typer

import rootrule
from rootrule.cli import mining
from rootrule.cli.connection import DataArgument, JsonOption, TargetOption, connected
from rootrule.cli.files import reads_files
from rootrule.cli.learning import NameOption, ReportOption, print_stored
from rootrule.cli.options import pairs, takes
from rootrule.cli.output import print_frame_as_json, progress_bar
from rootrule.cli.views import DEFAULT_LIMIT, LimitOption

app = typer.Typer(
    help="Learn from sequences, traces, graphs or related tables.", no_args_is_help=True
)

_Column = Annotated[str, typer.Option(help="Its column.")]
_Duration = Annotated[str | None, typer.Option(help="Such as 10min, or a number.")]
_Length = Annotated[int | None, typer.Option(help="The most events, edges or literals.")]
_Beam = Annotated[int | None, typer.Option(help="How many lines of search go on at once.")]
_Support = Annotated[float | None, typer.Option(help="A share of the records.")]
_Taxonomy = Annotated[str | None, typer.Option(help="A file with a column per level of event.")]


class _Learning(TypedDict, total=False):
    method: str
    max_conditions: int
    max_rules: int
    max_depth: int
    ignore: Sequence[str]
    types: dict[str, str]
    timezone: str
    group: str
    folds: int


def _command(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return lambda command: app.command(name)(reads_files(connected(takes(_Learning)(command))))


@mining.app.command("sequences")
@reads_files
@connected
def mine_sequences(
    client: "rootrule.Client",
    events: DataArgument,
    min_support: Annotated[float, typer.Option(help="A share of the ids, such as 0.01.")],
    id: _Column = "id",
    time: _Column = "time",
    event: _Column = "event",
    max_gap: _Duration = None,
    max_span: _Duration = None,
    max_length: _Length = None,
    maximal: Annotated[
        bool, typer.Option("--maximal", help="Only those in no longer one.")
    ] = False,
    taxonomy: _Taxonomy = None,
    limit: LimitOption = DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List the events that often come one after another."""
    with progress_bar() as show:
        found = client.sequences(
            events,
            id=id,
            time=time,
            event=event,
            min_support=min_support,
            max_gap=max_gap,
            max_span=max_span,
            max_length=max_length,
            maximal=maximal,
            taxonomy=taxonomy,
            on_progress=show,
        )
    if as_json:
        print_frame_as_json(found)
        return
    first = found.head(limit or len(found)).itertuples(index=False)
    rows = [
        (" then ".join(map(" with ".join, p)), count, f"{share:.2%}") for p, count, share in first
    ]
    mining.print_found(["Pattern", "Ids>", "Support>"], rows, found, "patterns")


@_command("sequences")
def sequences(
    client: "rootrule.Client",
    events: DataArgument,
    name: NameOption,
    outcomes: Annotated[str | None, typer.Argument(help="With the id, target and time.")] = None,
    target: Annotated[str | None, typer.Option(help="The outcomes' column to predict.")] = None,
    precedes: Annotated[
        list[str] | None, typer.Option(help="Instead, an event to foresee.")
    ] = None,
    id: _Column = "id",
    time: _Column = "time",
    event: _Column = "event",
    within: _Duration = None,
    max_gap: _Duration = None,
    max_span: _Duration = None,
    max_length: _Length = None,
    min_support: _Support = None,
    taxonomy: _Taxonomy = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Learn which events come before an outcome."""
    options |= {
        "id": id,
        "time": time,
        "event": event,
        "within": within,
        "precedes": precedes or (),
    }
    options |= {"max_gap": max_gap, "max_span": max_span, "max_length": max_length}
    options |= {"min_support": min_support, "taxonomy": taxonomy, "target": target, "name": name}
    _learn(client, client.train_sequences, [events, outcomes], options, report, as_json)


@_command("traces")
def traces(
    client: "rootrule.Client",
    samples: DataArgument,
    target: TargetOption,
    name: NameOption,
    time: _Column = "time",
    run: Annotated[str | None, typer.Option(help="The column of each sample's run.")] = None,
    max_delay: _Duration = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Learn which signals are high, low, rising or falling before an anomaly."""
    options |= {"time": time, "run": run, "max_delay": max_delay, "target": target, "name": name}
    _learn(client, client.train_traces, [samples], options, report, as_json)


@_command("graphs")
def graphs(
    client: "rootrule.Client",
    graphs: DataArgument,
    nodes: DataArgument,
    edges: DataArgument,
    target: TargetOption,
    name: NameOption,
    graph: _Column = "graph",
    node: _Column = "node",
    ends: Annotated[tuple[str, str], typer.Option(help="Their columns.")] = ("source", "target"),
    label: _Column = "label",
    directed: Annotated[bool, typer.Option("--directed")] = False,
    chunk_by: Annotated[str | None, typer.Option(help="frequency or information.")] = None,
    beam: _Beam = None,
    max_length: _Length = None,
    min_support: _Support = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Learn which subgraphs go with an outcome."""
    options |= {"graph": graph, "node": node, "ends": ends, "label": label, "directed": directed}
    options |= {"chunk_by": chunk_by, "beam": beam, "max_length": max_length}
    options |= {"min_support": min_support, "target": target, "name": name}
    _learn(client, client.train_graphs, [graphs, nodes, edges], options, report, as_json)


@_command("relations")
def relations(
    client: "rootrule.Client",
    records: DataArgument,
    target: TargetOption,
    name: NameOption,
    related: Annotated[list[str], typer.Option(help="NAME=FILE of a table.")],
    key: Annotated[list[str], typer.Option(help="Such as steps.lot=lot.")],
    beam: _Beam = None,
    max_length: _Length = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Learn clauses over several tables."""
    options |= {"keys": key, "beam": beam, "max_length": max_length, "target": target, "name": name}
    _learn(client, client.train_relations, [records, pairs(related)], options, report, as_json)


def _learn(
    client: "rootrule.Client",
    train: Callable[..., rootrule.RuleSet],
    tables: list[Any],
    options: dict[str, Any],
    report: Path | None,
    as_json: bool,
) -> None:
    with progress_bar() as show:
        rule_set = train(*tables, on_progress=show, **options)
    print_stored(client, rule_set, DEFAULT_LIMIT, as_json, report)
