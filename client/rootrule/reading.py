"""Turns what users pass as data into an Arrow table. The service decides what its cells mean."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rootrule.errors import InvalidInput, shown
from rootrule.wire.records import json_value

_BASKET_ENDINGS = {".dat", ".basket", ".baskets"}


def read_table(data: Any) -> pa.Table:
    """Reads a CSV or Parquet path, a DataFrame, an Arrow table, or a list of records."""
    if isinstance(data, str | os.PathLike):
        return _read_file(Path(data).expanduser())
    if isinstance(data, pa.Table):
        return data
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        columns = [_column(values) for _, values in data.items()]
        return pa.table(columns, names=[str(name) for name in data.columns])
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "iloc"):
        return pa.table(data)
    if isinstance(data, Sequence) and all(hasattr(record, "keys") for record in data):
        names = dict.fromkeys(name for record in data for name in record.keys())  # noqa: SIM118
        columns = [_column([json_value(record.get(name)) for record in data]) for name in names]
        return pa.table(columns, names=[str(name) for name in names])
    raise InvalidInput(
        "The data must be a file's path, a DataFrame, an Arrow table or a list of records, "
        f"not {type(data).__name__}."
    )


def read_baskets(data: Any, separator: str | None) -> Any:
    """A basket file, or a list of baskets, as a table with one column of lists."""
    if isinstance(data, str | os.PathLike):
        if not (separator or _BASKET_ENDINGS & set(Path(str(data).lower()).suffixes[-2:])):
            return data
        lines = _read_lines(data)
        if separator and len(separator) == 1 and pc.any(pc.match_substring(lines, '"')).as_py():
            rows = csv.reader(lines.to_pylist(), delimiter=separator, skipinitialspace=True)
            return read_baskets(list(rows), None)
        baskets = (
            pc.split_pattern(lines, separator) if separator else pc.utf8_split_whitespace(lines)
        )
        return pa.table({"items": baskets})
    if isinstance(data, list) and all(isinstance(b, list | tuple | set | frozenset) for b in data):
        texts = [[str(item) for item in basket if item is not None] for basket in data]
        return pa.table({"items": pa.array(texts, pa.list_(pa.string()))})
    return data


def _read_lines(path: str | os.PathLike[str]) -> pa.Array:
    """The lines of a text file that are not blank."""
    try:
        with pa.input_stream(Path(path).expanduser()) as stream:
            lines = stream.read().decode("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"{path} cannot be read as UTF-8 text: {error}") from None
    return pa.array(list(filter(None, map(str.strip, lines))), pa.string())


def source_name(data: Any) -> str:
    name = Path(data).name if isinstance(data, str | os.PathLike) else ""
    return os.fsencode(name).decode(errors="replace")


def _column(values: Any) -> pa.Array:
    try:
        # NaN means missing to the service too, so plain floats need no search for it.
        array = pa.array(values, from_pandas=str(getattr(values, "dtype", "")) != "float64")
        stored = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        # Among numbers, Arrow would read False as 0.
        is_objects = str(getattr(values, "dtype", "object")) == "object"
        hides_flags = is_objects and pa.types.is_floating(stored) and bool in map(type, values)
        if not (isinstance(stored, pa.BaseExtensionType) or hides_flags):
            return array
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass
    # Cells of mixed or exotic types travel as text, as they would in a CSV file.
    cells = map(json_value, values)
    texts = [None if cell is None else str(cell).encode(errors="replace") for cell in cells]
    return pa.array(texts, pa.string())


def _read_file(path: Path) -> pa.Table:
    if not path.exists():
        raise InvalidInput(f"There is no file {path}. Check the path.")
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    if {".xls", ".xlsx"} & set(suffixes):
        raise InvalidInput(f"{path} is a workbook. Save its sheet as UTF-8 CSV.")
    is_parquet = bool({".parquet", ".pq"} & set(suffixes))
    try:
        return (
            _read_parquet(path)
            if is_parquet
            else _read_csv(path, "\t" if ".tsv" in suffixes else ",")
        )
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if "Empty CSV file" in str(error):
            raise InvalidInput(f"{path} is empty. It needs a header row and records.") from None
        expected = "Parquet" if is_parquet else "UTF-8 CSV with one header row"
        cause = repr(str(error)[:200])[1:-1]
        raise InvalidInput(f"{path} cannot be read as {expected}: {cause}") from None


def _read_parquet(path: Path) -> pa.Table:
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path)
    # An index that pandas saved, and that had no name, is no column.
    return table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])


def _read_csv(path: Path, delimiter: str, skip_blank_lines: bool = True) -> pa.Table:
    table = pyarrow.csv.read_csv(
        path,
        parse_options=pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=skip_blank_lines
        ),
        convert_options=pyarrow.csv.ConvertOptions(default_column_type=pa.string()),
    )
    # Arrow checks that the cells are UTF-8, but the header only when it is asked for.
    first, *others = table.column_names
    if others:
        _refuse_swallowed_rows(table, delimiter, path)
    elif other := next((each for each in ",;\t" if each in first), None):
        raise InvalidInput(
            f"{path} has {other!r} between its columns. Save it with commas, or with tabs as .tsv."
        )
    elif skip_blank_lines:
        # With one column, a blank line is a record whose value is missing.
        return _read_csv(path, delimiter, skip_blank_lines=False)
    return table


def _refuse_swallowed_rows(table: pa.Table, delimiter: str, path: Path) -> None:
    """After a quote that is never closed, Arrow takes the following lines for one cell."""
    whole_line = f"[\r\n]([^\r\n]*{delimiter}){{{min(table.num_columns - 1, 999)}}}[^\r\n]*[\r\n]"
    for name, cells in zip(table.column_names, table.columns, strict=True):
        row = pc.index(pc.match_substring_regex(cells, whole_line), True).as_py()
        if row >= 0:
            raise InvalidInput(
                f"In {path}, row {row + 1:,}, the cell {shown(name)} opens a quote that takes in "
                "the next rows. Close or remove that quote."
            )
