"""Ops on whole lists. A missing list stays missing."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from skmltransform.columnar.arrow import TEXT
from skmltransform.columnar.blocks import is_narrow, map_blocks
from skmltransform.columnar.column import (
    MAX_BYTES,
    MAX_EXACT_INTEGER,
    Array,
    Column,
    Kind,
    lengths_to_offsets,
)
from skmltransform.columnar.dictionary import dictionary_decode, dictionary_encode
from skmltransform.columnar.numbers import as_exact_number, prepend_fill_value
from skmltransform.columnar.text import as_tokens, factorize, normalize_nfc, normalize_nfc_array
from skmltransform.errors import ColumnValueError
from skmltransform.ops.base import Op
from skmltransform.ops.codegen import FallbackRequired
from skmltransform.schema.spec import Spec


def cell_as_list(cell: Any) -> list[Any] | None:
    """Convert a cell to a list, like `Column.as_lists`."""
    if type(cell) is list:
        return cell
    if type(cell) is int and cell <= -MAX_EXACT_INTEGER:
        raise FallbackRequired  # ambiguous: a large integer or a missing id
    return None if cell is None or cell != cell or (type(cell) is int and cell < 0) else [cell]


def sum_sequentially(values: Any) -> float:
    """Add from left to right, as `sum_lists` does. Python's `sum` compensates for rounding."""
    return reduce(add, values, 0.0)


def sum_lists(column: Column) -> Array:
    values = column.values.astype(np.float64, copy=False)
    index_dtype = np.int32 if len(values) < 2**31 else np.int64
    zeros = np.zeros(len(values), index_dtype)
    matrix = scipy.sparse.csr_array(
        (zeros, zeros, column.bounds().astype(index_dtype)), (len(column), 1)
    )
    matrix.data = values  # the constructor would copy a slice
    return matrix @ np.ones(1)


@dataclass(frozen=True)
class Reduce(Op):
    """The "sum", "mean", "min" or "max" of the numbers in each list."""

    how: str
    makes_lists = False

    def array(self, column: Column) -> Column:
        return map_blocks(self._reduce, column)

    def _reduce(self, column: Column) -> Column:
        lists = column.without_missing()
        lengths = lists.lengths()
        with np.errstate(all="ignore"):
            if self.how in ("min", "max"):
                result, is_nonempty = np.full(len(lists), np.nan), lengths > 0
                # `reduceat` would give an empty list its neighbour's value.
                ufunc = np.minimum if self.how == "min" else np.maximum
                result[is_nonempty] = (
                    ufunc.reduceat(lists.values, lists.bounds()[:-1][is_nonempty]) + 0.0
                )
            else:
                result = sum_lists(lists)
            if self.how == "mean":
                overflowed = ~np.isfinite(result)
                result /= lengths
                if overflowed.any():
                    scaled = lists.with_values(lists.values / lengths.repeat(lengths))
                    result[overflowed] = sum_lists(scaled)[overflowed]
        if lists.missing_rows is not None:
            result[lists.missing_rows] = np.nan
        return Column(result, Kind.NUMBER)

    def cell(self, cell: Any) -> float:
        if (values := cell if type(cell) is list else cell_as_list(cell)) is None:
            return math.nan
        result = sum_sequentially(values)
        if result != result:
            result = sum_sequentially(values := [x for x in values if x == x])
        if result - result:
            raise FallbackRequired
        if self.how == "sum" or not values:
            return result if self.how == "sum" else math.nan
        if self.how == "mean":
            return result / len(values)
        return (min(values) if self.how == "min" else max(values)) + 0.0


class Length(Op):
    makes_lists = False

    def array(self, column: Column) -> Column:
        lists = column.as_lists()
        return Column(np.where(lists.missing_cells(), np.nan, lists.lengths()), Kind.NUMBER)

    def cell(self, cell: Any) -> float:
        if type(cell) is int and cell < 0:
            raise FallbackRequired  # ambiguous: a number or a missing id
        return math.nan if (values := cell_as_list(cell)) is None else float(len(values))


@dataclass(frozen=True)
class PadLists(Op):
    """Truncates or pads each list to `length`."""

    length: int
    value: Any
    keeps_last: bool
    pads_left: bool
    makes_lists = True

    def specialize(self, source: Spec) -> PadLists:
        if source.kind is Kind.NUMBER:
            return replace(self, value=as_exact_number(self.value or 0))
        return (
            replace(self, value=source.missing_id)
            if source.kind is Kind.ID and self.value is None
            else self
        )

    def array(self, column: Column) -> Column:
        if 8 * self.length * len(column) > MAX_BYTES:
            raise ColumnValueError(
                "{step} outputs at most {max_values:,} values per batch, but column {column} "
                "would have more",
                "Reduce length, or use smaller batches.",
                max_values=MAX_BYTES // 8,
            )
        return map_blocks(self._pad, column.as_lists(), 2)

    def _pad(self, column: Column) -> Column:
        if column.kind is Kind.TEXT:
            pool = pa.concat_arrays(
                [pa.array([self.value], TEXT), dictionary_decode(column.values)]
            )
        else:
            prepend = np.append if column.kind is Kind.ID else prepend_fill_value
            pool = prepend(self.value, column.values)
        bounds, kept_lengths = column.bounds(), np.minimum(column.lengths(), self.length)
        starts = bounds[1:] - kept_lengths if self.keeps_last else bounds[:-1]
        if column.missing_rows is None:
            offsets = np.arange(0, (len(column) + 1) * self.length, self.length)
        else:
            present = ~column.missing_rows
            offsets, starts, kept_lengths = (
                lengths_to_offsets(present * self.length),
                starts[present],
                kept_lengths[present],
            )
        relative_indices = self._compute_relative_indices(kept_lengths, len(pool))
        np.add(
            relative_indices.T,
            starts,
            out=relative_indices.T,
            order="C" if is_narrow(relative_indices) else "K",
        )
        indices = relative_indices.ravel()
        is_numpy = isinstance(pool, np.ndarray)  # index 0 is the padding value
        values = pool.take(indices, mode="clip") if is_numpy else pool.take(indices.clip(0))
        return Column(values, column.kind, offsets, column.missing_rows)

    def _compute_relative_indices(self, kept_lengths: Array, pool_size: int) -> Array:
        """Return 1-based indices within each row, and `-pool_size` for padding.

        They are computed once per distinct length.
        """
        is_seen = np.zeros(self.length + 1, bool)
        is_seen[kept_lengths] = True
        distinct_lengths = is_seen.nonzero()[0][:, None]
        indices = np.arange(1, self.length + 1) - (self.length - distinct_lengths) * self.pads_left
        indices[(indices < 1) | (indices > distinct_lengths)] = -pool_size
        return indices.take((is_seen.cumsum() - 1).take(kept_lengths), 0)

    def cell(self, cell: Any) -> list[Any] | None:
        if (values := cell if type(cell) is list else cell_as_list(cell)) is None:
            return None
        kept = values[-self.length :] if self.keeps_last else values[: self.length]
        padding = [self.value] * (self.length - len(values))
        return padding + kept if self.pads_left else kept + padding


@dataclass(frozen=True)
class Deduplicate(Op):
    """Keeps the first occurrence of each value in each list."""

    skips_nfc: bool = False

    def specialize(self, source: Spec) -> Deduplicate:
        return Deduplicate(source.skips_nfc)

    def array(self, column: Column) -> Column:
        def mask_first_occurrences(part: Column) -> Column:
            keys = part.rows() * (len(distinct) + 1) + part.values
            order = keys.argsort(kind="stable")  # fast, as keys are already sorted by row
            is_first = np.ones(len(keys), bool)
            is_first[order[1:][np.diff(keys[order]) == 0]] = False
            return Column(is_first, Kind.NUMBER)

        if column.offsets is None:
            return column
        if isinstance(column.values, np.ndarray):
            codes, distinct = pd.factorize(column.values, use_na_sentinel=False)
        else:
            tokens = as_tokens(column)
            column = tokens if column.kind is Kind.TEXT else column
            codes, distinct = factorize(tokens.values)
            if not self.skips_nfc and (normalized := normalize_nfc_array(distinct)) is not distinct:
                codes, distinct = factorize(
                    dictionary_encode(normalized).take(tokens.values.indices)
                )
        return column.filter_values(
            map_blocks(mask_first_occurrences, column.with_values(codes), 8).values
        )

    def cell(self, cell: Any) -> Any:
        if type(cell) is not list:
            return cell
        first_occurrences: dict[Any, Any] = {}
        for x in cell:
            key = normalize_nfc(x) if type(x) is str and not self.skips_nfc else x
            first_occurrences.setdefault(key if key == key else None, x)
        return list(first_occurrences.values())
