"""Conversion between Arrow arrays and columns, zero-copy where possible."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from skmltransform.columnar.column import (
    MAX_EXACT_INTEGER,
    MISSING_ID,
    Array,
    Column,
    Kind,
    Values,
    get_null_mask,
    lengths_to_offsets,
)
from skmltransform.columnar.dictionary import combine_chunks, dictionary_decode, dictionary_encode
from skmltransform.errors import InputError

TEXT = pa.large_string()  # 64-bit offsets, so that a column may exceed 2 GB

ARROW_LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_STRING_TYPES = {pa.string(), TEXT, pa.string_view()}
_VIEW_TYPES = {pa.string_view(), pa.binary_view()}
_BINARY_TYPES = {pa.binary(), pa.large_binary(), pa.binary_view()}


def from_arrow(array: Any) -> Column:
    """Convert an Arrow array or chunked array to a column."""
    if types.is_map(array.type):
        cells = [None if pairs is None else dict(pairs) for pairs in array.to_pylist()]
        return Column(to_object_array(cells), Kind.OBJECT)
    if not isinstance(array.type, ARROW_LIST_TYPES):
        return Column(*_convert_flat_array(array))
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    missing = get_null_mask(array) if array.null_count else None
    if (
        len(chunks) == 1
        and len(array)
        and missing is None
        and isinstance(array.type, ARROW_LIST_TYPES[:2])
    ):
        offsets = chunks[0].offsets.to_numpy().astype(np.int64, copy=False)
        values = chunks[0].values[offsets[0] : offsets[-1]]
        # The subtraction copies the offsets, so a result can own them.
        return Column(*_convert_flat_array(values), offsets - offsets[0])
    # Unlike `.values`, `flatten` respects slicing and skips the values of null lists.
    values = pa.chunked_array([chunk.flatten() for chunk in chunks], array.type.value_type)
    lengths = [np.asarray(chunk.value_lengths().fill_null(0)) for chunk in chunks]
    return Column(
        *_convert_flat_array(values),
        lengths_to_offsets(np.concatenate([np.zeros(0, int), *lengths])),
        missing,
    )


def _convert_flat_array(array: Any) -> tuple[Values, Kind]:
    dtype = array.type
    if isinstance(array, pa.ChunkedArray) and array.num_chunks == 1:
        array = array.chunk(0)
    if types.is_float16(dtype):  # Arrow has no compute kernels for float16
        return array.to_numpy(zero_copy_only=False), Kind.NUMBER
    if types.is_floating(dtype) or types.is_integer(dtype) or types.is_boolean(dtype):
        is_null_free = isinstance(array, pa.Array) and not array.null_count
        return array.to_numpy(zero_copy_only=False) if is_null_free else array, Kind.NUMBER
    if dtype == pa.string_view() and array.nbytes < 24 * len(array):
        tokens = dictionary_encode(array)  # likely categorical; encoding avoids a copy of each
        return pa.DictionaryArray.from_arrays(
            tokens.indices, tokens.dictionary.cast(TEXT), safe=False
        ), Kind.TEXT
    if dtype in _STRING_TYPES:
        return combine_chunks(array if dtype == TEXT else array.cast(TEXT)), Kind.TEXT
    if dtype in _BINARY_TYPES or types.is_fixed_size_binary(dtype):
        return combine_chunks(array.cast(pa.large_binary())), Kind.TEXT
    if types.is_dictionary(dtype):
        return _convert_dictionary_array(array)
    if types.is_run_end_encoded(dtype):
        return _convert_flat_array(pc.run_end_decode(array))
    if types.is_decimal(dtype):  # Arrow's cast to float does not round as Python's does
        return to_object_array(array.to_pylist()), Kind.NUMBER
    if types.is_temporal(dtype) and not types.is_interval(dtype):
        return combine_chunks(array), Kind.TIME
    if types.is_struct(dtype):
        return combine_chunks(array), Kind.OBJECT
    return combine_chunks(array), Kind.EMPTY if types.is_null(dtype) else Kind.OTHER


def _convert_dictionary_array(array: Any) -> tuple[Values, Kind]:
    # Chunk by chunk: Arrow cannot unify dictionaries that contain nulls or overflow the index type.
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    kind = _convert_flat_array(pa.array([], array.type.value_type))[1]
    parts = [
        _convert_dictionary_chunk(chunk, kind) for chunk in chunks or [pa.array([], array.type)]
    ]
    if kind is not Kind.TEXT:
        return _convert_flat_array(pa.chunked_array(parts))
    return parts[0] if len(parts) == 1 else combine_chunks(pa.chunked_array(parts)), kind


def _convert_dictionary_chunk(chunk: Any, kind: Kind) -> Any:
    categories, indices = chunk.dictionary, chunk.indices
    if kind is not Kind.TEXT:
        return categories.take(indices)
    if len(indices) < len(categories):  # keep the cost proportional to the row count
        used = indices.dictionary_encode()
        if categories.type in _VIEW_TYPES:  # Arrow has no `take` kernel for views
            selected = [categories[index].as_py() for index in used.dictionary.to_pylist()]
            categories, indices = pa.array(selected, categories.type), used.indices
        else:
            categories, indices = categories.take(used.dictionary), used.indices
    distinct = dictionary_encode(_convert_flat_array(categories)[0])  # may have duplicates or nulls
    if len(distinct.dictionary) < len(categories):
        indices = distinct.indices.take(indices)
    return pa.DictionaryArray.from_arrays(indices.cast(pa.int32()), distinct.dictionary, safe=False)


def to_object_array(items: list[Any]) -> Array:
    """Return a 1-D object array, even if the items are sequences."""
    return np.fromiter(items, object, len(items))


def get_category_codes(column: Column) -> Array:
    """Return each value's category index, or -1 if it is missing."""
    return np.array(column.values.indices.fill_null(MISSING_ID))


def to_arrow(column: Column) -> Any:
    values = column.values
    if column.kind is Kind.CATEGORY:
        return values
    try:
        values = (
            pa.array(values)
            if isinstance(values, np.ndarray)
            else combine_chunks(dictionary_decode(values))
        )
    except OverflowError, pa.ArrowInvalid:
        raise InputError(
            "No Arrow type represents these numbers exactly, as some are integers above 2**53. "
            "Pass dtype=np.float64 to round them, or convert the column to text."
        ) from None
    if column.offsets is None:
        return values
    mask = None if column.missing_rows is None else pa.array(column.missing_rows)
    return pa.LargeListArray.from_arrays(column.offsets, values, mask=mask)


def to_numpy(column: Column) -> Array:
    """Return one item per row; a list becomes an array, and missing text None."""
    values = column.values
    if not isinstance(values, np.ndarray):
        values = combine_chunks(dictionary_decode(values))
        values = (
            to_object_array(values.to_pylist())
            if loses_integer_precision(values)
            else values.to_numpy(False)
        )
        values = np.require(values, requirements="W")
    if column.offsets is None:
        return values
    if values.dtype != object:  # Arrow creates the views faster than a Python loop
        return to_arrow(column.with_values(values)).to_numpy(zero_copy_only=False)
    cells = to_object_array(
        [values[start:stop] for start, stop in pairwise(column.offsets.tolist())]
    )
    cells[column.missing_cells()] = None
    return cells


def loses_integer_precision(array: Any) -> bool:
    """Return whether NumPy and pandas would round the integers by casting nulls to NaN."""
    if not (types.is_integer(array.type) and 0 < array.null_count < len(array)):
        return False
    return any(abs(bound) > MAX_EXACT_INTEGER for bound in pc.min_max(array).as_py().values())


def to_string_buffers(strings: Any) -> tuple[bytes, bytes]:
    """Return the offset and data buffers of `strings`, trimmed if the array is a slice."""
    if not len(strings):
        return bytes(8), b""
    _, offsets, text = strings.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    text = text[offsets[0] : offsets[-1]].to_pybytes() if text else b""
    return (offsets - offsets[0]).tobytes(), text


def from_string_buffers(offsets: bytes, text: bytes) -> Any:
    """Build a string array from the output of `to_string_buffers`."""
    buffers = map(pa.py_buffer, (offsets, text))
    return pa.LargeStringArray.from_buffers(len(offsets) // 8 - 1, *buffers)
