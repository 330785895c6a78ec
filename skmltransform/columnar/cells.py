"""Conversion between Python objects and columns, which needs per-row loops."""

import datetime
import re
import struct
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal
from enum import Enum
from itertools import chain, pairwise
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skmltransform.columnar.arrow import TEXT, from_arrow, to_object_array
from skmltransform.columnar.column import Array, Column, Kind, Values, lengths_to_offsets, to_list
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.errors import ColumnValueError, InputError

LIST_TYPES = (list, tuple, np.ndarray)
NUMBER_TYPES = (Real, Decimal)
STRING_TYPES = (str, bytes, pd.Interval)
NARROW_FLOAT_TYPES = (np.float32, np.float16)
CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError, TypeError)

_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_NONE_TYPE = type(None)
_PRESERVED_TYPES = {dict, list, *NARROW_FLOAT_TYPES}
_STRINGIFIED_LIST = re.compile(r"""(?s)\s*\[(\s*+['"].*['"]\s*|[-+.,\deE\s]*+)\]\s*""")
_ARROW_TYPES = {
    frozenset({float}): pa.float64(),
    frozenset({int}): pa.int64(),
    frozenset({int, float}): pa.float64(),  # Arrow raises if an integer would be rounded
    frozenset({bool}): pa.bool_(),
    frozenset({str}): TEXT,
    frozenset(): pa.null(),
}


class _Absent(Enum):
    KEY = "absent"


ABSENT = _Absent.KEY  # in a list of cells: this record has no such key


@dataclass(slots=True)
class SparseKeyColumn:
    """The column of a key that few records have. Its cells are materialized on demand."""

    rows: Sequence[dict[Any, Any]]
    name: Hashable

    def cells(self) -> list[Any]:
        return [row.get(self.name, ABSENT) for row in self.rows]


def is_missing(value: object) -> bool:
    if isinstance(value, (float, np.floating, np.datetime64, np.timedelta64)):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or value is pd.NA or value is pd.NaT or value is ABSENT


def is_list(cell: object) -> bool:
    return isinstance(cell, LIST_TYPES) and getattr(cell, "ndim", 1) > 0


def is_record(value: object) -> bool:
    return isinstance(value, (dict, Mapping)) or hasattr(value, "_asdict") or is_dataclass(value)


def get_fields(record: Any) -> Mapping[Any, Any]:
    """Return the fields of a mapping, a named tuple or a dataclass."""
    if isinstance(record, (dict, Mapping)):
        return record
    if hasattr(record, "_asdict"):
        return record._asdict()
    return {field.name: getattr(record, field.name) for field in fields(record)}


def to_builtin(value: Any, depth: int = 0) -> Any:
    """Return `value` in built-in types, with None for missing values."""
    if depth > 200:
        raise InputError("A record is nested over 200 levels deep, or contains itself.")
    if isinstance(value, (np.generic, np.ndarray)) and value.dtype.kind not in "mM":
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [to_builtin(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {key: to_builtin(item, depth + 1) for key, item in value.items()}
    return None if is_missing(value) else value


def from_cells(cells: Sequence[Any] | Array) -> Column:
    """Build a column from cells that are scalars, lists or a mixture of both."""
    if (text := _try_convert_strings(cells)) is not None:
        return Column(text, Kind.TEXT)
    types = set(map(type, cells))
    if not any(issubclass(value_type, LIST_TYPES) for value_type in types):
        return Column(*_convert_scalars(cells, types))
    if types <= {list, tuple, np.ndarray}:
        with suppress(TypeError):  # a 0-D array has no length, and counts as a scalar
            return _convert_lists(cells, types, None)
    if not any(map(is_list, cells)):
        return Column(*_convert_scalars(cells, types))
    if str in types:
        check_no_stringified_lists(cells)
    missing = np.array([type(cell) not in LIST_TYPES and is_missing(cell) for cell in cells])
    lists = [
        () if is_missing_row else cell if type(cell) is list or is_list(cell) else (cell,)
        for cell, is_missing_row in zip(cells, missing.tolist(), strict=True)
    ]
    return _convert_lists(lists, types, missing)


def _convert_lists(lists: Any, types: set[type], missing: Array | None) -> Column:
    offsets = lengths_to_offsets(np.fromiter(map(len, lists), np.int64, len(lists)))
    return Column(*_flatten_lists(lists, types), offsets, missing)


def is_stringified_list(cell: object) -> bool:
    return isinstance(cell, str) and _STRINGIFIED_LIST.fullmatch(cell) is not None


def check_no_stringified_lists(cells: Any) -> None:
    """Reject "['a', 'b']" in a column of lists, where it would be read as one token."""
    for row, cell in enumerate(cells):
        if is_stringified_list(cell):
            raise ColumnValueError(
                "{step} needs lists, but column {column} holds a list that was turned into text, "
                "as saving to CSV does",
                "Keep the data in Parquet or JSON, or parse it first. (ast.literal_eval joins "
                "items that have no comma between them.)",
                row=row,
                value=cell,
            )


def _flatten_lists(lists: Any, types: set[type]) -> tuple[Values, Kind]:
    if types <= {np.ndarray, _NONE_TYPE}:
        arrays = list(filter(len, lists))
        dtypes = set(map(attrgetter("dtype"), arrays))
        if len(dtypes) == 1 and arrays[0].dtype.kind in "biuf":
            with suppress(ValueError):  # the arrays differ in ndim
                if (flat := np.concatenate(arrays)).ndim == 1:
                    return flat, Kind.NUMBER
        lists = map(np.ndarray.tolist, arrays) if dtypes == {np.dtype(object)} else arrays
    values = list(chain.from_iterable(lists))
    if (text := _try_convert_strings(values)) is not None:
        return text, Kind.TEXT
    return _convert_scalars(values, set(map(type, values)))


def _try_convert_strings(values: Any) -> Values | None:
    """Convert strings in one call, or return None. Arrow stops at the first non-string."""
    if len(values) and isinstance(values[0], str):
        with suppress(*CONVERSION_ERRORS):
            return pa.array(values, TEXT, from_pandas=True)
    return None


def _convert_scalars(values: Any, types: set[type]) -> tuple[Values, Kind]:
    if types - {_NONE_TYPE} == {dict}:
        return to_object_array(list(values)), Kind.OBJECT
    if frozenset(types - {_NONE_TYPE}) not in _ARROW_TYPES:
        values = [
            value if type(value) in _PRESERVED_TYPES else to_builtin(value) for value in values
        ]
        types = set(map(type, values))
    if len(value_types := types - {_NONE_TYPE}) == 1 and value_types <= {*NARROW_FLOAT_TYPES}:
        return np.array(values, *value_types), Kind.NUMBER
    if types == {float}:
        return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values)), Kind.NUMBER
    if types == {float, _NONE_TYPE}:
        return np.fromiter(values, np.float64, len(values)), Kind.NUMBER
    if (arrow_type := _ARROW_TYPES.get(frozenset(types - {_NONE_TYPE}))) is not None:
        with suppress(*CONVERSION_ERRORS):
            column = from_arrow(pa.array(values, arrow_type))
            return column.values, column.kind
    kinds = set(map(_classify_type, types - {_NONE_TYPE}))
    return to_object_array(list(values)), kinds.pop() if len(kinds) == 1 else Kind.MIXED


def _classify_type(value_type: type) -> Kind:
    if issubclass(value_type, NUMBER_TYPES) and value_type.__name__ != "timedelta64":
        return Kind.NUMBER
    if issubclass(value_type, _TIME_TYPES):
        return Kind.TIME
    if (
        issubclass(value_type, Mapping)
        or hasattr(value_type, "_asdict")
        or is_dataclass(value_type)
    ):
        return Kind.OBJECT
    return Kind.TEXT if issubclass(value_type, STRING_TYPES) else Kind.OTHER


def from_numpy(array: Array) -> Column:
    """Build a column with one cell per row. The rows of a 2-D array are lists."""
    if array.ndim == 1 and array.dtype.kind in "biuf":
        return Column(array, Kind.NUMBER)
    if array.ndim == 2:
        flat = from_numpy(array.ravel())
        return Column(flat.values, flat.kind, np.arange(len(array) + 1) * array.shape[1])
    if array.ndim == 1 and array.dtype.kind in "mM":
        return from_arrow(pa.array(array.astype(array.dtype.kind + "8[us]")))
    return from_cells(array if array.dtype == object else array.tolist())


def to_cells(column: Column) -> list[Any]:
    """Return built-in values, with None for a missing number, text or list."""
    values: list[Any] = to_list(dictionary_decode(column.values))
    if column.kind is Kind.NUMBER:
        for index in column.missing_values().nonzero()[0].tolist():
            values[index] = None
    if column.offsets is None:
        return values
    cells: list[Any] = [values[start:stop] for start, stop in pairwise(column.offsets.tolist())]
    for row in column.missing_cells().nonzero()[0].tolist():
        cells[row] = None
    return cells


def pack_array(values: Sequence[Any], code: str) -> Array:
    """Return `np.array(values, code)`, twice as fast. Raise `struct.error` for text."""
    return np.frombuffer(bytearray(struct.Struct(f"={len(values)}{code}").pack(*values)), code)
