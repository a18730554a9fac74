"""C4.5's splits: a branch per category, or a threshold, chosen by gain ratio.

Information is in bits and is kept multiplied by the rows it is about, which makes it a sum of
x log x terms that can be updated one cell at a time.
"""

import math
from dataclasses import dataclass

import numpy as np

from rootrule_service.arrays import Codes, Flags, Floats, Ints, Whole
from rootrule_service.kernels import kernel
from rootrule_service.learn.trees.counting import Histograms

TIE = 1e-9
"""Scores closer than this are equal, and the first wins."""

_TABULATED = np.arange(1 << 14) * np.log2(np.maximum(np.arange(1 << 14), 1))
_MOST_UNTESTED_BRANCHES = 4


@dataclass(frozen=True)
class GainRatio:
    ordered: Flags
    """Per column, whether it splits at a threshold."""
    classes: int
    min_leaf: int

    def choose(self, histograms: Histograms, unit: int, branches: Codes) -> Ints:
        """The best ratio among the columns with at least the average gain."""
        gain, split_information = self.measure(histograms, unit, branches)
        useful = gain > TIE
        average = (gain * useful).sum(axis=1) / np.maximum(useful.sum(axis=1), 1)
        eligible = useful & (gain >= average[:, None] - 1e-3)
        ratio = np.divide(gain, split_information, out=np.zeros_like(gain), where=eligible)
        best = (ratio >= ratio.max(axis=1, keepdims=True) * (1 - TIE)).argmax(axis=1)
        return np.where(eligible.any(axis=1), best, -1)

    def measure(self, histograms: Histograms, unit: int, branches: Codes) -> Floats:
        """The gain and the split information of each column's best split, as [2, node, column]."""
        measures = np.zeros((2, len(histograms.starts) - 1))
        least, shift = self.min_leaf * unit, unit.bit_length() - 1
        _measure(histograms, self.ordered, self.classes, least, shift, branches, measures)
        return measures.reshape(2, -1, len(self.ordered))


@kernel
def _x_log_x(parts: Whole, shift: int) -> float:
    """Of parts / 2**shift rows."""
    rows = parts >> shift
    if rows << shift == parts and rows < len(_TABULATED):
        return float(_TABULATED[np.uint64(rows)])
    exact = parts / (1 << shift)
    return exact * math.log2(exact)


@kernel
def _measure(
    histograms: Histograms,
    ordered: Flags,
    classes: int,
    least: int,
    shift: int,
    branches: Codes,
    measures: Floats,
) -> None:
    starts = histograms.starts
    totals, left = np.empty(classes, np.int64), np.empty(classes, np.int64)
    terms = np.empty(classes)
    for at in range(len(starts) - 1):
        start, end, missing = starts[at], starts[at + 1], 0
        while start < end and histograms.codes[start] == 0:
            missing += histograms.weights[start]
            start += 1
        codes, labels = histograms.codes[start:end], histograms.labels[start:end]
        weights = histograms.weights[start:end]
        totals[:] = 0
        for cell in range(len(codes)):
            totals[labels[cell]] += weights[cell]
        known = totals.sum()
        if known < 2 * least:
            continue

        if ordered[at % len(ordered)]:
            after, sizes = _best_threshold(
                codes, labels, weights, totals, left, terms, least, shift, branches[start:end]
            )
        else:
            after, sizes = _by_category(
                codes, labels, weights, totals, least, shift, branches[start:end]
            )
        if after < math.inf:
            before = _x_log_x(known, shift)
            for total in totals:
                before -= _x_log_x(total, shift)
            # Rows with no value bring no gain, and count as one more branch.
            rows = (known + missing) / (1 << shift)
            spread = _x_log_x(known + missing, shift) - sizes - _x_log_x(missing, shift)
            measures[0, at], measures[1, at] = (before - after) / rows, spread / rows


@kernel
def _best_threshold(
    codes: Codes,
    labels: Codes,
    weights: Ints,
    totals: Ints,
    left: Ints,
    terms: Floats,
    least: int,
    shift: int,
    branches: Codes,
) -> tuple[float, float]:
    """Returns the information left after the best cut, and the x log x sum of its two sizes.

    As in C4.5 release 8, the bits that name the cut among those tried count against it, and
    each side needs a tenth of an even class share, up to 25 rows.
    """
    known = totals.sum()
    least = max(least, min(known // (10 * len(totals)), 25 << shift))
    class_terms = 0.0
    for label in range(len(totals)):
        left[label] = 0
        terms[label] = _x_log_x(totals[label], shift)
        class_terms += terms[label]
    best, best_sizes, best_cell = math.inf, 0.0, 0
    margin = TIE * known / (1 << shift)
    below = tried = 0
    for cell in range(len(codes) - 1):
        label = labels[cell]
        left[label] += weights[cell]
        below += weights[cell]
        term = _x_log_x(left[label], shift) + _x_log_x(totals[label] - left[label], shift)
        class_terms += term - terms[label]
        terms[label] = term
        if codes[cell] != codes[cell + 1] and least <= below <= known - least:
            tried += 1
            sizes = _x_log_x(below, shift) + _x_log_x(known - below, shift)
            if sizes - class_terms < best - margin:
                best, best_sizes, best_cell = sizes - class_terms, sizes, cell
    for cell in range(len(codes)):
        branches[cell] = cell > best_cell
    return best + math.log2(max(tried, 1)), best_sizes


@kernel
def _by_category(
    codes: Codes,
    labels: Codes,
    weights: Ints,
    totals: Ints,
    least: int,
    shift: int,
    branches: Codes,
) -> tuple[float, float]:
    """Returns the information left after the split, and the x log x sum of its sizes."""
    table = _branch_by_category(codes, labels, weights, len(totals), least, branches)
    if len(table) < 2 or (
        len(table) > _MOST_UNTESTED_BRANCHES and _is_chance(table, totals, shift)
    ):
        return math.inf, 0.0
    sizes = class_terms = 0.0
    for branch in range(len(table)):
        sizes += _x_log_x(table[branch].sum(), shift)
        for weight in table[branch]:
            class_terms += _x_log_x(weight, shift)
    return sizes - class_terms, sizes


@kernel
def _branch_by_category(
    codes: Codes, labels: Codes, weights: Ints, classes: int, least: int, branches: Codes
) -> Ints:
    """Gives each category a branch, and returns the weights by [branch, class].

    Categories lighter than `least` share the last branch. If that is still too light, they
    join the branch whose classes are most like theirs.
    """
    table = np.zeros((np.int64(codes[-1]) + 1, classes), np.int64)
    pooled = len(table) - 1
    count = start = size = 0
    for cell in range(len(codes)):
        size += weights[cell]
        if cell + 1 == len(codes) or codes[cell + 1] != codes[cell]:
            branch = count if size >= least else pooled
            for each in range(start, cell + 1):
                branches[each] = branch
                table[branch, labels[each]] += weights[each]
            count += size >= least
            start, size = cell + 1, 0

    home, likeness = count, -1.0
    if table[pooled].sum() < least:
        for branch in range(count):
            agreeing = 0.0
            for label in range(classes):
                agreeing += float(table[branch, label]) * table[pooled, label]
            if agreeing / table[branch].sum() > likeness:
                home, likeness = branch, agreeing / table[branch].sum()
    for label in range(classes):
        table[home, label] += table[pooled, label]
    for cell in range(len(codes)):
        if branches[cell] == pooled:
            branches[cell] = home
    return table[: max(count, home + 1)]


@kernel
def _is_chance(table: Ints, totals: Ints, shift: int) -> bool:
    """Whether Pearson's chi-square is within three standard deviations of chance.

    Many branches gain by chance alone, and neither the ratio nor pruning makes up for it.
    """
    known = totals.sum()
    statistic, present = 0.0, 0
    for total in totals:
        present += total > 0
    for branch in range(len(table)):
        size = table[branch].sum()
        for label in range(len(totals)):
            if totals[label]:
                expected = size * (totals[label] / known)
                statistic += (table[branch, label] - expected) ** 2 / expected
    freedom = (len(table) - 1) * (present - 1)
    return bool(statistic / (1 << shift) <= freedom + 3 * math.sqrt(2 * freedom))
