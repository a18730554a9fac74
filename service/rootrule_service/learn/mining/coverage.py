"""Which training rows mined rules cover, alone and together."""

import numpy as np

from rootrule_service.arrays import Flags, Indices, Ints, Words
from rootrule_service.kernels import count_ones, kernel
from rootrule_service.learn.mining.items import Items
from rootrule_service.learn.mining.search import Found
from rootrule_service.learn.mining.subrules import sub_rules
from rootrule_service.progress import Progress

_BLOCK_WORDS = 128


def decided_rows(
    items: Items, ranked: Found, class_counts: Ints, progress: Progress
) -> tuple[Ints, Ints]:
    """Each rule's (tp, fp) on the rows where it is the first to fire; and per class, the rest."""
    can_decide = np.ones(len(ranked.tp), np.bool_)
    for narrower, wider in sub_rules(ranked, can_decide):
        can_decide[narrower[wider < narrower]] = False
    rules = ranked.take(np.flatnonzero(can_decide))
    decided, uncovered = np.zeros((len(ranked.tp), 2), np.int64), class_counts.copy()
    for label in progress.each(range(len(class_counts))):
        first, last = items.class_starts[label : label + 2]
        taken = _first_to_fire(items.bits, first, last, rules.items)
        decided[np.flatnonzero(can_decide), (rules.labels != label).astype(np.int64)] += taken
        uncovered[label] -= taken.sum()
    return decided, uncovered


def count_rules(items: Items, chosen: Indices, labels: Indices) -> tuple[Ints, Ints]:
    """The tp and fp of rules given as in `Found`, each with at least one item."""
    tp, covered = np.empty((2, len(labels)), np.int64)
    _count_rules(items.bits, items.class_starts, chosen, labels, tp, covered)
    return tp, covered - tp


def overrules_better(items: Items, ranked: Found, progress: Progress) -> Flags:
    """Which rules outrank a rule of another class that is clearly right where both fire.

    With causes A and B, "not A → good" is nearly always true, yet it would hide "B → bad".
    """
    overruling = np.zeros(len(ranked.tp), np.bool_)
    for at in progress.each(range(len(overruling))[::-1]):
        rules = (ranked.items[at:], ranked.labels[at:], overruling[at:])
        overruling[at] = _first_overrules(items.bits, items.class_starts, *rules)
    return overruling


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
def _first_to_fire(bits: Words, first: int, last: int, rules: Indices) -> Ints:
    """How many rows of the words [first, last) each rule is the first to cover."""
    counts = np.zeros(len(rules), np.int64)
    for start in range(first, last, _BLOCK_WORDS):
        size = min(_BLOCK_WORDS, last - start)
        free, rows = np.full(size, ~np.uint64(0)), np.empty(size, np.uint64)
        for at in range(len(rules)):
            for word in range(size):
                rows[word] = free[word]
            _rows_of(bits, rules[at], start, rows)
            for word in range(size):
                free[word] ^= rows[word]
            counts[at] += _count(rows)
    return counts


@kernel
def _first_overrules(
    bits: Words, class_starts: Ints, rules: Indices, labels: Indices, dropped: Flags
) -> bool:
    own, shared = np.full(bits.shape[1], ~np.uint64(0)), np.empty(bits.shape[1], np.uint64)
    _rows_of(bits, rules[0], 0, own)
    right = np.zeros(2, np.int64)
    for lower in range(1, len(rules)):
        if labels[lower] == labels[0] or dropped[lower]:
            continue
        right[:] = 0
        for side, label in enumerate((labels[lower], labels[0])):
            start, end = class_starts[label], class_starts[label + 1]
            for word in range(start, end):
                shared[word] = own[word]
            _rows_of(bits, rules[lower], start, shared[start:end])
            right[side] = _count(shared[start:end])
            if not right[0]:
                break
        # A sign test, at about the 5% level.
        if right[0] - right[1] > 2 * np.sqrt(right[0] + right[1]):
            return True
    return False
