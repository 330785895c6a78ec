"""One pass over one batch."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from skmltransform.adapters.dicts import RowTable
from skmltransform.adapters.table import Name
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.column import MAX_EXACT_INTEGER, Kind
from skmltransform.columnar.numbers import as_numbers
from skmltransform.errors import ColumnValueError
from skmltransform.ir import rewrites
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node
from skmltransform.ir.protocol import Role
from skmltransform.ops.base import broadcast_columns
from skmltransform.ops.readers import Reader, Text
from skmltransform.planner.accumulator import PassAccumulator
from skmltransform.planner.plan import Plan
from skmltransform.planner.profile import (
    TableProfile,
    find_used_fields,
    profile_types,
    profile_values,
)
from skmltransform.planner.selection import are_explicit, collect_input_names
from skmltransform.schema.paths import with_parent_paths
from skmltransform.stats.base import Statistic

_ALWAYS_READABLE = {Kind.NUMBER, Kind.ID, Kind.EMPTY}


def list_required_columns(plan: Plan) -> Collection[Name] | None:
    """Return the columns that the next pass reads, or None for all of them."""
    if plan.schema is not None:
        nodes = _list_ready_aggregates(plan.graph) + _list_unchecked_readers(plan, plan.graph)
        return with_parent_paths({name for node in nodes for name in node.sources})
    names = collect_input_names(plan.steps)
    return (
        with_parent_paths(names)
        if are_explicit(names) and not plan.options.reads_remainder
        else None
    )


def scan_batch(plan: Plan, evaluator: BatchEvaluator) -> PassAccumulator:
    """Compute each statistic whose input is known. The first pass also profiles the input."""
    table = evaluator.table
    if not table.row_count:
        return PassAccumulator()
    if plan.schema is not None:
        accumulator = PassAccumulator(TableProfile(table.row_count))
        _compute_statistics(accumulator, plan, plan.graph, evaluator)
        return accumulator
    names = list_required_columns(plan)
    if isinstance(table, RowTable):
        _prefetch(plan, table, names)
    profile = profile_types(evaluator, plan.steps, names)
    accumulator, graph = (
        PassAccumulator(profile),
        plan.build_graph(profile.build_provisional_schema()),
    )
    table.check_size(find_used_fields(graph))
    statistics = _compute_statistics(accumulator, plan, graph, evaluator)
    finite_names = {  # a count spares a scan for missing values, which costs as much
        node.name
        for node, statistic in statistics.items()
        if statistic.counts_finite_values and statistic.count == table.row_count
        if len(node.inputs) == 1 and _is_scalar_field(node.inputs[0])
    }
    profile_values(profile, evaluator, graph, finite_names)
    return accumulator


def _is_scalar_field(node: Node) -> bool:
    return isinstance(node.op, Reader) and not (node.inputs[0].step or node.spec.is_list)


def _prefetch(plan: Plan, table: RowTable, names: Collection[Name] | None) -> None:
    """Convert the fields of dict records, before there is a graph to say how they are read."""
    other_steps = [step for step in plan.steps if step[1].accepts is not Kind.NUMBER]
    exact_names = collect_input_names(other_steps) | collect_input_names(plan.steps, Role.KEY)
    has_positions = not are_explicit(exact_names - {None})
    if not has_positions and (None not in exact_names or len(other_steps) < len(plan.steps)):
        table.prefetch(names, exact_names)


def _list_ready_aggregates(graph: Graph) -> list[Node]:
    return [node for group in graph.unfitted for node in group if not node.pending_passes]


def _list_unchecked_readers(plan: Plan, graph: Graph) -> list[Node]:
    """Return the nodes that may reject an input field, so that a stateless step fails at fit."""

    def may_reject(node: Node) -> bool:
        kind = node.inputs[0].spec.kind
        if not isinstance(node.op, Reader):
            return not node.op.is_cheap
        return kind not in _ALWAYS_READABLE and not (
            kind is Kind.TEXT and isinstance(node.op, Text)
        )

    return [
        node
        for node in graph.input_readers
        if may_reject(node)
        and not node.pending_passes
        and node.step.position >= plan.checked_step_count  # type: ignore[union-attr]
    ]


def _compute_statistics(
    accumulator: PassAccumulator, plan: Plan, graph: Graph, evaluator: BatchEvaluator
) -> dict[Node, Statistic]:
    def compute(node: Node) -> Statistic:
        statistic: Statistic = node.op.create_statistic()  # type: ignore[attr-defined]
        columns = [evaluator.evaluate(source, node.step) for source in node.inputs]
        try:
            _check_tokens_are_exact(evaluator, node.inputs[0])
            statistic.update(
                *(broadcast_columns(columns) if statistic.broadcasts_inputs else columns)
            )
        except ColumnValueError as error:
            names = tuple(dict.fromkeys(source.name for source in node.inputs))
            raise error.to_input_error(node.step, names if len(names) > 1 else names[0]) from None
        return statistic

    evaluator.map_nodes(evaluator.evaluate, _list_unchecked_readers(plan, graph))
    accumulator.checked_step_count = len(graph.steps) - (not graph.is_complete)
    aggregates = _list_ready_aggregates(graph)
    stacks, nodes = evaluator.evaluate_stacks(
        rewrites.optimize(aggregates, rewrites.BATCH_REWRITES)
    )
    results: list[tuple[Sequence[Node], Any]] = [(stack.members, x) for stack, x in stacks.items()]
    results.append((nodes, evaluator.map_nodes(compute, nodes)))
    by_op = {id(node.op): x for part in results for node, x in zip(*part, strict=True)}
    statistics = {node: by_op[id(node.op)] for node in aggregates}
    for node, statistic in statistics.items():
        accumulator.add(node, statistic)
    return statistics


def _check_tokens_are_exact(evaluator: BatchEvaluator, node: Node) -> None:
    """Reject integer tokens that an earlier step may have merged, by rounding them to floats."""
    if isinstance(node.op, Text) and node.spec.dtype and node.spec.storage_type != "int64":
        column = as_numbers(evaluator.evaluate(node.inputs[0]))
        magnitudes = np.abs(column.values, dtype=np.float64)
        if (is_inexact := np.isfinite(magnitudes) & (magnitudes >= MAX_EXACT_INTEGER)).any():
            raise column.build_error(
                int(is_inexact.argmax()),
                "{step} takes numbers as tokens, but column {column} holds one too large to stay "
                "exact through the step before",
                "Convert the column to text, or put this step first.",
            )
