"""`rootrule train`."""

from typing import Annotated, Any

import typer

import rootrule
from rootrule.cli.connection import DataArgument, JsonOption, connected
from rootrule.cli.output import print_json, progress_bar, say
from rootrule.cli.views import DEFAULT_LIMIT, LimitOption, print_rule_set
from rootrule.errors import shown
from rootrule.options import Options


def _in_panel(panel: str) -> Any:
    return lambda help, *names, **more: typer.Option(
        *names, help=help, rich_help_panel=panel, show_default=False, **more
    )


_columns, _estimate = _in_panel("Columns"), _in_panel("Estimate")
_tree, _mining = _in_panel("Trees"), _in_panel("Association rules")
_Names = list[str] | None


@connected
def train(
    client: "rootrule.Client",
    data: DataArgument,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    name: Annotated[str, typer.Option(help="The name to store the rules under.")],
    method: Annotated[str | None, typer.Option(help="c45 (the default) or association.")] = None,
    request_id: Annotated[
        str | None, typer.Option(help="Repeating an id gives the first result.")
    ] = None,
    ignore: Annotated[_Names, _columns("A column to leave out. Repeat for more.")] = None,
    keep: Annotated[_Names, _columns("A column to use although it is id-like or a time.")] = None,
    types: Annotated[
        _Names, _columns("COLUMN=category, ordered, number or timestamp.", "--type", "--types")
    ] = None,
    order: Annotated[_Names, _columns("COLUMN=LOWEST,NEXT,... for an ordered column.")] = None,
    case_sensitive: Annotated[_Names, _columns("A column in which letter case counts.")] = None,
    timezone: Annotated[str | None, _columns("The zone of times that state none.")] = None,
    folds: Annotated[int | None, _estimate("Cross-validation folds: 5, or 0 to skip.")] = None,
    group: Annotated[str | None, _estimate("A column, such as the lot, never split.")] = None,
    time: Annotated[str | None, _estimate("The column that orders the rows.")] = None,
    max_depth: Annotated[int | None, _tree("The most tests from root to leaf.")] = None,
    min_leaf: Annotated[int | None, _tree("The fewest rows in a leaf.")] = None,
    prune: Annotated[bool | None, _tree("Whether to prune. On by default.")] = None,
    min_support: Annotated[float | None, _mining("A share of all rows, such as 0.01.")] = None,
    min_confidence: Annotated[float | None, _mining("0.5 by default.")] = None,
    min_lift: Annotated[float | None, _mining("Keep rules with a lift above this.")] = None,
    max_false_positive_rate: Annotated[float | None, _mining("Keep rules below this.")] = None,
    max_conditions: Annotated[int | None, _mining("4 by default.")] = None,
    max_rules: Annotated[int | None, _mining("1,000 by default.")] = None,
    keep_all: Annotated[bool | None, _mining("No filter but thresholds.", "--keep-all")] = None,
    limit: LimitOption = DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """Learn rules from a file, and store them as a new version."""
    given = locals()
    options: Any = {option: given[option] for option in Options.__annotations__}
    options["types"] = _pairs(types, "--type")
    options["order"] = {key: text.split(",") for key, text in _pairs(order, "--order").items()}
    with progress_bar() as show:
        rule_set = client.train(
            data, target=target, name=name, request_id=request_id, on_progress=show, **options
        )
    print_stored(client, rule_set, limit, as_json)


def print_stored(
    client: "rootrule.Client", rule_set: rootrule.RuleSet, limit: int, as_json: bool
) -> None:
    if as_json:
        print_json(rule_set.to_dict())
        return
    print_rule_set(rule_set, limit)
    ref = rule_set.ref
    stored = next(each for each in client.versions(ref.partition("@")[0]) if each.ref == ref)
    say()
    if "production" in stored.aliases:
        say(f"{ref} is live.")
    else:
        say(f"{ref} is stored, but not live. To serve it: rootrule rules promote {ref}")


def _pairs(texts: list[str] | None, option: str) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise rootrule.InvalidInput(f"{option} takes COLUMN=..., and {shown(text)} has no '='.")
    return dict(text.split("=", 1) for text in texts or ())
