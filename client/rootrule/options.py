"""The options of `train`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypedDict

from rootrule.errors import InvalidInput, shown, suggestion


class Options(TypedDict, total=False):
    """The keywords that `train` takes beside `target` and `name`; docs/training.md has each."""

    method: str | None
    ignore: Sequence[str]
    keep: Sequence[str]
    types: Mapping[str, str]
    order: Mapping[str, Sequence[str]]
    case_sensitive: Sequence[str]
    timezone: str | None
    group: str | None
    time: str | None
    folds: int | None
    max_depth: int | None
    min_leaf: int | None
    prune: bool | None
    min_support: float | None
    min_confidence: float | None
    min_lift: float | None
    max_false_positive_rate: float | None
    max_conditions: int | None
    max_rules: int | None
    keep_all: bool | None


@dataclass(frozen=True)
class TrainOptions:
    """What to learn, and how. None leaves an option to its default."""

    target: str
    method: str | None = None
    ignore: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)
    order: dict[str, list[str]] = field(default_factory=dict)
    case_sensitive: list[str] = field(default_factory=list)
    timezone: str | None = None
    group: str | None = None
    time: str | None = None
    folds: int | None = None
    max_depth: int | None = None
    min_leaf: int | None = None
    prune: bool | None = None
    min_support: float | None = None
    min_confidence: float | None = None
    min_lift: float | None = None
    max_false_positive_rate: float | None = None
    max_conditions: int | None = None
    max_rules: int | None = None
    keep_all: bool | None = None

    @classmethod
    def from_keywords(cls, target: str, keywords: Mapping[str, Any]) -> Self:
        known = [option.name for option in fields(cls)]
        for keyword in keywords:
            if keyword not in known:
                raise InvalidInput(
                    f"There is no option {shown(keyword)}. {suggestion(keyword, known)}"
                )
        given = {name: value for name, value in keywords.items() if value is not None}
        return cls(target=str(target), **given)
