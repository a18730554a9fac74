"""Finds the frequent itemsets: Eclat, on bitsets of just the baskets that hold the rarest item."""

from typing import NamedTuple

import numpy as np

from rootrule.errors import LimitExceeded
from rootrule_service.arrays import Flags, Indices, Ints, Words
from rootrule_service.data.baskets import Baskets
from rootrule_service.kernels import count_ones, kernel
from rootrule_service.progress import Progress

MOST_SETS = 2_000_000

_MOST_STEPS = 10**11
_MOST_PROJECTED_WORDS = 1 << 26
# One more, and the subsets of a single set pass the limit.
_LONGEST = MOST_SETS.bit_length()
_FOUND, _STEPS = range(2)


class Itemsets(NamedTuple):
    items: Indices
    """[set, place], rising, and padded with -1."""
    counts: Ints


class _Matrix(NamedTuple):
    """Items are numbered from the rarest. Basket b has items[starts[b] : starts[b + 1]], rising."""

    starts: Ints
    items: Indices
    spans: Ints
    """[item, 2]: as in `Item`."""


class _Trie(NamedTuple):
    """Each set is its parent, or nothing for -1, with one more item."""

    parents: Indices
    items: Indices
    counts: Ints


def frequent_itemsets(
    baskets: Baskets, wanted: Flags, least: int, max_size: int | None, progress: Progress
) -> Itemsets:
    """The sets of `wanted` items that `least` baskets hold. None has two items that overlap."""
    from scipy.sparse import csc_array

    pairs = np.ones(len(baskets.held), np.bool_), (baskets.baskets, baskets.held)
    by_item = csc_array(pairs, shape=(baskets.count, len(baskets.items)))
    counts = np.diff(by_item.indptr)
    frequent = np.flatnonzero(wanted & (counts >= least))
    frequent = frequent[np.argsort(counts[frequent], kind="stable")]
    by_item = by_item[:, frequent]
    by_basket, holders = by_item.tocsr(), by_item.indices.astype(np.int32)
    spans = np.array([baskets.items[item][2:] for item in frequent], np.int64).reshape(-1, 2)
    matrix = _Matrix(by_basket.indptr.astype(np.int64), by_basket.indices.astype(np.int32), spans)

    # Pages that are never written cost nothing.
    room = MOST_SETS + len(frequent) + 1
    trie = _Trie(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int64))
    totals, ends = np.zeros(2, np.int64), by_item.indptr.tolist()
    size = min(max_size or _LONGEST, _LONGEST)
    for item in progress.each(range(len(frequent))):
        _search(matrix, item, holders[ends[item] : ends[item + 1]], least, size, trie, totals)
        if totals[_FOUND] > MOST_SETS or totals[_STEPS] > _MOST_STEPS:
            what = f"over {MOST_SETS:,} itemsets" if totals[_FOUND] > MOST_SETS else "too long"
            raise LimitExceeded(f"The search runs to {what}. Raise min_support, or set max_size.")
    found = int(totals[_FOUND])
    return Itemsets(_written_out(trie, found, frequent), trie.counts[:found].copy())


@kernel
def _search(
    matrix: _Matrix, first: int, holders: Indices, least: int, size: int, trie: _Trie, totals: Ints
) -> None:
    """Adds the sets whose rarest item is `first`."""
    root = _add(trie, totals, -1, first, len(holders))
    if size == 1:
        return
    partners, counts = _partners(matrix, first, holders, least)
    words = (len(holders) + 63) // 64
    if len(partners) * words > _MOST_PROJECTED_WORDS:
        totals[_STEPS] = _MOST_STEPS + 1
        return
    # A stack of lists of siblings. Depth d has the slots [cursors[d], ends[d]) still to extend.
    slots = len(partners) * min(size - 1, len(partners)) + 1
    bits, sets = np.empty((slots, words), np.uint64), np.empty(slots, np.int64)
    _project(matrix, first, holders, partners, bits)
    for slot in range(len(partners)):
        sets[slot] = _add(trie, totals, root, partners[slot], counts[slot])
    cursors, ends = np.zeros(size, np.int64), np.zeros(size, np.int64)
    ends[0], depth = len(partners), 0 if size > 2 else -1
    while depth >= 0 and totals[_FOUND] <= MOST_SETS and totals[_STEPS] <= _MOST_STEPS:
        slot, free = cursors[depth], ends[depth]
        if slot >= free - 1:
            depth -= 1
            continue
        cursors[depth] += 1
        totals[_STEPS] += (free - slot) * (words + 8)
        for other in range(slot + 1, ends[depth]):
            count, item = 0, trie.items[sets[other]]
            for word in range(words):
                both = bits[slot, word] & bits[other, word]
                bits[free, word] = both
                count += count_ones(both)
            if count >= least and not _overlap(matrix.spans, trie.items[sets[slot]], item):
                sets[free] = _add(trie, totals, sets[slot], item, count)
                free += 1
        if depth + 3 < size:
            depth += 1
            cursors[depth], ends[depth] = ends[depth - 1], free


@kernel
def _add(trie: _Trie, totals: Ints, parent: int, item: int, count: int) -> int:
    at: int = totals[_FOUND]
    trie.parents[at], trie.items[at], trie.counts[at] = parent, item, count
    totals[_FOUND] += 1
    return at


@kernel
def _overlap(spans: Ints, one: int, other: int) -> bool:
    return bool(spans[one, 0] <= spans[other, 1] and spans[other, 0] <= spans[one, 1])


@kernel
def _partners(matrix: _Matrix, first: int, holders: Indices, least: int) -> tuple[Ints, Ints]:
    """The commoner items that are frequent beside `first`, the least so first, and their counts."""
    counts = np.zeros(len(matrix.spans), np.int64)
    for basket in holders:
        at = matrix.starts[basket + 1] - 1
        while matrix.items[at] != first:
            counts[matrix.items[at]] += 1
            at -= 1
    for item in range(first + 1, len(counts)):
        if counts[item] >= least and _overlap(matrix.spans, first, item):
            counts[item] = 0
    partners = np.flatnonzero(counts >= least)
    partners = partners[np.argsort(counts[partners], kind="mergesort")]
    return partners, counts[partners]


@kernel
def _project(matrix: _Matrix, first: int, holders: Indices, partners: Ints, bits: Words) -> None:
    """Gives each partner a bit for each of the holders. The other items share a spare slot."""
    slot_of = np.full(len(matrix.spans), len(partners), np.int32)
    for slot in range(len(partners)):
        slot_of[partners[slot]] = slot
    bits[: len(partners)] = 0
    for place in range(len(holders) if len(partners) > 1 else 0):
        at, bit = matrix.starts[holders[place] + 1] - 1, np.uint64(1) << np.uint64(place & 63)
        while matrix.items[at] != first:
            bits[slot_of[matrix.items[at]], place >> 6] |= bit
            at -= 1


@kernel
def _written_out(trie: _Trie, found: int, numbers: Ints) -> Indices:
    """As `Itemsets.items`, with each item under its own number."""
    sizes, longest = np.empty(found, np.int32), 1
    for at in range(found):
        sizes[at] = 1 if trie.parents[at] < 0 else sizes[trie.parents[at]] + 1
        longest = max(longest, sizes[at])
    items = np.full((found, longest), -1, np.int32)
    for at in range(found):
        item, place = numbers[trie.items[at]], sizes[at] - 1
        for other in range(sizes[at] - 1):
            earlier = items[trie.parents[at], other]
            items[at, other + (earlier > item)] = earlier
            place -= earlier > item
        items[at, place] = item
    return items
