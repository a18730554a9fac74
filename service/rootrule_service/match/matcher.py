"""The one matcher, behind evaluation, tables and single records."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rootrule.diagnosis import Candidate, Status
from rootrule.errors import InvalidInput, listed, shown
from rootrule.rule_set import Combiner, RuleSet
from rootrule.schema import Column, ColumnType, Schema
from rootrule.tree import Evidence, Node
from rootrule_service.arrays import Floats
from rootrule_service.data import cells
from rootrule_service.data.columns import RawTable
from rootrule_service.match.answers import INCOMPLETE, STATUSES, Answers, CompiledCombiner, tempered
from rootrule_service.match.axes import Axes, is_trusted
from rootrule_service.match.best_rule import CompiledBestRule
from rootrule_service.match.notes import NO_RULES, field_note
from rootrule_service.match.tree import CompiledTree

MOST_CANDIDATES = 10

_BLOCK_ENTRIES = 1 << 20
_MOST_BLOCK_ROWS = 8192


@dataclass(frozen=True, slots=True)
class Verdict:
    """The answer to one record."""

    status: Status
    candidates: list[Candidate]
    """The outcome first. Empty for a numeric target."""
    value: float | None
    fired: list[int]
    """Positions among the rule set's rules."""
    notes: list[str]


class Matcher:
    """A rule set, compiled. It is immutable, so threads may share it."""

    def __init__(self, rule_set: RuleSet) -> None:
        self.rule_set = rule_set
        self.classes = rule_set.schema.target.values
        self.fields = rule_set.fields
        self.axes = Axes(self.fields)
        compile_ = CompiledBestRule if rule_set.combiner is Combiner.BEST_RULE else CompiledTree
        self._combiner: CompiledCombiner = compile_(rule_set, self.axes)
        schema = rule_set.schema
        self._readers = [cells.cell_reader(column, schema.timezone) for column in self.fields]
        # Even where a blank is a value, a record of nothing but blanks is no evidence.
        self._tests_for_blanks = any(c.is_discrete and len(c.values) == 1 for c in self.fields)
        self._limits = self.axes.limits.tolist()
        # Every column of the training table, with -1 for those that no rule tests.
        names = [column.name for column in schema.columns] + schema.set_aside
        self._by_name = {name: self.axes.position.get(name, -1) for name in names}
        self._by_fold = {cells.fold(name): field for name, field in self._by_name.items()}

    def diagnose(self, record: Mapping[str, object]) -> Verdict:
        sent = self._field_cells(record)
        readings = [read(cell) for read, cell in zip(self._readers, sent, strict=True)]
        answers = self._answer(np.array([readings], np.float64))
        notes = [
            field_note(self.fields[field], reading, sent[field])
            for field, (reading, (low, high)) in enumerate(zip(readings, self._limits, strict=True))
            if not is_trusted(reading, low, high)
        ]
        outcome, chances = int(answers.outcome[0]), answers.probabilities[0].tolist()
        ranked = sorted(range(len(self.classes)), key=lambda at: (at != outcome, -chances[at]))
        return Verdict(
            STATUSES[answers.status[0]],
            [Candidate(self.classes[label], chances[label]) for label in ranked[:MOST_CANDIDATES]],
            None if self.classes else chances[0],
            answers.fired[: answers.fired_starts[1]].tolist(),
            notes if self.fields else [NO_RULES],
        )

    def read(self, table: RawTable) -> list[Floats]:
        """Each field's readings. A column that the table lacks is missing throughout."""
        names = [column.name for column in table.columns]
        if names and not any(cells.fold(name) in self._by_fold for name in names):
            raise self._no_shared_field("table", names)
        absent = np.broadcast_to(cells.MISSING, table.rows)
        timezone = self.rule_set.schema.timezone
        return [
            raw.read(column, timezone) if (raw := table.find(column.name)) else absent
            for column in self.fields
        ]

    def blocks(self, readings: list[Floats], rows: int) -> Iterator[tuple[slice, Answers]]:
        """Answers the rows a block at a time, so that memory stays bounded."""
        widest = max(len(self.fields), len(self.classes), self._combiner.most_fired)
        size = min(_MOST_BLOCK_ROWS, _BLOCK_ENTRIES // widest + 1)
        for start in range(0, rows, size):
            block = slice(start, min(start + size, rows))
            matrix = np.empty((block.stop - start, len(readings)))
            for field, values in enumerate(readings):
                matrix[:, field] = values[block]
            yield block, self._answer(matrix)

    def _answer(self, readings: Floats) -> Answers:
        answers = Answers.empty(len(readings), len(self.classes) or 1, self._combiner.most_fired)
        self._combiner.answer(readings, answers)
        if doubt := self.rule_set.doubt:
            evidence = answers.evidence[:, None]
            chances = tempered(answers.probabilities, evidence, len(self.classes), doubt)
            answers.probabilities[:] = chances
        if self._tests_for_blanks:
            answers.status[np.isnan(readings).all(axis=1)] = INCOMPLETE
        return answers

    def _field_cells(self, record: Mapping[str, object]) -> list[object]:
        sent: list[object] = [None] * len(self.fields)
        shares_a_field = not record
        for name, cell in record.items():
            field = self._by_name.get(name)
            if field is None:
                field = self._by_fold.get(cells.fold(name))
                if field is None:
                    continue
            shares_a_field = True
            if field < 0 or cell is None:
                continue
            if sent[field] is not None and sent[field] != cell:
                raise InvalidInput(
                    f"The record gives {shown(self.fields[field].name)} twice, as "
                    f"{shown(sent[field])} and {shown(cell)}. Send it once."
                )
            sent[field] = cell
        if not shares_a_field:
            raise self._no_shared_field("record", sorted(record))
        return sent

    def _no_shared_field(self, what: str, names: list[str]) -> InvalidInput:
        needed = [column.name for column in self.fields or self.rule_set.schema.columns]
        return InvalidInput(
            f"The {what} shares no field with {self.rule_set.ref or 'the rule set'}: it has "
            f"{listed(names)}, and the rules need {listed(needed)}."
        )


def compile_kernels() -> None:
    """Runs each combiner once, so that no later version has to wait for the compiler."""
    schema = Schema(Column("target", ColumnType.CATEGORY, ["a", "b"]), [])
    root = Node.of(None, None, (Evidence(0, (1.0, 1.0), (1.0, 1.0)),), numeric=False)
    for combiner in (Combiner.TREE, Combiner.BEST_RULE):
        Matcher(RuleSet(schema, combiner, [], list(root.weights), [root])).diagnose({})
