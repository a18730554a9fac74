"""The options of a merge, taken from the trees that go into it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rootrule.errors import InvalidInput, shown
from rootrule.options import EVERY_COLUMN, TrainOptions
from rootrule.rule_set import RuleSet
from rootrule.rules import number_text
from rootrule.schema import ColumnType
from rootrule_service.data.cells import fold

_BY_COLUMN = ("ignore", "keep", "case_sensitive", "types", "order", "missing", "not_applicable")


def latest_options(trees: Sequence[RuleSet]) -> TrainOptions:
    """Those of the tree with the newest training set."""
    latest = max(trees, key=lambda tree: (max(str(s.stored_at) for s in tree.sources), tree.ref))
    assert latest.provenance is not None
    return replace(latest.provenance.options, merge_into=None, keep_periods=None, vote=None)


def inherited(options: TrainOptions, parent: RuleSet, columns: Sequence[str]) -> TrainOptions:
    """A new period is read and learned as the parent was, where its own options are silent."""
    assert parent.provenance is not None
    earlier, target = parent.provenance.options, parent.schema.target
    if options.method and options.method.lower() != earlier.method:
        raise InvalidInput(
            f"{parent.ref} is a {earlier.method} tree, and merge_into takes its method. Leave out "
            f"{shown(options.method)}, or train apart and use merge."
        )
    present = {EVERY_COLUMN, *map(fold, columns)}
    # A column must not change its type just because this period's values look different.
    typed = [c for c in [*parent.schema.columns, target] if c.type is not ColumnType.ORDERED]
    types = {column.name: column.type.value for column in typed if column.cut is None}
    values: dict[str, Any] = vars(earlier) | {"types": types | earlier.types}
    values["cut"] = None if target.cut is None else number_text(target.cut)
    for name in ("group", "time"):
        values[name] = values[name] if fold(values[name] or "") in present else None
    for name, own in vars(options).items():
        if name in _BY_COLUMN:
            kept = [column for column in values[name] if fold(column) in present]
            if isinstance(own, dict):
                values[name] = {column: values[name][column] for column in kept} | own
            else:
                values[name] = own or kept
        elif own not in (None, {}, []):
            values[name] = own
    return TrainOptions(**values)
