"""The schema of the Beam step's output Rows, which Beam needs before any data is seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from apache_beam.portability.api import schema_pb2
from apache_beam.typehints import schemas
from apache_beam.typehints.row_type import RowTypeConstraint

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, trace_first_inputs
from skmltransform.planner.plan import Plan
from skmltransform.planner.selection import are_explicit, collect_input_names
from skmltransform.schema.input_schema import InputSchema
from skmltransform.schema.paths import list_parent_paths
from skmltransform.schema.spec import UNKNOWN_SPEC, Spec


class RowType(RowTypeConstraint):
    """A schema that does not change the coder, which Beam picks by the exact class.

    Its RowCoder would turn arrays into lists, and drop the fields that the schema lacks.
    """


def infer_row_type(plan: Plan, input_type: Any) -> RowType | None:
    """Return the output's schema, or None if the data decides which fields it has.

    A field of unknown type is `Any`, which a sink rejects before the job starts.
    """
    try:
        input_fields = {x.name: x.type for x in schemas.schema_from_element_type(input_type).fields}
    except TypeError:  # the elements are dicts
        input_fields = {}
    passes_through = plan.options.remainder == "passthrough"
    if passes_through and not input_fields:
        return None  # a sink would silently omit each key that the schema lacks
    if (graph := plan.graph if plan.is_fitted else _build_graph(plan, input_fields)) is None:
        return None
    namespace = graph.namespace
    input_hints = RowTypeConstraint.from_user_type(input_type) or input_type
    hints: dict[Name, Any] = {
        name: input_hints.get_type_for(name)
        for name in input_fields
        if passes_through and (name in namespace.columns or name not in namespace.inputs)
    }
    for name, node in graph.columns.items():
        if node.step:
            hints[name] = _infer_cell_type(plan, node)
        elif not input_fields:
            return None  # a kept column has a value of unknown type
        elif name in input_fields or node.spec.is_path:
            hints[name] = input_hints.get_type_for(name) if name in input_fields else Any
    for parent in (parent for path in namespace.dropped for parent in list_parent_paths(path)):
        if parent in hints and parent in input_fields:
            hints[parent] = Any  # without the dropped path, it no longer has the input's type
    return RowType([(str(name), hint) for name, hint in hints.items()], user_type=None)


def _build_graph(plan: Plan, input_fields: dict[str, Any]) -> Graph | None:
    """Return the unfitted graph, unless its output columns depend on the data."""
    if plan.needs_expansion or not are_explicit(collect_input_names(plan.steps)):
        return None
    graph = plan.build_graph(InputSchema({name: _to_spec(x) for name, x in input_fields.items()}))
    specs = {name: x.spec._replace(has_missing=False) for name, x in graph.namespace.inputs.items()}
    other = plan.build_graph(InputSchema(specs))
    return graph if graph.is_complete and list(graph.columns) == list(other.columns) else None


def _to_spec(field_type: Any) -> Spec:
    is_list = field_type.HasField("array_type")
    atomic_type = (field_type.array_type.element_type if is_list else field_type).atomic_type
    is_text = atomic_type in (schema_pb2.STRING, schema_pb2.BYTES)
    return (
        Spec(Kind.TEXT if is_text else Kind.NUMBER, is_list, True) if atomic_type else UNKNOWN_SPEC
    )


def _infer_cell_type(plan: Plan, node: Node) -> Any:
    spec, path = node.spec, trace_first_inputs(node)
    value_types = {Kind.TEXT: bytes, Kind.ID: bytes if spec.is_category else np.int64}
    value_type = np.dtype(spec.dtype).type if spec.dtype else value_types.get(spec.kind)
    transforms = (plan.steps[x.step.position][1] for x in path if x.step)
    has_known_kind = path[-1].inputs[0].spec.kind is not Kind.EMPTY or any(
        x.produces or x.accepts for x in transforms
    )
    return Sequence[value_type] if value_type and has_known_kind else Any  # type: ignore[valid-type]
