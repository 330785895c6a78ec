"""Numeric formulas, evaluated blockwise in float64 and rounded once to the output dtype."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmltransform.columnar import parallel
from skmltransform.columnar.blocks import allocate_like, as_floats, split_into_tiles
from skmltransform.columnar.column import Array, Column, Kind, allocate
from skmltransform.columnar.numbers import as_numbers
from skmltransform.ops.base import Op, broadcast_columns
from skmltransform.ops.codegen import FunctionBuilder
from skmltransform.ops.expression import Expression
from skmltransform.ops.onnx_builder import NoOnnxFormError, OnnxGraphBuilder, Tensor, reduce_or


class Arithmetic(Op):
    """Applies one expression, which accepts both floats and float64 arrays.

    Parameters
    ----------
    formula : callable
        Takes one value per input, NaN if missing. It must process rows independently.
    inverse : callable, optional
        The inverse of `formula`, for `inverse_transform`.
    constants : tuple of float, optional
        Additional positional arguments of `formula` and `inverse`.
    """

    by_value = is_cheap = True
    produces = Kind.NUMBER

    def __init__(
        self,
        formula: Callable[..., Any],
        inverse: Callable[..., Any] | None = None,
        constants: Sequence[Any] = (),
    ) -> None:
        self._formula = formula
        self._inverse = inverse
        self.constants = constants
        self.expression: Expression | None = getattr(formula, "expression", None)

    def formula(self, *x: Any) -> Any:
        return self._formula(*x, *self.constants)

    def array(self, *columns: Column) -> Column:
        return apply_formulas([self], columns, "float64")

    @np.errstate(all="ignore")
    def cell(self, *x: float) -> float:
        return float(self.formula(*map(np.float64, x)))  # no ZeroDivisionError, as in `array`

    def inline(self, code: FunctionBuilder, *names: str) -> str:
        if self.expression is None:
            return super().inline(code, *names)
        return self.expression.inline(code, [*names, *map(code.bind, self.constants)])

    def onnx(self, builder: OnnxGraphBuilder, *x: Tensor) -> Tensor:
        assert self.expression
        x = tuple(tensor.cast(np.float64) for tensor in x)
        constants = [builder.tensor(constant, np.float64) for constant in self.constants]
        return clip_overflow(self.expression.onnx(builder, [*x, *constants]), x, np.float64)

    def check_onnx_form(self) -> None:
        if self.expression is None and type(self).onnx is Arithmetic.onnx:
            raise NoOnnxFormError

    def invert(self, column: Column, *others: Column) -> Column:
        if self._inverse is None:
            return super().invert(column)
        return Arithmetic(self._inverse, None, self.constants).array(as_numbers(column), *others)

    def with_constants(self, constants: Sequence[Any]) -> Arithmetic:
        return Arithmetic(self._formula, self._inverse, constants)

    def format_label(self) -> str:
        if self.expression is None:
            return "Arithmetic"
        return f"{self._formula.__name__.lstrip('_')}({', '.join(map(str, self.constants))})"


def clip_overflow(result: Tensor, inputs: Sequence[Tensor], dtype: Any) -> Tensor:
    """Clip `result` to the range of `dtype` where all inputs are finite, as the batch form does."""
    max_value = np.finfo(dtype).max
    is_infinite = reduce_or([x.is_infinite() for x in inputs])
    return is_infinite.where(result, result.clip(-max_value, max_value)).cast(dtype)


@dataclass(frozen=True)
class FusedFormulas(Op):
    """Applies consecutive formulas blockwise, and rounds the result to `dtype`."""

    stages: tuple[Arithmetic, ...]
    dtype: Any
    is_cheap = True

    def array(self, *columns: Column) -> Column:
        return apply_formulas(self.stages, columns, self.dtype)


def stack_ops(ops: Sequence[Arithmetic]) -> Arithmetic:
    """Return one op for the columns of a 2-D array. `ops` differ only in their constants."""
    return ops[0].with_constants(list(np.array([op.constants for op in ops], float).T.copy()))


def slice_constants(stages: Sequence[Arithmetic], columns: slice) -> list[Arithmetic]:
    return [stage.with_constants([x[columns] for x in stage.constants]) for stage in stages]


def apply_formulas(stages: Sequence[Arithmetic], columns: Sequence[Column], dtype: str) -> Column:
    columns = broadcast_columns(columns)
    size = len(columns[0].values)
    result = allocate(size, dtype)

    def evaluate_block(rows: slice) -> None:
        _evaluate_clipped(
            result[rows], stages, [as_floats(column.values[rows]) for column in columns]
        )

    parallel.map_parallel(evaluate_block, parallel.split_range(size), size)
    return columns[0].with_values(result, Kind.NUMBER)


def apply_stacked_formulas(stages: Sequence[Arithmetic], block: Any, dtype: Any) -> Array:
    """Apply the results of `stack_ops` to a 2-D array or a `ColumnStack`."""
    result, (row_slices, column_slices) = allocate_like(block, dtype), split_into_tiles(block)

    def evaluate_block(tile: tuple[slice, slice]) -> None:
        _evaluate_clipped(result[tile], slice_constants(stages, tile[1]), [as_floats(block[tile])])

    tiles = [(rows, columns) for columns in column_slices for rows in row_slices]
    parallel.map_parallel(evaluate_block, tiles, result.size)
    return result


def _as_float64(result: Any) -> Array:
    return np.asarray(result, np.float64)  # a user's formula may return bools


def _evaluate_clipped(result: Array, stages: Sequence[Arithmetic], inputs: Sequence[Array]) -> None:
    try:
        _evaluate_or_raise(result, stages, inputs)
    except FloatingPointError:  # clip the overflow: estimators and JSON reject infinity
        with np.errstate(all="ignore"):
            for stage_number, stage in enumerate(stages, 1):
                max_value = np.finfo(
                    result.dtype if stage_number == len(stages) else np.float64
                ).max
                y = _as_float64(stage.formula(*inputs))
                inputs = [np.where(np.isinf(inputs).any(0), y, np.clip(y, -max_value, max_value))]
            result[...] = inputs[0]


@np.errstate(all="ignore", over="raise")
def _evaluate_or_raise(
    result: Array, stages: Sequence[Arithmetic], inputs: Sequence[Array]
) -> None:
    for stage in stages:
        inputs = [
            stage.expression.compute([*inputs, *stage.constants])
            if stage.expression
            else _as_float64(stage.formula(*inputs))
        ]
    result[...] = inputs[0]
