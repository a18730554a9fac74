"""Makes a new version of a rule set whose rules a person has vetoed or added to."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from rootrule._version import __version__
from rootrule.errors import InvalidInput, counted, listed
from rootrule.evaluation import Evaluation, NumericEvaluation
from rootrule.rule_set import Combiner, RuleSet
from rootrule.rules import AnyRule, Rule
from rootrule_service.data.columns import RawTable
from rootrule_service.data.hashing import fingerprint
from rootrule_service.data.summary import Summary
from rootrule_service.data.target import normal_class
from rootrule_service.learn.summarising import summary_of_rows
from rootrule_service.learn.validation import figures
from rootrule_service.match.matcher import Matcher
from rootrule_service.match.scoring import Tally
from rootrule_service.progress import Progress


def edited(
    original: RuleSet,
    kept: list[int],
    manual: list[AnyRule],
    data: pa.Table | None,
    file: str,
    progress: Progress,
) -> tuple[RuleSet, Summary | None]:
    """`kept` has the positions of the learned rules that stay. `manual` are in their order."""
    assert original.provenance is not None
    provenance = replace(original.provenance, parents=[original.ref], release=__version__)
    rule_set = replace(_without_vetoed(original, kept), provenance=provenance, ref="")
    rule_set = rule_set.with_rules_at(kept, manual)
    before, after = ({rule.id for rule in each.rules} for each in (original, rule_set))
    if rule_set.rules != original.rules:
        vetoed, added = counted(len(before - after), "rule"), len(after - before)
        note = (
            f"Edited from {original.ref}: {vetoed} vetoed and {added:,} added. Its estimates and "
            "notes no longer apply."
        )
        rule_set = replace(rule_set, cross_validation=None, later_period=None, notes=[note])
    if data is not None:
        return _measured(rule_set, RawTable(data), file, progress.part(0, 1, "Measuring"))
    if unmeasured := [rule.text for rule in manual if rule.id not in before]:
        note = f"Warning: {listed(unmeasured)} has not been measured. Import again with data."
        rule_set = replace(rule_set, notes=[*rule_set.notes, note])
    return rule_set, None


def _without_vetoed(rule_set: RuleSet, kept: list[int]) -> RuleSet:
    """Clears what the vetoed rules leave behind. The rules themselves are still listed."""
    if len(kept) == len(rule_set.learned.rules):
        return rule_set
    staying = {None, *kept}
    tree = [
        node
        if node.rule in staying
        else node._replace(evidence=tuple(e._replace(is_leaf=False) for e in node.evidence))
        for node in rule_set.tree
    ]
    # Their rows go to other rules, which until measured claim only their confidence bound.
    return replace(rule_set, tree=tree, decided=[[0, 0] for _ in kept if rule_set.decided])


def _measured(
    rule_set: RuleSet, table: RawTable, file: str, progress: Progress
) -> tuple[RuleSet, Summary]:
    assert rule_set.provenance is not None
    target = rule_set.schema.target
    if absent := [column.name for column in rule_set.fields if not table.find(column.name)]:
        raise InvalidInput(f"The table lacks {listed(absent)}, so the rules cannot be measured.")
    tally = Tally.of(table, target)
    result = tally.evaluate(Matcher(replace(rule_set, doubt=0)), progress.part(0, 0.4))
    mark = fingerprint(table, target.name)
    provenance = replace(rule_set.provenance, source=file, rows=result.rows, fingerprint=mark)
    rule_set = replace(
        rule_set,
        rules=list(result.rules),
        provenance=provenance,
        doubt=max(rule_set.doubt, tally.best_doubt()),
        notes=_findings(result, rule_set) + rule_set.notes + result.notes,
    )
    if rule_set.combiner is Combiner.BEST_RULE:
        rule_set = _with_decided(rule_set, table, progress.part(0.4, 0.7))

    normal = None
    if isinstance(result, Evaluation):
        sizes = np.array([each.tp + each.fn for each in result.by_class.values()])
        at = normal_class(result.classes, sizes)
        normal = None if at is None else result.classes[at]
    columns, matcher = [column.name for column in rule_set.fields], Matcher(rule_set)
    part = progress.part(0.7, 1)
    return rule_set, summary_of_rows(matcher, table, tally.known, normal, columns, part)


def _findings(result: Evaluation | NumericEvaluation, rule_set: RuleSet) -> list[str]:
    notes = [
        f"The rules were counted again on {counted(result.rows, 'row')}, where they give "
        f"{figures(result)}. That flatters them if they were learned from those rows."
    ]
    for rule in result.rules[: len(rule_set.manual_rules)]:
        if not rule.covered:
            notes.append(f"Warning: no row meets the manual rule {rule.text}.")
        elif isinstance(rule, Rule) and (rule.lift <= 1 or rule.confidence < 0.5):
            notes.append(
                f"Warning: the manual rule {rule.text} is right on only {rule.tp:,} of "
                f"{counted(rule.covered, 'row')} (lift {rule.lift:.1f}), and yet decides them all."
            )
    return notes


def _with_decided(rule_set: RuleSet, table: RawTable, progress: Progress) -> RuleSet:
    matcher, classes = Matcher(rule_set), rule_set.schema.target.values
    tally = Tally.of(table, rule_set.schema.target)
    decided, uncovered = np.zeros((len(rule_set.rules) + 1, 2), np.int64), np.zeros(len(classes))
    for rows, answers in tally.answers(matcher, tally.known, progress):
        deciding, truth = answers.deciding_rules(), tally.truth[rows]
        np.add.at(decided, (deciding, (answers.outcome != truth).astype(np.int64)), 1)
        np.add.at(uncovered, truth[(deciding < 0) & (truth < len(classes))], 1)
    default = uncovered.tolist() if uncovered.any() else rule_set.default
    learned = decided[len(rule_set.manual_rules) : -1].tolist()
    return replace(rule_set, decided=learned, default=default)
