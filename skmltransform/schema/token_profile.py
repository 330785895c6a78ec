"""The token formatting of an input column in fit, so that later values can match it."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar.column import Column, Values
from skmltransform.columnar.dictionary import dictionary_encode
from skmltransform.columnar.numbers import DECIMAL, cast_value_to_storage
from skmltransform.columnar.placeholders import find_placeholders, select_placeholders
from skmltransform.columnar.text import to_token

_FIXED_POINT = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_INTEGER = re.compile(r"[-+]?[0-9]+")


class TokenProfile(NamedTuple):
    """A mergeable description of the text in a column."""

    placeholders: frozenset[str] = frozenset()
    has_other_text: bool = True
    decimal_places: int | None = None  # the minimum among the numbers that have a decimal point
    has_integers: bool = False  # numbers without a decimal point

    def merge(self, other: TokenProfile) -> TokenProfile:
        counts = [part.decimal_places for part in (self, other) if part.decimal_places is not None]
        return TokenProfile(
            self.placeholders | other.placeholders,
            self.has_other_text or other.has_other_text,
            min(counts, default=None),
            self.has_integers or other.has_integers,
        )


def profile_tokens(column: Column, is_numeric: bool) -> TokenProfile:
    """Profile a text or mixed column. `is_numeric` is whether it may represent numbers."""
    texts = column.values
    if isinstance(texts, np.ndarray):  # its numbers have no trailing zeros
        distinct = {value for value in texts.tolist() if isinstance(value, str | bytes)}
        placeholders = frozenset(select_placeholders(distinct))
        return TokenProfile(placeholders, len(distinct) > len(placeholders), 0)
    if isinstance(texts, pa.DictionaryArray):
        if not (is_numeric or find_placeholders(texts.dictionary)):
            return TokenProfile()
        texts = texts.dictionary.take(texts.indices.unique().drop_null())  # the categories in use
    placeholders = frozenset(find_placeholders(texts))
    profile = TokenProfile(placeholders, len(texts) > len(placeholders))
    if not is_numeric:
        return profile
    numbers = texts.filter(pc.match_substring_regex(texts, f"^{_FIXED_POINT.pattern}$"))
    counts = pc.binary_length(pc.ascii_ltrim(pc.ascii_ltrim(numbers, "-0123456789"), "."))
    return profile._replace(
        decimal_places=pc.min(counts.filter(pc.greater(counts, 0))).as_py(),
        has_integers=pc.min(counts).as_py() == 0,
    )


def pad_decimal_places(number: str, decimal_places: int, pads_integers: bool) -> str:
    """Append zeros to a number's token: with 2 decimal places, "1.5" becomes "1.50"."""
    integer_part, _, fraction = number.partition(".")
    if not (decimal_places and (fraction or pads_integers) and _FIXED_POINT.fullmatch(number)):
        return number
    return f"{integer_part}.{fraction.ljust(decimal_places, '0')}"


def strip_leading_zeros(text: str) -> str:
    return (text.lstrip("0") or "0") if text.isascii() and text.isdigit() else text


def normalize_decimal(text: str, storage_type: str | None) -> str:
    """Return the token of the number in `text`, or `text` itself if it is not a number."""
    if _INTEGER.fullmatch(number := text.strip()) and storage_type in (None, "int64"):
        digits = strip_leading_zeros(number.lstrip("+-"))  # exact, whatever its length
        return f"-{digits}" if number[0] == "-" and digits != "0" else digits
    return (
        to_token(cast_value_to_storage(float(number), storage_type))
        if DECIMAL.fullmatch(number)
        else text
    )


def map_distinct(function: Callable[[str], str | None], texts: Values) -> Values:
    """Apply a function once to each distinct text, and return a dictionary array."""
    texts = dictionary_encode(texts)
    mapped = pa.array(map(function, texts.dictionary.to_pylist()), texts.dictionary.type)
    return dictionary_encode(mapped).take(texts.indices)
