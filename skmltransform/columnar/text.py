"""Conversion of values to text, such that equal values give the same token."""

import functools
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar.arrow import TEXT
from skmltransform.columnar.cells import NARROW_FLOAT_TYPES, STRING_TYPES
from skmltransform.columnar.column import Array, Column, Kind, Values
from skmltransform.columnar.convert import convert_values
from skmltransform.columnar.dictionary import combine_chunks, dictionary_encode
from skmltransform.columnar.numbers import get_numeric_dtype, parse_number


def to_token(value: Any) -> str:
    """Return a value's text: 7, 7.0, "7" and b"7" are all "7"."""
    if isinstance(value, str | bytes):
        return (value.encode() if isinstance(value, str) else value).decode()
    if isinstance(value, STRING_TYPES):  # an interval, whose bounds pandas may cast to float
        return re.sub(r"\.0(?=[,\])])", "", str(value))
    if isinstance(value, int):
        return str(value if isinstance(value, bool) else int(value))
    number = parse_number(value)
    if number.is_integer():
        return str(int(value))
    # Going through `str` makes a float32 0.1 "0.1".
    return repr(float(str(value)) if isinstance(value, NARROW_FLOAT_TYPES) else number)


def as_text(column: Column) -> Column:
    """Return Arrow strings, which may be dictionary-encoded."""
    values = column.values
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "biuf":
            return column.with_values(_format_numbers(column), Kind.TEXT)
    elif column.kind is Kind.NUMBER:
        return column.with_values(_format_numbers(column), Kind.TEXT)
    elif getattr(values.type, "value_type", values.type) == TEXT and column.kind is Kind.TEXT:
        return column
    return column.with_values(
        pa.array(convert_values(column, to_token, Kind.TEXT), TEXT), Kind.TEXT
    )


def as_tokens(column: Column) -> Column:
    """Return dictionary-encoded text, so that later work is done once per distinct token."""
    text = as_text(column)
    return text.with_values(dictionary_encode(text.values))


def factorize(values: Values) -> tuple[Array, Values]:
    """Return (codes, distinct values). The code of a missing value is ``len(distinct)``."""
    values = dictionary_encode(values)
    indices, distinct = values.indices, values.dictionary
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(distinct))
    return indices.to_numpy(), distinct


def _format_numbers(column: Column) -> Values:
    values, missing, dtype = column.values, column.missing_values(), get_numeric_dtype(column)
    if isinstance(values, np.ndarray):
        native_dtype = "f4" if dtype == "f2" else values.dtype.newbyteorder("=")
        values = pa.array(values.astype(native_dtype, copy=False))
    values = combine_chunks(values)
    if pa.types.is_floating(values.type):
        values = pc.add(values.cast(pa.float64()), 0.0)  # -0.0 becomes 0.0
    values = dictionary_encode(pc.if_else(missing, None, values) if missing.any() else values)
    if pa.types.is_integer(values.dictionary.type):
        tokens = values.dictionary.cast(TEXT)
    else:
        distinct = values.dictionary.to_pylist()
        is_narrow = dtype is not None and dtype.type in NARROW_FLOAT_TYPES
        tokens = pa.array(map(to_token, np.array(distinct, dtype) if is_narrow else distinct), TEXT)
    return pa.DictionaryArray.from_arrays(values.indices, tokens, safe=False)


def map_non_ascii(function: Callable[[str], str], strings: Values) -> Values:
    """Apply a function to the strings that are not ASCII. If none changes, return `strings`."""
    is_ascii = pc.string_is_ascii(strings)
    if not is_ascii.false_count:
        return strings
    is_non_ascii = pc.invert(is_ascii).fill_null(False)
    originals = strings.filter(is_non_ascii).to_pylist()
    if (mapped := list(map(function, originals))) == originals:
        return strings
    return pc.replace_with_mask(strings, is_non_ascii, pa.array(mapped, TEXT))


# Unifies canonically equivalent texts. Arrow is not used, as its Unicode version is not Python's.
normalize_nfc: Callable[[str], str] = functools.partial(unicodedata.normalize, "NFC")
normalize_nfc_array: Callable[[Values], Values] = functools.partial(map_non_ascii, normalize_nfc)
