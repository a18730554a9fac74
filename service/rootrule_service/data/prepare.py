"""Makes a training table ready for the learners, and notes what that took."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rootrule.errors import InvalidInput, LimitExceeded, counted, shown
from rootrule.options import TrainOptions
from rootrule.schema import Column, ColumnType, Schema
from rootrule_service.arrays import Floats, Ints
from rootrule_service.data import cells, encoding
from rootrule_service.data.columns import RawColumn, RawTable
from rootrule_service.data.dataset import Dataset
from rootrule_service.data.hashing import fingerprint, row_hashes
from rootrule_service.data.inference import infer_type
from rootrule_service.data.predictors import (
    Reason,
    is_counter,
    is_mostly_distinct,
    set_aside_notes,
)
from rootrule_service.data.target import read_target
from rootrule_service.data.typed import MAX_CODE, TypedColumn, as_categories, as_numbers
from rootrule_service.progress import Progress


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    predictors: dict[str, TypedColumn]
    group: TypedColumn | None
    time: TypedColumn | None
    fingerprint: str
    notes: list[str]

    def readings(self, column: Column, rows: Ints) -> Floats:
        """Some rows of a predictor, as the matcher would read them from the table."""
        values: Floats = self.predictors[column.name].values[rows]
        return np.where(values == 0, cells.MISSING, values - 1.0) if column.is_discrete else values


def prepare(table: pa.Table, options: TrainOptions, progress: Progress) -> Prepared:
    if not table.num_rows:
        raise InvalidInput("The table has no rows. Rules need records to learn from.")
    reader = _ColumnReader(table, options)
    target = reader.target()
    notes = list(target.notes)
    if target.present < table.num_rows:
        left_out = counted(table.num_rows - target.present, "row")
        notes.append(f"Left out {left_out} with no value for the target.")
        kept = np.flatnonzero(target.values)
        reader = _ColumnReader(table.take(kept), options, kept)
        target = reader.target()

    predictors, reasons = reader.predictors(progress.part(0, 0.6))
    group, time = reader.group(), reader.time(reasons)
    if reader.table.unnamed:
        notes.append(f"Set aside {counted(reader.table.unnamed, 'column')} with no name.")
    notes += set_aside_notes(reasons)
    if not predictors:
        raise InvalidInput(" ".join(["The table has no column to learn from.", *notes]))
    noted = {typed.column.name: typed for typed in [*predictors, time] if typed}
    notes += [note for typed in noted.values() for note in typed.notes]

    used = {typed.column.name: typed for typed in predictors}
    others = [raw.name for raw in reader.table.columns if raw.name not in used]
    others.remove(target.column.name)
    schema = Schema(target.column, [p.column for p in predictors], others, options.timezone)
    dataset = _encode(schema, predictors, target, progress.part(0.6, 1))
    if any(not p.column.is_discrete and p.present > encoding.EXACT_ROWS for p in predictors):
        notes.append(
            f"The table has over {encoding.EXACT_ROWS:,} rows, so thresholds were chosen among "
            f"up to {encoding.BINS} per column. The counts are of all rows."
        )
    hashes = dataset.hashes + row_hashes([time], dataset.rows) if time else dataset.hashes
    return Prepared(dataset, used, group, time, fingerprint(hashes), notes)


def _encode(
    schema: Schema, predictors: list[TypedColumn], target: TypedColumn, progress: Progress
) -> Dataset:
    rows = len(target.values)
    hashes = row_hashes([*predictors, target], rows)
    sample = encoding.sample_rows(hashes) if rows > encoding.EXACT_ROWS else np.arange(0)
    by_name = sorted(predictors, key=lambda typed: cells.fold(typed.column.name))
    codes = np.empty((len(by_name), rows), np.uint16)
    scales = [
        encoding.encode(typed, sample, row)
        for typed, row in zip(progress.each(by_name), codes, strict=True)
    ]
    return Dataset(schema, scales, codes, target.values - np.uint16(1), hashes)


class _ColumnReader:
    """Reads each column in the role and the type that the options give it."""

    def __init__(
        self, table: pa.Table, options: TrainOptions, row_numbers: Ints | None = None
    ) -> None:
        self.table = RawTable(table)
        self._timezone = options.timezone
        self._row_numbers = row_numbers
        find = self.table.require
        self._target = find(options.target, "the target")
        self._group = find(options.group, "group") if options.group else None
        self._time = find(options.time, "time") if options.time else None
        self._ignored = {find(name, "ignore") for name in options.ignore}
        self._kept = {find(name, "keep") for name in options.keep}
        self._case_sensitive = {find(name, "case_sensitive") for name in options.case_sensitive}
        self._orders = {find(name, "order"): order for name, order in options.order.items()}
        self._types = {find(name, "types"): ColumnType(to) for name, to in options.types.items()}
        self._types |= dict.fromkeys(self._orders, ColumnType.ORDERED)

        if self._target in {self._group, self._time, *self._ignored}:
            raise InvalidInput(
                f"{shown(self._target.name)} is the target, so it cannot also be ignored, or be "
                "the group or time."
            )
        if both := self._kept & self._ignored:
            raise InvalidInput(f"{shown(both.pop().name)} is both kept and ignored. Choose one.")

    def target(self) -> TypedColumn:
        raw = self._target
        return read_target(raw, self._types.get(raw), raw in self._case_sensitive)

    def predictors(self, progress: Progress) -> tuple[list[TypedColumn], dict[str, Reason]]:
        barred = {self._target, *self._ignored} | ({self._group, self._time} - self._kept)
        offered = [raw for raw in self.table.columns if raw not in barred]
        found = {raw: self._predictor(raw) for raw in progress.each(offered)}
        usable = {raw: typed for raw, typed in found.items() if isinstance(typed, TypedColumn)}
        counters = [
            raw
            for raw, typed in usable.items()
            if raw not in self._kept and raw not in self._types and is_counter(typed)
        ]
        # With nothing else to learn from, evenly spaced numbers are a sweep of settings.
        if len(counters) < len(usable):
            found |= dict.fromkeys(counters, Reason.ID)
        return (
            [typed for typed in found.values() if isinstance(typed, TypedColumn)],
            {raw.name: reason for raw, reason in found.items() if isinstance(reason, Reason)},
        )

    def group(self) -> TypedColumn | None:
        return self._typed(self._group, ColumnType.CATEGORY) if self._group else None

    def time(self, reasons: dict[str, Reason]) -> TypedColumn | None:
        """The column given, or else the most complete timestamp that is not ignored."""
        if self._time:
            kind = self._type(self._time)
            return self._typed(
                self._time, kind if kind is ColumnType.NUMBER else ColumnType.TIMESTAMP
            )
        times = [
            self._typed(raw, ColumnType.TIMESTAMP)
            for raw in self.table.columns
            if reasons.get(raw.name) is Reason.TIME
            or (raw in self._kept and self._type(raw) is ColumnType.TIMESTAMP)
        ]
        times = [time for time in times if not time.is_constant]
        return min(times, key=lambda time: (-time.present, time.column.name), default=None)

    def _predictor(self, raw: RawColumn) -> TypedColumn | Reason:
        if raw.is_nested:
            return Reason.NESTED
        kind, kept = self._type(raw), raw in self._kept
        if kind is ColumnType.TIMESTAMP and not kept:
            return Reason.TIME
        is_guess = not kept and raw not in self._types
        if kind is ColumnType.CATEGORY and is_guess and is_mostly_distinct(raw):
            return Reason.ID
        typed = self._typed(raw, kind)
        if len(typed.column.values) > MAX_CODE:
            if kept:
                raise LimitExceeded(f"{shown(raw.name)} has over {MAX_CODE:,} values. Ignore it.")
            return Reason.TOO_MANY_VALUES
        return Reason.CONSTANT if typed.is_constant else typed

    def _type(self, raw: RawColumn) -> ColumnType:
        return self._types.get(raw) or infer_type(raw)

    def _typed(self, raw: RawColumn, kind: ColumnType) -> TypedColumn:
        if kind in (ColumnType.NUMBER, ColumnType.TIMESTAMP):
            return as_numbers(raw, kind, self._timezone, self._row_numbers)
        sensitive, order = raw in self._case_sensitive, self._orders.get(raw, ())
        return as_categories(raw, kind, case_sensitive=sensitive, order=order)
