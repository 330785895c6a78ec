"""The ONNX backend: exports a graph, with its ops' ONNX forms."""

from dataclasses import replace
from typing import Any

from skmltransform.backends.onnx_exactness import ExactnessChecker
from skmltransform.columnar.column import Kind
from skmltransform.errors import ExportError
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, sort_topologically
from skmltransform.ops.onnx_builder import NoOnnxFormError, OnnxGraphBuilder
from skmltransform.ops.onnx_text import StringTensor

OUTPUT_NAME = "features"


def export_graph(graph: Graph) -> Any:
    """Return an `onnx.ModelProto`. Without a layout, its matrix has the steps' columns."""
    if graph.layout is None:
        options = graph.options._replace(output="dense", one_hot=False, remainder="drop")
        graph = replace(graph, options=options)
    assert graph.layout
    prefix = "x" if graph.schema.is_positional else ""
    input_names = {name: f"{prefix}{name}" for name in graph.required_fields.needed}
    builder, checker = OnnxGraphBuilder(list(input_names.values())), ExactnessChecker(graph)
    values: dict[Node, Any] = {}

    def convert(node: Node) -> Any:
        """Return a node's tensor, or None if one of its inputs has none."""
        if not node.inputs:
            return _add_input(builder, input_names[node.name], node)
        node.op.check_onnx_form()
        checker.check_node(node)
        if any(values.get(source) is None for source in node.inputs):
            return None
        if node.spec.is_list:
            raise NoOnnxFormError("it makes lists")
        return node.op.onnx(builder, *map(values.get, node.inputs))

    failures: dict[str, None] = {}  # collected, so that one error names them all
    for node in sort_topologically(x for block in graph.outputs for x in block.inputs):
        try:
            values[node] = convert(node)
        except NoOnnxFormError as error:
            subject = (
                f"{node.step} on {node.inputs[0].name!r}"
                if node.inputs
                else f"column {node.name!r}"
            )
            failures[subject + (f" ({error})" if error.args else "")] = None
    if failures:
        raise ExportError(
            f"ONNX has no exact form for {'; '.join(failures)}. "
            "Leave those out, or serve the artifact or a Predictor from Python."
        )
    matrix, output_name = graph.layout.matrix, OUTPUT_NAME
    blocks = [
        x.op.onnx(builder, *map(values.get, x.inputs)).cast(matrix.dtype) for x in graph.outputs
    ]
    while output_name in input_names.values():
        output_name += "_"
    return builder.build_matrix_model(
        builder.apply("Concat", *blocks, axis=1), output_name, matrix.width
    )


def _add_input(builder: OnnxGraphBuilder, name: str, field: Node) -> Any:
    kind = field.spec.kind
    if field.spec.is_list:
        raise NoOnnxFormError("it holds lists")
    if kind is Kind.TIME:
        raise NoOnnxFormError("it holds times; give DateParts epoch seconds and unit='s'")
    if kind in (Kind.TEXT, Kind.MIXED):
        return StringTensor(builder.add_input(name, object))
    if kind in (Kind.OBJECT, Kind.OTHER):
        raise NoOnnxFormError(f"it holds {kind}")
    return builder.add_input(name, "float64")
