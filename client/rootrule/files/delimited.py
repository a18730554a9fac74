"""Reads CSV and TSV."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

import clevercsv
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rootrule.errors import InvalidInput, counted, shown
from rootrule.files import layout
from rootrule.files.layout import EDGE_ROWS, Row

_SNIFFED_LINES, _SNIFFED_CHARACTERS = 60, 20_000
_TAIL_BYTES = 1 << 16
_LARGE_BYTES = 1 << 20
_EXCEL_HINT = re.compile(rb"sep=(.)\r?\n")
_is_measurement = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?").fullmatch


def read_delimited(
    text: bytes, delimiter: str | None, header_row: int | None, name: str
) -> tuple[pa.Table, str, list[str]]:
    """Gives the table, with its cells as text; the delimiter; and notes on what was skipped."""
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = b"\n" + text[hint.end() :], delimiter or hint[1].decode()
    text = text.removesuffix(b"\x1a")
    delimiter = _checked(delimiter) if delimiter else _sniffed(text)
    rows, ends = _rows(text, delimiter, EDGE_ROWS + (header_row or 0), name)
    head = layout.find_head(rows, header_row, name)
    start, records = (
        ends[head.first_record - 1],
        [row for row in rows[head.first_record :] if any(row)],
    )
    width = _width(head.names, records)
    end, notes = _end_of_records(text, start, delimiter, sum(map(bool, head.names)), name)
    body = _Body(memoryview(text)[start:end], delimiter, width)
    is_large = end - start > _LARGE_BYTES
    table = body.read(_measurements(records, width) if is_large and delimiter == "," else [])
    if body.is_ragged:
        _refuse_ragged(text[:end], start, delimiter, width, name)
    table = table.rename_columns([*head.names, *[""] * width][:width])
    if width > 1 and body.has_quotes and _line_breaks(text, start, end) > table.num_rows:
        _refuse_swallowed_rows(table, delimiter, name)
    return table, delimiter, head.notes + notes


class _Body:
    def __init__(self, text: memoryview, delimiter: str, width: int) -> None:
        self._text, self._delimiter, self._names = text, delimiter, [str(at) for at in range(width)]
        self.is_ragged, self.has_quotes = False, text.obj.find(b'"') >= 0  # type: ignore[attr-defined]

    def read(self, numbers: list[int]) -> pa.Table:
        empty = pa.table({name: pa.array([], pa.string()) for name in self._names})
        try:
            return pyarrow.csv.read_csv(
                pa.py_buffer(self._text),
                pyarrow.csv.ReadOptions(column_names=self._names, block_size=1 << 23),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char=self.has_quotes and '"',
                    newlines_in_values=self.has_quotes,
                    # With one column, a blank line is a record whose value is missing.
                    ignore_empty_lines=len(self._names) > 1,
                    invalid_row_handler=self._on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={self._names[at]: pa.float64() for at in numbers},
                    default_column_type=pa.string(),
                    null_values=[""],
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if self.is_ragged or "Empty CSV" in str(error):
                return empty
            if numbers:
                # A measurement had a word in it after all.
                return self.read([])
            raise

    def _on_ragged(self, row: Any) -> str:
        self.is_ragged = bool(row.text.strip(f' \t"{self._delimiter}'))
        return "error" if self.is_ragged else "skip"


def _checked(delimiter: str) -> str:
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise InvalidInput(f"The delimiter is one character, or tab; not {shown(delimiter)}.")
    return delimiter


def _sniffed(text: bytes) -> str:
    lines = (
        text[: 4 * _SNIFFED_CHARACTERS]
        .replace(b"\0", b"")
        .decode(errors="ignore")
        .splitlines()[:_SNIFFED_LINES]
    )
    sample = "\n".join(line for line in lines if line.strip())[:_SNIFFED_CHARACTERS]
    for rare in ";\t":
        # Decimal commas can look regular too, but these are never in every line by chance.
        if (
            len(counts := {line.count(rare) for line in sample.split("\n")}) == 1
            and 0 not in counts
        ):
            return rare if '"' not in sample else _detected(sample)
    return _detected(sample)


def _detected(sample: str) -> str:
    dialect = (
        clevercsv.Detector().detect(sample, delimiters=",;\t|", method="consistency")
        if sample
        else None
    )
    return (dialect and dialect.delimiter) or ","


def _rows(text: bytes, delimiter: str, most: int, name: str) -> tuple[list[Row], list[int]]:
    """The first rows, and the byte at which each ends."""
    position = 0

    def lines() -> Any:
        nonlocal position
        for line in io.TextIOWrapper(io.BytesIO(text), "utf-8", "surrogateescape", newline=""):
            position += len(line.encode(errors="surrogateescape"))
            yield line

    rows: list[Row] = []
    ends = []
    try:
        for row in islice(csv.reader(lines(), delimiter=delimiter), most):
            rows.append([cell.strip() for cell in row])
            ends.append(position)
    except csv.Error:
        # A huge cell, or a quote that is never closed. The rows before it tell the layout.
        if len(rows) < 2:
            raise InvalidInput(
                f"{name} opens a quote in row {len(rows) + 1} that it never closes."
            ) from None
    return rows, ends


def _width(names: list[str], records: list[Row]) -> int:
    """The header and the records may differ by delimiters at their ends."""
    usual = Counter(map(len, records)).most_common(1)[0][0] if records else len(names)
    is_padding = not any(names[usual:]) and not any(any(row[len(names) :]) for row in records)
    return usual if is_padding else len(names)


def _end_of_records(
    text: bytes, start: int, delimiter: str, width: int, name: str
) -> tuple[int, list[str]]:
    offset = max(start, len(text) - _TAIL_BYTES)
    lines = text[offset:].splitlines(keepends=True)[-EDGE_ROWS:]
    # A line at a time, since the tail may begin inside a quoted cell.
    rows = [
        [
            cell.strip()
            for cell in next(csv.reader([line.decode(errors="replace")], delimiter=delimiter), [])
        ]
        for line in lines
    ]
    kept = len(rows) - layout.footer_rows(rows, width)
    if any(line.count(b'"') % 2 for line in lines[kept:]):
        return len(text), []
    return len(text) - sum(map(len, lines[kept:])), layout.footer_notes(rows[kept:], name)


def _measurements(records: list[Row], width: int) -> list[int]:
    """Only for speed: the columns of plain fractions, which are then sent as numbers."""
    columns = ([row[at] for row in records if at < len(row) and row[at]] for at in range(width))
    return [
        at
        for at, cells in enumerate(columns)
        if 2 * sum("." in cell for cell in set(cells)) > len(cells)
        and all(map(_is_measurement, cells))
    ]


def _refuse_ragged(text: bytes, start: int, delimiter: str, width: int, name: str) -> None:
    above = len(text[:start].splitlines())
    reader = csv.reader(
        io.StringIO(text[start:].decode(errors="replace"), newline=""), delimiter=delimiter
    )
    line = above + 1
    try:
        for row in reader:
            if len(row) != width and any(map(str.strip, row)):
                raise InvalidInput(
                    f"In {name}, line {line:,} has {counted(len(row), 'cell')}, where the header "
                    "has "
                    f"{width}: {shown(delimiter.join(row))}. Mend that line. A cell that holds "
                    f"{delimiter!r} needs quotes. --delimiter and --header-row set the layout."
                )
            line = above + reader.line_num + 1
    except csv.Error:
        pass
    raise InvalidInput(
        f"In {name}, a quote near line {line:,} is never closed. Close or remove it."
    )


def _line_breaks(text: bytes, start: int, end: int) -> int:
    feeds = text.count(b"\n", start, end)
    if text.find(b"\r", start, end) < 0:
        return feeds
    return feeds + text.count(b"\r", start, end) - text.count(b"\r\n", start, end)


def _refuse_swallowed_rows(table: pa.Table, delimiter: str, name: str) -> None:
    """After a quote that is never closed, Arrow takes the following lines for one cell."""
    whole_line = f"[\r\n]([^\r\n]*{delimiter}){{{min(table.num_columns - 1, 999)}}}[^\r\n]*[\r\n]"
    for column, cells in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(cells.type):
            continue
        row = pc.index(pc.match_substring_regex(cells, whole_line), True).as_py()
        if row >= 0:
            raise InvalidInput(
                f"In {name}, row {row + 1:,}, the cell {shown(column)} opens a quote that takes in "
                "the next rows. Close or remove that quote."
            )
