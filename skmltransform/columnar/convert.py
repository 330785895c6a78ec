"""Value-by-value conversion of a column, the fallback when no vectorized path applies."""

import datetime
from collections.abc import Callable
from typing import Any

import numpy as np

from skmltransform.columnar.cells import LIST_TYPES, STRING_TYPES, is_missing
from skmltransform.columnar.column import Column, Kind, to_list
from skmltransform.columnar.dictionary import dictionary_decode


def convert_values(column: Column, convert: Callable[[Any], Any], kind: Kind) -> list[Any]:
    """Return the converted values, with None where one is missing."""
    converted = []
    for index, value in enumerate(to_list(dictionary_decode(column.values))):
        try:
            converted.append(None if is_missing(value) else convert(value))
        except TypeError, ValueError, OverflowError:
            template, hint = _describe_invalid_value(value, kind)
            expected = "text or numbers" if kind is Kind.TEXT else kind
            raise column.build_error(
                index, template, hint, expected=expected, type_name=type(value).__name__
            ) from None
    return converted


def _describe_invalid_value(value: Any, kind: Kind) -> tuple[str, str]:
    """Return the error template and hint for a value that cannot be converted to `kind`."""
    if isinstance(value, STRING_TYPES) and kind is Kind.NUMBER:
        return (
            "{step} needs numbers, but column {column} holds text",
            "Parse numbers first with ToNumber, remove it from columns, or encode it with "
            "Vocabulary.",
        )
    if kind is Kind.TIME:
        return (
            "{step} needs times, but column {column} holds a {type_name} among durations",
            "Convert the column to a single type.",
        )
    if isinstance(value, STRING_TYPES):
        return (
            "{step} needs {expected}, but column {column} holds text that is not valid UTF-8",
            "Decode it with its own encoding first.",
        )
    if isinstance(value, LIST_TYPES):
        return (
            "{step} needs {expected}, but column {column} holds nested lists",
            "Flatten each cell to one list.",
        )
    if isinstance(value, set | frozenset):
        return (
            "{step} needs {expected}, but column {column} holds a set, which has no order",
            "Convert it to a list with sorted().",
        )
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | np.generic):
        return (
            "{step} needs {expected}, but column {column} holds dates or times",
            "Convert them to numbers, such as epoch seconds, with DateParts.",
        )
    if isinstance(value, int):
        return (
            "{step} needs {expected}, but column {column} holds a number outside the float64 range",
            "Rescale or remove it.",
        )
    return (
        "{step} needs {expected}, but column {column} holds a {type_name}",
        "Each value in the argument must be a string, a real number or a list of them. "
        "Name a path into an object, or use Flatten.",
    )
