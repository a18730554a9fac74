"""Rule sets, scores and answers as the terminal shows them."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer

from rootrule import Rule, RuleSet, Scores
from rootrule.cli.output import print_notes, print_table, say
from rootrule.errors import counted
from rootrule.rules import plain

LimitOption = Annotated[int, typer.Option(min=0, help="The most rows to print; 0 for all.")]
DEFAULT_LIMIT = 30


def print_rule_set(rule_set: RuleSet, limit: int) -> None:
    provenance = rule_set.provenance
    assert provenance is not None
    source = f" of {provenance.source}" if provenance.source else ""
    say(
        f"{rule_set.ref}: {counted(len(rule_set.rules), 'rule')} for "
        f"{plain(rule_set.schema.target.name)}, by {provenance.options.method} from "
        f"{counted(provenance.rows, 'row')}{source}",
        "bold",
    )
    if rule_set.rules:
        say()
        say("Counted on the training rows:")
        print_rules(rule_set.rules, limit)

    estimates = []
    if folded := rule_set.cross_validation:
        estimates.append(("Cross-validated", folded))
    if later := rule_set.later_period:
        estimates.append((f"Later period ({plain(later.column)} from {later.start})", later.scores))
    if estimates:
        say()
        print_scores("Estimated on unseen rows", estimates)
    if rule_set.notes:
        say()
        print_notes(rule_set.notes)


def print_rules(rules: Sequence[Rule], limit: int) -> None:
    """When there are too many, the widest of each outcome in turn, still in their order."""
    taken = Counter[str]()
    turn = {}
    for at in sorted(range(len(rules)), key=lambda at: -rules[at].tp):
        turn[at] = taken[rules[at].outcome]
        taken[rules[at].outcome] += 1
    widest = sorted(turn, key=turn.__getitem__)[: limit or None]
    print_table(
        ["#>", "If", "Then", "Right>", "Of>", "Conf.>", "Lift>"],
        (
            (at + 1, r.premise, r.outcome, r.tp, r.covered, f"{r.confidence:.0%}", f"{r.lift:.1f}")
            for at in sorted(widest)
            for r in [rules[at]]
        ),
    )
    if len(widest) < len(rules):
        say(f"These are {limit} of {len(rules):,}, each outcome's widest. --limit 0 prints all.")


def print_scores(title: str, rows: Sequence[tuple[str, Scores]]) -> None:
    print_table(
        [title, "Rows>", "Accuracy>", "Base rate>", "Balanced>"],
        (
            (name, s.rows, *(f"{x:.1%}" for x in (s.accuracy, s.base_rate, s.balanced_accuracy)))
            for name, s in rows
        ),
    )
