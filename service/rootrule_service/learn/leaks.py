"""Finds columns that nearly give the target away."""

from rootrule.errors import shown
from rootrule_service.data.dataset import Dataset

_ERRORS_LEFT = 0.1
_MOST_WARNINGS = 10


def leak_notes(data: Dataset) -> list[str]:
    """Warns of each column that alone removes nine in ten of the base rate's errors."""
    base_errors = data.rows - data.class_counts.max()
    if data.rows < 20 or base_errors < 5:
        return []
    leaks = [
        scale.column.name
        for column, scale in enumerate(data.scales)
        if _errors_alone(data, column) <= _ERRORS_LEFT * base_errors
    ]
    return [
        f"Warning: {shown(name)} alone nearly gives the target away. If it is known only after "
        "the outcome, ignore it and train again."
        for name in leaks[:_MOST_WARNINGS]
    ]


def _errors_alone(data: Dataset, column: int) -> int:
    """Of answering each value's commonest class. Being missing counts as a value.

    A rare value is always right about itself. So on an ordered scale each change of answer counts
    as an error, and among categories each lone row that is not of the commonest class.
    """
    table = data.class_table(column)
    table = table[table.any(axis=1)]
    answers = table.argmax(axis=1)
    if data.scales[column].is_ordered:
        unsupported = answers[1:] != answers[:-1]
    else:
        unsupported = (table.sum(axis=1) == 1) & (answers != data.class_counts.argmax())
    return int(data.rows - table.max(axis=1).sum() + unsupported.sum())
