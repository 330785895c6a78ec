"""Schedules the passes. An engine maps `scan_batch`, merges, and calls `advance_plan`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from skmltransform.adapters.table import Name
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.column import Kind
from skmltransform.errors import InputError
from skmltransform.ir.aggregate import AggregateKey, Learned, check_count
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node
from skmltransform.ir.protocol import list_feature_names
from skmltransform.planner import checks
from skmltransform.planner.accumulator import PassAccumulator
from skmltransform.planner.passes import scan_batch
from skmltransform.planner.plan import Plan
from skmltransform.planner.selection import are_explicit, collect_input_names
from skmltransform.schema.input_schema import InputSchema
from skmltransform.schema.spec import UNKNOWN_SPEC

_MAX_CHOSEN_PASSES = 7  # for the steps that one step chooses


def fit_plan(
    plan: Plan, run_pass: Callable[[Plan], PassAccumulator]
) -> tuple[Plan, PassAccumulator]:
    """Return the fitted plan, and the first pass, which `partial_fit` can continue."""
    first_pass = run_pass(plan)
    plan = advance_plan(plan, first_pass)
    first_pass.shrink()
    while not plan.is_fitted:
        plan = advance_plan(plan, run_pass(plan))
    return plan, first_pass


def fit_table(plan: Plan, evaluator: BatchEvaluator) -> tuple[Plan, PassAccumulator]:
    """Fit on one table. `evaluator` caches values between the passes."""
    result = fit_plan(plan, partial(scan_batch, evaluator=evaluator))
    evaluator.is_fitting = False
    return result


def advance_plan(plan: Plan, accumulator: PassAccumulator) -> Plan:
    """Return the plan with all that can be learned from a finished pass."""
    profile = plan.profile or accumulator.profile
    if plan.schema is None:
        checks.check_not_empty(profile)
        plan = replace(
            plan, schema=profile.build_schema(), profile=profile, row_count=profile.row_count
        )
    elif accumulator.profile.row_count != plan.row_count:
        raise InputError(
            f"The first pass saw {plan.row_count:,} rows and this one "
            f"{accumulator.profile.row_count:,}. The source must give the same data each time it "
            "is read."
        )
    learned: dict[AggregateKey, Learned] = dict(plan.learned)
    empty_names, unusable_names = set(profile.list_empty_columns()), set[Name]()
    filling_steps = find_filling_steps(plan)

    def learn(aggregates: list[Any]) -> Learned | None:
        op, statistics = (
            aggregates[0].op,
            [accumulator.get_statistic(x, filling_steps) for x in aggregates],
        )
        if None in statistics:
            return None
        total: Any = statistics[0] if len(statistics) == 1 else op.create_statistic()
        for statistic in statistics if len(statistics) > 1 else ():
            total.merge(statistic)
        if not (total.count or op.is_validation):
            sources = {x for node in aggregates for x in node.inputs[0].sources}  # no key or label
            if empty_names.issuperset(sources):
                unusable_names.update(sources)
                return None
            check_count(total)
        values = op.learn(total)
        for node in aggregates:
            learned[node.op.key] = values
        return values

    with checks.add_csv_warnings(profile):
        checks.check_types_are_unambiguous(plan, profile)
        graph = plan.build_graph(learn=learn)
    plan = replace(
        plan,
        selections=graph.selections,
        has_selected_columns=plan.has_selected_columns or any(graph.selections),
        learned=learned,
        pass_count=plan.pass_count + 1,
        checked_step_count=accumulator.checked_step_count,
    )
    vars(plan)["graph"] = graph  # equal to what the new plan would build
    unusable_names.update(name for _, sources in graph.errors for name in sources)
    if unusable_names := unusable_names | _find_unclaimed_columns(plan, empty_names):
        return _ignore_columns(plan, graph, unusable_names, empty_names)
    return plan


def find_filling_steps(plan: Plan) -> set[int]:
    return {position for position, (_, transform) in enumerate(plan.steps) if transform.fills}


def _find_unclaimed_columns(plan: Plan, empty_names: set[Name]) -> set[Name]:
    """Return the empty columns that no step names, and that their unknown type would route."""
    graph = plan.graph
    if not (empty_names and graph.is_complete):
        return set()
    claimed = collect_input_names(plan.steps) | graph.namespace.parents
    if not (plan.options.reads_remainder or None in claimed):
        return set()
    for (_, transform), names in zip(plan.steps, graph.selections, strict=True):
        claimed.update(names if list_feature_names(transform) != [None] else ())
    claimed.update(
        x.name for scope in graph.scopes for x in scope.inputs if x.spec.is_list and not x.step
    )
    return {name for name in empty_names - claimed if not graph.schema.fields[name].is_ignored}


def _ignore_columns(plan: Plan, graph: Graph, names: set[Name], empty_names: set[Name]) -> Plan:
    """Leave out columns that have nothing to learn from, as may happen in one fold."""
    skipped, outputs = set[tuple[int, Name]](), set[Node]()
    for scope in graph.scopes:
        inputs = [x for x in scope.inputs if x in outputs or names.issuperset(x.sources)]
        skipped.update((scope.step.position, node.name) for node in inputs)
        if inputs and inputs[0].name == scope.name:  # its outputs may also depend on a key
            outputs.update(scope.outputs)
    selections = [
        [x for x in own if (i, x) not in skipped] for i, own in enumerate(graph.selections)
    ]
    fields = graph.schema.fields
    if not any(selections) and fields.keys() <= empty_names:
        raise InputError(
            f"{graph.steps[0]} needs values to learn from, but column "
            f"{min(names, key=str)!r} has none: every column is empty. Fit on other data."
        )
    ignored = {name: fields[name]._replace(is_ignored=True) for name in names}
    return replace(
        plan, schema=graph.schema._replace(fields={**fields, **ignored}), selections=selections
    )


def estimate_max_pass_count(plan: Plan) -> int:
    """Return an upper bound on the passes of a fit, before any data is seen."""

    def count_passes(steps: Any, schema: InputSchema, selections: Any = ()) -> tuple[int, bool]:
        graph = Plan(steps, selections=selections).build_graph(schema)
        count = max(
            (node.pending_passes + 1 for group in graph.unfitted for node in group), default=0
        )
        is_exact = graph.is_complete and all(
            x.outputs and x.outputs[0].spec is not UNKNOWN_SPEC for x in graph.scopes
        )
        return count + (not is_exact), is_exact

    # Batches that differ in type may invalidate the statistics of the first pass.
    is_explicit = are_explicit(collect_input_names(plan.steps))
    may_repeat = not is_explicit or any(
        x.fills or x.accepts in (None, Kind.TIME) for _, x in plan.steps
    )
    count, is_exact = count_passes(plan.steps, InputSchema({})) if is_explicit else (0, False)
    if not is_exact:
        names = [[f"x{i}" for i in range(len(list_feature_names(x)))] for _, x in plan.steps]
        count = sum(
            count_passes([step], InputSchema({}), [own])[0]
            for step, own in zip(plan.steps, names, strict=True)
        )
    return max(1, count + may_repeat * bool(count)) + _MAX_CHOSEN_PASSES * plan.needs_expansion
