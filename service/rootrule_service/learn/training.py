"""From a table to a rule set that is ready to store."""

from dataclasses import replace

import pyarrow as pa

from rootrule._version import __version__
from rootrule.errors import shown
from rootrule.options import TrainOptions
from rootrule.rule_set import Provenance, RuleSet
from rootrule_service.data.dataset import Dataset
from rootrule_service.data.prepare import prepare
from rootrule_service.learn.leaks import leak_notes
from rootrule_service.learn.methods import METHODS, with_defaults
from rootrule_service.learn.validation import cross_validate, estimate_notes, score_later_period
from rootrule_service.progress import Progress


def train(table: pa.Table, options: TrainOptions, source: str, progress: Progress) -> RuleSet:
    options = with_defaults(options)
    method, folds = METHODS[str(options.method)], options.folds or 0

    def learn(data: Dataset, progress: Progress) -> RuleSet:
        return method.learn(data, options, progress)

    # Reading, learning, each fold and the later period take about as long as one another.
    step = 1 / (2 + folds + bool(folds))
    prepared = prepare(table, options, progress.part(0, step, "Reading the columns"))
    data = prepared.dataset
    rule_set = learn(data, progress.part(step, 2 * step, "Learning"))
    notes = [*rule_set.notes, *leak_notes(data)]

    folded = later = None
    if folds:
        folded = cross_validate(prepared, learn, folds, progress.part(2 * step, 1 - step))
        later_part = progress.part(1 - step, 1, "Validating on the latest rows")
        later = score_later_period(prepared, learn, folded, later_part)
        notes += estimate_notes(folded, later) if rule_set.rules else []
        if not folded:
            notes.append("There is no cross-validated estimate, since all rows are of one group.")
        if prepared.time and not later:
            name = shown(prepared.time.column.name)
            notes.append(f"{name} leaves too few rows to try the rules on a later period.")

    return replace(
        rule_set,
        provenance=Provenance(options, source, data.rows, prepared.fingerprint, __version__),
        notes=notes + prepared.notes,
        cross_validation=folded,
        later_period=later,
    )
