"""Ops that read an input field, and convert it to the kind that a step requires."""

import math
import struct
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from skmltransform.adapters.interchange import as_objects, unwrap_series
from skmltransform.adapters.table import Table
from skmltransform.columnar import thresholds
from skmltransform.columnar.arrow import TEXT
from skmltransform.columnar.cells import (
    ABSENT,
    check_no_stringified_lists,
    from_cells,
    is_list,
    is_missing,
    to_cells,
)
from skmltransform.columnar.column import (
    MISSING_ID,
    NARROW_FLOAT_DTYPES,
    Column,
    Kind,
    Values,
    to_list,
)
from skmltransform.columnar.convert import convert_values
from skmltransform.columnar.numbers import (
    as_exact_number,
    as_exact_numbers,
    as_float,
    as_numbers,
    cast_to_storage,
    cast_value_to_storage,
)
from skmltransform.columnar.placeholders import (
    FIRST_CHARACTERS,
    find_placeholders,
    is_placeholder,
    mask_placeholders,
)
from skmltransform.columnar.text import as_text, as_tokens, to_token
from skmltransform.errors import ColumnValueError, format_value
from skmltransform.ops.base import Op
from skmltransform.ops.codegen import FallbackRequired, FunctionBuilder
from skmltransform.ops.onnx_builder import NoOnnxFormError, OnnxGraphBuilder, Tensor
from skmltransform.ops.onnx_text import NumbersAsText, OnnxText, StringTensor
from skmltransform.schema.paths import (
    count_leading_keys,
    has_absent_value,
    resolve_path,
    split_path,
)
from skmltransform.schema.spec import Spec
from skmltransform.schema.token_profile import (
    map_distinct,
    normalize_decimal,
    pad_decimal_places,
    strip_leading_zeros,
)

_NARROW_FLOAT_STRUCTS = {"float32": struct.Struct("=f"), "float16": struct.Struct("=e")}


@dataclass(slots=True)
class Field(Op):
    """A column of the input. If it had lists at fit, a scalar is read as a one-item list."""

    name: Hashable
    is_list: bool
    placeholder_tokens: tuple[str, ...] | None = None  # as in `Spec`

    is_cheap = True  # the table caches it

    def array(self, table: Table) -> Column:
        column = table.get_column(self.name)
        if self.is_list and column.offsets is None and column.kind in (Kind.TEXT, Kind.MIXED):
            check_no_stringified_lists(to_cells(column))
        tokens = self.placeholder_tokens
        if column.offsets is not None and not self.is_list and tokens is not None:
            # Mask scalars now: among lists, they become one-item lists, which are not masked.
            cells = as_objects(unwrap_series(table.get_native_values(self.name)))
            return from_cells([None if is_placeholder(x) and x not in tokens else x for x in cells])
        return column.as_lists() if self.is_list else column

    def cell(self, value: Any) -> Any:
        if is_list(value) and len(value) <= thresholds.MAX_ROW_BACKEND_LIST_LENGTH:
            return value if type(value) is list else list(value)
        if not is_missing(value):
            raise FallbackRequired
        return None

    def inline(self, code: FunctionBuilder) -> str:
        x = code.assign(self._inline_path(code) if split_path(self.name) else code.field(self.name))
        is_short_list = (
            f"type({x}) is list and len({x}) <= {code.bind(thresholds.MAX_ROW_BACKEND_LIST_LENGTH)}"
        )
        return f"{x} if {is_short_list} else {code.call(self.cell, x)}" if self.is_list else x

    def format_label(self) -> str:
        return f"Field({format_value(self.name)})"

    def _inline_path(self, code: FunctionBuilder) -> str:
        """Emit direct lookups for nested plain dicts, with `resolve_path` as the fallback."""
        segments, absent, x = split_path(self.name), code.bind(ABSENT), "record"
        for key in (code.bind(segment[1:]) for segment in segments[: count_leading_keys(segments)]):
            x = code.assign(f"{x}.get({key}, {absent}) if type({x}) is dict else {absent}")
        rest = segments[count_leading_keys(segments) :]
        resolved = code.call(resolve_path, x, code.bind(rest)) if rest else x
        x = code.assign(
            f"{code.call(resolve_path, 'record', code.bind(segments))} "
            f"if {x} is {absent} or {code.bind(self.name)} in record else {resolved}"
        )
        if list_count := segments.count("[]"):  # flattening drops absent inner lists
            may_lack_key = code.call(has_absent_value, x) if list_count == 1 else "True"
            code.lines.append(f"if {may_lack_key}: complete = None")
        return f"{x} if {x} is not {absent} else {code.absent(self.name)}"


@dataclass(frozen=True)
class Label(Op):
    """The label of a fit: an input column, or `y` if `name` is None."""

    name: Hashable

    def array(self, table: Table) -> Column:
        if self.name is None and table.y is None:
            raise ColumnValueError(
                "{step} requires y to be passed, but the target y is None",
                "On batches and engines, put the label in a column, and name that as target.",
            )
        return table.read_label() if self.name is None else table.get_column(self.name)


@dataclass(frozen=True)
class Reader(Op):
    """Returns values unchanged, but raises an error if they are neither text nor numbers."""

    storage_type: str | None = None  # as in `Spec`
    reads_ids: bool = False
    by_value = is_cheap = True

    def array(self, column: Column) -> Column:
        if column.kind not in (Kind.NUMBER, Kind.TEXT, Kind.ID, Kind.EMPTY):
            as_text(column)
        return column

    def invert(self, column: Column, *others: Column) -> Column:
        return column

    def _cast_to_double(self, x: Tensor | OnnxText) -> Tensor:
        if isinstance(x, OnnxText):
            raise NoOnnxFormError("it reads text as numbers")
        if self.storage_type in NARROW_FLOAT_DTYPES:
            x = x.cast(self.storage_type)
        return (x < 0).where(np.nan, x.cast("float64")) if self.reads_ids else x.cast("float64")


class _NumberReader(Reader):
    def onnx(self, builder: OnnxGraphBuilder, x: Tensor | OnnxText) -> Tensor:
        return self._cast_to_double(x)


class Numbers(_NumberReader):
    produces, preserves_floats = Kind.NUMBER, True

    def array(self, column: Column) -> Column:
        if self.storage_type in NARROW_FLOAT_DTYPES:
            return cast_to_storage(as_numbers(column), self.storage_type)
        return as_numbers(
            cast_to_storage(column, "bool") if self.storage_type == "bool" else column
        )

    def cell(self, value: Any) -> float:
        value = cast_value_to_storage(value, "bool") if self.storage_type == "bool" else value
        x = math.nan if self.reads_ids and value < 0 else as_float(value)
        if packer := _NARROW_FLOAT_STRUCTS.get(self.storage_type or ""):
            return packer.unpack(packer.pack(x))[0]
        return x

    def inline(self, code: FunctionBuilder, x: str) -> str:
        if self.reads_ids or self.storage_type in NARROW_FLOAT_DTYPES:
            return code.call(self.cell, x)
        fallback = code.call(self.cell if self.storage_type == "bool" else as_float, x)
        return f"{x} if type({x}) is float else {x} + 0.0 if type({x}) is int else {fallback}"


class ExactNumbers(_NumberReader):
    """Reads floats, but preserves integers that float64 cannot represent."""

    produces, preserves_floats = Kind.NUMBER, True

    def array(self, column: Column) -> Column:
        return as_exact_numbers(column)

    def cell(self, value: Any) -> float | int:
        return as_exact_number(value)


class UncastNumbers(_NumberReader):
    """Reads numbers in their input dtype."""

    def array(self, column: Column) -> Column:
        column = cast_to_storage(column, self.storage_type)
        return column if column.kind is Kind.NUMBER else as_numbers(column)

    def cell(self, value: Any) -> float | int:
        if self.storage_type in (*NARROW_FLOAT_DTYPES, "bool") or not (
            value is None or type(value) in (int, float)
        ):
            raise FallbackRequired
        return math.nan if value is None or value != value else value


class Ids(Reader):
    produces, cell_type = Kind.ID, int

    def array(self, column: Column) -> Column:
        if column.kind is Kind.ID:
            return column.with_values(column.values.astype(np.int64, copy=False))
        ids = np.nan_to_num(as_numbers(column).values, nan=MISSING_ID)  # from a user's container
        return column.with_values(ids.astype(np.int64), Kind.ID)

    def cell(self, value: Any) -> int:
        if type(value) is int:
            return value
        return MISSING_ID if is_missing(value) else int(as_float(value))

    def onnx(self, builder: OnnxGraphBuilder, x: Tensor | OnnxText) -> Tensor:
        doubles = self._cast_to_double(x)
        return doubles.is_nan().where(MISSING_ID, doubles).cast(np.int64)


@dataclass(frozen=True)
class Text(Reader):
    """Reads tokens, formatted as at fit. The fields are documented in `Spec`."""

    placeholder_tokens: tuple[str, ...] | None = None
    numeric_text: str | None = None
    decimal_places: int = 0
    pads_integers: bool = False
    is_list: bool = False

    is_cheap = False
    produces, cell_type = Kind.TEXT, str
    _convert = staticmethod(as_text)

    def array(self, column: Column) -> Column:
        if self.storage_type == "codes" and column.kind in (Kind.NUMBER, Kind.MIXED):
            _check_no_numbers(column)
        column = cast_to_storage(column, self.storage_type)
        text = self._convert(column)
        if column.kind not in (Kind.TEXT, Kind.MIXED):
            if not self.decimal_places:
                return text
            return text.with_values(map_distinct(self._pad_decimals, text.values))
        if self.decimal_places and column.kind is Kind.MIXED:
            tokens = pa.array(convert_values(column, self.cell, Kind.TEXT), TEXT)
            return self._convert(text.with_values(tokens))
        if self.numeric_text:
            return text.with_values(map_distinct(self._normalize, text.values))
        # As in Beam, a list in a column of scalars holds only tokens. `Field` masks the scalars.
        if self.placeholder_tokens is None or (text.offsets is not None and not self.is_list):
            return text
        return text.with_values(mask_placeholders(text.values, self.placeholder_tokens))

    def cell(self, value: Any) -> str | None:
        value = cast_value_to_storage(value, self.storage_type) if self.storage_type else value
        if isinstance(value, str | bytes):
            return self._normalize(to_token(value))
        if is_missing(value) or (self.reads_ids and value < 0):
            return None
        if self.storage_type == "codes":
            raise FallbackRequired
        return self._pad_decimals(to_token(value)) if self.decimal_places else to_token(value)

    def _pad_decimals(self, number: str) -> str:
        return pad_decimal_places(number, self.decimal_places, self.pads_integers)

    def preserves_tokens(self, tokens: Values) -> bool:
        """Return whether reading leaves all `tokens` unchanged, so that a lookup may run first."""
        if self.storage_type == "bool" or self.numeric_text:
            return False
        allowed = self.placeholder_tokens
        return allowed is None or find_placeholders(tokens).issubset(allowed)

    def _normalize(self, text: str) -> str | None:
        if self.placeholder_tokens is not None and is_placeholder(text):
            return text if text in self.placeholder_tokens else None
        if self.numeric_text == "decimals":
            return normalize_decimal(text, self.storage_type)
        return strip_leading_zeros(text) if self.numeric_text == "digits" else text

    def inline(self, code: FunctionBuilder, x: str) -> str:
        call, is_unchanged = code.call(self.cell, x), f"type({x}) is str"
        if self.storage_type == "bool" or self.numeric_text:
            return call
        if self.placeholder_tokens is not None:
            is_unchanged += f" and {x} and {x}[0] not in {code.bind(FIRST_CHARACTERS)}"
        return f"{x} if {is_unchanged} else {call}"

    def onnx(self, builder: OnnxGraphBuilder, x: Tensor | OnnxText) -> OnnxText:
        if isinstance(x, StringTensor) and self.placeholder_tokens is not None:
            return x.mask_placeholders(self.placeholder_tokens)
        if isinstance(x, OnnxText):
            return x
        was_text = self.placeholder_tokens is not None and not self.numeric_text
        if was_text and self.placeholder_tokens:
            raise NoOnnxFormError(f"a double cannot hold its token {self.placeholder_tokens[0]!r}")
        dtype = np.dtype(
            self.storage_type if self.storage_type in NARROW_FLOAT_DTYPES else "float64"
        )
        return NumbersAsText(self._cast_to_double(x), self.cell, dtype.type, was_text)


class Tokens(Text):
    """Text, dictionary-encoded, so that a statistic and a lookup hash it only once."""

    _convert = staticmethod(as_tokens)


def _check_no_numbers(column: Column) -> None:
    for index, value in enumerate(to_list(column.values)):
        if not (isinstance(value, str | bytes) or is_missing(value)):
            raise column.build_error(
                index,
                "{step} was fitted on codes with leading zeros, but column {column} holds a "
                "number, which cannot preserve them",
                "Pass the codes as text, for example with read_csv(dtype=str).",
            )


_READERS_BY_KIND = {Kind.NUMBER: Numbers, Kind.ID: Numbers, Kind.TEXT: Tokens}
_KIND_PRESERVING_READERS = {Kind.NUMBER: UncastNumbers, Kind.ID: Ids, Kind.EMPTY: Reader}


def choose_reader(kind: Kind | type[Reader] | None, source: Spec) -> type[Reader]:
    """Return the class that reads a column as `kind`, or as `source.kind` if that is None."""
    if kind is None:
        return _KIND_PRESERVING_READERS.get(source.kind, Text)
    return kind if isinstance(kind, type) else _READERS_BY_KIND[kind]


def get_reader(reader_type: Any, source: Spec) -> Reader:
    arguments: tuple[Any, ...] = source.storage_type, source.kind is Kind.ID
    if issubclass(reader_type, Text) and source.storage_type != "bool":
        arguments += (
            source.placeholder_tokens,
            source.numeric_text,
            source.decimal_places,
            source.pads_integers,
            source.is_list,
        )
    return _build_reader(reader_type, *arguments)


@lru_cache(256)  # the columns of a wide table share a few readers
def _build_reader(reader_type: Any, *arguments: Any) -> Reader:
    return reader_type(*arguments)
