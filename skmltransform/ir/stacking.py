"""Rewrites that evaluate many columns as one 2-D array, which saves a call for each column.

A stacked node reads the table itself. Its op returns None for a table that it cannot read, and
the caller then evaluates the `members` that it replaced.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmltransform.adapters.dicts import RowTable
from skmltransform.adapters.table import Table
from skmltransform.columnar.blocks import ColumnStack, as_floats
from skmltransform.columnar.cells import pack_array
from skmltransform.columnar.column import NARROW_FLOAT_DTYPES, Array, Column, Kind
from skmltransform.columnar.numbers import cast_to_storage
from skmltransform.errors import ColumnValueError
from skmltransform.ir.aggregate import Aggregate
from skmltransform.ir.node import Node
from skmltransform.ops.arithmetic import (
    Arithmetic,
    apply_stacked_formulas,
    slice_constants,
    stack_ops,
)
from skmltransform.ops.base import Op
from skmltransform.ops.codegen import CELL_ERRORS, FallbackRequired
from skmltransform.ops.lookup import Encoder, Lookup
from skmltransform.ops.matrix_blocks import Indicator, Value
from skmltransform.ops.output_cast import OutputCast
from skmltransform.ops.readers import Text
from skmltransform.stats.reductions import Reduction


@dataclass(eq=False)
class Stack(Op):
    """Evaluates `members`, each of which reads one input field. Column ``i`` is member ``i``."""

    members: Sequence[Node]

    def __post_init__(self) -> None:
        self.names = tuple([node.sources[0] for node in self.members])


@dataclass(eq=False)
class StackedFormulas(Stack):
    stages: Sequence[Arithmetic]  # each constant is an array with an item for each member
    storage_type: str | None
    result_type: Any  # a dtype, or the `Reduction` class if the members are aggregates

    def array(self, table: Table) -> Array | list[Reduction] | None:
        if (block := self._read(table)) is None:
            return None
        if isinstance(self.result_type, type):
            return self.result_type.from_tiles(block, self._apply_stages)  # type: ignore[attr-defined]
        if self.stages or not isinstance(self.members[0].op, Value):
            return apply_stacked_formulas(self.stages, block, self.result_type)
        return block if isinstance(block, np.ndarray) else None  # the matrix is the only copy

    def _apply_stages(self, tile: Array, columns: slice) -> Array:
        if not self.stages:
            return as_floats(tile)
        return apply_stacked_formulas(slice_constants(self.stages, columns), tile, "float64")

    def _read(self, table: Table) -> Array | ColumnStack | None:
        if not table.row_count:
            return None
        if (block := table.get_numeric_block(self.names)) is not None:
            return cast_to_storage(Column(block, Kind.NUMBER), self.storage_type).values
        try:
            columns = [cast_to_storage(table.get_column(x), self.storage_type) for x in self.names]
        except ColumnValueError:  # the member raises it again, with the names of step and column
            return None
        is_numeric = all(
            column.kind is Kind.NUMBER
            and column.offsets is None
            and getattr(column.values, "dtype", None) is not np.dtype(object)
            for column in columns
        )
        return ColumnStack([column.values for column in columns]) if is_numeric else None


@dataclass(eq=False)
class StackedLookups(Stack):
    """Looks up the strings of dict records directly, which is faster than converting to Arrow."""

    encoders: Sequence[tuple[Encoder, Text]]

    def array(self, table: Table) -> Array | None:
        if (
            not isinstance(table, RowTable)
            or table.row_count < 2
            or table.has_converted(self.names)
        ):
            return None
        ids: list[int] = []
        try:
            cells = table.get_cells(self.names)
            for index, (encoder, reader) in enumerate(self.encoders):
                ids += encoder.encode_cells(cells[index :: len(self.names)], reader.cell)
        except (FallbackRequired, *CELL_ERRORS):
            return None
        return pack_array(ids, "q").reshape(len(self.names), -1).T


def stack_formulas(outputs: Sequence[Node]) -> list[Node]:
    """Stack the outputs that apply the same formulas, with any constants, to a numeric field."""

    def create_stack(key: Any, members: list[Node], stages: list[Any]) -> Stack:
        stacked = [stack_ops(ops) for ops in zip(*stages, strict=True)]
        return StackedFormulas(members, stacked[::-1], *key[:2])

    return _stack(outputs, _match_formulas, create_stack)


def stack_lookups(outputs: Sequence[Node]) -> list[Node]:
    """Stack the outputs that encode a scalar field as ids."""
    return _stack(outputs, _match_lookup, lambda _, members, ops: StackedLookups(members, ops))


def _stack(
    outputs: Sequence[Node],
    match: Callable[[Node], tuple[Hashable, Any] | None],
    create_stack: Callable[[Any, list[Node], list[Any]], Stack],
) -> list[Node]:
    """Replace each group of outputs for which `match` returns the same key by one node."""
    groups: dict[Hashable, dict[Node, Any]] = defaultdict(dict)
    others = []
    for node in outputs:
        if node.inputs and (matched := match(node)):
            groups[matched[0]][node] = matched[1]
        else:
            others.append(node)
    for key, group in groups.items():
        op = create_stack(key, list(group), list(group.values()))
        others.append(op.members[0]._replace(op=op, inputs=(), sources=op.names))
    return others


def _match_formulas(output: Node) -> tuple[Hashable, list[Arithmetic]] | None:
    result_type: Any = output.spec.dtype if output.spec.dtype == "float32" else "float64"
    if type(output.op) is Aggregate:
        result_type = type(output.op.create_statistic())
        if not (issubclass(result_type, Reduction) and len(output.inputs) == 1):
            return None
        node = output.inputs[0]
    else:
        node = output
    stages, expression_ids = [], []
    while inputs := node.inputs:
        op = node.op
        if len(inputs) > 1:
            return None
        if not op.preserves_floats:
            if not (isinstance(op, Arithmetic) and op.expression):
                return None
            stages.append(op)
            expression_ids.append(id(op.expression))
        node = inputs[0]
    spec = node.spec
    if spec.kind is not Kind.NUMBER or spec.is_list or spec.is_path:
        return None
    storage_type = spec.storage_type if spec.storage_type in NARROW_FLOAT_DTYPES else None
    return (storage_type, result_type, *expression_ids), stages


def _match_lookup(output: Node) -> tuple[Hashable, tuple[Encoder, Text]] | None:
    node = output.inputs[0]
    if type(output.op) not in (OutputCast, Value, Indicator) or not isinstance(node.op, Encoder):
        return None
    reader = node.inputs[0]
    if not isinstance(reader.op, Text) or (field := reader.inputs[0]).step:
        return None
    if field.spec.is_list or field.spec.is_path:
        return None
    if isinstance(node.op, Lookup) and not reader.op.preserves_tokens(node.op.tokens):
        return None  # `encode_cells` looks a value up before it reads it
    return type(output.op).__name__, (node.op, reader.op)
