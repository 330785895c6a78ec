"""A separate op for each list position, for `elementwise=True`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skmltransform.columnar.column import Column
from skmltransform.columnar.numbers import as_numbers
from skmltransform.ops.arithmetic import Arithmetic, apply_stacked_formulas, stack_ops
from skmltransform.ops.base import Op
from skmltransform.ops.codegen import FallbackRequired
from skmltransform.schema.spec import Spec
from skmltransform.stats.elementwise import as_block, split_by_position


class Elementwise(Op):
    def __init__(self, ops: Sequence[Op]) -> None:
        self.ops = ops
        expressions = {
            id(op.expression) if isinstance(op, Arithmetic) and op.expression else None
            for op in ops
        }
        is_stackable = len(expressions) == 1 and None not in expressions
        self._stacked = stack_ops(ops) if is_stackable else None  # type: ignore[arg-type]

    @classmethod
    def from_factory(cls, create_op: Callable[..., Op], learned: Any) -> Elementwise:
        """Call `create_op` for each position. Each learned value is a list by position."""
        rows = zip(*learned.values(), strict=True)
        return cls([create_op(**dict(zip(learned, row, strict=True))) for row in rows])

    def specialize(self, source: Spec) -> Elementwise:
        return Elementwise([op.specialize(source) for op in self.ops])

    def array(self, column: Column) -> Column:
        block = as_block(column) if self._stacked else None
        if self._stacked and block is not None and block.shape[1] == len(self.ops):
            return column.with_values(
                apply_stacked_formulas([self._stacked], block, "float64").ravel()
            )
        return self._apply_by_position(column, [op.array for op in self.ops])

    def cell(self, cell: Any) -> Any:
        if cell is None:
            return None
        values = cell if type(cell) is list else [cell]
        results = [op.cell(value) for op, value in zip(self.ops, values, strict=False)]
        if len(results) < len(values) or np.inf in results or -np.inf in results:
            raise FallbackRequired
        return results if type(cell) is list else results[0]

    def has_cell_form(self) -> bool:
        return self.ops[0].by_value and self.ops[0].has_cell_form()

    def invert(self, column: Column, *others: Column) -> Column:
        return self._apply_by_position(as_numbers(column), [op.invert for op in self.ops])

    def _apply_by_position(
        self, column: Column, functions: Sequence[Callable[[Column], Any]]
    ) -> Column:
        is_too_long = column.lengths() > len(functions)
        if is_too_long.any():
            raise column.build_error(
                column.bounds()[is_too_long.argmax()] + len(functions),
                "{step} learned {length} list positions, but column {column} holds a longer list",
                "Truncate the lists with Pad before this step, or use elementwise=False.",
                length=len(functions),
            )
        empty_result = functions[0](Column(column.values[:0], column.kind))
        values = np.empty(len(column.values), empty_result.values.dtype)
        for function, indices in zip(functions, split_by_position(column), strict=False):
            values[indices] = function(Column(column.values[indices], column.kind)).values
        return column.with_values(values, empty_result.kind)
