"""Levels of one thing, such as chamber, tool and tool group."""

from dataclasses import dataclass, field
from typing import Any

from rootrule.errors import InvalidInput, shown


@dataclass(frozen=True)
class Taxonomy:
    levels: list[str]
    """The finest first. That one is a column of the table."""
    ancestors: dict[str, list[str]] = field(default_factory=dict)
    """For each of the finest values, its value at each other level.

    When empty, every level is a column of the table.
    """


def read_taxonomies(given: Any) -> list[Taxonomy]:
    """One or a list of these: a table with a column per level, or a tuple of column names."""
    return [_read(each) for each in (given if isinstance(given, list) else [given])]


def _read(given: Any) -> Taxonomy:
    from rootrule.reading import read_table

    if isinstance(given, Taxonomy):
        return given
    if isinstance(given, tuple):
        return Taxonomy(list(map(str, given)))
    table = read_table(given)
    if table.num_columns < 2 or not table.num_rows:
        raise InvalidInput("A taxonomy needs rows, and a column for each level, the finest first.")
    ancestors: dict[str, list[str]] = {}
    for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
        finest, *above = ("" if cell is None or cell != cell else str(cell) for cell in row)
        if finest and ancestors.setdefault(finest, above) != above:
            raise InvalidInput(f"The taxonomy has {shown(finest)} in two places. Keep one.")
    return Taxonomy(table.column_names, ancestors)
