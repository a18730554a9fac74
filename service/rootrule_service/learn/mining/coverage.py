"""Which training rows mined rules cover, alone and together."""

import numpy as np

from rootrule_service.arrays import Flags, Indices, Ints, Words
from rootrule_service.kernels import count_ones, kernel
from rootrule_service.learn.mining.items import Items
from rootrule_service.learn.mining.search import Found
from rootrule_service.learn.mining.subrules import sub_rules

_BLOCK_WORDS = 128


def covered_rows(items: Items, rules: Found) -> Ints:
    """Per class, the rows on which some rule fires."""
    adds_rows = np.ones(len(rules.tp), np.bool_)
    for narrower, _ in sub_rules(rules, adds_rows):
        adds_rows[narrower] = False
    return _covered(items.bits, items.class_starts, rules.items[adds_rows])


def count_rules(items: Items, chosen: Indices, labels: Indices) -> tuple[Ints, Ints]:
    """The tp and fp of rules given as in `Found`, each with at least one item."""
    tp, covered = np.empty((2, len(labels)), np.int64)
    _count_rules(items.bits, items.class_starts, chosen, labels, tp, covered)
    return tp, covered - tp


def overrules_better(items: Items, ranked: Found) -> Flags:
    """Which rules outrank a rule of another class that is clearly right where both fire.

    With causes A and B, "not A → good" is nearly always true, yet it would hide "B → bad".
    """
    return _overruling(items.bits, items.class_starts, ranked.items, ranked.labels)


@kernel
def _rows_of(bits: Words, rule: Indices, start: int, rows: Words) -> None:
    """Narrows `rows`, which begin at word `start`, to those that meet the rule."""
    for item in rule:
        if item >= 0:
            words = bits[item, start : start + len(rows)]
            for word in range(len(rows)):
                rows[word] &= words[word]


@kernel
def _count(rows: Words) -> int:
    count = 0
    for word in range(len(rows)):
        count += count_ones(rows[word])
    return count


@kernel
def _count_rules(
    bits: Words, class_starts: Ints, rules: Indices, labels: Indices, tp: Ints, covered: Ints
) -> None:
    rows = np.empty(bits.shape[1], np.uint64)
    for at in range(len(rules)):
        rows[:] = ~np.uint64(0)
        _rows_of(bits, rules[at], 0, rows)
        tp[at] = _count(rows[class_starts[labels[at]] : class_starts[labels[at] + 1]])
        covered[at] = _count(rows)


@kernel
def _covered(bits: Words, class_starts: Ints, rules: Indices) -> Ints:
    counts = np.zeros(len(class_starts) - 1, np.int64)
    for label in range(len(counts)):
        for start in range(class_starts[label], class_starts[label + 1], _BLOCK_WORDS):
            size = min(_BLOCK_WORDS, class_starts[label + 1] - start)
            covered, rows = np.zeros(size, np.uint64), np.empty(size, np.uint64)
            for rule in rules:
                rows[:] = ~np.uint64(0)
                _rows_of(bits, rule, start, rows)
                for word in range(size):
                    covered[word] |= rows[word]
            counts[label] += _count(covered)
    return counts


@kernel
def _overruling(bits: Words, class_starts: Ints, rules: Indices, labels: Indices) -> Flags:
    overruling = np.zeros(len(rules), np.bool_)
    own, shared = np.empty(bits.shape[1], np.uint64), np.empty(bits.shape[1], np.uint64)
    right = np.zeros(2, np.int64)
    for higher in range(len(rules) - 1, -1, -1):
        own[:] = ~np.uint64(0)
        _rows_of(bits, rules[higher], 0, own)
        for lower in range(higher + 1, len(rules)):
            if labels[lower] == labels[higher] or overruling[lower]:
                continue
            right[:] = 0
            for side, label in enumerate((labels[lower], labels[higher])):
                start, end = class_starts[label], class_starts[label + 1]
                for word in range(start, end):
                    shared[word] = own[word]
                _rows_of(bits, rules[lower], start, shared[start:end])
                right[side] = _count(shared[start:end])
                if not right[0]:
                    break
            # A sign test, at about the 5% level.
            if right[0] - right[1] > 2 * np.sqrt(right[0] + right[1]):
                overruling[higher] = True
                break
    return overruling
