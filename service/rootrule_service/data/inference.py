"""Guesses a column's type from its cells."""

import pyarrow as pa
import pyarrow.compute as pc

from rootrule.schema import ColumnType
from rootrule_service.arrays import Flags
from rootrule_service.data import cells
from rootrule_service.data.columns import RawColumn

# 007 is a name, and so are more digits than a float holds.
_CODE = r"0[0-9]+|[0-9]{17,}"


def infer_type(column: RawColumn) -> ColumnType:
    kind = column.array.type
    if column.is_numeric or pa.types.is_decimal(kind):
        return ColumnType.NUMBER
    if column.is_temporal:
        return ColumnType.TIMESTAMP
    if pa.types.is_dictionary(kind) and kind.ordered:
        return ColumnType.ORDERED
    if column.is_text:
        if _nearly_all(column, column.plain_numbers):
            return ColumnType.CATEGORY if column.matching(_CODE).any() else ColumnType.NUMBER
        if _nearly_all(column, column.matching(cells.TIMESTAMP)):
            return ColumnType.TIMESTAMP
    return ColumnType.CATEGORY


def no_reading(column: RawColumn) -> Flags:
    """Which distinct cells of a text column would mean "missing" among numbers."""
    found = pc.is_in(pc.ascii_lower(column.texts), pa.array(sorted(cells.NO_READING)))
    flags: Flags = found.to_numpy(zero_copy_only=False)
    return flags


def _nearly_all(column: RawColumn, fits: Flags) -> bool:
    """Whether the cells that don't fit are few enough to be slips: 5%, or 1 in a short column."""
    counts = column.distinct.counts
    fitting = int(counts[fits].sum())
    if not fitting:
        return False
    strays = int(counts[~fits & ~no_reading(column)].sum())
    return strays <= max(fitting // 19, fitting >= 9)
