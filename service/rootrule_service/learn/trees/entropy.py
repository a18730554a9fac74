"""C4.5's splits: a branch per category, or a threshold, chosen by gain ratio.

Information is in bits and is kept multiplied by the rows it is about, which makes it a sum of
x log x terms that can be updated one cell at a time.
"""

import math

import numpy as np

from rootrule_service.arrays import Codes, Flags, Floats, Ints, Whole
from rootrule_service.data.dataset import Dataset
from rootrule_service.kernels import kernel
from rootrule_service.learn.trees.counting import Histograms
from rootrule_service.learn.trees.multiway import (
    assign_branches,
    beats_chance,
    category_table,
    misfit,
)

TIE = 1e-9
"""Scores closer than this are equal, and the first wins."""

_TABULATED = np.arange(1 << 14) * np.log2(np.maximum(np.arange(1 << 14), 1))


class GainRatio:
    def __init__(self, data: Dataset, min_leaf: int) -> None:
        self._ordered = np.array([scale.is_ordered for scale in data.scales])
        self._min_leaf = min_leaf
        widest = data.sizes[~self._ordered].max(initial=0)
        self._table = np.empty((widest, len(data.classes)), np.int64)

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
        least, shift = self._min_leaf * unit, unit.bit_length() - 1
        _measure(histograms, self._ordered, self._table, least, shift, branches, measures)
        return measures.reshape(2, -1, len(self._ordered))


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
    table: Ints,
    least: int,
    shift: int,
    branches: Codes,
    measures: Floats,
) -> None:
    starts, classes = histograms.starts, table.shape[1]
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

        before, present = _x_log_x(known, shift), 0
        for total in totals:
            before -= _x_log_x(total, shift)
            present += int(total > 0)
        if ordered[at % len(ordered)]:
            after, sizes = _best_threshold(
                codes, labels, weights, totals, left, terms, least, shift, branches[start:end]
            )
            real = beats_chance(2 * math.log(2) * (before - after), present - 1)
        else:
            count = category_table(codes, labels, weights, table, branches[start:end])
            chi_square = 0.0
            for category in range(count):
                chi_square += misfit(table[category], totals) / (1 << shift)
            real = beats_chance(chi_square, (count - 1) * (present - 1))
            if real:
                after, sizes = _by_category(
                    table[:count], totals, least, shift, branches[start:end]
                )
        if real:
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
    table: Ints, totals: Ints, least: int, shift: int, branches: Codes
) -> tuple[float, float]:
    """Turns the cells' categories into branches, and returns as `_best_threshold` does."""
    branch_of = assign_branches(table, totals, least, 1 << shift)
    for cell in range(len(branches)):
        branches[cell] = branch_of[branches[cell]]
    joined = np.zeros((branch_of.max() + 1, len(totals)), np.int64)
    for category in range(len(table)):
        for label in range(len(totals)):
            joined[branch_of[category], label] += table[category, label]
    sizes = class_terms = 0.0
    for branch in range(len(joined)):
        sizes += _x_log_x(joined[branch].sum(), shift)
        for weight in joined[branch]:
            class_terms += _x_log_x(weight, shift)
    return sizes - class_terms, sizes
