"""`rootrule causes`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rootrule
from rootrule.cli.connection import JsonOption, connected
from rootrule.cli.files import reads_files
from rootrule.cli.learning import NameOption, ReportOption, RequestIdOption, say_if_live
from rootrule.cli.output import print_json, print_notes, print_table, progress_bar, say
from rootrule.cli.views import DEFAULT_LIMIT, print_rule_set
from rootrule.errors import counted, listed

_Column = Annotated[str, typer.Option(help="Its column.")]


@reads_files
@connected
def causes(
    client: "rootrule.Client",
    history: Annotated[str, typer.Argument(help="A row per visit: lot, step, tool and time.")],
    outcomes: Annotated[str, typer.Argument(help="A row per lot or wafer.")],
    target: Annotated[str, typer.Option(help="The column of results.")],
    name: NameOption,
    bad: Annotated[str | None, typer.Option(help="low (the default), high, or a label.")] = None,
    lot: _Column = "lot",
    step: _Column = "step",
    tool: _Column = "tool",
    time: Annotated[str, typer.Option(help='Its column, or "" for none.')] = "time",
    parent: Annotated[str | None, typer.Option(help="The column of a split lot's parent.")] = None,
    adjust_for: Annotated[
        list[str] | None, typer.Option(help='A column to allow for, or "" for none.')
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
    timezone: Annotated[str | None, typer.Option(help="The zone of times that state none.")] = None,
    classic: Annotated[
        bool, typer.Option("--classic", help="Instead: Kruskal-Wallis, a tree and rules.")
    ] = False,
    report: ReportOption = None,
    request_id: RequestIdOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find which tool, at which step and on which days, made lots bad."""
    options: dict[str, Any] = {"target": target, "name": name, "bad": bad, "parent": parent}
    options |= {"lot": lot, "step": step, "tool": tool, "time": time, "timezone": timezone}
    if classic:
        _classic(client, client.classic_study(history, outcomes, **options), report, as_json)
        return
    options |= {"adjust_for": adjust_for and [*filter(None, adjust_for)], "ignore": ignore or ()}
    with progress_bar() as show:
        study = client.find_causes(
            history, outcomes, request_id=request_id, on_progress=show, **options
        )
    if report:
        client.report(study.rule_set.ref, report)
    if as_json:
        print_json(study.to_dict())
        return
    print_study(study)
    say_if_live(client, study.rule_set.ref)
    if report:
        say(f"The report is {report}.")


def print_study(study: rootrule.CauseStudy) -> None:
    found = counted(len(study.causes), "cause") if study.causes else "no significant cause"
    say(
        f"{study.rule_set.ref}: {found} of {study.rule_set.schema.target.name} being {study.bad}",
        "bold",
    )
    for title, rows in (("Cause", study.causes), ("Unproven suspect", study.suspects)):
        if rows:
            say()
            headers = [title, "Lots>", "Effect>", "p>", "A fix gives>", "To hold>"]
            print_table(headers, map(_cells, rows))
    for cause in study.causes:
        if cause.hold:
            say(f"Hold, for {cause.text}: {listed(cause.hold)}. --json lists all.")
    say()
    print_notes(study.notes)


def _cells(cause: rootrule.Cause) -> list[object]:
    figures = f"{cause.effect:+.3g} ± {cause.margin:.2g}", f"{cause.p_value:.1g}"
    return [cause.text, len(cause.lots), *figures, f"{cause.recoverable:+.2g}", len(cause.hold)]


def _classic(client: "rootrule.Client", study: Any, report: Path | None, as_json: bool) -> None:
    stored = {name: each for name, each in (("tree", study.tree), ("rules", study.rules)) if each}
    if report and study.tree:
        client.report(study.tree.ref, report)
    if as_json:
        steps = study.screening[["column", "p_value", "q_value"]].fillna(1).to_dict("records")
        print_json({"screening": steps} | {name: each.to_dict() for name, each in stored.items()})
        return
    rows = study.screening.head(10).itertuples()
    print_table(
        ["Step", "p>", "q>"], ((r.column, f"{r.p_value:.1g}", f"{r.q_value:.1g}") for r in rows)
    )
    for rule_set in stored.values():
        say()
        print_rule_set(rule_set, DEFAULT_LIMIT)
    if not stored:
        say("No step is significant, so nothing was stored.")
