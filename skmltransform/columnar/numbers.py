"""Conversion of values to numbers: floats, the storage type seen in fit, or exact integers."""

import math
import re
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar.arrow import TEXT, from_arrow, to_object_array
from skmltransform.columnar.blocks import as_floats
from skmltransform.columnar.cells import (
    CONVERSION_ERRORS,
    NARROW_FLOAT_TYPES,
    NUMBER_TYPES,
    is_missing,
)
from skmltransform.columnar.column import (
    MAX_EXACT_INTEGER,
    NARROW_FLOAT_DTYPES,
    Array,
    Column,
    Kind,
    Values,
    to_list,
)
from skmltransform.columnar.convert import convert_values
from skmltransform.columnar.dictionary import dictionary_encode
from skmltransform.columnar.placeholders import is_placeholder

DECIMAL = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.ASCII | re.IGNORECASE)  # as in `read_csv`
_LONG_INTEGER = re.compile(r"[-+]?\d{16,308}", re.ASCII)  # in float64 range, but may be rounded
_BOOLS = {"true": True, "false": False, "1": True, "0": False}


def parse_number(value: Any) -> float:
    if isinstance(value, str):
        if DECIMAL.fullmatch(text := value.strip()) or _INFINITY.fullmatch(text):
            return float(text)
        if is_placeholder(text):
            return math.nan
    if not isinstance(value, NUMBER_TYPES) or isinstance(value, np.timedelta64):
        raise TypeError(value)
    return float(value)


def as_float(value: Any) -> float:
    if type(value) is int or type(value) is float:
        return float(value)
    return math.nan if value is None or is_missing(value) else parse_number(value)


def as_numbers(column: Column) -> Column:
    """Return NumPy numbers of any real dtype, with NaN where they are missing."""
    values = column.values
    if column.kind is Kind.ID:
        return column.with_values(np.where(values < 0, np.nan, values), Kind.NUMBER)
    if column.kind is Kind.NUMBER and not isinstance(values, np.ndarray):
        return column.with_values(as_floats(values))
    if column.kind is Kind.NUMBER and values.dtype != object:
        return column
    if column.kind is Kind.TEXT and not isinstance(values, np.ndarray):
        with suppress(TypeError):  # the fallback below reports the invalid row
            texts = dictionary_encode(values)
            numbers = parse_matching(texts.dictionary, DECIMAL.pattern)
            unparsed = np.isnan(numbers).nonzero()[0]
            numbers[unparsed] = list(map(parse_number, texts.dictionary.take(unparsed).to_pylist()))
            return column.with_values(
                np.array(as_floats(pa.array(numbers).take(texts.indices))), Kind.NUMBER
            )
    cells = convert_values(column, parse_number, Kind.NUMBER)
    return column.with_values(np.array(cells, np.float64), Kind.NUMBER)


def parse_matching(texts: Values, pattern: str, decimal: str = ".", thousands: str = "") -> Array:
    """Parse the texts that match `pattern` with Arrow. Others give NaN."""
    if texts.type != TEXT:
        return np.full(len(texts), np.nan)
    texts = pc.if_else(pc.match_substring_regex(texts, f"^(?:{pattern})$"), texts, None)
    texts = pc.replace_substring(texts, thousands, "") if thousands else texts
    texts = pc.replace_substring(texts, decimal, ".") if decimal != "." else texts
    return np.array(as_floats(texts.cast(pa.float64())))


def get_numeric_dtype(column: Column) -> np.dtype[Any] | None:
    """Return the NumPy dtype of a numeric column, or None for any other column."""
    if column.kind is not Kind.NUMBER:
        return None
    values = column.values
    return values.dtype if hasattr(values, "dtype") else np.dtype(values.type.to_pandas_dtype())


def round_to_dtype(numbers: Any, dtype: str) -> Array:
    """Round to the float type `dtype`. A finite number stays finite."""
    max_value = np.finfo(dtype).max
    with np.errstate(over="ignore"):
        rounded = np.array(numbers, dtype)
    return np.clip(rounded, -max_value, max_value, rounded, where=~np.isinf(numbers))


def cast_value_to_storage(value: Any, storage_type: str | None) -> Any:
    """Cast a value to the float or bool `storage_type` seen in fit, or return it unchanged."""
    if storage_type == "bool":
        if isinstance(value, str):
            return None if is_placeholder(value) else _BOOLS.get(value.strip().lower(), value)
        return (
            bool(value)
            if isinstance(value, (*NUMBER_TYPES, np.bool_)) and value in (0, 1)
            else value
        )
    if storage_type == "float64":
        return float(value) if isinstance(value, NARROW_FLOAT_TYPES) else value
    if storage_type in NARROW_FLOAT_DTYPES and not isinstance(value, str):
        with suppress(TypeError, ValueError, OverflowError):
            return round_to_dtype(parse_number(value), storage_type)[()]
    return value


def cast_to_storage(column: Column, storage_type: str | None) -> Column:
    if (
        storage_type not in ("bool", "float64", *NARROW_FLOAT_DTYPES)
        or get_numeric_dtype(column) == storage_type
    ):
        return column
    values, cast_value = column.values, partial(cast_value_to_storage, storage_type=storage_type)
    if storage_type == "bool" and column.kind is not Kind.EMPTY:
        if column.kind is Kind.TEXT and not isinstance(values, np.ndarray):
            with suppress(*CONVERSION_ERRORS):
                texts = dictionary_encode(values)
                bools = pa.array(list(map(cast_value, texts.dictionary.to_pylist())), pa.bool_())
                return column.with_values(bools.take(texts.indices), Kind.NUMBER)
        return column.with_values(
            to_object_array(list(map(cast_value, to_list(values)))), Kind.MIXED
        )
    if getattr(values, "dtype", None) == np.dtype(object):
        return column.with_values(to_object_array(list(map(cast_value, values))))
    dtype = get_numeric_dtype(column)
    if dtype is None or storage_type is None or (dtype.kind != "f" and storage_type == "float64"):
        return column
    return column.with_values(round_to_dtype(as_numbers(column).values, storage_type))


def is_large_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and abs(int(value)) >= MAX_EXACT_INTEGER


def as_exact_number(value: Any) -> float | int:
    """Return a float, or an int if float64 might round the value."""
    if isinstance(value, str) and _LONG_INTEGER.fullmatch(value.strip()):
        value = int(value)
    return int(value) if is_large_integer(value) else as_float(value)


def as_exact_numbers(column: Column) -> Column:
    numbers, dtype = as_numbers(column), get_numeric_dtype(column)
    may_be_integers = (
        dtype.kind != "f" if dtype is not None else column.kind in (Kind.TEXT, Kind.MIXED)
    )
    if not may_be_integers or not has_magnitude(numbers.values, MAX_EXACT_INTEGER):
        return numbers
    return numbers.with_values(to_object_array(list(map(as_exact_number, to_list(column.values)))))


def has_magnitude(numbers: Array, threshold: int) -> bool:
    return (
        bool(len(numbers))
        and max(float(np.fmax.reduce(numbers)), -float(np.fmin.reduce(numbers))) >= threshold
    )


def prepend_fill_value(fill_value: float | int, numbers: Array) -> Array:
    """Return `fill_value` followed by `numbers`, in a dtype that rounds none of them."""
    if numbers.dtype == object or is_large_integer(fill_value):
        return np.append(to_object_array([fill_value]), numbers.astype(object))
    return np.append(fill_value, numbers)


def as_integers(column: Column, prefer_integers: bool) -> Column:
    """Cast exact numbers to integers if lossless, and if preferred or too large for float64."""
    values, missing = column.values, column.missing_values()
    if values.dtype == object and any(map(is_large_integer, values)):
        cells = [None if x != x else int(x) if x % 1 == 0 else x for x in values.tolist()]
        for dtype in (pa.int64(), pa.uint64()) if float not in set(map(type, cells)) else ():
            with suppress(*CONVERSION_ERRORS):
                return column.with_values(from_arrow(pa.array(cells, dtype)).values)
        return column.with_values(to_object_array(cells))
    floats = values.astype(np.float64)
    if prefer_integers and not has_magnitude(floats, MAX_EXACT_INTEGER):
        integers = np.where(missing, 0, floats).astype(np.int64)
        if ((integers == floats) | missing).all():
            return column.with_values(
                pa.array(integers, mask=missing) if missing.any() else integers
            )
    return column.with_values(floats)
