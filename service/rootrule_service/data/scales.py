"""Leads from a column's codes back to real values, and so to conditions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from rootrule.rules import Bound, Condition
from rootrule.schema import Column, ColumnType
from rootrule_service.arrays import Floats
from rootrule_service.data.cells import time_at

_TIME_STEPS = (86_400e6, 3_600e6, 60e6, 1e6, 1e3, 1.0)


@dataclass(frozen=True)
class Scale:
    """Code 0 is a missing value. The others rise with the value, or follow the column's values."""

    column: Column
    lowest: Floats | None = None
    """For numbers and times, the least and greatest value that code 1, 2, ... can stand for."""
    highest: Floats | None = None

    @property
    def size(self) -> int:
        """The number of codes, with 0."""
        return 1 + len(self.column.values if self.highest is None else self.highest)

    @property
    def is_ordered(self) -> bool:
        return self.column.type is not ColumnType.CATEGORY

    def among(self, codes: Iterable[int]) -> Condition:
        return Condition(self.column.name, tuple(self.column.values[code - 1] for code in codes))

    def ranges(self, gaps: list[tuple[int, int]]) -> list[Condition]:
        """Cuts the whole scale once in each gap: the codes on its lower and upper side."""
        if self.lowest is None or self.highest is None:
            starts = [1, *((below + above) // 2 + 1 for below, above in gaps)]
            ends = [*starts[1:], self.size]
            return [self.among(range(*span)) for span in zip(starts, ends, strict=True)]
        cuts = [
            self._bound(threshold(self.column, self.highest[below - 1], self.lowest[above - 1]))
            for below, above in gaps
        ]
        return [
            Condition(self.column.name, above=above, at_most=at_most)
            for above, at_most in zip([None, *cuts], [*cuts, None], strict=True)
        ]

    def _bound(self, value: float) -> Bound:
        is_time = self.column.type is ColumnType.TIMESTAMP
        return time_at(value, self.column.zoned) if is_time else value


def threshold(column: Column, low: float, high: float) -> float:
    """The plainest value t with low <= t < high; among equally plain ones, the most central."""
    low, high = float(low), float(high)
    if column.type is not ColumnType.TIMESTAMP:
        return shortest_decimal(low, high)
    for step in _TIME_STEPS:
        below = (low + high) / 2 // step * step
        for candidate in (below, below + step):
            if low <= candidate < high:
                return candidate
    return low


def shortest_decimal(low: float, high: float) -> float:
    """The number with the fewest decimal places in [low, high), and there nearest the middle."""
    middle = low / 2 + high / 2
    # Between whole numbers far apart, a round one reads better and is no longer.
    places = min(0, -math.floor(math.log10(min(high - low, 1e300))))
    while True:
        nearest = round(middle, places)
        if low <= nearest < high:
            return nearest + 0.0
        if round(low, places) == low:
            return low + 0.0
        places += 1
