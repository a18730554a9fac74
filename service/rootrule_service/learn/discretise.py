"""Cuts an ordered column where the classes change: Fayyad and Irani's MDL method."""

import math

import numpy as np
from scipy.special import xlogy

from rootrule_service.arrays import Floats, Ints


def mdl_cuts(table: Ints) -> list[int]:
    """The rows of table[value, class] before which to cut, in order. No row may be all zero."""
    cuts = []
    waiting = [(0, len(table))]
    while waiting:
        start, end = waiting.pop()
        if cut := _best_cut(table[start:end]):
            cuts.append(start + cut)
            waiting += [(start, start + cut), (start + cut, end)]
    return sorted(cuts)


def _best_cut(table: Ints) -> int:
    """0 when no cut saves more bits than it takes to describe."""
    if len(table) < 2:
        return 0
    below = table.cumsum(axis=0)
    total = below[-1]
    cut = int(np.round(_bits(below[:-1]) + _bits(total - below[:-1]), 6).argmin())
    sides = np.array([total, below[cut], total - below[cut]])
    bits, rows, classes = _bits(sides), sides.sum(axis=1), np.count_nonzero(sides, axis=1)
    whole, left, right = classes * bits / rows
    cost = math.log2(rows[0] - 1) + math.log2(3 ** int(classes[0]) - 2) - (whole - left - right)
    return cut + 1 if bits[0] - bits[1] - bits[2] > cost else 0


def _bits(counts: Ints) -> Floats:
    """The entropy of each row of class counts, times its total."""
    rows = counts.sum(axis=-1)
    bits: Floats = (xlogy(rows, rows) - xlogy(counts, counts).sum(axis=-1)) / math.log(2)
    return bits
