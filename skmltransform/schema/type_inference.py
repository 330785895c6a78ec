"""Inference of a column's logical type from its values. docs/meaning.md lists the rules."""

import datetime
import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from skmltransform.columnar import times
from skmltransform.columnar.arrow import (
    TEXT,
    from_arrow,
    from_string_buffers,
    to_object_array,
    to_string_buffers,
)
from skmltransform.columnar.cells import NUMBER_TYPES, get_fields, is_missing
from skmltransform.columnar.column import Column, Kind, Values
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.columnar.numbers import DECIMAL, get_numeric_dtype
from skmltransform.columnar.parallel import split_range
from skmltransform.columnar.placeholders import is_placeholder
from skmltransform.errors import ColumnValueError

_SAMPLE_SIZE = 16
_UNIT = r"(?:[$¢-¥₠-₿%]|R\$|USD|EUR|GBP|CHF|JPY|kr\.?)"
_GROUPED_DIGITS = r"\d{1,3}(?:(?:,\d\d)*[,. '’\xa0\u202f]\d{3})+|\d+"
_DIGITS = rf"(?:{_GROUPED_DIGITS})(?:[.,]\d+)?|[.,]\d+"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/])\d\d?\2(?:\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?\.?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )(?:\d\d){{1,2}}"
)
_TIME_OF_DAY = r"\d\d?:\d\d[-+:.\d apmzutcg]*"
_FIRST_ITEM = r"""\s*(?:['"\[{(]|-?\d[-+.\de]*\s*[,\s\]:]|None|True|False|null|true|false|\w+\()"""
_PATTERNS = {
    "time": rf"(?:{_DATE})(?:(?:,? +|T){_TIME_OF_DAY})?|{_TIME_OF_DAY}",
    "zero_padded": r"0\d+",
    "integer": r"[-+]?\d+",
    "fraction": DECIMAL.pattern,
    "formatted": (
        rf"\(?[-+−]?\s*+{_UNIT}?\s*+[-+−]?(?:{_DIGITS})"
        rf"(?:e[-+]?\d+)?\s*+{_UNIT}?[-)]?"
    ),
    "bool": "true|false",
    "stringified": rf"\[\]|\{{\}}|\[(?={_FIRST_ITEM}).*\]|\{{(?={_FIRST_ITEM}).*\}}",
}
_ANY_PATTERN = "|".join(_PATTERNS.values())
_NUMERIC_CLASSES = ("zero_padded", "integer", "fraction", "formatted", "real")


class InferredType(NamedTuple):
    kind: Kind
    storage_type: str | None = None  # as in `Spec`
    datetime_formats: frozenset[str] = frozenset()  # candidates for the times that are not ISO
    timezones: frozenset[str] = frozenset()  # time zone names; "" for naive times
    has_placeholders: bool = False  # they count as missing cells
    is_blank: bool = False  # only placeholders, which are compatible with any type
    is_integer_text: bool = False  # integers as text, which may be categorical or numeric
    error: ColumnValueError | None = None  # raised if a step selects the column by type


def classify_value(value: Any) -> str:
    if not isinstance(value, str):
        return (
            "bool"
            if isinstance(value, bool)
            else "real"
            if isinstance(value, NUMBER_TYPES)
            else "other"
        )
    if is_placeholder(value):
        return "placeholder"
    text = value.strip()
    if not _compile_matcher(_ANY_PATTERN)(text):
        return "word"
    return next(name for name, pattern in _PATTERNS.items() if _compile_matcher(pattern)(text))


@functools.cache  # compiled on first use, since only a fit needs them
def _compile_matcher(pattern: str) -> Any:
    return re.compile(pattern, re.I | re.S | re.A).fullmatch


def _classify_texts(texts: Values) -> dict[str, str]:
    """Classify each text. Only a digit run's length and a leading 0 or 1 affect the class."""
    offsets, text = to_string_buffers(texts)
    chars = np.frombuffer(bytearray(text + b" "), np.uint8)
    is_digit = chars - ord("0") < 10  # uint8 subtraction wraps around
    follows_digit = np.roll(is_digit, 1)
    follows_digit[np.frombuffer(offsets, np.int64)] = False
    chars[is_digit & (follows_digit | (chars > ord("1")))] = ord("2")
    shapes = from_string_buffers(offsets, chars.tobytes()).dictionary_encode()
    classes = to_object_array(list(map(classify_value, shapes.dictionary.to_pylist())))
    return dict(zip(texts.to_pylist(), classes.take(shapes.indices), strict=True))


def sample_values(values: Values) -> set[Any]:
    if len(values) > _SAMPLE_SIZE:
        values = values.take(np.arange(_SAMPLE_SIZE) * len(values) // _SAMPLE_SIZE)
    return set(values.to_pylist()) - {None}


def infer_type_from_sample(texts: Values) -> InferredType | None:
    """Detect plain text and ISO times from an evenly spaced sample. Otherwise return None."""
    sample = sample_values(texts)
    classes = list(map(classify_value, sample))
    word_count = classes.count("word") + classes.count("other")
    if word_count >= min(0.75 * _SAMPLE_SIZE, len(texts) or 1):
        return InferredType(Kind.TEXT)
    has_times = classes.count("time") >= 0.75 * _SAMPLE_SIZE and len(texts) > _SAMPLE_SIZE
    if has_times and all(times.matches_format(None, text) for text in sample):
        return InferredType(
            Kind.TIME, timezones=_collect_zone_names(map(times.parse_datetime, sample))
        )
    return None


def infer_type(column: Column) -> InferredType:
    """Infer the type of a column. Text should be dictionary-encoded."""
    values, kind = column.values, column.kind
    if kind is Kind.NUMBER:
        return InferredType(kind, _infer_storage_type(column))
    if kind is Kind.TIME:
        return _infer_from_typed_times(values)
    if kind is Kind.OBJECT:
        return _infer_from_objects(values) if column.offsets is None else InferredType(kind)
    if (
        kind is Kind.TEXT
        and isinstance(values, pa.DictionaryArray)
        and values.type.value_type == TEXT
    ):
        distinct = values.dictionary
        if sampled_type := infer_type_from_sample(distinct):
            return sampled_type
        classes = _classify_texts(distinct)
        if set(classes.values()) != {"word"}:  # use row order, and skip unused categories
            pairs = list(classes.items())
            classes = dict(
                pairs[index] for index in values.indices.unique().drop_null().to_pylist()
            )
        return _infer_from_classes(column, classes)
    if kind is Kind.MIXED:
        cells = [value for value in values.tolist() if not is_missing(value)]
        if all(isinstance(value, (str, *NUMBER_TYPES)) for value in cells) and str in map(
            type, cells
        ):
            return _infer_from_classes(column, {value: classify_value(value) for value in cells})
        if all(
            classify_value(value) in ("time", "placeholder") or _is_datetime(value)
            for value in cells
        ):
            return _infer_from_time_texts(
                [value for value in cells if not is_placeholder(value)], True
            )
    return InferredType(kind)


def _infer_from_classes(column: Column, classes: Mapping[Any, str]) -> InferredType:
    counts = Counter(classes.values())
    has_placeholders = bool(counts.pop("placeholder", 0))
    total, numeric_count = (
        counts.total(),
        sum(counts[value_class] for value_class in _NUMERIC_CLASSES),
    )
    if not total:
        return InferredType(Kind.TEXT, is_blank=True)
    if counts["bool"] == total:
        return InferredType(Kind.NUMBER, "bool", has_placeholders=has_placeholders)
    if counts["time"] >= 0.9 * total:
        return _infer_from_time_texts(
            [value for value, value_class in classes.items() if value_class != "placeholder"],
            has_placeholders,
        )

    def build_invalid_type(invalid_classes: set[str], template: str, hint: str) -> InferredType:
        blocks = split_range(len(column.values), 256)  # the first is often enough
        cells = (x for block in blocks for x in dictionary_decode(column.values[block]).tolist())
        index = next(i for i, value in enumerate(cells) if classes.get(value) in invalid_classes)
        hint += " To treat it as text, name it in a step such as Vocabulary."
        return InferredType(Kind.TEXT, error=column.build_error(index, template, hint))

    if counts["stringified"] > total / 2:
        return build_invalid_type(
            {"stringified"},
            "{step} selects columns by type, but column {column} holds lists or dicts that were "
            "turned into text",
            "Parse them first, or keep the data in Parquet or JSON.",
        )
    word_count, has_fractions = (
        total - numeric_count,
        bool(counts["fraction"] or counts["formatted"]),
    )
    if counts["zero_padded"] and not has_fractions and not counts["real"]:
        return InferredType(Kind.TEXT, None if word_count > total / 10 else "codes")
    has_few_words = word_count <= total / 10 or (word_count == 1 and has_fractions)
    if counts["formatted"] and has_few_words:
        return build_invalid_type(
            {"formatted"},
            "{step} selects columns by type, but column {column} holds numbers in another format",
            "Parse it with ToNumber, which has decimal and thousands parameters.",
        )
    if not word_count:
        is_integer_text = counts["integer"] == total
        if is_integer_text and not has_placeholders:
            return InferredType(Kind.TEXT, is_integer_text=True)
        return InferredType(
            Kind.NUMBER, has_placeholders=has_placeholders, is_integer_text=is_integer_text
        )
    if has_few_words or (counts["real"] and _is_mostly_numeric(column)):
        return build_invalid_type(
            set(counts) - set(_NUMERIC_CLASSES),
            "{step} selects columns by type, but column {column} holds text among numbers",
            "Correct those cells, or make them missing with ToNumber(errors='missing').",
        )
    return InferredType(Kind.TEXT)


def _is_mostly_numeric(column: Column) -> bool:
    present = column.values[~column.missing_values()].tolist()
    return 2 * sum(isinstance(value, NUMBER_TYPES) for value in present) >= len(present)


def _infer_storage_type(column: Column) -> str | None:
    dtype = get_numeric_dtype(column)
    assert dtype is not None
    if dtype.kind == "O":
        return "int64" if int in set(map(type, column.values)) else None
    if dtype.kind == "f":
        return f"float{8 * dtype.itemsize}" if dtype.itemsize < 8 else None
    return "bool" if dtype.kind == "b" else "int64"


def _infer_from_objects(values: Values) -> InferredType:
    if isinstance(values, np.ndarray):
        sample = values[:: 1 + len(values) // 1000].tolist()  # steps report other invalid cells
        cells = [get_fields(cell) for cell in sample if not is_missing(cell)]
        keys, items = set(map(type, chain(*cells))), chain(*(cell.values() for cell in cells))
        is_blank, are_weights = not keys, all(issubclass(cls, str | int) for cls in keys)
        are_weights &= all(
            issubclass(cls, (*NUMBER_TYPES, NoneType)) for cls in set(map(type, items))
        )
    else:  # each field of a struct has one type
        fields = [from_arrow(x[:0]) for x in values.flatten() if x.null_count < len(x)]
        is_blank = not values.type.num_fields or values.null_count == len(values)
        are_weights = all(x.kind is Kind.NUMBER and x.offsets is None for x in fields)
    if not are_weights:
        return InferredType(Kind.OBJECT)
    return InferredType(Kind.OBJECT, None if is_blank else "weights", is_blank=is_blank)


def _is_datetime(value: Any) -> bool:
    return isinstance(value, datetime.date | np.datetime64)


def _infer_from_typed_times(values: Values) -> InferredType:
    if not isinstance(values, np.ndarray):
        if pa.types.is_duration(values.type):
            return InferredType(Kind.TIME, "duration")
        return InferredType(
            Kind.TIME, timezones=frozenset({getattr(values.type, "tz", None) or ""})
        )
    present = [value for value in values.tolist() if not is_missing(value)]
    if any(isinstance(value, times.DURATION_TYPES) for value in present):
        return InferredType(Kind.TIME, "duration")
    return InferredType(Kind.TIME, timezones=_collect_zone_names(present))


def _collect_zone_names(datetimes: Iterable[Any]) -> frozenset[str]:
    # By identity, since dateutil's zones are unhashable.
    by_zone = {id(getattr(time, "tzinfo", None)): time for time in datetimes if time is not None}
    return frozenset(map(times.get_zone_name, by_zone.values()))


def _infer_from_time_texts(distinct: list[Any], has_placeholders: bool) -> InferredType:
    """Keep the formats that parse the first non-ISO text, unless another text excludes them."""
    non_iso_texts = [
        text for text in distinct if isinstance(text, str) and not times.matches_format(None, text)
    ]
    first = next((text for text in non_iso_texts if classify_value(text) == "time"), None)
    formats = times.infer_datetime_formats(first) if first else set()
    if first and not formats and len(non_iso_texts) > len(distinct) / 2:
        return InferredType(Kind.TEXT)  # such as the sort code 12-34-56
    for text in non_iso_texts:
        if len(formats) < 2:
            break  # a step that reads the column rejects any text that this format cannot parse
        formats = {
            time_format for time_format in formats if times.matches_format(time_format, text)
        } or formats
    time_format, sample = min(formats, default=None), distinct[:: 1 + len(distinct) // 100]
    datetimes = (
        times.parse_datetime(v, time_format)
        for v in sample
        if _is_datetime(v) or times.matches_format(time_format, str(v)) and isinstance(v, str)
    )
    return InferredType(
        Kind.TIME, None, frozenset(formats), _collect_zone_names(datetimes), has_placeholders
    )
