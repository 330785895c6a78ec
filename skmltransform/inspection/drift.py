"""Measures how new data differs from the training data."""

from typing import Any

import numpy as np
import pandas as pd

from skmltransform.adapters.table import Name
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.column import Kind
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, Scope
from skmltransform.ops.groups import Gather
from skmltransform.ops.readers import Tokens

_STANDARD_METRICS = ["missing", "unseen", "out_of_range", "mean_shift"]


def build_drift_report(graph: Graph, evaluator: BatchEvaluator) -> Any:
    metrics = measure_drift(graph, evaluator, list(group_scopes_by_source(graph)))
    columns = list(dict.fromkeys([*_STANDARD_METRICS, *(name for name, _ in graph.metrics)]))
    index = pd.Index(list(metrics), name="column")
    return pd.DataFrame(list(metrics.values()), index, columns, dtype=float)


def group_scopes_by_source(graph: Graph) -> dict[Name, list[Scope]]:
    """Return the scopes that depend on each input field, for the fields that have some."""
    scopes: dict[Name, list[Scope]] = {name: [] for name in graph.schema.fields}
    for scope in graph.scopes:
        for name in {name for node in scope.inputs for name in node.sources}:
            scopes[name].append(scope)
    return {name: own for name, own in scopes.items() if own}


def measure_drift(
    graph: Graph, evaluator: BatchEvaluator, names: list[Name]
) -> dict[Name, dict[str, float]]:
    """Return the metrics of some input fields, each from the first step that defines it."""
    values = {x: {"missing": _mask_missing(evaluator, graph.namespace.inputs[x])} for x in names}
    for metric_name, node in graph.metrics:
        for name in values.keys() & find_value_sources(node.inputs[0]):
            if metric_name not in values[name]:
                numbers = evaluator.evaluate(node).values
                values[name][metric_name] = numbers[~np.isnan(numbers)]
    return {
        name: {metric: float(x.mean()) for metric, x in metrics.items() if len(x)}
        for name, metrics in values.items()
    }


def _mask_missing(evaluator: BatchEvaluator, field: Node) -> Any:
    """Return a mask over a field's values, and one True for each missing list."""
    column, spec = evaluator.evaluate(field), field.spec
    if column.kind in (Kind.TEXT, Kind.MIXED) and spec.kind in (Kind.TEXT, Kind.NUMBER):
        tokens = spec.placeholder_tokens if spec.kind is Kind.TEXT else ()
        column = Tokens(placeholder_tokens=tokens, is_list=spec.is_list).array(column)
    missing_list_count = 0 if column.missing_rows is None else column.missing_rows.sum()
    return np.concatenate([column.missing_values(), np.ones(missing_list_count, bool)])


def find_value_sources(node: Node) -> set[Name]:
    """Return `node.sources` without the fields that are only keys for learned values."""
    pending, visited = [node], {node}
    while pending:
        inputs = pending.pop().inputs
        others = [x for x in inputs[1:] if not isinstance(x.op, Gather)]
        pending += (unvisited := {*inputs[:1], *others} - visited)
        visited |= unvisited
    return {x.name for x in visited if not x.inputs}
