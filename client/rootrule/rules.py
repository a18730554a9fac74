"""Conditions and rules, and how they read."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from rootrule.measures import Counts

Bound = float | datetime

MEASURES = (
    "tp",
    "fp",
    "fn",
    "tn",
    "support",
    "confidence",
    "lift",
    "recall",
    "false_positive_rate",
    "chi_square",
    "p_value",
)

_READS_AS_SYNTAX = re.compile(r'[,={}"→]| and ')


def number_text(number: float) -> str:
    """The shortest text that reads back as this number: 7, not 7.0."""
    return repr(float(number) + 0.0).removesuffix(".0")


def bound_text(bound: Bound) -> str:
    return bound.isoformat(" ") if isinstance(bound, datetime) else number_text(bound)


def plain(text: str) -> str:
    """A name or value as a rule prints it: quoted where it could be taken for syntax."""
    if text.isprintable() and not _READS_AS_SYNTAX.search(text):
        return text
    escaped = (c if c.isprintable() and c != '"' else json.dumps(c)[1:-1] for c in text)
    return f'"{"".join(escaped)}"'


@dataclass(frozen=True)
class Condition:
    """A test of one column: one of `values`, `above` < value <= `at_most`, or missing."""

    column: str
    values: tuple[str, ...] = ()
    above: Bound | None = None
    at_most: Bound | None = None
    missing: bool = False

    @cached_property
    def text(self) -> str:
        column = plain(self.column)
        if self.missing:
            return f"{column} is missing"
        if len(self.values) == 1:
            return f"{column} = {plain(self.values[0])}"
        if self.values:
            return f"{column} in {{{', '.join(map(plain, self.values))}}}"
        if self.at_most is None:
            assert self.above is not None
            return f"{column} > {bound_text(self.above)}"
        lower = "" if self.above is None else f"{bound_text(self.above)} < "
        return f"{lower}{column} <= {bound_text(self.at_most)}"

    @cached_property
    def identity(self) -> str:
        """The same for equal tests, however their values are ordered or printed."""
        return json.dumps({**self.to_dict(), "values": sorted(self.values)}, sort_keys=True)

    def to_dict(self) -> dict[str, Any]:
        if self.missing:
            return {"column": self.column, "missing": True}
        if self.values:
            return {"column": self.column, "values": list(self.values)}
        ends = {"above": self.above, "at_most": self.at_most}
        return {"column": self.column} | {
            name: end.isoformat() if isinstance(end, datetime) else float(end)
            for name, end in ends.items()
            if end is not None
        }

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Rule(Counts[float]):
    """Conditions that together point to an outcome, with the rows that meet them counted."""

    tp: int
    fp: int
    fn: int
    tn: int
    conditions: tuple[Condition, ...]
    outcome: str

    @property
    def id(self) -> str:
        """A hash of the conditions and outcome, so the same in every version that has the rule."""
        parts = [*sorted(condition.identity for condition in self.conditions), self.outcome]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]

    @property
    def premise(self) -> str:
        return " and ".join(condition.text for condition in self.conditions)

    @property
    def text(self) -> str:
        return f"{self.premise} → {plain(self.outcome)}"

    @property
    def p_value(self) -> float:
        """Of the chi-square statistic. It does not pay for the search that found the rule."""
        return math.erfc(math.sqrt(self.chi_square / 2))

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "text": self.text,
            "conditions": [condition.to_dict() for condition in self.conditions],
            "outcome": self.outcome,
        } | {measure: getattr(self, measure) for measure in MEASURES}

    def __str__(self) -> str:
        return self.text
