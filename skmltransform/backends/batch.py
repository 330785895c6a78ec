"""The batch backend: evaluates a graph on whole columns, and builds the container or matrix."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from skmltransform.adapters import interchange
from skmltransform.adapters.dispatch import as_table
from skmltransform.adapters.frames import as_frame
from skmltransform.adapters.table import Name, Table
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.arrow import to_object_array
from skmltransform.columnar.cells import is_list
from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.errors import ColumnValueError
from skmltransform.ir import rewrites
from skmltransform.ir.feature_names import get_feature_names
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node
from skmltransform.ir.stacking import Stack
from skmltransform.ops.matrix import BlockValues, DenseMatrix, SparseMatrix
from skmltransform.ops.matrix_blocks import Indicator, MatrixBlock, Value
from skmltransform.ops.output_cast import OutputCast


class BatchBackend:
    """Runs a graph on tables. With `is_training`, it returns the values of `fit_transform`."""

    def __init__(self, graph: Graph, is_training: bool = False) -> None:
        self._graph = graph
        outputs = graph.outputs if graph.layout else list(map(add_output_cast, graph.outputs))
        outputs = rewrites.select_training_values(outputs) if is_training else outputs
        self._outputs = rewrites.optimize(outputs, rewrites.BATCH_REWRITES)
        self._column_names = list(graph.columns)
        stacks = [node.op for node in self._outputs if isinstance(node.op, Stack)]
        self._blocks_by_stack = {x: _split_stack(x) for x in stacks if graph.layout}
        self.is_fully_stacked = len(stacks) == len(self._outputs)

    def transform(self, evaluator: BatchEvaluator, container: str = "default") -> Any:
        graph, table = self._graph, evaluator.table
        stacks, nodes = evaluator.evaluate_stacks(self._outputs)
        if graph.layout:
            matrix = self._build_matrix(graph.layout.matrix, evaluator, stacks, nodes)
            return matrix if container == "default" else self._wrap(matrix, table, container)
        if len(stacks) == 1 and not nodes and container == "default":
            ((stack, block),) = stacks.items()
            is_whole_table = len(table.names) == len(stack.names) and block.dtype.kind == "f"
            if is_whole_table and list(stack.names) == self._column_names:
                return table.build_block(block, self._column_names)
        results: dict[Name, Any] = {node.name: None for node in graph.outputs}
        for stack, block in stacks.items():
            for node, values in zip(stack.members, block.T, strict=True):
                results[node.name] = Column(values, node.spec.kind)
        columns = evaluator.map_nodes(partial(self._evaluate_column, evaluator), nodes)
        results.update(zip([node.name for node in nodes], columns, strict=True))
        results = graph.add_passthrough(results, table.names, table.export_column)
        if container == "default":
            return table.build(results, self._column_names)
        if graph.schema.is_positional:
            results = dict(zip(get_feature_names(graph), results.values(), strict=True))
        return as_frame(results, table, container)

    def _evaluate_column(self, evaluator: BatchEvaluator, node: Node) -> Any:
        """Return an output column. If a scalar field has lists, its other rows stay scalars."""
        column, table = evaluate_output(evaluator, node), evaluator.table
        if (has_list := self._find_unexpected_lists(table, node)) is None or has_list.all():
            return column
        cells = interchange.as_numpy(column).copy()
        scalars = {
            x: interchange.as_numpy(table.get_native_values(x))[~has_list].tolist()
            for x in node.sources
        }
        scalar_results = evaluate_output(BatchEvaluator(as_table(scalars)), node)
        cells[~has_list] = to_object_array(list(interchange.as_numpy(scalar_results)))
        return cells

    def _find_unexpected_lists(self, table: Table, node: Node) -> Array | None:
        """Return a mask of the rows with a list in a field that had scalars at fit."""
        masks = [
            np.fromiter(map(is_list, interchange.as_numpy(table.get_native_values(name))), bool)
            for name in node.sources
            if not self._graph.schema.fields[name].is_list
            and table.get_column(name).offsets is not None
        ]
        return np.any(masks, axis=0) if masks else None

    def _build_matrix(
        self,
        matrix: DenseMatrix | SparseMatrix,
        evaluator: BatchEvaluator,
        stacks: dict[Stack, Array],
        nodes: Sequence[Node],
    ) -> Any:
        if len(stacks) == 1 and not nodes and isinstance(matrix, DenseMatrix):
            ((stack, block),) = stacks.items()
            if block.dtype == matrix.dtype and getattr(stack, "stages", None):
                return block

        def map_blocks(consume: Callable[[BlockValues], Any]) -> list[Any]:
            stacked = [
                consume((block, values[:, columns]))
                for stack, values in stacks.items()
                for block, columns in self._blocks_by_stack[stack]
            ]
            evaluate = partial(self._evaluate_block, evaluator)
            return stacked + evaluator.map_nodes(lambda node: consume(evaluate(node)), nodes)

        return matrix.from_blocks(evaluator.table.row_count, map_blocks)

    def _evaluate_block(self, evaluator: BatchEvaluator, node: Node) -> BlockValues:
        assert isinstance(node.op, MatrixBlock)
        columns = [evaluator.evaluate(source, node.step) for source in node.inputs]
        try:
            if columns[-1].offsets is not None and not node.spec.is_list and len(columns[-1]):
                has_list = self._find_unexpected_lists(evaluator.table, node)
                row = 0 if has_list is None else int(has_list.argmax())
                raise ColumnValueError(
                    "{step} was fitted on scalars, but column {column} holds a list",
                    "Pass scalars, or fit on data that has lists there.",
                    row=row,
                    value=interchange.as_numpy(evaluator.table.get_native_values(node.sources[0]))[
                        row
                    ],
                )
            return node.op, node.op.array(*columns)
        except ColumnValueError as error:
            raise error.to_input_error(node.step, node.name) from None

    def _wrap(self, matrix: Any, table: Table, container: str) -> Any:
        if not isinstance(matrix, np.ndarray):
            raise ValueError(
                f"A {container} DataFrame cannot hold a sparse matrix. Use output='dense', or "
                "set_output(transform='default') on this step."
            )
        columns = (Column(values, Kind.NUMBER) for values in matrix.T)
        names = get_feature_names(self._graph)
        return as_frame(dict(zip(names, columns, strict=True)), table, container)


def add_output_cast(node: Node) -> Node:
    """Return a node that converts a column to the type that users get."""
    return node.apply_op(OutputCast.from_spec(node.spec))


def evaluate_output(evaluator: BatchEvaluator, node: Node) -> Column:
    """Evaluate a node, and copy the result if it shares memory with the input."""
    column: Column = evaluator.evaluate(node)
    for name in node.sources if isinstance(column.values, np.ndarray) else ():
        values = evaluator.table.get_column(name).values
        if isinstance(values, np.ndarray) and np.may_share_memory(column.values, values):
            return column.with_values(column.values.copy())
    return column


def _split_stack(stack: Stack) -> list[tuple[MatrixBlock, int | slice]]:
    """Return each member's block and its columns in the stack. Adjacent `Value` blocks merge."""
    blocks: list[Any] = [node.op for node in stack.members]
    if isinstance(blocks[0], Indicator):
        return [(block, index) for index, block in enumerate(blocks)]
    runs = [list(x) for _, x in groupby(range(len(blocks)), lambda i: blocks[i].start - i)]
    return [(Value(blocks[x[0]].start, len(x)), slice(x[0], x[-1] + 1)) for x in runs]
