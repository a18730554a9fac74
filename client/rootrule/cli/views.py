"""Rule sets, scores and answers as the terminal shows them."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer

from rootrule import Rule, RuleSet, Scores
from rootrule.cli.output import print_lines, print_notes, print_table, say
from rootrule.errors import counted
from rootrule.evaluation import AnyScores
from rootrule.rules import AnyRule, outcome_text, plain

LimitOption = Annotated[int, typer.Option(min=0, help="The most rows to print; 0 for all.")]
DEFAULT_LIMIT = 30


def percent(share: float | None) -> str:
    """Never rounds up to certainty."""
    if share is None or share != share:
        return ""
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def print_rule_set(rule_set: RuleSet, limit: int, drawn: bool = False) -> None:
    provenance = rule_set.provenance
    assert provenance is not None
    origin = f" of {provenance.source}" if provenance.source else ""
    if provenance.parents:
        sets = counted(len(rule_set.sources), "training set")
        origin = f" in {sets}, merging {', '.join(provenance.parents)}"
    say(
        f"{rule_set.ref}: {counted(len(rule_set.rules), 'rule')} for "
        f"{plain(rule_set.schema.target.name)}, by {provenance.options.method} from "
        f"{counted(provenance.rows, 'row')}{origin}",
        "bold",
    )
    if drawn and rule_set.tree:
        say()
        print_lines(rule_set.draw().split("\n"))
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


def print_rules(rules: Sequence[AnyRule], limit: int) -> None:
    """When there are too many, the widest of each class in turn, still in their order."""
    taken = Counter[str]()
    turn = {}
    for at in sorted(range(len(rules)), key=lambda at: -rules[at].covered):
        outcome = rule.outcome if isinstance(rule := rules[at], Rule) else ""
        turn[at] = taken[outcome]
        taken[outcome] += 1
    widest = sorted(sorted(turn, key=turn.__getitem__)[: limit or None])
    for_classes = ["Then", "Right>", "Of>", "Conf.>", "Lift>"]
    headers = (
        for_classes if isinstance(rules[0], Rule) else ["Then>", "Rows>", "Spread>", "Effect>"]
    )
    print_table(["#>", "If", *headers], ((at + 1, *_cells(rules[at])) for at in widest))
    if len(widest) < len(rules):
        say(f"These are {limit} of {len(rules):,}, each outcome's widest. --limit 0 prints all.")


def evidence(rule: AnyRule) -> str:
    if isinstance(rule, Rule):
        return f"{rule.tp} of {rule.covered}"
    return f"{outcome_text(rule.mean)} over {rule.covered}"


def print_scores(title: str, rows: Sequence[tuple[str, AnyScores]]) -> None:
    for_classes = ["Accuracy>", "Base rate>", "Balanced>"]
    headers = for_classes if isinstance(rows[0][1], Scores) else ["RMSE>", "By the mean>", "R²>"]
    print_table([title, "Rows>", *headers], ((name, s.rows, *_figures(s)) for name, s in rows))


def _cells(rule: AnyRule) -> tuple[object, ...]:
    if isinstance(rule, Rule):
        shares = percent(rule.confidence), f"{rule.lift:.1f}"
        return rule.premise, rule.outcome, rule.tp, rule.covered, *shares
    figures = f"{rule.deviation:.3g}", f"{rule.effect:+.3g}"
    return rule.premise, outcome_text(rule.outcome), rule.covered, *figures


def _figures(scores: AnyScores) -> list[str]:
    if isinstance(scores, Scores):
        return [f"{x:.1%}" for x in (scores.accuracy, scores.base_rate, scores.balanced_accuracy)]
    return [f"{scores.rmse:.4g}", f"{scores.base_rmse:.4g}", f"{scores.r_squared:.2f}"]
