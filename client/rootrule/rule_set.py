"""A rule set: what every learner returns, the store keeps and the matcher applies."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from rootrule.errors import counted
from rootrule.evaluation import LaterPeriod, Scores
from rootrule.options import TrainOptions
from rootrule.rules import MEASURES, Condition, Rule
from rootrule.schema import Column, Schema

if TYPE_CHECKING:
    import pandas as pd


class Combiner(StrEnum):
    """How the rules that fire become one answer."""

    TREE = "tree"
    BEST_RULE = "best_rule"


@dataclass(frozen=True, slots=True)
class Node:
    """A node of a tree. The children of a node all test one column."""

    parent: int | None
    condition: Condition | None
    """The test that leads here from the parent."""
    weights: tuple[float, ...]
    """Training rows per class. A row with a missing value is shared among the branches."""
    rule: int | None = None
    """On a leaf, its position in the rule set's rules."""


@dataclass(frozen=True)
class Provenance:
    options: TrainOptions
    source: str
    rows: int
    fingerprint: str
    release: str


@dataclass(frozen=True, repr=False)
class RuleSet:
    schema: Schema
    combiner: Combiner
    rules: list[Rule]
    """Their counts are of the training rows; `cross_validation` estimates new ones."""
    default: list[float]
    """Per class, the training rows behind the answer given when no rule fires."""
    tree: list[Node] = field(default_factory=list)
    provenance: Provenance | None = None
    notes: list[str] = field(default_factory=list)
    cross_validation: Scores | None = None
    later_period: LaterPeriod | None = None
    ref: str = ""
    """The exact version, once stored."""

    @property
    def fields(self) -> list[Column]:
        """The columns that the rules test."""
        tested = {condition.column for rule in self.rules for condition in rule.conditions}
        return [column for column in self.schema.columns if column.name in tested]

    def to_frame(self) -> pd.DataFrame:
        """A row per rule, with its measures."""
        import pandas as pd

        columns = ["id", "text", "outcome", *MEASURES]
        rows = [[getattr(rule, column) for column in columns] for rule in self.rules]
        return pd.DataFrame(rows, columns=columns)

    def to_dict(self) -> dict[str, Any]:
        return {
            "ref": self.ref,
            "target": self.schema.target.name,
            "classes": self.schema.target.values,
            "combiner": self.combiner.value,
            "fields": [asdict(column) for column in self.fields],
            "rules": [rule.to_dict() for rule in self.rules],
            "cross_validation": self.cross_validation and self.cross_validation.to_dict(),
            "later_period": self.later_period and self.later_period.to_dict(),
            "provenance": self.provenance and asdict(self.provenance),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        rules = counted(len(self.rules), "rule")
        return f"<RuleSet {self.ref or 'not stored'}: {rules} for {self.schema.target.name!r}>"
