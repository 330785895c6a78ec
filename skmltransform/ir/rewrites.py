"""Optimizations, as functions from a graph's output nodes to equivalent nodes.

No rewrite changes a result. The differential test turns each one off.
"""

from collections.abc import Callable, Sequence
from typing import Any

from skmltransform.ir.node import Node, map_nodes
from skmltransform.ir.stacking import stack_formulas, stack_lookups
from skmltransform.ops.arithmetic import Arithmetic, FusedFormulas
from skmltransform.ops.base import CrossFitted, Identity
from skmltransform.ops.lookup import Lookup, RawLookup
from skmltransform.ops.output_cast import OutputCast
from skmltransform.ops.readers import Reader, Text

type Rewrite = Callable[[Sequence[Node]], list[Node]]


def fuse_formulas(outputs: Sequence[Node]) -> list[Node]:
    """Apply consecutive formulas and the final cast to each block, while it is in the cache."""

    def fuse(node: Node) -> Node:
        is_cast = isinstance(node.op, OutputCast) and node.op.preserves_floats
        if len(node.inputs) != 1 or not (is_cast or type(node.op) is Arithmetic):
            return node
        source = node.inputs[0]
        while isinstance(source.op, Identity):
            source = source.inputs[0]
        # Fusing repeats the source's work. After several inputs, repeats could multiply.
        if type(source.op) not in (Arithmetic, FusedFormulas) or not (
            is_cast or len(source.inputs) == 1
        ):
            return node
        stages: Any = getattr(source.op, "stages", (source.op,)) + (() if is_cast else (node.op,))
        op = FusedFormulas(stages, node.spec.dtype if is_cast else "float64")
        return node._replace(op=op, inputs=source.inputs, step=source.step)

    return map_nodes(outputs, fuse)


def skip_redundant_readers(outputs: Sequence[Node]) -> list[Node]:
    """Bypass a conversion whose input already has the Python type that it would return."""

    def skip(node: Node) -> Node:
        op = node.op
        is_reader = isinstance(op, Reader) and op.cell_type and not op.storage_type
        return node.inputs[0] if is_reader and op.cell_type is node.inputs[0].op.cell_type else node

    def replace_inputs(node: Node) -> Node:
        # The array form, which runs if there is no cell form, needs the reader's Arrow type.
        inputs = tuple(map(skip, node.inputs)) if node.op.has_cell_form() else node.inputs
        return node if inputs == node.inputs else node._replace(inputs=inputs)

    return map_nodes(outputs, replace_inputs)


def look_up_before_reading(outputs: Sequence[Node]) -> list[Node]:
    """Look a raw value up first, so that a known token needs no test for placeholders."""

    def fuse(node: Node) -> Node:
        if not (isinstance(node.op, Lookup) and isinstance(reader := node.inputs[0].op, Text)):
            return node
        if reader.placeholder_tokens is None or not reader.preserves_tokens(node.op.tokens):
            return node
        return node._replace(op=RawLookup(node.op, reader), inputs=node.inputs[0].inputs)

    return map_nodes(outputs, fuse)


BATCH_REWRITES: list[Rewrite] = [stack_formulas, stack_lookups, fuse_formulas]
ROW_REWRITES: list[Rewrite] = [look_up_before_reading, skip_redundant_readers]


def optimize(outputs: Sequence[Node], rewrites: Sequence[Rewrite]) -> Sequence[Node]:
    for rewrite in rewrites:
        outputs = rewrite(outputs)
    return outputs


def select_training_values(outputs: Sequence[Node]) -> list[Node]:
    """Return the graph for `fit_transform`, in which cross-fitted nodes have their other input."""

    def select(node: Node) -> Node:
        if not isinstance(node.op, CrossFitted):
            return node
        return node._replace(op=Identity(), inputs=(*select_training_values([node.op.training]),))

    return map_nodes(outputs, select)
