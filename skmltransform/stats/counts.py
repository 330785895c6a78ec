"""Exact counts of distinct values."""

from functools import reduce
from typing import Self

import numpy as np
import pyarrow.compute as pc

from skmltransform.columnar import parallel, thresholds
from skmltransform.columnar.column import Array, Column, Values
from skmltransform.columnar.text import factorize, normalize_nfc_array
from skmltransform.stats.base import Statistic
from skmltransform.stats.keyed import KeyedArray


def count_codes(codes: Array, size: int) -> Array:
    """Return the count of each integer below `size` in `codes`, which must not be empty."""

    def count_block(block: slice) -> Array:
        return np.bincount(codes[block].astype(np.intp), minlength=size)

    blocks = parallel.split_range(len(codes), max(thresholds.BLOCK_SIZE, 16 * size))
    return reduce(np.add, parallel.map_parallel(count_block, blocks, len(codes)))


class Counts(Statistic):
    """How often each token occurs. Its memory grows with the distinct tokens."""

    def __init__(self) -> None:
        self._counts = KeyedArray()

    def update(self, column: Column, *_: Column) -> None:
        codes, distinct = factorize(column.values)
        if len(codes):
            self.add(distinct, count_codes(codes, len(distinct) + 1)[:-1])

    def add(self, distinct: Values, counts: Array) -> None:
        """Accumulate an Arrow array of distinct values, and their counts."""
        if not counts.all():  # categories that no row uses
            distinct, counts = distinct.filter(counts > 0), counts[counts > 0]
        if len(counts):
            self._counts.add(distinct, counts)
            self.count += int(counts.sum())

    def merge(self, other: Self) -> None:
        self._counts.merge(other._counts)
        self.count += other.count

    def get_totals(self) -> tuple[Values, Array]:
        """Return the distinct values and their counts, in no particular order."""
        return self._counts.consolidate()

    def merge_nfc_variants(self) -> Counts:
        """Return the counts with canonically equivalent strings merged into their NFC form."""
        distinct, counts = self.get_totals()
        if (normalized := normalize_nfc_array(distinct)) is distinct:
            return self
        merged, (codes, distinct) = Counts(), factorize(normalized)
        merged.add(distinct, np.bincount(codes, counts).astype(np.int64))
        return merged

    def ranked(self, at_least: int = 0, top_k: int | None = None) -> tuple[Values, Array]:
        """Return values and counts by descending count, with ties by descending value."""
        values, counts = self.get_totals()
        if top_k is not None and top_k < len(counts):
            at_least = max(at_least, int(np.partition(counts, -top_k)[-top_k]))
        if at_least > 1:
            values, counts = values.filter(counts >= at_least), counts[counts >= at_least]
        value_order = pc.array_sort_indices(values, order="descending").to_numpy()
        order = value_order[(-counts[value_order]).argsort(kind="stable")][:top_k]
        return values.take(order), counts[order]
