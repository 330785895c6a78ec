"""Ops that impute or indicate missing values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from skmltransform.columnar.arrow import TEXT
from skmltransform.columnar.column import Column, Kind, concat_ranges, lengths_to_offsets, take
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.columnar.numbers import (
    as_exact_number,
    cast_value_to_storage,
    is_large_integer,
    prepend_fill_value,
)
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.base import Op
from skmltransform.ops.codegen import FunctionBuilder
from skmltransform.ops.expression import fill, trace_formula
from skmltransform.ops.onnx_builder import NoOnnxFormError, OnnxGraphBuilder, Tensor
from skmltransform.ops.onnx_text import FilledText, OnnxText
from skmltransform.schema.spec import Spec


@dataclass(frozen=True)
class Fill(Op):
    """Replaces missing values. It runs as the op that `specialize` returns."""

    value: Any  # None selects the default for the column's kind

    def specialize(self, source: Spec) -> Op:
        if source.kind is Kind.TEXT:
            return FillText("missing_value" if self.value is None else self.value)
        value = self.value or 0.0
        if isinstance(value, str):  # `Counts` stores large integers as strings
            value = int(value) if value.lstrip("-").isdigit() else float(value)
        if source.storage_type == "int64":
            return FillIntegers(_fill, None, [as_exact_number(value)])
        return Arithmetic(_fill, None, [float(cast_value_to_storage(value, source.storage_type))])


@dataclass(frozen=True)
class FillText(Op):
    value: str
    by_value = True

    def array(self, column: Column) -> Column:
        if not column.values.null_count:
            return column
        return column.with_values(dictionary_decode(column.values).fill_null(self.value))

    def cell(self, text: str | None) -> str:
        return self.value if text is None else text

    def onnx(self, builder: OnnxGraphBuilder, text: OnnxText) -> OnnxText:
        return FilledText(text, self.value)


@trace_formula
def _fill(x: Any, value: Any) -> Any:
    return fill(x, value)


class FillIntegers(Arithmetic):
    """Fills missing values without rounding integers that float64 cannot represent."""

    def array(self, *columns: Column) -> Column:
        (column,) = columns
        if column.values.dtype != object and not is_large_integer(self.constants[0]):
            return super().array(column)
        indices = np.arange(1, len(column.values) + 1) * ~column.missing_values()
        return column.with_values(prepend_fill_value(self.constants[0], column.values)[indices])

    def check_onnx_form(self) -> None:
        if is_large_integer(self.constants[0]):
            raise NoOnnxFormError("a double cannot represent its fill value")


@dataclass(frozen=True)
class ExpandMissingLists(Op):
    """Replaces each missing list by a list of `length` missing values, for `Fill`."""

    length: int
    kind: Kind
    is_list: bool
    is_cheap = preserves_floats = True

    def array(self, column: Column) -> Column:
        if (missing := column.missing_rows) is None:
            return column
        if self.kind is Kind.TEXT:
            extended_values = pa.concat_arrays(
                [dictionary_decode(column.values), pa.nulls(self.length, TEXT)]
            )
        else:
            extended_values = np.append(column.values, np.full(self.length, np.nan))
        starts = np.where(missing, len(column.values), column.bounds()[:-1])
        lengths = np.where(missing, self.length, column.lengths())
        return Column(
            take(extended_values, concat_ranges(starts, lengths)),
            column.kind,
            lengths_to_offsets(lengths),
        )

    def cell(self, cell: Any) -> Any:
        missing_value = None if self.kind is Kind.TEXT else math.nan
        return [missing_value] * self.length if cell is None and self.is_list else cell

    def inline(self, code: FunctionBuilder, cell: str) -> str:
        return code.call(self.cell, cell) if self.is_list else cell

    def onnx(self, builder: OnnxGraphBuilder, scalars: Any) -> Any:
        return scalars


class IsMissing(Op):
    """1 for a missing cell, and otherwise 0."""

    makes_lists = False

    def array(self, column: Column) -> Column:
        return Column(column.missing_cells().astype(np.float64), Kind.NUMBER)

    def cell(self, cell: Any) -> float:
        return float(cell is None or cell != cell)

    def onnx(self, builder: OnnxGraphBuilder, x: Tensor | OnnxText) -> Tensor:
        return x.is_missing().cast(np.float64)
