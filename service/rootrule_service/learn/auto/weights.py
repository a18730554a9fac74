"""Fits the weights of given rules: multinomial or linear regression, with a ridge."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rootrule_service.arrays import Flags, Floats, Ints
from rootrule_service.data.dataset import Dataset
from rootrule_service.learn.auto.scan import ERROR, ROWS, SKEW, VARIANCE

LEAST_RIDGE = 0.5

_BASE_RIDGE = 1e-3
"""Keeps the score of a class finite in a fold that lacks it."""
_NEWTON_STEPS, _CONJUGATE_STEPS, _ROUGH_STEPS = 30, 20, 8
_MANY_CELLS = 100_000
_FARTHEST_ERROR = 3


@dataclass(frozen=True)
class Target:
    values: Ints | Floats
    """Each row's class or number."""
    classes: int
    """1 for a number."""
    unit: float = 1
    """The rows that make one piece of evidence."""
    ridge: float = 0
    """The penalty on a rule's squared weights."""

    @classmethod
    def of(cls, data: Dataset, ridge: float = LEAST_RIDGE) -> "Target":
        values = data.labels.astype(np.int64) if data.numbers is None else data.numbers
        return cls(values, len(data.classes), data.rows_per_unit, ridge * data.rows_per_unit)

    @property
    def directions(self) -> Floats:
        """What a new rule may speak for: each class, or a higher and a lower number."""
        return np.eye(self.classes) if self.classes > 1 else np.array([[1.0], [-1.0]])


@dataclass(frozen=True)
class Fit:
    target: Target
    weights: Floats
    """[1 + rule, class]. The first row is the base."""
    loss: float
    """Minus the log-likelihood, with the ridge's penalty."""
    pattern_of: Ints
    """Rows on which the same rules fire share a pattern."""
    forecasts: Floats
    """[pattern, class]: probabilities, or the number."""

    @property
    def data_loss(self) -> float:
        """Of classes: `loss`, less the penalty on the rules."""
        return self.loss - self.target.ridge * float((self.weights[1:] ** 2).sum()) / 2

    @cached_property
    def deviations(self) -> Floats:
        """A numeric target's errors, in their own spread. A few wild ones count as merely large."""
        errors = self.target.values - self.forecasts[self.pattern_of, 0]
        errors = (errors / (errors.std() or 1)).clip(-_FARTHEST_ERROR, _FARTHEST_ERROR)
        deviations: Floats = errors - errors.mean()
        return deviations

    @cached_property
    def residuals(self) -> tuple[Floats, Floats]:
        """[row, class]: how far each class is underrated, and the variance of that."""
        if self.target.classes == 1:
            return self.deviations[:, None], np.ones((len(self.deviations), 1))
        chances = self.forecasts[self.pattern_of]
        errors = -chances
        errors[np.arange(len(errors)), self.target.values.astype(np.int64, copy=False)] += 1
        return errors, chances * (1 - chances)

    def errors(self, direction: Floats) -> Floats:
        """As `scan` takes them, for a rule whose weights are a multiple of `direction`.

        For classes that runs from 0 to 1, and for a number it is the sign.
        """
        table = np.ones((len(self.forecasts), ROWS))
        if self.target.classes == 1:
            table[:, SKEW] = 0
            errors = table[self.pattern_of]
            errors[:, ERROR] = direction * self.deviations
            return errors
        mean, squares, cubes = (self.forecasts @ direction**power for power in (1, 2, 3))
        table[:, ERROR] = -mean
        table[:, VARIANCE] = np.maximum(squares - mean**2, 0)
        table[:, SKEW] = cubes - 3 * mean * squares + 2 * mean**3
        errors = table[self.pattern_of]
        errors[:, ERROR] += direction[self.target.values.astype(np.int64, copy=False)]
        return errors


def fit(covers: list[Flags], target: Target, start: Floats | None = None) -> Fit:
    """`covers` has the rows of each rule, and `start` weights to begin from."""
    keys = np.zeros(len(target.values), np.uint64)
    for rows in covers:
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + rows
    _, firsts, pattern_of = np.unique(keys, return_index=True, return_inverse=True)
    design = np.array([np.ones(len(firsts)), *(rows[firsts] for rows in covers)]).T
    ridge = np.array([_BASE_RIDGE, *[target.ridge] * len(covers)])[:, None]
    if target.classes == 1:
        return _fit_number(design, pattern_of, target, ridge)
    cells = pattern_of * target.classes + target.values.astype(np.int64, copy=False)
    counts = np.bincount(cells, minlength=len(firsts) * target.classes).reshape(len(firsts), -1)
    if start is None:
        start = np.zeros((1 + len(covers), target.classes))
        start[0] = np.log(counts.sum(axis=0) + 0.5)
        start[0] -= start[0].mean()
    weights, loss, chances = _newton(design, counts.astype(np.float64), ridge, start)
    return Fit(target, weights, loss, pattern_of, chances)


def _fit_number(design: Floats, pattern_of: Ints, target: Target, ridge: Floats) -> Fit:
    mean, rows = target.values.mean(), len(pattern_of)
    centred = target.values - mean
    sizes, sums = np.bincount(pattern_of), np.bincount(pattern_of, centred)
    gram = design.T @ (design * sizes[:, None]) + np.diag(ridge[:, 0] * 1e-3)
    weights = np.linalg.solve(gram, design.T @ sums).astype(np.float64)
    left = max(centred @ centred - weights @ design.T @ sums, 1e-6 * (centred @ centred), 1e-300)
    weights[0] += mean
    loss = rows / 2 * float(np.log(left / rows))
    return Fit(target, weights[:, None], loss, pattern_of, design @ weights[:, None])


def _newton(
    design: Floats, counts: Floats, ridge: Floats, weights: Floats
) -> tuple[Floats, float, Floats]:
    sizes = counts.sum(axis=1, keepdims=True)

    def assess(weights: Floats) -> tuple[float, Floats]:
        scores = design @ weights
        scores -= scores.max(axis=1, keepdims=True)
        chances = np.exp(scores)
        totals = chances.sum(axis=1, keepdims=True)
        penalty = (ridge * weights**2).sum() / 2
        loss = np.vdot(sizes, np.log(totals)) - np.vdot(counts, scores) + penalty
        return float(loss), chances / totals

    loss, chances = assess(weights)
    for _ in range(_NEWTON_STEPS):
        slope = design.T @ (counts - sizes * chances) - ridge * weights
        step = _solve(design, sizes * chances, chances, ridge, slope)
        step /= max(1, abs(step).max() / 4)
        while (trial := assess(weights + step))[0] > loss + 1e-9 and abs(step).max() > 1e-6:
            step /= 2
        fall, weights, (loss, chances) = loss - trial[0], weights + step, trial
        if fall < (1 if counts.size > _MANY_CELLS else 0.05):
            break
    return weights, loss, chances


def _solve(
    design: Floats, expected: Floats, chances: Floats, ridge: Floats, slope: Floats
) -> Floats:
    """Newton's step, by conjugate gradients with each class's own curvature to guide them."""
    steps = _CONJUGATE_STEPS
    if expected.size > _MANY_CELLS:
        # A rough step does nearly as well, since the next one corrects it.
        arrays: Any = [a.astype(np.float32) for a in (design, expected, chances, ridge, slope)]
        steps, (design, expected, chances, ridge, slope) = _ROUGH_STEPS, arrays
    step, left = np.zeros_like(slope), slope.copy()
    diagonal = design.T @ (expected * (1 - chances)) + ridge
    heading = left / diagonal
    size = first = np.vdot(left, heading)
    for _ in range(steps):
        if size <= 1e-2 * first:
            break
        moves = design @ heading
        moves -= np.einsum("pk,pk->p", chances, moves)[:, None]
        curved = design.T @ (expected * moves) + ridge * heading
        length = size / np.vdot(heading, curved)
        step += length * heading
        left -= length * curved
        size, before = np.vdot(left, left / diagonal), size
        heading = left / diagonal + size / before * heading
    return step
