"""Holds the rows of a growing tree, and shows them to the grower only as counts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rootrule_service.arrays import Codes, Flags, Indices, Ints, Words
from rootrule_service.data.dataset import Dataset
from rootrule_service.data.hashing import mix
from rootrule_service.kernels import kernel, lowest_one, prefetch

_BATCH_CELLS = 1 << 19
_MOST_DENSE_CELLS = 1 << 22
_PREFETCH_ROWS = 12


class Histograms(NamedTuple):
    """For some nodes, the weight of each (column, code, class) that occurs there.

    The cells of node n and column c are [starts[i], starts[i + 1]) with i = n * columns + c,
    sorted by code and then class, so missing values come first.
    """

    starts: Ints
    codes: Codes
    labels: Codes
    weights: Ints


class Split(NamedTuple):
    """How a node divides: the cells of its column that have a value, and each one's branch."""

    node: int
    column: int
    codes: Codes
    branches: Codes
    weights: Ints


class Level(NamedTuple):
    """The rows of one level's nodes. Node n has [starts[n], starts[n + 1]), sorted by class."""

    starts: Ints
    rows: Indices
    parts: Codes
    """How many parts of the row are here."""
    whole: Flags
    """Whether the row got here by its values, with none missing on the way."""


def parts_per_row(rows: int) -> int:
    """A row with a missing value is shared among branches in this many equal parts.

    Whole parts add up exactly in any order, and bound how often a row can be copied.
    """
    return int(np.clip(1 << ((1 << 23) // rows).bit_length(), 16, 1024))


class TreeRows:
    def __init__(self, data: Dataset) -> None:
        self.unit = parts_per_row(data.rows)
        self._data = data
        self._by_row = np.empty((data.rows, len(data.scales)), np.uint16)
        _transpose(data.codes, self._by_row)
        self._depth = 0
        self._level = Level(
            np.array([0, data.rows]),
            np.argsort(data.labels, kind="stable").astype(np.int32),
            np.full(data.rows, self.unit, np.uint16),
            np.ones(data.rows, np.bool_),
        )

    def histograms(self, nodes: Ints) -> Iterator[tuple[Ints, Histograms]]:
        """Of the given nodes of this level, in batches that stay in the CPU's cache."""
        classes, sizes = len(self._data.classes), self._data.sizes
        members = np.diff(self._level.starts)[nodes]
        room = np.minimum(members * len(sizes), sizes.sum() * classes)
        batch_of = (np.cumsum(room) - room) // _BATCH_CELLS
        for batch in np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(batch_of)) + 1):
            cells = int(room[batch].sum()) + 1
            found = Histograms(
                np.zeros(len(batch) * len(sizes) + 1, np.int64),
                np.empty(cells, np.uint16),
                np.empty(cells, np.uint16),
                np.empty(cells, np.int64),
            )
            labels = self._data.labels
            _count(self._by_row, labels, sizes, classes, self._level, nodes[batch], found)
            yield nodes[batch], found

    def divide(self, splits: list[Split]) -> tuple[Ints, Ints]:
        """Moves on to the children of these splits, numbered in order.

        Returns their weights in parts, and their whole rows, each as [child, class].
        """
        self._depth += 1
        branches = np.concatenate([split.branches for split in splits])
        cell_starts = np.cumsum([0, *(len(split.codes) for split in splits)])
        widths = np.maximum.reduceat(branches, cell_starts[:-1]).astype(np.int64) + 1
        plan = _Plan(
            np.array([split.node for split in splits]),
            np.array([split.column for split in splits]),
            np.append(0, np.cumsum(widths)),
            cell_starts,
            np.concatenate([split.codes for split in splits]),
            branches,
            np.concatenate([split.weights for split in splits]),
        )
        data, level = self._data, self._level
        salt = np.uint64(self._depth)
        sizes = np.zeros(plan.first_children[-1], np.int64)
        _deal(data.codes, data.hashes, salt, level, plan, sizes, level, False)
        starts = np.append(0, np.cumsum(sizes))
        self._level = Level(starts, *(np.empty(starts[-1], array.dtype) for array in level[1:]))
        _deal(data.codes, data.hashes, salt, level, plan, starts[:-1].copy(), self._level, True)
        weights, whole = np.zeros((2, len(sizes), len(data.classes)), np.int64)
        _weigh(data.labels, self._level, weights, whole)
        return weights, whole


class _Plan(NamedTuple):
    """The splits of one level, end to end."""

    nodes: Ints
    columns: Ints
    first_children: Ints
    cell_starts: Ints
    codes: Codes
    branches: Codes
    weights: Ints


@kernel
def _transpose(codes: Codes, by_row: Codes) -> None:
    for start in range(0, len(by_row), 256):
        block = by_row[start : start + 256]
        for column in range(len(codes)):
            values = codes[column, start : start + 256]
            for row in range(len(block)):
                block[row, column] = values[row]


@kernel
def _count(
    by_row: Codes,
    labels: Codes,
    sizes: Ints,
    classes: int,
    level: Level,
    nodes: Ints,
    found: Histograms,
) -> None:
    columns, codes = len(sizes), sizes.sum()
    dense = np.zeros((classes, codes if classes * codes <= _MOST_DENSE_CELLS else 0), np.int64)
    sparse = np.zeros(sizes.max() * classes, np.int64)
    marks = np.zeros(len(sparse) // 64 + 1, np.uint64)
    marked_words = np.zeros(len(marks) // 64 + 1, np.uint64)
    for at in range(len(nodes)):
        start, end = level.starts[nodes[at]], level.starts[nodes[at] + 1]
        rows, parts = level.rows[start:end], level.parts[start:end]
        if dense.size and 3 * len(rows) * columns >= dense.size:
            _count_dense(by_row, labels, sizes, rows, parts, dense, found, at * columns)
        else:
            scratch = (sparse, marks, marked_words)
            _count_sparse(by_row, labels, classes, rows, parts, scratch, found, at * columns)


@kernel
def _count_dense(
    by_row: Codes,
    labels: Codes,
    sizes: Ints,
    rows: Indices,
    parts: Codes,
    table: Ints,
    found: Histograms,
    first: int,
) -> None:
    """For a large node: one pass over its rows, into a table[class, code] of all columns."""
    columns = len(sizes)
    offsets = np.zeros(columns, np.uint64)
    for column in range(1, columns):
        offsets[column] = offsets[column - 1] + np.uint64(sizes[column - 1])
    for member in range(len(rows)):
        ahead = np.int64(rows[min(member + _PREFETCH_ROWS, len(rows) - 1)])
        prefetch(by_row, ahead * columns)
        prefetch(by_row, ahead * columns + columns - 1)
        prefetch(labels, ahead)
        row, weight = np.uint32(rows[member]), parts[member]
        label = labels[row]
        for column in range(columns):
            table[label, offsets[column] + by_row[row, column]] += weight

    cell = found.starts[first]
    for column in range(columns):
        for code in range(sizes[column]):
            place = offsets[column] + np.uint64(code)
            for label in range(len(table)):
                # Writing every cell and keeping the used ones avoids a branch.
                found.codes[cell], found.labels[cell] = code, label
                found.weights[cell] = table[label, place]
                cell += table[label, place] != 0
                table[label, place] = 0
        found.starts[first + column + 1] = cell


@kernel
def _count_sparse(
    by_row: Codes,
    labels: Codes,
    classes: int,
    rows: Indices,
    parts: Codes,
    scratch: tuple[Ints, Words, Words],
    found: Histograms,
    first: int,
) -> None:
    """For a small node: column by column, with a two-level bitmap to find the cells in order."""
    weights, marks, marked_words = scratch
    one = np.uint64(1)
    cell = found.starts[first]
    for column in range(by_row.shape[1]):
        for member in range(len(rows)):
            row = np.uint32(rows[member])
            key = np.uint64(by_row[row, column]) * np.uint64(classes) + np.uint64(labels[row])
            weights[key] += parts[member]
            marks[key >> 6] |= one << (key & 63)
            marked_words[key >> 12] |= one << (key >> 6 & 63)
        for group in range(len(marked_words)):
            words = marked_words[group]
            marked_words[group] = 0
            while words:
                word = group * 64 + lowest_one(words)
                words &= words - one
                bits = marks[word]
                marks[word] = 0
                while bits:
                    place = np.uint32(word * 64 + lowest_one(bits))
                    bits &= bits - one
                    code = place // np.uint32(classes)
                    found.codes[cell], found.labels[cell] = code, place - code * classes
                    found.weights[cell] = weights[place]
                    weights[place] = 0
                    cell += 1
        found.starts[first + column + 1] = cell


@kernel
def _deal(
    codes: Codes,
    hashes: Words,
    salt: np.uint64,
    level: Level,
    plan: _Plan,
    places: Ints,
    children: Level,
    write: bool,
) -> None:
    """Advances places[child] for each row that goes to that child, writing it there if asked.

    A row with no value is shared by the branches' weights. Its hash does the rounding.
    """
    child_of = np.empty(1 << 16, np.int32)
    for at in range(len(plan.nodes)):
        first = plan.first_children[at]
        shares = np.zeros(plan.first_children[at + 1] - first, np.int64)
        known = 0
        for cell in range(plan.cell_starts[at], plan.cell_starts[at + 1]):
            child_of[plan.codes[cell]] = first + plan.branches[cell]
            shares[plan.branches[cell]] += plan.weights[cell]
            known += plan.weights[cell]

        column = codes[plan.columns[at]]
        for member in range(level.starts[plan.nodes[at]], level.starts[plan.nodes[at] + 1]):
            row, parts = np.uint32(level.rows[member]), level.parts[member]
            if column[row]:
                child = np.uint32(child_of[column[row]])
                if write:
                    children.rows[places[child]] = row
                    children.parts[places[child]] = parts
                    children.whole[places[child]] = level.whole[member]
                places[child] += 1
                continue
            owed = np.int64(mix(hashes[row] + salt) % np.uint64(known))
            for branch in range(len(shares)):
                owed += parts * shares[branch]
                if owed >= known:
                    if write:
                        children.rows[places[first + branch]] = row
                        children.parts[places[first + branch]] = owed // known
                        children.whole[places[first + branch]] = False
                    places[first + branch] += 1
                    owed %= known


@kernel
def _weigh(labels: Codes, level: Level, weights: Ints, whole: Ints) -> None:
    for node in range(len(weights)):
        for member in range(level.starts[node], level.starts[node + 1]):
            label = labels[np.uint32(level.rows[member])]
            weights[node, label] += level.parts[member]
            whole[node, label] += level.whole[member]
