"""The conditions that rules are made of, each with a bitset of the rows that meet it."""

from dataclasses import dataclass

import numpy as np

from rootrule.errors import LimitExceeded
from rootrule.rules import Condition
from rootrule_service.arrays import Codes, Indices, Ints, Words
from rootrule_service.data.dataset import Dataset
from rootrule_service.data.scales import Scale
from rootrule_service.kernels import kernel
from rootrule_service.learn.discretise import mdl_cuts
from rootrule_service.progress import Progress

_MOST_UNCUT_VALUES = 5
_MOST_BITSET_BYTES = 1 << 32


@dataclass(frozen=True)
class Items:
    conditions: list[Condition]
    """Ordered by column name, and then by value."""
    columns: Indices
    counts: Ints
    """[item, class]"""
    bits: Words
    """[item, word]. Rows are grouped by class, and each class starts on a new word."""
    class_starts: Ints
    """Class c has the words [class_starts[c], class_starts[c + 1])."""
    offered: int
    """How many conditions there were, the infrequent ones included."""


def find_items(data: Dataset, least: Ints, progress: Progress) -> Items:
    """Every category and interval that has least[c] rows of some class c."""
    conditions: list[Condition] = []
    columns: list[int] = []
    counts = [np.empty((0, len(data.classes)), np.int64)]
    item_of_code = {}
    offered = 0
    for column, scale in enumerate(progress.each(data.scales)):
        table = data.class_table(column)
        starts, gaps = _intervals(scale, table)
        per_interval = np.add.reduceat(table, starts)
        frequent = np.flatnonzero((per_interval >= least).any(axis=1))
        offered += len(starts) if len(starts) > 1 else 0
        if len(starts) < 2 or not len(frequent):
            continue
        item_of = np.full(len(starts), -1, np.int32)
        item_of[frequent] = len(conditions) + np.arange(len(frequent))
        item_of_code[column] = np.append(-1, item_of.repeat(np.diff(starts, append=scale.size)))
        ranges = scale.ranges(gaps) if gaps else []
        conditions += [ranges[at] if gaps else scale.among([at + 1]) for at in frequent.tolist()]
        columns += [column] * len(frequent)
        counts.append(per_interval[frequent])

    class_starts = np.append(0, np.cumsum(-(-data.class_counts // 64)))
    if len(conditions) * int(class_starts[-1]) * 8 > _MOST_BITSET_BYTES:
        raise LimitExceeded(
            f"{len(conditions):,} conditions are frequent, and their row sets would take over "
            "4 GB. Raise min_support, or ignore some columns."
        )
    # The spare last row takes the codes that are no item.
    bits = np.zeros((len(conditions) + 1, class_starts[-1]), np.uint64)
    places = _places(data.labels, class_starts)
    for column, item_of in item_of_code.items():
        _set_bits(data.codes[column], (item_of % len(bits)).astype(np.uint32), places, bits)
    by_item = np.array(columns, np.int32)
    return Items(conditions, by_item, np.concatenate(counts), bits[:-1], class_starts, offered)


def _intervals(scale: Scale, table: Ints) -> tuple[Ints, list[tuple[int, int]]]:
    """Each interval's first code; and for numbers, the codes on either side of each cut."""
    if scale.column.is_discrete:
        return np.arange(1, scale.size), []
    present = np.flatnonzero(table[1:].any(axis=1)) + 1
    few = len(present) <= _MOST_UNCUT_VALUES
    cuts = [*range(1, len(present))] if few else mdl_cuts(table[present])
    if scale.column.not_applicable and len(present) > 1 and present[0] == 1:
        cuts = sorted({1, *cuts})
    gaps = [(int(present[cut - 1]), int(present[cut])) for cut in cuts]
    return np.array([1, *(above for _, above in gaps)]), gaps


@kernel
def _places(labels: Codes, class_starts: Ints) -> Words:
    """Each row's bit."""
    following = class_starts * 64
    places = np.empty(len(labels), np.uint64)
    for row in range(len(labels)):
        places[row] = following[labels[row]]
        following[labels[row]] += 1
    return places


@kernel
def _set_bits(codes: Codes, item_of_code: Indices, places: Words, bits: Words) -> None:
    for row in range(len(codes)):
        place = places[row]
        bits[item_of_code[codes[row]], place >> np.uint64(6)] |= np.uint64(1) << (place & 63)
