"""An encoded table, as the learners see it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rootrule.schema import Schema
from rootrule_service.arrays import Codes, Ints, Words
from rootrule_service.data.scales import Scale
from rootrule_service.kernels import kernel


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    scales: list[Scale]
    """One per predictor, sorted by name, so that the first of equals wins whatever the layout."""
    codes: Codes
    """[predictor, row]"""
    labels: Codes
    """Each row's position among the target's values."""
    hashes: Words

    @property
    def rows(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> list[str]:
        return self.schema.target.values

    @cached_property
    def class_counts(self) -> Ints:
        return np.bincount(self.labels, minlength=len(self.classes))

    @cached_property
    def sizes(self) -> Ints:
        """The number of codes of each predictor."""
        return np.array([scale.size for scale in self.scales], np.int64)

    def class_table(self, predictor: int) -> Ints:
        """Rows by [code, class]."""
        table = np.zeros((self.sizes[predictor], len(self.classes)), np.int64)
        _count_pairs(self.codes[predictor], self.labels, table)
        return table

    def take(self, rows: Ints) -> Self:
        codes = self.codes.take(rows, axis=1)
        return replace(self, codes=codes, labels=self.labels[rows], hashes=self.hashes[rows])


@kernel
def _count_pairs(codes: Codes, labels: Codes, table: Ints) -> None:
    for row in range(len(codes)):
        table[codes[row], labels[row]] += 1
