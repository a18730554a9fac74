"""What a worker does with its piece of the files: reads, samples and encodes it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rootrule.schema import Column, Schema
from rootrule_service.arrays import Floats, Ints
from rootrule_service.data import cells, encoding
from rootrule_service.data.columns import RawTable
from rootrule_service.data.dataset import Dataset
from rootrule_service.data.hashing import are_sampled, row_hashes
from rootrule_service.data.inference import infer_type
from rootrule_service.data.predictors import is_mostly_distinct
from rootrule_service.data.scales import Scale
from rootrule_service.data.typed import MAX_CODE, TypedColumn


class Piece(NamedTuple):
    fragments: list[Any]
    schema: pa.Schema

    def read(self) -> pa.Table:
        return pa.concat_tables(
            each.to_table(schema=self.schema, use_threads=False) for each in self.fragments
        )


class Digest(NamedTuple):
    sample: pa.Table
    witnesses: pa.Table
    """Rows that show every category, and each number's range."""


def digest_of(piece: Piece, one_in: int, target: str) -> Digest:
    table = piece.read()
    return Digest(table.take(np.arange(0, len(table), one_in)), _witnesses(table, target))


def joined_digests(target: str, first: Digest, second: Digest) -> Digest:
    sample, witnesses = (pa.concat_tables(pair) for pair in zip(first, second, strict=True))
    return Digest(sample, _witnesses(witnesses, target, are_witnesses=True))


def _witnesses(table: pa.Table, target: str, are_witnesses: bool = False) -> pa.Table:
    raws, rows = RawTable(table), [np.arange(0)]
    outcomes = raws.require(target, "the target")
    labelled = np.flatnonzero(outcomes.array.is_valid().to_numpy())
    for raw in (each for each in raws.columns if not each.is_nested and len(labelled)):
        column = Column(raw.name, infer_type(raw), zoned=raw.is_zoned)
        if not column.is_discrete:
            values = raw.read(column, None)[labelled]
            known = np.flatnonzero(np.isfinite(values))
            rows += (
                [labelled[known[[values[known].argmin(), values[known].argmax()]]]]
                if len(known)
                else []
            )
        # A number may turn out to be a code.
        if column.is_discrete or pa.types.is_integer(raw.array.type) or raw is outcomes:
            most = MAX_CODE if column.is_discrete else 1000
            if len(raw.distinct.cells) <= most and (are_witnesses or not is_mostly_distinct(raw)):
                rows.append(
                    labelled[np.unique(raw.distinct.positions[labelled], return_index=True)[1]]
                )
    return table.take(np.unique(np.concatenate(rows)))


def typed_columns(piece: Piece, schema: Schema) -> list[TypedColumn]:
    """The predictors by name and then the target, of the rows that have one."""
    table, typed = RawTable(piece.read()), []
    for column in [*sorted(schema.columns, key=lambda each: cells.fold(each.name)), schema.target]:
        readings = table.require(column.name, "a column").read(column, schema.timezone)
        typed.append((column, np.where(np.isfinite(readings), readings, np.nan)))
    rows = np.flatnonzero(~np.isnan(typed[-1][1]))
    return [_typed(column, readings[rows]) for column, readings in typed]


def _typed(column: Column, readings: Floats) -> TypedColumn:
    present = int(np.count_nonzero(~np.isnan(readings)))
    values = np.nan_to_num(readings + 1).astype(np.uint16) if column.is_discrete else readings
    return TypedColumn(column, values, present)


def present_counts(piece: Piece, schema: Schema) -> Ints:
    return np.array([each.present for each in typed_columns(piece, schema)])


def values_for_scales(piece: Piece, schema: Schema, present: Ints) -> list[Floats]:
    """Per predictor, the values that one machine would choose its bins by."""
    typed, one_in = typed_columns(piece, schema), max(int(present[-1]) // encoding.SAMPLED_ROWS, 1)
    sampled = are_sampled(row_hashes(typed, typed[-1].present), one_in)
    return [
        np.empty(0)
        if each.column.is_discrete
        else each.values[sampled if count > encoding.EXACT_ROWS else ~np.isnan(each.values)]
        for each, count in zip(typed[:-1], present.tolist(), strict=False)
    ]


def scale_of(column: Column, values: Floats, present: int) -> Scale:
    if column.is_discrete:
        return Scale(column, is_flag=column.is_flag)
    if present > encoding.EXACT_ROWS:
        return encoding.binned(TypedColumn(column, values, present), np.arange(len(values)))
    return Scale(column, np.unique(values), np.unique(values))


def encoded(piece: Piece, schema: Schema, scales: list[Scale]) -> Dataset:
    *predictors, target = typed = typed_columns(piece, schema)
    codes = np.empty((len(scales), target.present), np.uint16)
    for each, scale, row in zip(predictors, scales, codes, strict=True):
        if scale.highest is None:
            encoding.encode(each, np.arange(0), row)
        else:
            encoding.assign_bins(each.values, scale.highest[: max(len(scale.highest) - 1, 1)], row)
    data = Dataset(
        schema,
        scales,
        codes,
        np.zeros(target.present, np.uint16),
        row_hashes(typed, target.present),
    )
    return (
        replace(data, numbers=target.values)
        if schema.is_numeric
        else replace(data, labels=target.values - 1)
    )
