"""Parsing of formatted numbers, and text normalization."""

import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
import regex

from skmltransform.columnar.arrow import TEXT, from_string_buffers, to_string_buffers
from skmltransform.columnar.column import Column, Kind, Values, take
from skmltransform.columnar.dictionary import dictionary_decode, dictionary_encode
from skmltransform.columnar.numbers import as_float, as_numbers, parse_matching
from skmltransform.columnar.placeholders import is_placeholder
from skmltransform.columnar.text import factorize, map_non_ascii
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.node import Node
from skmltransform.ir.step_builder import Outputs
from skmltransform.ops.base import Op
from skmltransform.schema.spec import Spec

_AFFIX_PATTERN = regex.compile(
    r"[\p{Sc}%\s]|^\s*(R\$|USD|EUR|GBP|CHF|JPY|kr\.?)|(USD|EUR|GBP|CHF|JPY|kr\.?)\s*$"
)
_DIGIT_SPAN_PATTERN = re.compile(r"[0-9](?:.*[0-9])?", re.DOTALL)
_COMMON_AFFIXES = "$€£¥% \xa0"  # the subset of _AFFIX_PATTERN that the fast path trims
# In other scripts, combining marks are vowels.
_ACCENT_PATTERN = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}])\p{Mn}+")
_WHITESPACE_TO_SPACE = bytes(32 if b < 128 and chr(b).isspace() else b for b in range(256))


def _build_digits_pattern(decimal: str, separators: list[str], checks_groups: bool) -> str:
    """Return the pattern of an unsigned number whose digits one of `separators` may group."""
    # Groups of three digits, or Indian grouping. The first group has no leading zero.
    strict_groups = r"[1-9]\d?\d?(?:_\d\d\d)+|[1-9]\d?(?:_\d\d)+_\d\d\d"
    groups = strict_groups if checks_groups else r"\d\d?\d?(?:_\d\d)*(?:_\d\d\d)+"
    integer_part = "|".join([*(groups.replace("_", re.escape(x)) for x in separators), r"\d+"])
    point = re.escape(decimal)
    return rf"(?:(?:{integer_part})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


class ParseNumber(Op):
    by_value = True

    def __init__(
        self, decimal: str, thousands: str | None, is_strict: bool, checks_groups: bool
    ) -> None:
        self._decimal, self._thousands = decimal, (thousands or "").strip()
        self._is_strict, self._checks_groups = is_strict, checks_groups
        separators = [self._thousands] if self._thousands else []
        self._fast_path_pattern = "-?" + _build_digits_pattern(decimal, separators, checks_groups)
        digits = _build_digits_pattern(decimal, [*separators, " "], checks_groups)
        self._match_number = re.compile(
            rf"\+?({digits})|[-−]({digits})|({digits})-|\(({digits})\)", re.A
        ).fullmatch

    def _strip_affixes(self, text: str) -> str:
        """Remove currency signs, "%" and spaces, except between the first and the last digit."""
        if not (self._checks_groups and (span := _DIGIT_SPAN_PATTERN.search(text))):
            return _AFFIX_PATTERN.sub("", text)
        prefix, suffix = (
            _AFFIX_PATTERN.sub("", x) for x in (text[: span.start()], text[span.end() :])
        )
        return prefix + " ".join(span[0].split()) + suffix

    def cell(self, value: Any) -> float:
        if not isinstance(value, str) or is_placeholder(value):
            with suppress(*() if self._is_strict else (TypeError,)):
                return as_float(value)
        elif match := self._match_number(self._strip_affixes(value)):
            digits = match[match.lastindex or 1].replace(self._thousands, "").replace(" ", "")
            return float(digits.replace(self._decimal, ".")) * (1 if match[1] else -1)
        elif self._is_strict:
            raise TypeError(value)
        return math.nan

    def array(self, column: Column) -> Column:
        if column.kind in (Kind.NUMBER, Kind.ID, Kind.EMPTY):
            return as_numbers(column)
        if isinstance(column.values, np.ndarray) or column.kind is not Kind.TEXT:
            codes, distinct = np.arange(len(column.values)), dictionary_decode(column.values)
            numbers = np.full(len(distinct), np.nan)
        else:
            codes, distinct = factorize(column.values)
            trimmed = pc.utf8_trim(distinct, _COMMON_AFFIXES) if distinct.type == TEXT else distinct
            numbers = parse_matching(
                trimmed, self._fast_path_pattern, self._decimal, self._thousands
            )
        unparsed_indices = np.isnan(numbers).nonzero()[0]
        numbers, is_invalid = np.append(numbers, np.nan), np.zeros(len(distinct) + 1, bool)
        for index, value in zip(
            unparsed_indices, take(distinct, unparsed_indices).tolist(), strict=True
        ):
            try:
                numbers[index] = self.cell(value)
            except TypeError, OverflowError:
                is_invalid[index] = True
        if is_invalid.any() and is_invalid[codes].any():
            raise column.build_error(
                int(is_invalid[codes].argmax()),
                "{step} has decimal={decimal!r} and thousands={thousands!r}, but column {column} "
                "holds a value that is not a number in that format",
                "Change decimal or thousands, or pass errors='missing'.",
                decimal=self._decimal,
                thousands=self._thousands or None,
            )
        return column.with_values(numbers.take(codes), Kind.NUMBER)


@dataclass(eq=False, repr=False)
class ToNumber(ColumnTransform):
    """Parse numbers from text, dropping currency signs, "%" and spaces around them. "(5)" is -5.

    A placeholder, such as a blank or "N/A", is missing. A numeric cell keeps its value.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`. `columns` is required.
    decimal : str, default="."
    thousands : str, optional
        The digit group separator. A space is always accepted. Groups have three digits,
        or two as in "12,34,567".
    errors : {"raise", "missing"}, default="raise"
        How to handle text that cannot be parsed.
    dtype : {np.float32, np.float64}, default=np.float32

    Examples
    --------
    >>> ToNumber("x", ",", ".").fit_transform({"x": ["1.234,5 €", "-", "12%"]})["x"]
    array([1234.5,    nan,   12. ], dtype=float32)
    """

    columns: Any = None
    decimal: str = "."
    thousands: str | None = None
    errors: str = "raise"
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None
    dtype: Any = np.float32

    accepts = None
    _checks_digit_groups = True
    state_keys = {"checks_digit_groups": "_checks_digit_groups"}
    parameter_constraints = {
        "columns": params.NAMED_COLUMNS,
        "decimal": params.one_of(".", ","),
        "thousands": params.one_of(None, ",", ".", " ", "'", "’", "_"),
        "errors": params.one_of("raise", "missing"),
    }

    def check_params(self) -> None:
        super().check_params()
        if self.thousands == self.decimal:
            raise params.build_error(self, "thousands", "different from decimal")

    def kernel(self) -> Op:
        return ParseNumber(
            self.decimal, self.thousands, self.errors == "raise", self._checks_digit_groups
        )

    def output_like(self, source: Spec) -> Spec:
        return super().output_like(source)._replace(has_missing=True)

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        return self.apply_kernel(builder, column.spec, column)


@dataclass(frozen=True)
class Normalize(Op):
    lowercase: bool
    strip_accents: bool
    by_value = True

    def cell(self, text: str | None) -> str | None:
        return None if text is None else self._normalize_text(text)

    def _normalize_text(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text)
        text = text.lower() if self.lowercase else text
        if self.strip_accents and not text.isascii():
            text = unicodedata.normalize(
                "NFC", _ACCENT_PATTERN.sub("", unicodedata.normalize("NFD", text))
            )
        return " ".join(text.split())

    def array(self, column: Column) -> Column:
        values = dictionary_encode(column.values)
        normalized = self._normalize_ascii(map_non_ascii(self._normalize_text, values.dictionary))
        if 2 * len(normalized) < len(values):  # many duplicates
            normalized = dictionary_encode(normalized)
        return column.with_values(normalized.take(values.indices))

    def _normalize_ascii(self, texts: Values) -> Values:
        """Normalize the case and whitespace of ASCII characters, which NFKC leaves unchanged."""
        offsets, text = to_string_buffers(texts)
        text = text.translate(
            _WHITESPACE_TO_SPACE.lower() if self.lowercase else _WHITESPACE_TO_SPACE
        )
        texts = pc.ascii_trim(from_string_buffers(offsets, text), " ")
        return pc.replace_substring_regex(texts, "  +", " ") if b"  " in text else texts


@dataclass(eq=False, repr=False)
class NormalizeText(ColumnTransform):
    """Normalize text to Unicode NFKC, trim it, and collapse consecutive whitespace.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    lowercase : bool, default=True
    strip_accents : bool, default=False
        Drop the accents of Latin, Greek and Cyrillic letters.

    Examples
    --------
    >>> NormalizeText(strip_accents=True).fit_transform({"x": [" São  Paulo", None]}).to_list()
    [{'x': 'sao paulo'}, {'x': None}]
    """

    columns: Any = None
    lowercase: bool = True
    strip_accents: bool = False
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None

    accepts = produces = Kind.TEXT
    parameter_constraints = {"lowercase": params.BOOLEAN, "strip_accents": params.BOOLEAN}

    def kernel(self) -> Op:
        return Normalize(bool(self.lowercase), bool(self.strip_accents))
