"""Sets the matcher's answers against the true outcomes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rootrule.errors import InvalidInput, LimitExceeded, counted, listed, shown
from rootrule.evaluation import Scores
from rootrule_service.arrays import Floats, Ints
from rootrule_service.data import cells
from rootrule_service.data.columns import RawTable
from rootrule_service.data.target import MAX_CLASSES, read_classes
from rootrule_service.match.answers import DEFAULT, INCOMPLETE, STATUSES
from rootrule_service.match.matcher import Matcher
from rootrule_service.progress import Progress


class Tally:
    """Counts that add up over blocks and folds."""

    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        self._confusion = np.zeros(len(classes) ** 2, np.int64)
        self._statuses = np.zeros(len(STATUSES), np.int64)

    def add(
        self, matcher: Matcher, readings: list[Floats], labels: Ints, progress: Progress
    ) -> Ints:
        """Scores some rows, and returns each rule's (fp, tp) on them."""
        label = {name: position for position, name in enumerate(self._classes)}
        outcomes = np.array([label[rule.outcome] for rule in matcher.rule_set.rules], np.int64)
        hits = np.zeros(2 * len(outcomes), np.int64)
        for block, answers in matcher.blocks(readings, len(labels)):
            progress.report(block.start / len(labels))
            truth = labels[block].astype(np.int64)
            np.add.at(self._confusion, truth * len(self._classes) + answers.outcome, 1)
            np.add.at(self._statuses, answers.status, 1)
            fired = answers.fired[: answers.fired_starts[-1]]
            right = outcomes[fired] == truth.repeat(np.diff(answers.fired_starts))
            np.add.at(hits, 2 * fired + right, 1)
        return hits.reshape(-1, 2)

    @property
    def scores(self) -> Scores:
        default, incomplete = self._statuses[[DEFAULT, INCOMPLETE]].tolist()
        return Scores(self._classes, self._confusion.tolist(), default, incomplete)


@dataclass(frozen=True)
class TableScores:
    scores: Scores
    tp: list[int]
    fp: list[int]
    notes: list[str]


def score_table(matcher: Matcher, table: pa.Table, progress: Progress) -> TableScores:
    raw = RawTable(table)
    target = matcher.rule_set.schema.target
    truth = read_classes(raw.require(target.name, "the target"), target.case_sensitive)
    if not truth.present:
        raise InvalidInput(f"The table has no rows with a value for {shown(target.name)}.")

    read_class = cells.cell_reader(target, None)
    new = [name for name in truth.column.values if read_class(name) == cells.UNUSABLE]
    if len(new) == len(truth.column.values):
        raise InvalidInput(
            f"In this table {shown(target.name)} holds {listed(new)}, but the rules answer "
            f"{listed(target.values)}. Spell the outcomes as in training."
        )
    if len(new) > MAX_CLASSES:
        raise LimitExceeded(f"{shown(target.name)} has over {MAX_CLASSES:,} unknown classes.")
    position = {name: len(target.values) + at for at, name in enumerate(new)}
    codes = [position.get(name) or int(read_class(name)) for name in truth.column.values]

    kept = np.flatnonzero(truth.values)
    labels = np.array(codes, np.int64)[truth.values[kept] - 1]
    tally = Tally(target.values + new)
    hits = tally.add(matcher, [values[kept] for values in matcher.read(raw)], labels, progress)

    notes = []
    if len(kept) < raw.rows:
        notes.append(
            f"Left out {counted(raw.rows - len(kept), 'row')} with no value for the target."
        )
    if absent := [column.name for column in matcher.fields if not raw.find(column.name)]:
        notes.append(f"The table lacks {listed(absent)}, which the rules test.")
    if new:
        notes.append(f"Training never saw {listed(new)}, so no answer for those rows is right.")
    return TableScores(tally.scores, hits[:, 1].tolist(), hits[:, 0].tolist(), notes)
