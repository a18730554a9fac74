"""Hashes rows by their content, so that no result depends on the order of rows or columns."""

import hashlib
from collections.abc import Iterable

import numpy as np

from rootrule_service.arrays import Codes, Floats, Words
from rootrule_service.data.cells import fold
from rootrule_service.data.typed import TypedColumn
from rootrule_service.kernels import kernel


def row_hashes(columns: Iterable[TypedColumn], rows: int) -> Words:
    hashes = np.zeros(rows, np.uint64)
    for typed in columns:
        column = typed.column
        name = fold(column.name)
        if column.is_discrete:
            keys = [fold(value, column.case_sensitive) for value in ["", *column.values]]
            per_code = np.array([_text_hash(f"{name}\n{key}") for key in keys], np.uint64)
            _add_codes(hashes, typed.values, per_code)
        else:
            _add_numbers(hashes, typed.values, np.uint64(_text_hash(name)))
    _finish(hashes)
    return hashes


def fingerprint(hashes: Words) -> str:
    sums = np.array([len(hashes), hashes.sum(), (hashes * hashes).sum()], "<u8")
    return hashlib.sha256(sums.tobytes()).hexdigest()[:32]


def _text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


@kernel
def mix(word: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64: each bit of the result depends on every bit given."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def _add_codes(hashes: Words, codes: Codes, per_code: Words) -> None:
    for row in range(len(hashes)):
        hashes[row] += per_code[codes[row]]


@kernel
def _add_numbers(hashes: Words, numbers: Floats, seed: np.uint64) -> None:
    bits = numbers.view(np.uint64)
    for row in range(len(hashes)):
        # Zero and NaN each have more than one bit pattern.
        word = bits[row] if numbers[row] != 0 else np.uint64(0)
        word = word if numbers[row] == numbers[row] else np.uint64(1)
        hashes[row] += mix(word ^ seed)


@kernel
def _finish(hashes: Words) -> None:
    for row in range(len(hashes)):
        hashes[row] = mix(hashes[row])
