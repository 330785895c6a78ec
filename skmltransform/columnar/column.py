"""The column type: flat values, and row offsets if the cells are lists."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from skmltransform.columnar.parallel import split_range
from skmltransform.errors import ColumnValueError

type Array = NDArray[Any]
type Values = Any  # a 1-D NumPy array or an Arrow array

MISSING_ID = -1
NARROW_FLOAT_DTYPES = ("float32", "float16")
MAX_BYTES = 8 * 2**30  # of a dense result
MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this value


class Kind(StrEnum):
    """The type of a column's values. Transforms output only the first three."""

    NUMBER = "numbers"
    TEXT = "text"
    ID = "ids"
    TIME = "times"
    OBJECT = "nested objects"
    MIXED = "values of mixed types"
    OTHER = "values that are neither numbers nor text"
    EMPTY = "only missing values"
    CATEGORY = "categories"  # output only: text whose Arrow dictionary is kept in the result

    __hash__ = str.__hash__  # `Enum.__hash__` is slower, as it is written in Python

    @staticmethod
    def of(value: float | str | None) -> Kind | None:
        return None if value is None else Kind.TEXT if isinstance(value, str) else Kind.NUMBER


@dataclass(slots=True, eq=False)
class Column:
    """An immutable column of scalars or of lists.

    Attributes
    ----------
    values : NumPy or Arrow array
        The values of all cells, concatenated. NaN, a null and a negative id are missing.
    kind : Kind
    offsets : array or None
        For lists: row ``i`` holds ``values[offsets[i]:offsets[i + 1]]``.
    missing_rows : array or None
        For lists: a mask of the null lists, which have length 0.
    """

    values: Values
    kind: Kind
    offsets: Array | None = None
    missing_rows: Array | None = None

    def __len__(self) -> int:
        return len(self.values) if self.offsets is None else len(self.offsets) - 1

    def with_values(self, values: Values, kind: Kind | None = None) -> Column:
        """Return the same rows with each value replaced."""
        return Column(values, kind or self.kind, self.offsets, self.missing_rows)

    def missing_values(self) -> Array:
        """Return a mask over `values`."""
        if not isinstance(self.values, np.ndarray):
            if not pa.types.is_floating(self.values.type):
                return get_null_mask(self.values)
            return unpack_bitmap(pc.or_kleene(self.values.is_null(), pc.is_nan(self.values)))
        if self.kind is Kind.ID:
            return self.values < 0
        return np.isnan(self.values) if self.values.dtype.kind == "f" else pd.isna(self.values)

    def missing_cells(self) -> Array:
        """Return a mask over the rows."""
        if self.offsets is None:
            return self.missing_values()
        return np.zeros(len(self), bool) if self.missing_rows is None else self.missing_rows

    def has_values(self) -> bool:
        values = self.values
        is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f" and len(values)
        return bool(is_float and values[0] == values[0]) or self._has_any_value(missing=False)

    def has_missing_cells(self) -> bool:
        """Return whether any cell is missing."""
        return (
            bool(self.missing_cells().any())
            if self.offsets is not None
            else self._has_any_value(True)
        )

    def _has_any_value(self, missing: bool) -> bool:
        """Return whether any value is missing (or present, if not `missing`). Short-circuits."""
        values = self.values
        if not isinstance(values, np.ndarray):
            if missing and values.null_count:
                return True
            if self.kind is not Kind.NUMBER:  # only numbers can be NaN
                return not missing and bool(values.null_count < len(values))
        elif self.kind is Kind.NUMBER and values.dtype.kind in "biu":
            return len(values) > 0 and not missing
        elif missing and self.kind is Kind.ID:
            return bool(values.min(initial=0) < 0)
        elif missing and values.dtype.kind == "f":
            return math.isnan(values.min(initial=0))
        blocks = [slice(64), *split_range(len(values))]  # a prefix often has the answer
        parts = (Column(values[block], self.kind) for block in blocks)
        return any((part.missing_values() == missing).any() for part in parts)

    def bounds(self) -> Array:
        """Return the offsets, treating a scalar as a list of length 1."""
        return np.arange(len(self) + 1) if self.offsets is None else self.offsets

    def lengths(self) -> Array:
        bounds = self.bounds()
        return bounds[1:] - bounds[:-1]

    def rows(self) -> Array:
        """Return the row index of each value."""
        return np.arange(len(self)).repeat(self.lengths())

    def positions(self) -> Array:
        """Return the index of each value within its list."""
        return np.arange(len(self.values)) - self.bounds()[:-1].repeat(self.lengths())

    def as_lists(self) -> Column:
        """Convert each scalar to a list of length 1, and a missing scalar to a missing list."""
        if self.offsets is not None:
            return self
        missing = self.missing_values()
        if not missing.any():
            return Column(self.values, self.kind, self.bounds())
        return Column(
            take(self.values, (~missing).nonzero()[0]),
            self.kind,
            lengths_to_offsets(~missing),
            missing,
        )

    def filter_values(self, mask: Array) -> Column:
        """Return lists with only the values where `mask` is true."""
        if mask.all():
            return Column(self.values, self.kind, self.bounds(), self.missing_rows)
        values = take(self.values, mask.nonzero()[0])
        return Column(values, self.kind, lengths_to_offsets(mask)[self.bounds()], self.missing_rows)

    def without_missing(self) -> Column:
        """Return lists with the missing values removed."""
        lists = self.as_lists()
        return lists.filter_values(~lists.missing_values()) if lists._has_any_value(True) else lists

    def slice(self, rows: slice) -> Column:
        if self.offsets is None:
            return Column(self.values[rows], self.kind)
        offsets = self.offsets[rows.start : rows.stop + 1]
        missing = None if self.missing_rows is None else self.missing_rows[rows]
        return Column(
            self.values[offsets[0] : offsets[-1]], self.kind, offsets - offsets[0], missing
        )

    def take(self, rows: Array) -> Column:
        if self.offsets is None:
            return Column(take(self.values, rows), self.kind)
        starts = self.offsets[rows]
        lengths = self.offsets[1:][rows] - starts
        values = take(self.values, concat_ranges(starts, lengths))
        missing = None if self.missing_rows is None else self.missing_rows[rows]
        return Column(values, self.kind, lengths_to_offsets(lengths), missing)

    def build_error(self, index: int, template: str, hint: str, **fields: Any) -> ColumnValueError:
        """Return the error for ``values[index]``, with its row index."""
        row = int(self.bounds().searchsorted(index, side="right")) - 1
        value = to_list(self.values[index : index + 1])[0]
        item_index = None if self.offsets is None else index - int(self.offsets[row])
        return ColumnValueError(
            template, hint, row=row, value=value, item_index=item_index, **fields
        )


def get_null_mask(array: Values) -> Array:
    """Return a NumPy mask of the nulls in an Arrow array."""
    return unpack_bitmap(array.is_null()) if array.null_count else np.zeros(len(array), bool)


def unpack_bitmap(mask: Values) -> Array:
    """Convert an Arrow boolean array to NumPy, ten times as fast as `np.asarray`."""
    mask = mask.combine_chunks() if isinstance(mask, pa.ChunkedArray) else mask
    bits = np.unpackbits(np.frombuffer(mask.buffers()[1], np.uint8), bitorder="little")
    return bits[mask.offset :][: len(mask)].view(bool)


def to_list(values: Values) -> list[Any]:
    """Return Python values. A chunked array, unlike the others, has no `tolist`."""
    return values.tolist() if isinstance(values, np.ndarray) else values.to_pylist()


def take(values: Values, indices: Array) -> Values:
    return values[indices] if isinstance(values, np.ndarray) else values.take(indices)


def lengths_to_offsets(lengths: Array) -> Array:
    """Return the offsets of lists that have these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def concat_ranges(starts: Array, lengths: Array) -> Array:
    """Return ``range(start, start + length)`` for each pair, concatenated."""
    offsets = lengths_to_offsets(lengths)
    indices: Array = (starts - offsets[:-1]).repeat(lengths)
    indices += np.arange(offsets[-1])
    return indices


def allocate(size: int, dtype: DTypeLike) -> Array:
    """Return an uninitialised array. Arrow's pool reuses pages where malloc maps new ones."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)
