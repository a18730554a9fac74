"""`rootrule rules ...`: the store's commands."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

import rootrule
from rootrule.cli import exchange
from rootrule.cli.connection import JsonOption, RefArgument, connected
from rootrule.cli.files import reads_files
from rootrule.cli.output import print_json, print_table, say
from rootrule.cli.views import DEFAULT_LIMIT, LimitOption, evidence, print_rule_set, print_rules

app = typer.Typer(help="Look at stored rules, and choose which are live.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(help="The rule set's name.")]
_IfVersion = Annotated[
    int | None, typer.Option(help="Only if the alias names this version now; 0 for none.")
]
_Alias = Annotated[str, typer.Option(help="The alias to move.")]


@app.command("list")
@connected
def list_(
    client: "rootrule.Client",
    name: Annotated[str | None, typer.Argument(help="List this name's versions.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the rule sets, or the versions of one."""
    if name:
        _print_versions(client.versions(name), as_json)
        return
    names = client.list()
    if as_json:
        print_json([asdict(info) for info in names])
    elif names:
        print_table(["Name", "Versions>", "Live"], ((n.name, n.latest, _live(n)) for n in names))
    else:
        say("The store is empty. `rootrule train` adds to it.")


@app.command()
@connected
def show(
    client: "rootrule.Client",
    ref: RefArgument,
    limit: LimitOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Print a version's tree, rules, estimates and notes."""
    rule_set = client.get(ref)
    if as_json:
        print_json(rule_set.to_dict())
    else:
        print_rule_set(rule_set, limit, drawn=True)


@app.command()
@connected
def diff(
    client: "rootrule.Client",
    old: RefArgument,
    new: RefArgument,
    limit: LimitOption = DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """Compare two versions, rule by rule."""
    changes = client.diff(old, new)
    if as_json:
        print_json(changes.to_dict())
        return
    say(
        f"From {changes.old} to {changes.new}: {len(changes.added):,} added, "
        f"{len(changes.removed):,} removed, {len(changes.changed):,} with other counts.",
        "bold",
    )
    for sentence in changes.breaking:
        say(sentence, "yellow")
    for title, rules in (("Added:", changes.added), ("Removed:", changes.removed)):
        if rules:
            say()
            say(title)
            print_rules(rules, limit)
    if changes.changed:
        say()
        print_table(
            ["With other counts", "Before>", "After>"],
            (
                (after.text, evidence(before), evidence(after))
                for before, after in changes.changed[: limit or None]
            ),
        )


@app.command()
@reads_files
@connected
def promote(
    client: "rootrule.Client",
    ref: RefArgument,
    alias: _Alias = "production",
    force: Annotated[
        bool, typer.Option("--force", help="Even if it needs new fields or has another target.")
    ] = False,
    if_version: _IfVersion = None,
    no_worse_on: Annotated[
        str | None, typer.Option(help="Only if it does as well as the live version on this file.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a version live."""
    event = client.promote(
        ref, alias=alias, force=force, if_version=if_version, no_worse_on=no_worse_on
    )
    _print_move(event, as_json)


@app.command()
@connected
def rollback(
    client: "rootrule.Client",
    name: _Name,
    alias: _Alias = "production",
    if_version: _IfVersion = None,
    as_json: JsonOption = False,
) -> None:
    """Undo the latest promotion."""
    _print_move(client.rollback(name, alias=alias, if_version=if_version), as_json)


@app.command()
@connected
def retire(client: "rootrule.Client", name: _Name, as_json: JsonOption = False) -> None:
    """Stop serving a name, and keep its versions."""
    client.retire(name)
    if as_json:
        print_json({"name": name, "retired": True})
    else:
        say(f"{name} is retired. Promoting a version serves it again.")


@app.command()
@connected
def history(
    client: "rootrule.Client",
    name: _Name,
    at: Annotated[
        str | None, typer.Option(help='Only what was live then, such as "2026-03-01 14:30".')
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Tell who stored and promoted what, and when."""
    events = client.history(name, at=at)
    if as_json:
        print_json([asdict(event) | {"ref": event.ref} for event in events])
    elif events:
        print_table(
            ["Time", "Who", "Action", "Alias", "Version>", "Before>"],
            ((_local(e.time), e.author, e.action, e.alias, e.version, e.previous) for e in events),
        )
    else:
        say(f"No version of {name} was live then.")


app.command()(exchange.report)
app.command()(exchange.export)
app.command("import")(exchange.import_)


def _print_versions(versions: list[rootrule.VersionInfo], as_json: bool) -> None:
    if as_json:
        print_json([asdict(info) | {"ref": info.ref} for info in versions])
        return
    print_table(
        ["Version", "Aliases", "Stored", "By", "Method", "Rules>", "Cross-validated (base rate)>"],
        (
            (
                *(v.ref, ", ".join(v.aliases), _local(v.created_at), v.author, v.method),
                v.rule_count,
                _estimate(v),
            )
            for v in versions
        ),
    )


def _estimate(version: rootrule.VersionInfo) -> str:
    if version.r_squared is not None:
        return f"R² {version.r_squared:.2f}"
    return "" if version.accuracy is None else f"{version.accuracy:.1%} ({version.base_rate:.1%})"


def _print_move(event: rootrule.Event, as_json: bool) -> None:
    if as_json:
        print_json(asdict(event) | {"ref": event.ref})
    else:
        say(f"{event.name}@{event.alias} is {event.ref}.")


def _live(info: rootrule.NameInfo) -> str:
    aliases = (f"{alias} = {version}" for alias, version in info.aliases.items())
    return "retired" if info.retired else ", ".join(aliases)


def _local(time: datetime) -> str:
    return time.astimezone().isoformat(" ", "seconds")
