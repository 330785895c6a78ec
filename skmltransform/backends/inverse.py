"""The inverse backend: runs a graph backwards, with its ops' `invert` methods."""

from typing import Any

import numpy as np
import scipy.sparse

from skmltransform.adapters import interchange
from skmltransform.adapters.dispatch import align_columns, as_table
from skmltransform.adapters.table import Name, Table
from skmltransform.columnar.column import MISSING_ID, Column, Kind
from skmltransform.columnar.numbers import as_numbers
from skmltransform.columnar.text import as_tokens
from skmltransform.errors import ColumnValueError, InputError, suggest_name
from skmltransform.ir.feature_names import get_feature_names
from skmltransform.ir.graph import Graph
from skmltransform.ir.layout import MatrixLayout
from skmltransform.ir.node import Node, Scope, trace_first_inputs
from skmltransform.ops.lookup import Lookup
from skmltransform.ops.matrix_blocks import Indicator, Value
from skmltransform.schema.required_fields import RequiredFields


def inverse_transform(graph: Graph, data: Any, estimator_name: str) -> Any:
    columns: dict[Name, Any]
    is_positional = graph.schema.is_positional
    if graph.layout:
        matrix = data if scipy.sparse.issparse(data) else _to_array(graph, data, estimator_name)
        columns = _split_matrix(graph.layout, matrix, estimator_name)
        table = as_table(np.empty((matrix.shape[0], 0)) if is_positional else columns)
    else:
        table = align_columns(as_table(data), list(graph.columns), is_positional, estimator_name)
        columns = {name: table.get_native_column(name) for name in table.names}
        for name, node in graph.columns.items():
            if node.spec.is_category and name in columns:
                tokens = as_tokens(interchange.to_column(columns[name]))
                columns[name] = Lookup(node.spec.labels).array(tokens)
    for scope in reversed(graph.scopes):
        name, input_name = scope.outputs[0].name, scope.inputs[0].name
        if name not in columns:
            hint = suggest_name(name, columns)
            raise InputError(f"{scope.step} cannot find column {name!r}. {hint}")
        try:
            restored = _invert_scope(scope, columns, table)
        except ColumnValueError as error:
            raise error.to_input_error(scope.step, name) from None
        if name != input_name:
            del columns[name]
        columns[input_name] = restored
    order = [name for name in graph.schema.fields if name in columns]
    return table.build(dict.fromkeys(order) | columns, order)


def _invert_scope(scope: Scope, columns: dict[Name, Any], table: Table) -> Column:
    """Return a scope's first input. In `columns`, all later steps are already inverted."""

    def evaluate(node: Node) -> Column:
        if node not in scope.inputs:
            return node.op.array(*map(evaluate, node.inputs))
        if node.name in columns:
            return interchange.to_column(columns[node.name])
        if not table.has_field(node.name):
            raise InputError(
                f"{scope.step} needs column {node.name!r} to undo {scope.name!r}, and X lacks it. "
                "Keep that column in the output."
            )
        return table.get_column(node.name)

    column = interchange.to_column(columns[scope.outputs[0].name])
    for node in trace_first_inputs(scope.outputs[0], scope.inputs[0]):
        column = node.op.invert(column, *map(evaluate, node.inputs[1:]))
    return column


def _to_array(graph: Graph, data: Any, estimator_name: str) -> Any:
    """Read a matrix. If it has become a DataFrame, its columns are matched by name."""
    names: list[Name] = list(get_feature_names(graph))
    table, columns = align_columns(as_table(data), names, False, estimator_name), []
    if table.is_positional and table.numeric_array is not None:
        return table.numeric_array
    table.required_fields = RequiredFields(names, set(names))
    for name in names:
        try:
            columns.append(as_numbers(table.get_column(name)))
        except ColumnValueError as error:
            raise error.to_input_error(estimator_name, name) from None
    return interchange.stack_columns(columns, table.row_count)


def _split_matrix(layout: MatrixLayout, data: Any, estimator_name: str) -> dict[Name, Column]:
    is_sparse, width = scipy.sparse.issparse(data), layout.matrix.width
    data = scipy.sparse.csc_array(data) if is_sparse else np.asarray(data, np.float64)
    if data.ndim != 2 or data.shape[1] != width:
        raise InputError(f"{estimator_name} made {width} columns, but X has shape {data.shape}.")
    columns = {}
    for node, block in zip(layout.blocks, layout.matrix.blocks, strict=True):
        submatrix, offsets = data[:, block.start : block.start + block.width], None
        if isinstance(block, Indicator):
            ids = np.ravel(submatrix.argmax(axis=1)) if block.width else 0
            values = np.where(np.ravel(submatrix.sum(axis=1)) > 0, ids, MISSING_ID)
        elif isinstance(block, Value):
            values = (submatrix.toarray() if is_sparse else submatrix).flatten()
            offsets = np.arange(data.shape[0] + 1) * block.width if node.spec.is_list else None
        else:
            raise InputError(
                f"{estimator_name} cannot undo the counts of {node.name!r}: the order is lost."
            )
        columns[node.name] = Column(values, Kind.NUMBER, offsets)
    return columns
