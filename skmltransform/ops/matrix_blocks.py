"""Ops that write a column to a matrix. Each fills `width` matrix columns from index `start`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skmltransform.columnar.column import Array, Column, to_list
from skmltransform.errors import ColumnValueError
from skmltransform.ops.base import Op
from skmltransform.ops.codegen import FallbackRequired, FunctionBuilder
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Tensor
from skmltransform.ops.weights import CountIds

UNEQUAL_LENGTHS_HINT = (
    "Reduce each list to a number with Pool, or bring all to one length with Pad."
)


class CsrArrays(NamedTuple):
    """The arrays of a CSR matrix. `offsets` is SciPy's `indptr`."""

    data: Array
    indices: Array
    offsets: Array


@dataclass(slots=True)
class MatrixBlock(Op):
    start: int
    width: int


class Value(MatrixBlock):
    """A number, or an id that is not one-hot encoded."""

    preserves_floats = True

    def array(self, column: Column) -> Array:
        return column.values[:, None]

    def inline(self, code: FunctionBuilder, value: str) -> str:
        return value

    def onnx(self, builder: OnnxGraphBuilder, values: Tensor) -> Tensor:
        return values.as_column()


@dataclass(slots=True)
class ListValues(Value):
    """A value for each position of fixed-length lists."""

    missing: float
    preserves_floats = False

    def array(self, column: Column) -> Array:
        column = column.as_lists()
        is_present = ~column.missing_cells()
        if (has_wrong_length := is_present & (column.lengths() != self.width)).any():
            row = int(has_wrong_length.argmax())
            raise ColumnValueError(
                "{step} needs lists of length {length}, but column {column} holds a list of "
                "another length",
                UNEQUAL_LENGTHS_HINT,
                row=row,
                value=to_list(column.slice(slice(row, row + 1)).values),
                length=self.width,
            )
        if is_present.all():
            return column.values.reshape(len(column), self.width)
        values = np.full((len(column), self.width), self.missing)
        values[is_present] = column.values.reshape(int(is_present.sum()), self.width)
        return values

    def cell(self, cell: list[Any] | None) -> list[Any]:
        if cell is not None and len(cell) != self.width:
            raise FallbackRequired
        return [self.missing] * self.width if cell is None else cell

    def inline(self, code: FunctionBuilder, cell: str) -> str:
        return code.call(self.cell, cell)


class Indicator(MatrixBlock):
    """The one-hot encoding of an id."""

    def array(self, column: Column) -> Array:
        return column.values

    def inline(self, code: FunctionBuilder, id_: str) -> str:
        return id_

    def onnx(self, builder: OnnxGraphBuilder, ids: Tensor) -> Tensor:
        return ids.as_column().equals(np.arange(self.width))


class IdWeights(MatrixBlock):
    """The weight of each id in a list, at the column index equal to the id."""

    def array(self, ids: Column, weights: Column) -> CsrArrays:
        return CsrArrays(weights.values, ids.values, ids.bounds())

    def cell(self, ids: Any, weights: Any) -> tuple[Any, Any]:
        return ((), ()) if ids is None else (ids, weights)


class IdCounts(MatrixBlock):
    """The count, or the total weight, of each id in a list."""

    def array(self, *columns: Column) -> CsrArrays:
        return IdWeights(self.start, self.width).array(*CountIds().array(*columns))

    def cell(self, cell: Any, weights: Any = None) -> tuple[Any, Any]:
        return CountIds().cell([] if cell is None else cell, weights)
