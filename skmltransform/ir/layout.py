"""The layout of a matrix: a node for the block of matrix columns that each output fills."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from skmltransform.columnar.column import Kind
from skmltransform.errors import ColumnValueError, InputError
from skmltransform.ir.node import Node, Scope, Step
from skmltransform.ops.matrix import DenseMatrix, SparseMatrix
from skmltransform.ops.matrix_blocks import (
    UNEQUAL_LENGTHS_HINT,
    IdCounts,
    IdWeights,
    Indicator,
    ListValues,
    MatrixBlock,
    Value,
)
from skmltransform.ops.output_cast import OutputCast
from skmltransform.ops.readers import Numbers, get_reader

MAX_WIDTH = 2**31 - 1
_CONVERSION_HINTS = {
    **dict.fromkeys([Kind.TEXT, Kind.MIXED], "Encode it with Vocabulary or HashStrings"),
    Kind.TIME: "Turn it into numbers with DateParts",
    Kind.OBJECT: "Name paths into it, or use Flatten",
}


class OutputOptions(NamedTuple):
    """The parameters of `MLTransform` that shape its output."""

    output: str = "auto"
    one_hot: bool = True
    remainder: str = "passthrough"
    on_absent: str = "auto"

    @property
    def reads_remainder(self) -> bool:
        """Whether the columns that no step writes go into a matrix."""
        return self.output != "auto" and self.remainder == "passthrough"

    def __str__(self) -> str:
        return f"output={self.output!r}"


class MatrixLayout(NamedTuple):
    matrix: DenseMatrix | SparseMatrix
    blocks: list[Node]  # each has a `MatrixBlock`, and the name and type of its column


def build_layout(
    columns: Iterable[Node], weighted: Mapping[Node, Scope], options: OutputOptions
) -> MatrixLayout:
    """Lay out `columns` from left to right. `weighted` is as in `ColumnNamespace`."""
    step, nodes, blocks, width = Step(-1, str(options), str(options)), [], [], 0
    for column in _replace_ids_by_weights(columns, weighted):
        block, spec, node = choose_block(column, width, options), column.spec, column
        if spec.kind is Kind.NUMBER and (spec.dtype is None or spec.storage_type == "int64"):
            node = node.apply_op(get_reader(Numbers, spec), step)
        if spec.dtype == "float32":
            node = node.apply_op(OutputCast.from_spec(spec))
        node = node.apply_op(block, step)
        if spec.is_weight:
            node = node._replace(inputs=(weighted[column].outputs[-2], *node.inputs))
        nodes.append(node)
        blocks.append(block)
        width += block.width
    if not width:
        raise InputError(f"{options} has no columns to return. Keep more tokens or columns.")
    dtype = np.dtype(np.float64 if any(map(_needs_float64, nodes)) else np.float32)
    matrix_type = SparseMatrix if options.output == "sparse" else DenseMatrix
    return MatrixLayout(matrix_type(blocks, dtype), nodes)


def choose_block(column: Node, start: int, options: OutputOptions) -> MatrixBlock:
    """Return the op that writes `column` to a matrix, from matrix column `start` on."""
    try:
        block = _choose_block(column, start, options.one_hot)
        if start + block.width > MAX_WIDTH:
            raise ColumnValueError(
                "{step} makes at most {limit:,} columns, but column {column} needs {width:,}",
                "Use fewer ids, such as hash_buckets=2**20.",
                limit=MAX_WIDTH,
                width=block.width,
            )
    except ColumnValueError as error:
        raise error.to_input_error(options, column.name) from None
    return block


def _choose_block(column: Node, start: int, one_hot: bool) -> MatrixBlock:
    spec = column.spec
    if spec.is_weight:
        return (IdWeights if spec.has_sorted_ids else IdCounts)(start, spec.size or 0)
    if spec.kind not in (Kind.NUMBER, Kind.ID):
        hint = _CONVERSION_HINTS.get(spec.kind, "Turn it into numbers")
        hint = "Name it in a scaler" if spec.storage_type == "duration" else hint
        hint += "." if column.step else ', or leave it out with remainder="drop".'
        template = "{step} needs numbers or ids, but column {column} holds {kind}"
        raise ColumnValueError(template, hint, kind=spec.kind)
    if spec.kind is Kind.ID and not spec.padded and (spec.is_list or one_hot):
        if spec.size is None:
            template = "{step} needs the number of ids, but column {column} does not have it"
            raise ColumnValueError(template, "Set size in describe.")
        return (IdCounts if spec.is_list else Indicator)(start, spec.size)
    if not spec.is_list:
        return Value(start, 1)
    if spec.length is None:
        raise ColumnValueError(
            "{step} needs equally long lists, but column {column} holds lists of different lengths",
            UNEQUAL_LENGTHS_HINT,
        )
    return ListValues(start, spec.length, spec.missing_id if spec.kind is Kind.ID else np.nan)


def _replace_ids_by_weights(columns: Iterable[Node], weighted: Mapping[Node, Scope]) -> list[Node]:
    """Replace all outputs of a scope by its weights, at the position of the first."""
    ordered = dict.fromkeys(columns)
    weights = {node: scope.outputs[-1] for node, scope in weighted.items()}
    replacements = {node: weight for node, weight in weights.items() if weight in ordered}
    return list(dict.fromkeys(replacements.get(node, node) for node in ordered))


def _needs_float64(block: Node) -> bool:
    """Numbers that pass through keep all their digits, and so do ids above 2**24."""
    if block.spec.kind is Kind.ID:
        return isinstance(block.op, Value) and (block.spec.size or 0) > 2**24
    return block.spec.dtype != "float32"
