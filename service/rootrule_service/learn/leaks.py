"""Finds columns that nearly give the target away."""

import numpy as np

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

    A value seen once is always right about itself, so it is judged by its neighbour on an
    ordered scale, and by the base rate otherwise.
    """
    table = data.class_table(column)
    table = table[table.any(axis=1)]
    rows, answers = table.sum(axis=1), table.argmax(axis=1)
    guesses = np.full_like(answers, data.class_counts.argmax())
    if data.scales[column].is_ordered:
        guesses = np.append(answers[1:2], answers[:-1])[: len(answers)]
    unsupported = np.count_nonzero((rows == 1) & (answers != guesses))
    return int(data.rows - table.max(axis=1).sum() + unsupported)
