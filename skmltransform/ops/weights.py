"""Ops that count the ids in each list, and weight them."""

import math
from dataclasses import dataclass
from itertools import repeat
from operator import mul
from typing import Any

import numpy as np
import scipy.sparse

from skmltransform.columnar import parallel, thresholds
from skmltransform.columnar.blocks import split_rows
from skmltransform.columnar.cells import from_cells, get_fields, is_missing, is_record, to_cells
from skmltransform.columnar.column import MISSING_ID, Array, Column, Kind, allocate
from skmltransform.columnar.numbers import as_float, as_numbers
from skmltransform.columnar.text import as_tokens, to_token
from skmltransform.errors import ColumnValueError
from skmltransform.ops.base import Identity, Op
from skmltransform.ops.codegen import FallbackRequired
from skmltransform.ops.lists import cell_as_list, sum_lists, sum_sequentially


def choose_index_dtype(max_index: int) -> Any:
    return np.int32 if max_index < 2**31 else np.int64  # many models take only int32


@dataclass(frozen=True)
class NumbersToIds(Op):
    """Truncates numbers to integer ids, which must be less than `size`."""

    size: int
    by_value = True

    def array(self, column: Column) -> Column:
        ids = column.values
        if (too_large := ids >= self.size).any():
            raise column.build_error(
                too_large.argmax(),
                "{step} needs ids below vocab_size={size}, but column {column} holds a larger one",
                "Increase vocab_size.",
                size=self.size,
            )
        ids = np.where(ids >= 0, ids.astype(np.result_type(ids, np.int8)), MISSING_ID)
        return column.with_values(ids.astype(np.int64, copy=False), Kind.ID)

    def cell(self, x: float) -> int:
        if x >= min(self.size, 2**53):
            raise FallbackRequired
        return int(x) if x >= 0 else MISSING_ID


class CountIds(Op):
    """Each row's distinct ids in ascending order, and their counts or total weights.

    Missing ids are skipped.
    """

    makes_lists = True

    def array(self, column: Column, weights: Column | None = None) -> tuple[Column, Column]:
        weights = (
            weights and weights.filter_values(~column.missing_values()) if len(column) else None
        )
        column = column.without_missing()
        width = int(column.values.max(initial=0)) + 1
        index_dtype = choose_index_dtype(max(width, len(column.values)))
        count_dtype = np.min_scalar_type(column.lengths().max(initial=1))  # count <= length

        def count_block(rows: slice) -> Any:
            part = column.slice(rows)
            ids, bounds = part.values.astype(index_dtype), part.bounds().astype(index_dtype)
            data = (
                weights.slice(rows).values.astype(np.float64)
                if weights
                else np.ones(len(ids), count_dtype)
            )
            arrays = data, ids, bounds
            matrix = scipy.sparse.csr_matrix(arrays, (len(part), width))
            matrix.sum_duplicates()
            return matrix

        parts = parallel.map_parallel(
            count_block, split_rows(column) or [slice(0, 0)], len(column.values)
        )
        matrix = parts[0] if len(parts) == 1 else scipy.sparse.vstack(parts, "csr")
        ids = Column(matrix.indices, Kind.ID, matrix.indptr, column.missing_rows)
        return ids, ids.with_values(matrix.data, Kind.NUMBER)

    def cell(self, cell: Any, weights: Any = None) -> tuple[Any, Any]:
        if (ids := cell_as_list(cell)) is None:
            return None, None
        counts: dict[int, float] = {}
        if weights:
            for id_, weight in sorted(zip(ids, weights, strict=True)):
                if id_ >= 0:
                    counts[id_] = counts.get(id_, 0) + weight
        else:
            for id_ in sorted(ids):
                if id_ >= 0:
                    counts[id_] = counts[id_] + 1 if id_ in counts else 1
        return list(counts), list(counts.values())


class Sublinear(Op):
    """Turns a count into ``1 + ln(count)``."""

    by_value = True

    def array(self, counts: Column) -> Column:
        # Through `cell`, since `np.log` may differ from `math.log` in the last bit.
        table = np.fromiter(map(self.cell, range(1, int(counts.values.max(initial=0)) + 1)), float)
        return counts.with_values(table[counts.values - 1])

    def cell(self, count: int) -> float:
        return 1 + math.log(count)


class ApplyIdf(Op):
    """Multiplies each id's count by its factor, and divides by the row's length or its norm."""

    def __init__(self, ids: Array, factors: Array, default: float, normalize: bool) -> None:
        self._ids, self._factors, self._default = ids, factors, float(default)
        self._normalize = normalize
        self._factor_by_id: dict[int, float] | None = None
        self._table = None
        if int(ids[-1]) < thresholds.MAX_DENSE_TABLE_ID:
            self._table = np.full(ids[-1] + 2, default)
            self._table[ids] = factors

    def _lookup_factors(self, ids: Array) -> Array:
        if self._table is not None:
            return self._table.take(ids, mode="clip")
        indices = self._ids.searchsorted(ids).clip(max=len(self._ids) - 1)
        return np.where(self._ids[indices] == ids, self._factors[indices], self._default)

    def array(self, ids: Column, counts: Column, documents: Column) -> Column:
        weights = allocate(len(ids.values), "f8")
        lengths, bounds = documents.lengths(), ids.bounds()

        def fill(rows: slice) -> None:
            part, span = ids.slice(rows), slice(bounds[rows.start], bounds[rows.stop])
            products = counts.values[span] * self._lookup_factors(part.values)
            divisors = (
                np.sqrt(sum_lists(part.with_values(products * products)))
                if self._normalize
                else lengths[rows]
            )
            np.divide(products, divisors.repeat(part.lengths()), out=weights[span])

        parallel.map_parallel(fill, split_rows(ids), len(weights))
        return ids.with_values(weights, Kind.NUMBER)

    def cell(self, ids: list[int] | None, counts: list[int], documents: Any) -> list[float] | None:
        if not ids:
            return None if ids is None else []
        if self._factor_by_id is None:
            self._factor_by_id = dict(zip(self._ids.tolist(), self._factors.tolist(), strict=True))
        get_factor, default = self._factor_by_id.get, self._default
        products = list(map(mul, counts, map(get_factor, ids, repeat(default))))
        if self._normalize:
            divisor = math.sqrt(sum_sequentially(map(mul, products, products)))
        else:
            divisor = len(documents) if type(documents) is list else 1
        return [x / divisor for x in products]


@dataclass(frozen=True)
class DictItems(Op):
    """Splits a dict of numbers into its sorted keys and their values, skipping missing values."""

    makes_lists = True
    invert = Identity.array  # type: ignore[assignment]

    def array(self, column: Column) -> tuple[Column, Column]:
        rows, cells = [], to_cells(column)
        for row, cell in enumerate(cells):
            try:
                rows.append(self.cell(cell))
            except TypeError, OverflowError, UnicodeError:
                raise ColumnValueError(
                    "{step} needs dicts of numbers, but column {column} holds another type",
                    "For other objects, name a path or use Flatten.",
                    row=row,
                    value=cell,
                ) from None
        keys, weights = (from_cells([row[index] for row in rows]).as_lists() for index in (0, 1))
        return as_tokens(keys), as_numbers(weights)

    def cell(self, cell: Any) -> tuple[Any, Any]:
        if is_missing(cell):
            return None, None
        if not is_record(cell):
            raise TypeError(cell)
        pairs = sorted((to_token(key), as_float(value)) for key, value in get_fields(cell).items())
        return [key for key, x in pairs if x == x], [x for _, x in pairs if x == x]
