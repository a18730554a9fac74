"""Gives a training column its type: the known values or the range, and each row's value."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rootrule.errors import InvalidInput, counted, listed, shown
from rootrule.schema import Column, ColumnType
from rootrule_service.arrays import Floats
from rootrule_service.data import cells
from rootrule_service.data.columns import RawColumn

MAX_CODE = np.iinfo(np.uint16).max - 1

_EXAMPLES = 3
_WITH_OFFSET = r".{16}.*(Z|[+-][0-9]{2}(:?[0-9]{2})?)"


@dataclass(frozen=True)
class TypedColumn:
    column: Column
    values: NDArray[Any]
    """Discrete: 0 where missing, else 1 + the value's position. Otherwise floats, or NaN."""
    present: int
    """The number of rows that have a value."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_constant(self) -> bool:
        if self.column.is_discrete:
            return len(self.column.values) < 2
        return self.column.minimum == self.column.maximum


def as_categories(
    raw: RawColumn,
    kind: ColumnType = ColumnType.CATEGORY,
    *,
    case_sensitive: bool = False,
    order: Sequence[str] = (),
    missing: frozenset[str] = frozenset({""}),
) -> TypedColumn:
    """Each value takes its commonest spelling. `missing` holds folded cells that are no value."""
    distinct = raw.distinct
    spellings = [cells.spelling(cell) for cell in distinct.cells.to_pylist()]
    keys = [cells.fold(text, case_sensitive) for text in spellings]
    uses: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for key, text, count in zip(keys, spellings, distinct.counts.tolist(), strict=True):
        if count and key not in missing:
            uses[key][text] += count
    usual = {key: min(texts, key=lambda t: (-texts[t], t)) for key, texts in uses.items()}

    if order:
        usual = _in_given_order(raw.name, usual, order, case_sensitive)
    elif kind is ColumnType.ORDERED and getattr(raw.array.type, "ordered", False):
        usual = {key: usual[key] for key in keys if key in usual}
    else:
        usual = {key: usual[key] for key in sorted(usual, key=natural_order)}

    code = {key: position + 1 for position, key in enumerate(usual)}
    width = np.uint16 if len(code) <= MAX_CODE else np.int32
    codes: NDArray[Any] = np.array([code.get(key, 0) for key in keys], width)
    folded = [
        f"{shown(text)} as {shown(usual[key])}"
        for key in sorted(uses)
        for text in sorted(uses[key])
        if text != usual[key]
    ]
    notes = [f"In {shown(raw.name)}, read {_some(folded)}."] if folded else []
    column = Column(raw.name, kind, list(usual.values()), case_sensitive=case_sensitive)
    return TypedColumn(column, distinct.spread(codes), int(distinct.counts[codes > 0].sum()), notes)


def as_numbers(
    raw: RawColumn, kind: ColumnType, timezone: str | None, row_numbers: NDArray[Any] | None = None
) -> TypedColumn:
    """Reads numbers or timestamps. `row_numbers` gives each row's place in the user's table."""
    zoned = kind is ColumnType.TIMESTAMP and (timezone is not None or _is_zoned(raw))
    column = Column(raw.name, kind, zoned=zoned)
    values = raw.read(column, timezone)
    notes = []
    highest = np.fmax.reduce(values)
    if highest == cells.UNUSABLE:
        strays = np.flatnonzero(values == cells.UNUSABLE)
        values = np.where(values == cells.UNUSABLE, cells.MISSING, values)
        highest = np.fmax.reduce(values)
        places = strays if row_numbers is None else row_numbers[strays]
        examples = ", ".join(
            f"{shown(raw.cell(row))} in row {place + 1:,}"
            for row, place in zip(strays[:_EXAMPLES], places, strict=False)
        )
        if np.isnan(highest) and raw.is_text:
            raise InvalidInput(
                f"No cell of {shown(raw.name)} is a {kind}: it has {examples}. "
                "Write numbers as 1234.5 and times as 2026-03-01 14:30, or change its type."
            )
        notes.append(
            f"In {shown(raw.name)}, {counted(len(strays), 'cell')} held no {kind} and counted "
            f"as missing: {examples}."
        )
    present = len(values) - int(np.count_nonzero(np.isnan(values)))
    if present:
        lowest = np.fmin.reduce(values)
        column = replace(column, minimum=float(lowest) + 0.0, maximum=float(highest) + 0.0)
    return TypedColumn(column, values, present, notes)


def are_whole(values: Floats) -> bool:
    # The first rows settle most columns.
    return not any(np.any(part - np.floor(part) > 0) for part in (values[:100], values))


def natural_order(text: str) -> tuple[float, list[tuple[str, int, str]], str]:
    """Numbers by value, and then words, with T2 before T10."""
    number = cells.read_number(text)
    parts = re.findall(r"([^0-9]*)0*([0-9]*)", text)
    words = [(word, len(digits), digits) for word, digits in parts]
    return number if number == number else cells.UNUSABLE, words, text


def _in_given_order(
    name: str, usual: dict[str, str], order: Sequence[str], case_sensitive: bool
) -> dict[str, str]:
    given = {cells.fold(value, case_sensitive): value.strip() for value in order}
    if absent := [text for key, text in sorted(usual.items()) if key not in given]:
        raise InvalidInput(f"The order given for {shown(name)} lacks {listed(absent)}. Add them.")
    return {key: usual[key] for key in given if key in usual}


def _is_zoned(raw: RawColumn) -> bool:
    if pa.types.is_dictionary(raw.array.type):
        raw = RawColumn(raw.name, raw.array.cast(raw.array.type.value_type))
    if not raw.is_text:
        return bool(getattr(raw.array.type, "tz", None))
    times, offsets = raw.matching(cells.TIMESTAMP), raw.matching(_WITH_OFFSET)
    zoned, naive = raw.texts.filter(times & offsets), raw.texts.filter(times & ~offsets)
    if len(zoned) and len(naive):
        raise InvalidInput(
            f"{shown(raw.name)} mixes times with a zone ({zoned[0]}) and without ({naive[0]}). "
            "Say where the latter were taken, such as timezone='Asia/Taipei'."
        )
    return len(zoned) > 0


def _some(phrases: list[str]) -> str:
    more = len(phrases) - _EXAMPLES
    return ", ".join(phrases[:_EXAMPLES]) + (f" and {more:,} more like that" if more > 0 else "")
