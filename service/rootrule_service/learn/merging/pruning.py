"""Removes the options of a merged tree that don't help on validation data."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from rootrule.errors import counted
from rootrule.evaluation import Evaluation, NumericEvaluation
from rootrule.rule_set import RuleSet
from rootrule_service.data.columns import RawTable
from rootrule_service.learn.merging.graft import Branches, Fork
from rootrule_service.learn.validation import figures
from rootrule_service.match.matcher import Matcher
from rootrule_service.match.scoring import Tally
from rootrule_service.progress import Progress


def prune_options(
    root: Fork, written: Callable[[], RuleSet], validation: pa.Table, progress: Progress
) -> str:
    """From the top down, and the least missed first. Returns a note on what it did.

    `written` gives the tree as it is now. An option that answers no validation row stays: it may
    be all that is known of another site's tools.
    """
    table = RawTable(validation)

    def evaluate() -> Evaluation | NumericEvaluation:
        progress.report(0.5)
        rule_set = written()
        tally = Tally.of(table, rule_set.schema.target)
        return tally.evaluate(Matcher(rule_set), progress.part(0.5, 0.5))

    def without(fork: Fork, option: Branches) -> Evaluation | NumericEvaluation:
        options = fork.options
        fork.options = [each for each in options if each is not option]
        result = evaluate()
        fork.options = options
        return result

    before = now = evaluate()
    removed = 0
    for fork in _top_down(root):
        if len(fork.options) < 2:
            continue
        for option in sorted(fork.options, key=lambda option: _loss(without(fork, option))):
            if len(fork.options) == 1:
                break
            trial = without(fork, option)
            if _loss(trial) <= _loss(now) and _firings(trial) < _firings(now):
                fork.options = [each for each in fork.options if each is not option]
                now, removed = trial, removed + 1
    return (
        f"Pruned {counted(removed, 'option')} that did not help on the validation data. There the "
        f"tree gave {figures(before)}, and now gives {figures(now)}, which flatters it."
    )


def _top_down(root: Fork) -> Iterator[Fork]:
    waiting = [root]
    while waiting:
        yield (fork := waiting.pop())
        waiting += [child for branches in fork.options for child in branches.values()]


def _loss(result: Evaluation | NumericEvaluation) -> float:
    return result.rmse if isinstance(result, NumericEvaluation) else -result.accuracy


def _firings(result: Evaluation | NumericEvaluation) -> float:
    return sum(rule.covered for rule in result.rules)
