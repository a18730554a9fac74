"""Holds the rows of a growing tree, and shows them to the grower only as counts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from rootrule_service.arrays import Codes, Flags, Floats, Indices, Ints, Words
from rootrule_service.data.dataset import Dataset
from rootrule_service.data.hashing import mix
from rootrule_service.kernels import kernel, lowest_one, prefetch

_BATCH_CELLS = 1 << 19
_MOST_DENSE_CELLS = 1 << 22
_PREFETCH_ROWS = 12


class Histograms(NamedTuple):
    """For some nodes, the weight of each (column, code, class) that occurs there.

    The cells of node n and column c are [starts[i], starts[i + 1]) with i = n * columns + c,
    sorted by code and then class, so missing values come first. A numeric target has one class.
    """

    starts: Ints
    codes: Codes
    labels: Codes
    weights: Ints
    sums: Floats
    """Of a numeric target, in parts. Empty for classes."""
    squares: Floats
    """Of its squares. Empty unless asked for."""


class Split(NamedTuple):
    """How a node divides: the cells of its column that have a value, and each one's branch."""

    node: int
    column: int
    codes: Codes
    branches: Codes
    weights: Ints
    ranking: tuple[tuple[int, float], ...] = ()
    """The best columns and their scores, this one first."""


class Level(NamedTuple):
    """The rows of one level's nodes. Node n has [starts[n], starts[n + 1]), sorted by target."""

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


class Extent(NamedTuple):
    """Of the whole table, which all its partitions must count by."""

    rows: int
    origin: float = 0
    span: float = 1
    """The least value of a numeric target, and its range."""

    @classmethod
    def of(cls, data: Dataset) -> "Extent":
        if data.numbers is None:
            return cls(data.rows)
        return cls(data.rows, float(data.numbers.min()), float(np.ptp(data.numbers)) or 1.0)


class Tallies(NamedTuple):
    """As `Histograms`, but in whole numbers, which add up exactly."""

    starts: Ints
    codes: Codes
    labels: Codes
    totals: Ints
    """[1 + power, cell]"""


class Rows(ABC):
    """The rows of a growing tree, wherever they are."""

    def __init__(self, extent: Extent) -> None:
        self.unit, self._extent = parts_per_row(extent.rows), extent
        # A numeric target is summed in fixed point, so that the order of the rows cannot matter.
        self._step = 1 / ((1 << 61) // (extent.rows * self.unit))

    @abstractmethod
    def weigh(self) -> tuple[Floats, Floats]:
        """Of this level's nodes, all rows and the whole ones, each as `rootrule.tree.Weights`."""

    @abstractmethod
    def tallies(self, nodes: Ints) -> Iterator[tuple[Ints, Tallies]]:
        """Of the given nodes of this level, in batches."""

    @abstractmethod
    def divide(self, splits: list[Split]) -> None:
        """Moves on to the children of these splits, numbered in order."""

    def scaled(self, spreads: Floats) -> tuple[Floats, Floats]:
        """Means and deviations in the units of the histograms' sums."""
        _, origin, span = self._extent
        return (spreads[:, 1] - origin) / span, spreads[:, 2] / span

    def histograms(self, nodes: Ints) -> Iterator[tuple[Ints, Histograms]]:
        for batch, (starts, codes, labels, (weights, *powers)) in self.tallies(nodes):
            sums = [(power - weights) * self._step for power in powers] + [np.empty(0)] * 2
            yield batch, Histograms(starts, codes, labels, weights, *sums[:2])


class TreeRows(Rows):
    def __init__(self, data: Dataset, squares: bool = False, extent: Extent | None = None) -> None:
        super().__init__(extent or Extent.of(data))
        self._data = data
        self._by_row = np.empty((data.rows, len(data.scales)), np.uint16)
        _transpose(data.codes, self._by_row)
        self.depth = 0
        self.level = Level(
            np.array([0, data.rows]),
            np.argsort(data.labels if data.numbers is None else data.numbers, kind="stable").astype(
                np.int32
            ),
            np.full(data.rows, self.unit, np.uint16),
            np.ones(data.rows, np.bool_),
        )
        self._powers: list[Ints] = []
        if data.numbers is not None:
            shares = (data.numbers - self._extent.origin) / self._extent.span
            # The 1 keeps a sum from being zero, which would drop its cell.
            self._powers = [
                np.rint(shares**power / self._step).astype(np.int64) + 1
                for power in range(1, 2 + squares)
            ]

    def weigh(self) -> tuple[Floats, Floats]:
        data, nodes = self._data, len(self.level.starts) - 1
        if data.numbers is not None:
            spreads = np.zeros((2, nodes, 3))
            _spread(data.numbers, self.level, self.unit, spreads)
            return spreads[0], spreads[1]
        parts, whole = np.zeros((2, nodes, len(data.classes)), np.int64)
        _weigh(data.labels, self.level, parts, whole)
        return parts / self.unit, whole.astype(np.float64)

    def tallies(self, nodes: Ints) -> Iterator[tuple[Ints, Tallies]]:
        """In batches that stay in the CPU's cache."""
        classes, sizes = len(self._data.classes), self._data.sizes
        members = np.diff(self.level.starts)[nodes]
        room = np.minimum(members * len(sizes), sizes.sum() * classes)
        batch_of = (np.cumsum(room) - room) // _BATCH_CELLS
        level = self.level
        amounts: list[Any] = [level.parts, *(level.parts * p[level.rows] for p in self._powers)]
        for batch in np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(batch_of)) + 1):
            cells = int(room[batch].sum()) + 1
            starts = np.zeros(len(batch) * len(sizes) + 1, np.int64)
            codes, labels = np.empty((2, cells), np.uint16)
            totals = np.empty((len(amounts), cells), np.int64)
            for amount, total in zip(amounts, totals, strict=True):
                rows = (level.starts, level.rows, amount)
                found = _Cells(starts, codes, labels, total)
                _count(self._by_row, self._data.labels, sizes, classes, rows, nodes[batch], found)
            used = slice(starts[-1])
            yield nodes[batch], Tallies(starts, codes[used], labels[used], totals[:, used])

    def divide(self, splits: list[Split]) -> None:
        self.depth += 1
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
        data, level = self._data, self.level
        salt = np.uint64(self.depth)
        sizes = np.zeros(plan.first_children[-1], np.int64)
        _deal(data.codes, data.hashes, salt, level, plan, sizes, level, False)
        starts = np.append(0, np.cumsum(sizes))
        self.level = Level(starts, *(np.empty(starts[-1], array.dtype) for array in level[1:]))
        _deal(data.codes, data.hashes, salt, level, plan, starts[:-1].copy(), self.level, True)


class _Cells(NamedTuple):
    starts: Ints
    codes: Codes
    labels: Codes
    weights: Ints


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
    level: tuple[Ints, Indices, Codes | Ints],
    nodes: Ints,
    found: _Cells,
) -> None:
    columns, codes = len(sizes), sizes.sum()
    dense = np.zeros((classes, codes if classes * codes <= _MOST_DENSE_CELLS else 0), np.int64)
    sparse = np.zeros(sizes.max() * classes, np.int64)
    marks = np.zeros(len(sparse) // 64 + 1, np.uint64)
    marked_words = np.zeros(len(marks) // 64 + 1, np.uint64)
    starts, members, amounts = level
    for at in range(len(nodes)):
        start, end = starts[nodes[at]], starts[nodes[at] + 1]
        rows, parts = members[start:end], amounts[start:end]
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
    parts: Codes | Ints,
    table: Ints,
    found: _Cells,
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
    parts: Codes | Ints,
    scratch: tuple[Ints, Words, Words],
    found: _Cells,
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


@kernel
def _spread(numbers: Floats, level: Level, unit: int, spreads: Floats) -> None:
    """Welford's running mean and variance, of all rows in spreads[0] and the whole in [1]."""
    for node in range(spreads.shape[1]):
        for only_whole in range(2):
            count = mean = squares = 0.0
            for member in range(level.starts[node], level.starts[node + 1]):
                if level.whole[member] or not only_whole:
                    weight, value = level.parts[member] / unit, numbers[level.rows[member]]
                    count += weight
                    distance = value - mean
                    mean += distance * (weight / count)
                    squares += weight * distance * (value - mean)
            spreads[only_whole, node, 0], spreads[only_whole, node, 1] = count, mean
            spreads[only_whole, node, 2] = np.sqrt(max(squares, 0) / count) if count else 0


@singledispatch
def rows_of(data: Dataset, squares: bool) -> Rows:
    return TreeRows(data, squares)
