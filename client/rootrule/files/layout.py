"""Finds the table in a sheet of cells: below any title, and without its units or footer."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rootrule.errors import InvalidInput, counted, shown

Row = Sequence[str]

EDGE_ROWS = 200
"""How many rows at each end are looked at."""

_MOST_TITLE_ROWS, _MOST_FOOTER_ROWS, _MOST_UNIT_ROWS = 30, 10, 2
_is_figure = re.compile(r"[-+\N{MINUS SIGN}(]?[.,]?\d[\d\s.,:/'eE+%)TZ-]*([AP]M)?").fullmatch
_is_blank_figure = re.compile(r"|-+|\?|#?n/?a|nan|nat|null|none|#.*[!?]", re.IGNORECASE).fullmatch
_is_ruled_line = re.compile(r"-{3,}|={3,}").fullmatch
_TOTALS = "(grand |sub)?totals?|sum|summe|gesamt|average|mean|count|[合總总小][計计]|平均值?"
_is_total = re.compile(f"({_TOTALS}) *([:\N{FULLWIDTH COLON}(].*)?", re.IGNORECASE).fullmatch
_may_be_total = re.compile(
    rf"({_TOTALS}) \w+:?|(max|min)(imum)?|median|std\.? ?(dev)?|stdev|range", re.IGNORECASE
).fullmatch
_is_unit_label = re.compile(
    r"[(\[].*[)\]]|units?:?|text|string|[單单][位]", re.IGNORECASE
).fullmatch


@dataclass(frozen=True)
class Head:
    names: list[str]
    first_record: int
    """From 0."""
    notes: list[str]


def find_head(
    rows: Sequence[Row], header_row: int | None, name: str, is_sheet: bool = False
) -> Head:
    """`rows` are the first of the sheet, with their cells trimmed."""
    if not any(map(any, rows)):
        raise InvalidInput(f"{name} is empty. It needs a header row and records.")
    if header_row is not None and not 0 < header_row <= len(rows):
        raise InvalidInput(f"{name} has no header in row {header_row}. Rows count from 1.")
    at = _header(rows) if header_row is None else header_row - 1
    notes = []
    if title := next((cell for row in rows[:at] for cell in row if cell), None):
        notes.append(
            f"In {name}, skipped {counted(at, 'row')} above the header, from {shown(title)}."
        )
    first = at + 1
    if first < len(rows) and len(rows[first]) > 1 and all(map(_is_ruled_line, rows[first])):
        notes.append(f"In {name}, skipped row {(first := first + 1)} as a ruled line.")
    while (
        first <= at + _MOST_UNIT_ROWS
        and first < len(rows)
        and _holds_units(_unmerged(rows[first], rows[at] if is_sheet else []), rows[first + 1 :])
    ):
        notes.append(f"In {name}, skipped row {first + 1} as units: {_quoted(rows[first])}.")
        first += 1
    return Head([" ".join(cell.split()) for cell in rows[at]], first, notes)


def footer_rows(rows: Sequence[Row], width: int) -> int:
    """How many of the last rows are no records, blank ones included."""
    count = 0
    for at in reversed(range(max(len(rows) - _MOST_FOOTER_ROWS, 1), len(rows))):
        if any(rows[at]) and not _is_footer(rows, at, width):
            break
        count += 1
    return count if width > 1 else 0


def footer_notes(rows: Sequence[Row], name: str) -> list[str]:
    filled = [row for row in rows if any(row)]
    return (
        [f"In {name}, skipped a footer of {counted(len(filled), 'row')}: {_quoted(filled[0])}."]
        if filled
        else []
    )


def _header(rows: Sequence[Row]) -> int:
    # The column of an index has no name.
    filled = [len(row) if len(row) > 2 and all(row[1:]) else sum(map(bool, row)) for row in rows]
    sizes = sorted(count for count in filled if count)
    wide = max(0.6 * sizes[len(sizes) * 3 // 4], min(2, sizes[len(sizes) // 2]))
    usual, _ = Counter(len(row) for row in rows if any(row)).most_common(1)[0]
    at = next(at for at, count in enumerate(filled) if count >= wide)
    for later in range(at + 1, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        above = rows[later - 1]
        is_apart = not any(above) or next(filter(None, above)).endswith(
            (":", "\N{FULLWIDTH COLON}")
        )
        is_wider = max(filled[:later]) < filled[later] or len(rows[at]) != usual == len(rows[later])
        follows_records = any(_recurs(row, rows[later + 1 :]) for row in rows[at + 1 : later])
        if (
            filled[later] >= max(wide, filled[at])
            and (is_apart or (is_wider and not follows_records))
            and _names_columns(rows, later, at)
        ):
            at = later
    above, own = rows[at - 1] if at else [], [*filter(None, rows[at])]
    if any(above) and all(map(_is_figure, own)):
        return at - 1
    is_aligned = len(above) == len(rows[at]) and bool(above[-1])
    return at - 1 if is_aligned and _recurs(rows[at], rows[at + 1 :]) else at


def _recurs(row: Row, others: Sequence[Row]) -> bool:
    """Whether one of a row's words is in its column again, be it with other digits."""
    return any(
        cell and not _is_figure(cell) and _shape(cell) in map(_shape, _column(others, at))
        for at, cell in enumerate(row)
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _names_columns(rows: Sequence[Row], at: int, rival: int) -> bool:
    """Whether a row is all words, none of which comes again in its column."""
    others = [*rows[rival + 1 : at], *rows[at + 1 :]]
    if any(map(_is_figure, rows[at])) or _recurs(rows[at], others):
        return False
    # In a table of words that all differ, any row would pass.
    below = [_column(rows[at + 1 :], n) for n in range(len(rows[at]))]
    return any(_is_numeric(cells) or len(set(cells)) <= len(cells) / 2 > 1 for cells in below)


def _unmerged(row: Row, header: Row) -> Row:
    """Without the names that a sheet merges down from the header."""
    return ["" if cell == name else cell for cell, name in zip_longest(row, header, fillvalue="")]


def _holds_units(row: Row, below: Sequence[Row]) -> bool:
    """In doubt it is a record, whose stray words are then reported."""
    has_unit, over_words = len(row) > 2 and {*row} == {"", "-"}, []
    for at, cell in enumerate(row):
        cells = _column(below, at)
        if _is_figure(cell) or (cell in cells and not _is_blank_figure(cell)):
            return False
        has_unit |= _is_numeric(cells) and not _is_blank_figure(cell)
        over_words += [cell] * bool(cells and not _is_numeric(cells))
    is_spared = [_is_blank_figure(cell) or _is_unit_label(cell) for cell in over_words]
    return has_unit and (not over_words or any(is_spared))


def _is_footer(rows: Sequence[Row], at: int, width: int) -> bool:
    filled = [cell for cell in rows[at] if cell]
    column = _column(rows[:at], rows[at].index(filled[0]))
    if filled[0] in column or _recurs(rows[at], rows[:at]):
        return False
    if _is_bare_sum(rows[at], rows[:at]):
        return True
    is_among_ids = all(_shape(cell) != cell for cell in column[-20:-5] or column[1:2])
    if _is_total(filled[0]) or (_may_be_total(filled[0]) and (is_among_ids or len(filled) < width)):
        return True
    is_sparse = len(filled) == 1 or 2 * len(filled) <= width
    is_apart = any(not any(row) for row in rows[max(at - 3, 0) : at])
    is_prose = bool(
        re.search(r"[\s:\N{FULLWIDTH COLON}]|^[#*(=-]\D", filled[0])
    ) and not _is_figure(filled[0])
    is_unlike = is_prose and width > 2 and not any(" " in cell for cell in column[-20:-3] or column)
    return is_sparse and (
        is_unlike
        or (is_prose and (is_apart or len(rows[at]) < width))
        or (is_apart and not _is_figure(filled[0]) and len(filled) == 1)
    )


def _is_bare_sum(row: Row, above: Sequence[Row]) -> bool:
    """No label, and nothing but the sums of the columns. Of a long table, only the end is here."""

    def is_sum(at: int) -> bool:
        parts = [_magnitude(cell) for cell in _column(above, at) if _is_figure(cell)]
        most = math.inf if len(above) >= EDGE_ROWS - _MOST_FOOTER_ROWS else sum(parts) + len(parts)
        return len(parts) > 2 and 2 * max(parts) < sum(parts) <= _magnitude(row[at]) <= most

    return not row[0] and all(
        _is_figure(row[at]) and is_sum(at) for at in range(len(row)) if row[at]
    )


def _magnitude(figure: str) -> float:
    """Its whole part."""
    return float(re.sub(r"[.,]\d*$|\D", "", figure) or 0)


def _column(rows: Sequence[Row], at: int) -> list[str]:
    return [row[at] for row in rows if at < len(row) and row[at]]


def _is_numeric(cells: list[str]) -> bool:
    telling = [cell for cell in cells if not _is_blank_figure(cell)]
    return bool(telling) and sum(map(bool, map(_is_figure, telling))) >= 0.75 * len(telling)


def _quoted(row: Row) -> str:
    return shown(", ".join(filter(None, row)))
