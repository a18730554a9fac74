"""The learning methods, the options that each takes, and their defaults."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from rootrule.errors import InvalidInput, listed, shown, suggestion
from rootrule.options import TrainOptions
from rootrule.rule_set import RuleSet
from rootrule.schema import ColumnType
from rootrule_service.data.dataset import Dataset
from rootrule_service.learn.mining.association import learn_association
from rootrule_service.learn.trees.learners import learn_c45
from rootrule_service.progress import Progress


@dataclass(frozen=True)
class Method:
    learn: Callable[[Dataset, TrainOptions, Progress], RuleSet]
    defaults: dict[str, Any]
    """Its own options. None means no limit, or a value that depends on the table."""


METHODS = {
    "c45": Method(learn_c45, {"max_depth": None, "min_leaf": None, "prune": True}),
    "association": Method(
        learn_association,
        {
            "min_support": None,
            "min_confidence": 0.5,
            "min_lift": None,
            "max_false_positive_rate": None,
            "max_conditions": None,
            "max_rules": None,
            "keep_all": False,
        },
    ),
}
DEFAULT_METHOD = "c45"
DEFAULT_FOLDS = 5

_SHARE = (lambda value: 0 < value <= 1, "a share above 0 and at most 1, such as 0.05 for 5%")
_POSITIVE = (lambda value: value >= 1, "at least 1")
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "folds": (lambda value: value == 0 or 2 <= value <= 100, "0, or between 2 and 100"),
    "max_depth": _POSITIVE,
    "min_leaf": _POSITIVE,
    "max_rules": _POSITIVE,
    "max_conditions": (lambda value: 1 <= value <= 10, "between 1 and 10"),
    "min_support": _SHARE,
    "max_false_positive_rate": _SHARE,
    "min_confidence": (lambda value: 0 <= value <= 1, "a share between 0 and 1, such as 0.8"),
    "min_lift": (lambda value: 0 <= value < math.inf, "at least 0"),
}


def with_defaults(options: TrainOptions) -> TrainOptions:
    """Checks all that can be checked without the table, and fills in the defaults."""
    name = (options.method or DEFAULT_METHOD).lower()
    if name not in METHODS:
        raise InvalidInput(f"There is no method {shown(name)}. Choose from {listed(METHODS)}.")
    for option, (allows, wanted) in _RANGES.items():
        value = getattr(options, option)
        if value is not None and not allows(value):
            raise InvalidInput(f"{option} must be {wanted}; it was given as {value:g}.")
        _check_applies(option, value, name)
    for option in ("prune", "keep_all"):
        _check_applies(option, getattr(options, option), name)
    _check_reading_options(options)

    defaults: dict[str, Any] = METHODS[name].defaults | {"folds": DEFAULT_FOLDS}
    unset = {key: value for key, value in defaults.items() if getattr(options, key) is None}
    return replace(options, method=name, **unset)


def _check_applies(option: str, value: object, method: str) -> None:
    takers = [name for name, each in METHODS.items() if option in each.defaults]
    if value is not None and takers and method not in takers:
        raise InvalidInput(
            f"{option} does not apply to the method {shown(method)}. Leave it out, or use "
            f"{' or '.join(map(shown, takers))}."
        )


def _check_reading_options(options: TrainOptions) -> None:
    kinds = [kind.value for kind in ColumnType]
    for column, kind in options.types.items():
        if kind not in kinds:
            raise InvalidInput(
                f"{shown(kind)}, given for {shown(column)}, is no type. {suggestion(kind, kinds)}"
            )
    if options.timezone is not None:
        try:
            ZoneInfo(options.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InvalidInput(
                f"There is no timezone {shown(options.timezone)}. Use a name such as 'Asia/Taipei'."
            ) from None
