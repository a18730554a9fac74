"""Reads the column that is to be predicted."""

import numpy as np

from rootrule.errors import InvalidInput, LimitExceeded, shown
from rootrule.schema import ColumnType
from rootrule_service.data import cells
from rootrule_service.data.columns import RawColumn
from rootrule_service.data.inference import infer_type
from rootrule_service.data.predictors import is_mostly_distinct
from rootrule_service.data.typed import TypedColumn, are_whole, as_categories, as_numbers

MAX_CLASSES = 1000

_MOST_NUMBERED_CLASSES = 20


def read_classes(raw: RawColumn, case_sensitive: bool) -> TypedColumn:
    """Among numbered classes, markers such as NA mean missing, as they do among numbers."""
    numbered = infer_type(raw) is ColumnType.NUMBER
    missing = cells.NO_READING if numbered else frozenset({""})
    return as_categories(raw, case_sensitive=case_sensitive, missing=missing)


def read_target(raw: RawColumn, declared: ColumnType | None, case_sensitive: bool) -> TypedColumn:
    name = shown(raw.name)
    if declared in (ColumnType.NUMBER, ColumnType.TIMESTAMP) or (
        declared is None and _is_quantity(raw)
    ):
        raise InvalidInput(
            f"The target {name} is a quantity, and these methods predict classes. If its values "
            "are codes, give it the type 'category'."
        )
    if declared is None and is_mostly_distinct(raw) and len(raw.array) > 100:
        raise InvalidInput(
            f"The target {name} has a different value in most rows, so it looks like an id. "
            "Choose the column that holds the fault or result."
        )
    target = read_classes(raw, case_sensitive)
    classes = target.column.values
    if not classes:
        raise InvalidInput(f"The target {name} is empty in every row. Choose another column.")
    if len(classes) == 1:
        raise InvalidInput(
            f"The target {name} has only one class: every value is the same, {shown(classes[0])}. "
            "Rules need rows of at least two classes."
        )
    if len(classes) > MAX_CLASSES:
        raise LimitExceeded(
            f"The target {name} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Join the rare ones first."
        )
    return target


def _is_quantity(raw: RawColumn) -> bool:
    """Two numbers, or a few whole ones, are class codes."""
    kind = infer_type(raw)
    if kind is not ColumnType.NUMBER:
        return kind is ColumnType.TIMESTAMP
    values = as_numbers(raw, kind, None).values
    found = np.unique(values[~np.isnan(values)])
    return len(found) > (_MOST_NUMBERED_CLASSES if are_whole(found) else 2)
