"""Reports of the learned values and of the graph."""

from typing import Any

import numpy as np
import pyarrow as pa

from skmltransform.columnar.cells import to_builtin
from skmltransform.errors import format_value
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node
from skmltransform.ops.base import Identity
from skmltransform.ops.matrix_blocks import MatrixBlock
from skmltransform.ops.output_cast import OutputCast
from skmltransform.planner.plan import Plan

_MAX_ITEM_COUNT = 10


def summarize_plan(plan: Plan) -> list[dict[str, Any]]:
    """Return a dict for each step and column. A long value is truncated, and its size added."""
    rows: list[dict[str, Any]] = [
        {"step": name, "transform": type(transform).__name__, "column": column, "reason": reason}
        for name, transform in plan.steps
        for column, reason in (transform.reasons if hasattr(transform, "choose_steps") else ())  # type: ignore[attr-defined]
    ]
    for scope in plan.graph.scopes:
        row = {"step": scope.step.name, "transform": scope.step.class_name, "column": scope.name}
        for key, value in scope.learned.items():
            if isinstance(value, list | np.ndarray | pa.Array):
                row[f"{key}_size"], value = len(value), value[:_MAX_ITEM_COUNT]
            row[key] = value.to_pylist() if isinstance(value, pa.Array) else to_builtin(value)
        rows.append(row)
    return rows


def format_graph(graph: Graph) -> str:
    """Return a line for each op, and one for each output column or matrix block."""
    variables: dict[Node, str] = {}
    lines = []

    def visit(node: Node) -> str:
        if isinstance(node.op, Identity | OutputCast):
            return visit(node.inputs[0])
        if node not in variables:
            inputs = " ".join(map(visit, node.inputs))
            variables[node] = f"%{len(variables)}"
            lines.append(f"{variables[node]} = {node.op.format_label()} {inputs}".rstrip())
        return variables[node]

    for node in graph.outputs:
        if isinstance(block := node.op, MatrixBlock):
            target = f"matrix[{block.start}:{block.start + block.width}] = {block.format_label()}"
            lines.append(f"{target} {' '.join(map(visit, node.inputs))}")
        else:
            lines.append(f"{format_value(node.name)} = {visit(node)}")
    return "\n".join(lines)
