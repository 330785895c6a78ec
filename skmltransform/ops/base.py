"""The `Op` base class, and generic ops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from skmltransform.columnar.column import Column, Kind, concat_ranges, lengths_to_offsets, take
from skmltransform.errors import ColumnValueError
from skmltransform.ops.codegen import FunctionBuilder
from skmltransform.ops.onnx_builder import NoOnnxFormError, OnnxGraphBuilder
from skmltransform.schema.spec import Spec


class Op:
    """Maps columns to a column, or to a tuple of columns. Rows are processed independently.

    `array` processes a batch. The optional `cell` computes the same result for one row. A cell is
    a float (NaN if missing), an id (negative if missing), a string, a list of those, or None.
    Ops are immutable, so threads can share them.
    """

    by_value: ClassVar[bool] = False  # `cell` is called once per list item
    is_cheap: ClassVar[bool] = False  # recomputing the result is cheaper than caching it
    preserves_floats: ClassVar[bool] = False  # it returns scalar numbers unchanged
    produces: ClassVar[Kind | None] = None  # the kind of its result, if that is fixed
    cell_type: ClassVar[type | None] = None  # all values in its cells have this type, or are None
    makes_lists: ClassVar[bool | None] = None  # None: returns lists if any input has lists

    def array(self, *columns: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define array.")

    def cell(self, *cells: Any) -> Any:
        raise NotImplementedError

    def has_cell_form(self) -> bool:
        return type(self).cell is not Op.cell

    def inline(self, code: FunctionBuilder, *names: Any) -> str:
        """Return a Python expression equivalent to `cell`. Override it to avoid the call."""
        return code.call(self.cell, *names)

    def onnx(self, builder: OnnxGraphBuilder, *values: Any) -> Any:
        """Emit the ONNX form of `array` for scalar columns, each a `Tensor` or an `OnnxText`."""
        raise NotImplementedError

    def check_onnx_form(self) -> None:
        if type(self).onnx is Op.onnx:
            raise NoOnnxFormError

    def invert(self, column: Column, *others: Column) -> Column:
        raise NotImplementedError(f"{type(self).__name__} has no inverse.")

    def specialize(self, source: Spec) -> Op:
        """Return the op to use on a column that had this type at fit."""
        return self

    def format_label(self) -> str:
        """Return the op's label in a printed graph."""
        return type(self).__name__


class Rows(Op):
    """Applies a function of whole columns. A single record is passed as a one-row batch.

    Parameters
    ----------
    function : callable
        Takes a `Column` for each input, and must process rows independently.
    """

    def __init__(self, function: Callable[..., Column | tuple[Column, ...]]) -> None:
        self.function = function

    def array(self, *columns: Column) -> Any:
        return self.function(*columns)


class Identity(Op):
    """Returns its input, to alias a node."""

    is_cheap = preserves_floats = True

    def array(self, column: Any) -> Any:
        return column

    cell = invert = array  # type: ignore[assignment]

    def inline(self, code: FunctionBuilder, x: str) -> str:
        return x

    def onnx(self, builder: OnnxGraphBuilder, x: Any) -> Any:
        return x


@dataclass(frozen=True)
class CrossFitted(Identity):
    """Returns its input, which `fit_transform` replaces by the node `training`."""

    training: Any
    preserves_floats = False


@dataclass(frozen=True)
class SelectOutput(Op):
    """One of the outputs of an op that has several."""

    index: int
    is_cheap = True

    def array(self, outputs: Sequence[Any]) -> Any:
        return outputs[self.index]

    cell = array
    invert = Identity.array  # type: ignore[assignment]

    def inline(self, code: FunctionBuilder, outputs: str) -> str:
        return f"{outputs}[{self.index:d}]"

    def onnx(self, builder: OnnxGraphBuilder, outputs: Sequence[Any]) -> Any:
        return outputs[self.index]


def broadcast_columns(columns: Sequence[Column]) -> Sequence[Column]:
    """Align the columns' values: lists are paired by position, and scalars are repeated."""
    list_columns = [column for column in columns if column.offsets is not None]
    if len(columns) == 1 or not list_columns:
        return columns
    missing = reduce(np.logical_or, (column.missing_cells() for column in list_columns))
    lengths = np.where(missing, 0, list_columns[0].lengths())
    for column in list_columns:
        if (is_mismatch := (column.lengths() != lengths) & ~missing).any():
            row = int(is_mismatch.argmax())
            raise ColumnValueError(
                "{step} combines lists item by item, but column {column} and another column "
                "hold lists of different lengths",
                "Pool or Pad them.",
                row=row,
                value=[int(lengths[row]), int(column.lengths()[row])],
            )
    offsets, rows = lengths_to_offsets(lengths), np.arange(len(lengths)).repeat(lengths)
    value_indices = (
        rows if c.offsets is None else concat_ranges(c.offsets[:-1], lengths) for c in columns
    )
    return [
        Column(take(column.values, indices), column.kind, offsets, missing)
        for column, indices in zip(columns, value_indices, strict=True)
    ]
