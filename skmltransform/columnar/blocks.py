"""Splits large arrays and columns into blocks that fit the cache.

The block boundaries never depend on the number of threads, so rounding does not either.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from skmltransform.columnar import thresholds
from skmltransform.columnar.column import Array, Column, Values, allocate
from skmltransform.columnar.dictionary import combine_chunks
from skmltransform.columnar.parallel import map_parallel, split_range

_DOUBLE = pa.float64()
# For each byte of Arrow's validity bitmap: 1 for a value and NaN for a null. Multiplying by these
# has no branch to mispredict, so it is twice as fast as Arrow's own conversions.
_VALIDITY_FACTORS = np.where(np.arange(256)[:, None] >> np.arange(8) & 1, 1.0, np.nan)


class ColumnStack:
    """Equal-length NumPy or Arrow columns, as a column-major 2-D array of float64.

    Only the tile that is indexed gets converted.
    """

    ndim = 2

    def __init__(self, columns: Sequence[Values]) -> None:
        self._columns, row_count = columns, len(columns[0])
        self.shape, self.size = (row_count, len(columns)), row_count * len(columns)
        self.strides = 8, 8 * row_count

    def __getitem__(self, tile: tuple[slice, slice]) -> Array:
        parts = [as_floats(values[tile[0]]) for values in self._columns[tile[1]]]
        return parts[0][:, None] if len(parts) == 1 else np.array(parts).T


def split_into_tiles(array: Array | ColumnStack) -> tuple[list[slice], list[slice]]:
    """Return row and column slices for tiles of `BLOCK_SIZE` values, in the memory order."""
    row_count, column_count = array.shape
    if array.size <= thresholds.BLOCK_SIZE:
        return [slice(None)], [slice(None)]
    is_row_major = column_count > 1 and abs(array.strides[1]) < abs(array.strides[0])
    width = (
        min(column_count, 4096, thresholds.BLOCK_SIZE)
        if is_row_major
        else max(1, thresholds.BLOCK_SIZE // row_count)
    )
    return split_range(row_count, thresholds.BLOCK_SIZE // width), split_range(column_count, width)


def is_narrow(block: Array | ColumnStack) -> bool:
    """Return whether NumPy's loops along the rows would be too short to be fast."""
    return block.ndim == 2 and block.shape[1] < 32


def as_floats(block: Values) -> Array:
    """Return NumPy's or Arrow's numbers as float64, with NaN for a null."""
    if isinstance(block, np.ndarray):
        return block.astype("float64", "F" if is_narrow(block) else "K", copy=False)
    if not block.null_count:
        return _cast_to_double(block).to_numpy()
    numbers, bits, bit_offset = _get_buffers(block)
    factors = _VALIDITY_FACTORS.take(bits, 0, allocate(8 * len(bits), "f8").reshape(-1, 8), "clip")
    floats: Array = factors.ravel()[bit_offset : bit_offset + len(block)]
    with np.errstate(all="ignore"):
        return np.multiply(floats, numbers, out=floats)


def _cast_to_double(block: Values) -> Values:
    block = combine_chunks(block)
    return block if block.type == _DOUBLE else block.cast(_DOUBLE, safe=False)


def _get_buffers(block: Values) -> tuple[Array, Array, int]:
    """Return the values of an array with nulls, its validity bitmap, and the bit offset."""
    block = _cast_to_double(block)
    (validity, data), start, stop = block.buffers(), block.offset, block.offset + len(block)
    bits = np.frombuffer(validity, np.uint8)[start // 8 : -(-stop // 8)]
    return np.frombuffer(data, np.float64, stop)[start:], bits, start % 8


def allocate_like(array: Array | ColumnStack, dtype: Any) -> Array:
    """Return an uninitialized 2-D array in the memory order of the tiles from `as_floats`."""
    is_column_major = array.strides[0] < array.strides[1] or is_narrow(array)
    return allocate(array.size, dtype).reshape(array.shape, order="F" if is_column_major else "C")


def compute_ids_blockwise(fill: Callable[[slice, Array], object], size: int) -> Array:
    """Return `size` ids. `fill` gets each block's slice, and the part of the result to write."""
    ids = allocate(size, np.int64)
    if size <= thresholds.BLOCK_SIZE:
        fill(slice(None), ids)
    else:
        map_parallel(lambda block: fill(block, ids[block]), split_range(size), size)
    return ids


def split_rows(column: Column, values_per_cell: int = 1) -> list[slice]:
    """Split the rows into slices of about `BLOCK_SIZE` values each."""
    size = max(1, len(column.values) * values_per_cell)
    return split_range(len(column), max(1, thresholds.BLOCK_SIZE * len(column) // size))


def map_blocks(function: Callable[[Column], Column], column: Column, weight: int = 1) -> Column:
    """Apply a row-wise `function` blockwise. `weight` is the cost factor of one value."""
    parts = split_rows(column, weight)
    if len(parts) < 2:
        return function(column)
    size = len(column.values) * weight
    return concat_columns(map_parallel(lambda rows: function(column.slice(rows)), parts, size))


def concat_columns(parts: Sequence[Column]) -> Column:
    first, values = parts[0], [part.values for part in parts]
    if isinstance(first.values, np.ndarray):
        combined = _concatenate_parallel(values)
    else:
        combined = combine_chunks(pa.chunked_array(values))  # which also unifies dictionaries
    if first.offsets is None:
        return Column(combined, first.kind)
    missing = None
    if any(part.missing_rows is not None for part in parts):
        missing = np.concatenate([part.missing_cells() for part in parts])
    starts = accumulate(map(len, values), initial=np.int64(0))
    offsets = [part.bounds()[1:] + start for part, start in zip(parts, starts, strict=False)]
    return Column(
        combined, first.kind, _concatenate_parallel([np.zeros(1, np.int64), *offsets]), missing
    )


def _concatenate_parallel(arrays: Sequence[Array]) -> Array:
    bounds, dtype = [0, *accumulate(map(len, arrays))], np.result_type(*{x.dtype for x in arrays})
    if dtype.hasobject or bounds[-1] < thresholds.BLOCK_SIZE:
        return np.concatenate(arrays)
    combined = allocate(bounds[-1], dtype)
    map_parallel(
        lambda i: np.copyto(combined[bounds[i] : bounds[i + 1]], arrays[i]),
        range(len(arrays)),
        len(combined),
    )
    return combined
