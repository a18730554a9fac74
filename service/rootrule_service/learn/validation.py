"""Estimates how rules will do on new rows, and says so when that is badly."""

import math
from collections.abc import Callable

import numpy as np

from rootrule.errors import shown
from rootrule.evaluation import LaterPeriod, Scores
from rootrule.measures import share
from rootrule.rule_set import RuleSet
from rootrule_service.arrays import Ints
from rootrule_service.data.dataset import Dataset
from rootrule_service.data.prepare import Prepared
from rootrule_service.learn.folds import assign_folds, split_by_time
from rootrule_service.match.matcher import Matcher
from rootrule_service.match.notes import reading_text
from rootrule_service.match.scoring import Tally
from rootrule_service.progress import Progress

Learner = Callable[[Dataset, Progress], RuleSet]

_FEWEST_LATER_ROWS = 10
_Z_ONE_SIDED_95 = 1.645
_KEPT_SKILL = 2 / 3


def cross_validate(
    prepared: Prepared, learn: Learner, folds: int, progress: Progress
) -> Scores | None:
    """None when all rows must share one fold."""
    data = prepared.dataset
    fold_of = assign_folds(data, prepared.group, folds)
    folds = int(fold_of.max()) + 1
    if folds < 2:
        return None
    tally = Tally(data.classes)
    for fold in range(folds):
        part = progress.part(fold / folds, (fold + 1) / folds, f"Validating, fold {fold + 1}")
        held_out = fold_of == fold
        _try(prepared, learn, np.flatnonzero(~held_out), np.flatnonzero(held_out), tally, part)
    return tally.scores


def score_later_period(
    prepared: Prepared, learn: Learner, expected: Scores | None, progress: Progress
) -> LaterPeriod | None:
    """None when the table has no time column, or too few rows on either side."""
    if not prepared.time:
        return None
    earlier, later, start = split_by_time(prepared.time.values, prepared.group)
    if min(len(earlier), len(later)) < _FEWEST_LATER_ROWS:
        return None
    tally = Tally(prepared.dataset.classes)
    _try(prepared, learn, earlier, later, tally, progress)
    scores, column = tally.scores, prepared.time.column
    holds = beats_chance(scores) and not (expected and _falls_short(scores, expected))
    return LaterPeriod(column.name, reading_text(column, start), scores, holds)


def estimate_notes(folded: Scores | None, later: LaterPeriod | None) -> list[str]:
    notes = []
    if folded and not beats_chance(folded):
        notes.append(
            f"Warning: in cross-validation the rules do no better than chance: {_figures(folded)}."
        )
    if later and not later.holds:
        in_folds = f"; in cross-validation, {_figures(folded)}" if folded else ""
        notes.append(
            f"Warning: the rules do not hold up over time. Learned from the rows before "
            f"{later.start} (by {shown(later.column)}) and tried on the later ones, they give "
            f"{_figures(later.scores)}{in_folds}."
        )
    return notes


def beats_chance(scores: Scores) -> bool:
    """Whether Cohen's kappa is significantly above 0. Accuracy would hide a missed rare class."""
    true, answered = _margins(scores)
    chance = float(true @ answered)
    variance = chance + chance**2 - float((true * answered) @ (true + answered))
    margin = _Z_ONE_SIDED_95 * math.sqrt(max(variance, 0) / scores.rows)
    return scores.accuracy - chance > margin + 1e-12


def _falls_short(later: Scores, expected: Scores) -> bool:
    """Whether a third of the skill is gone, or a tenth of the accuracy, beyond sampling error."""
    error = _Z_ONE_SIDED_95 * math.sqrt(later.accuracy * (1 - later.accuracy) / later.rows)
    lost_skill = _kappa(later, error) < _KEPT_SKILL * _kappa(expected)
    return lost_skill or later.accuracy + error < 0.9 * expected.accuracy


def _kappa(scores: Scores, allowance: float = 0) -> float:
    true, answered = _margins(scores)
    chance = float(true @ answered)
    return share(scores.accuracy + allowance - chance, 1 - chance)


def _margins(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    shares = np.reshape(scores.counts, (len(scores.classes), -1)) / scores.rows
    return shares.sum(axis=1), shares.sum(axis=0)


def _figures(scores: Scores) -> str:
    return (
        f"accuracy {scores.accuracy:.1%} (base rate {scores.base_rate:.1%}, "
        f"balanced accuracy {scores.balanced_accuracy:.1%})"
    )


def _try(
    prepared: Prepared, learn: Learner, train: Ints, test: Ints, tally: Tally, progress: Progress
) -> None:
    matcher = Matcher(learn(prepared.dataset.take(train), progress.part(0, 0.9)))
    readings = [prepared.readings(column, test) for column in matcher.fields]
    labels = prepared.dataset.labels[test].astype(np.int64)
    tally.add(matcher, readings, labels, progress.part(0.9, 1))
