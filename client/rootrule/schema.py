"""Columns, as a rule set knows them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum


class ColumnType(StrEnum):
    CATEGORY = "category"
    ORDERED = "ordered"
    NUMBER = "number"
    TIMESTAMP = "timestamp"


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    values: list[str] = field(default_factory=list)
    """The known values of a category, or of an ordered column in their order."""
    minimum: float | None = None
    """The range of a number, or of a timestamp in microseconds since 1970."""
    maximum: float | None = None
    zoned: bool = False
    """Whether a timestamp is an instant, rather than a wall-clock time."""
    case_sensitive: bool = False
    missing: list[str] = field(default_factory=list)
    """Further cells that mean "missing"."""
    not_applicable: list[str] = field(default_factory=list)
    """Cells that mean "not applicable", which is a value of its own."""
    cut: float | None = None
    """On a target that was a number: "low" is up to and including this, and "high" is above."""

    @property
    def is_discrete(self) -> bool:
        return self.type in (ColumnType.CATEGORY, ColumnType.ORDERED)

    def kind(self, timezone: str | None) -> str:
        """In words. Two columns of one kind read a cell alike."""
        if self.is_discrete:
            return "a case-sensitive category" if self.case_sensitive else "a category"
        return f"a time in {timezone or 'a stated zone'}" if self.zoned else f"a {self.type}"


@dataclass(frozen=True)
class Schema:
    target: Column
    columns: list[Column]
    """The columns that were offered to the learner."""
    set_aside: list[str] = field(default_factory=list)
    """The names of the training table's other columns."""
    timezone: str | None = None
    """The zone in which timestamps without an offset are read."""

    @property
    def is_numeric(self) -> bool:
        """Whether the target is a number rather than a class."""
        return not self.target.is_discrete


@dataclass(frozen=True)
class Description:
    """What a served version needs and answers. Iterating gives its fields."""

    ref: str
    target: Column
    fields: list[Column]

    def __iter__(self) -> Iterator[Column]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)
