"""Fits in this process, on batches one after another."""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from skmltransform.adapters.dicts import RowTable
from skmltransform.adapters.dispatch import align_columns, as_table
from skmltransform.adapters.table import Name, Table
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.column import Kind
from skmltransform.engines.sampling import sample_tables
from skmltransform.engines.sources import is_dataset, read_batches
from skmltransform.errors import InputError, add_error_location
from skmltransform.ir.graph import Graph
from skmltransform.ir.layout import choose_block
from skmltransform.ir.node import sort_topologically
from skmltransform.ir.step_builder import ColumnExistsError
from skmltransform.planner import checks
from skmltransform.planner.accumulator import PassAccumulator
from skmltransform.planner.expansion import expand_plan
from skmltransform.planner.passes import list_required_columns, scan_batch
from skmltransform.planner.plan import Plan
from skmltransform.planner.profile import TableProfile
from skmltransform.planner.scheduler import find_filling_steps, fit_plan
from skmltransform.planner.selection import are_explicit, collect_input_names
from skmltransform.schema.input_schema import InputSchema
from skmltransform.schema.paths import list_parent_paths, with_parent_paths
from skmltransform.schema.type_inference import InferredType

_ITERATOR_LIMIT = (
    "an iterator can be read once. Pass fit_batches a list, or a function that returns a new one."
)
_PARTIAL_FIT_LIMIT = "partial_fit makes one pass. Use fit_batches."


def fit_batches(plan: Plan, source: Any, verbose: bool) -> tuple[Plan, PassAccumulator]:
    pass_limit = _ITERATOR_LIMIT if isinstance(source, Iterator) else None

    def run_pass(current: Plan) -> PassAccumulator:
        if pass_limit and current.pass_count:
            step = current.graph.unfitted[0][0].step
            raise ValueError(f"{step} needs a second pass, and {pass_limit}")
        total, columns = PassAccumulator(), None
        if is_dataset(source):
            total.profile.columns = dict.fromkeys(
                source.schema.names if current.schema is None else ()
            )
            columns = _list_dataset_columns(current, source)
        title = f"Pass {current.pass_count + 1}" if verbose else None
        for location, batch in read_batches(source, columns, title):
            with add_error_location(location):
                _merge_batch(current, total, as_table(batch), "fit_batches", pass_limit, True)
        return total

    if plan.needs_expansion:
        if pass_limit:
            raise ValueError(f"These steps read the data several times, and {pass_limit}")
        plan = expand_plan(plan, sample_tables(as_table(x) for _, x in read_batches(source)))
    return fit_plan(plan, run_pass)


def add_batch(plan: Plan, total: PassAccumulator, batch: Any, estimator_name: str) -> None:
    """Merge a batch of `partial_fit` into `total`. If that fails, `total` is unchanged."""
    if plan.needs_expansion or plan.find_supervised_step():
        raise ValueError(
            "partial_fit makes one pass, and these steps need several. Use fit_batches."
        )
    table = as_table(batch)
    may_lack_columns = isinstance(table, RowTable) or not table.row_count
    _merge_batch(plan, total, table, estimator_name, _PARTIAL_FIT_LIMIT, may_lack_columns)


def _merge_batch(
    plan: Plan,
    total: PassAccumulator,
    table: Table,
    estimator_name: str,
    pass_limit: str | None,
    may_lack_columns: bool,
) -> None:
    """Merge a batch once it has passed all checks. `pass_limit` says why there is only one pass."""
    schema = plan.schema or total.profile.build_provisional_schema()
    if names := [name for name, spec in schema.fields.items() if not spec.is_path]:
        table = align_columns(table, names, schema.is_positional, estimator_name)
    accumulator = scan_batch(plan, BatchEvaluator(table, is_fitting=True)).shrink()
    accumulator.profile.is_positional &= not names
    if plan.schema is None:
        profile = TableProfile().merge(total.profile).merge(accumulator.profile)
        graph = plan.build_graph(profile.build_provisional_schema())
        with checks.add_csv_warnings(profile):
            _check_early(plan, graph, profile, may_lack_columns)
        if pass_limit:
            _check_one_pass_suffices(plan, graph, profile, [total, accumulator], pass_limit)
    total.merge(accumulator)


def _check_early(plan: Plan, graph: Graph, profile: TableProfile, may_lack_columns: bool) -> None:
    """Raise now each error that no later batch can resolve."""
    checks.check_types_are_unambiguous(plan, profile)
    undecided = {
        name
        for name, x in profile.columns.items()
        if not x or not x.nonempty_row_count or x.inferred_type.is_blank
        or x.inferred_type.is_integer_text or len(x.inferred_type.datetime_formats) > 1
    }  # fmt: skip
    if may_lack_columns:
        undecided |= graph.namespace.inputs.keys() - profile.columns.keys()
    for error, sources in graph.errors:
        if undecided.isdisjoint(sources) and not isinstance(error, ColumnExistsError):
            raise error
        undecided |= graph.namespace.inputs.keys() - profile.columns.keys()  # may be its outputs
    if plan.options.reads_remainder and graph.is_complete:
        parents = {x for name in graph.namespace.inputs for x in list_parent_paths(name)}
        for name, node in graph.columns.items():
            if not (node.step or name in parents or node.spec.kind is Kind.EMPTY):
                choose_block(node, 0, plan.options)


def _check_one_pass_suffices(
    plan: Plan, graph: Graph, profile: TableProfile, parts: list[PassAccumulator], pass_limit: str
) -> None:
    if not graph.is_complete and (step := plan.find_supervised_step()):
        raise ValueError(f"{step} reads the label before the columns, and {pass_limit}")
    merged = PassAccumulator(profile)
    for node in (node for group in graph.unfitted for node in group):
        if node.pending_passes:
            earlier = next(x for x in sort_topologically(node.inputs) if x.pending_passes)
            raise ValueError(
                f"{node.step} can learn {node.name!r} only after {earlier.step} has seen all of "
                f"it, and {pass_limit}"
            )
        seen = [part for accumulator in parts for part in accumulator.find_parts(node)]
        nonempty_row_count = sum(part.nonempty_row_count for part in seen)
        if sum(part.row_count for part in seen) < profile.row_count and not merged.is_covered(
            node, nonempty_row_count, find_filling_steps(plan)
        ):
            raise InputError(
                f"{node.step} needs a second pass, because column {node.sources[0]!r} holds one "
                f"kind of value in some batches and another kind or none in others, and "
                f"{pass_limit}"
            )


def _list_dataset_columns(plan: Plan, dataset: Any) -> Collection[Name] | None:
    """Narrow `list_required_columns` by the types in a dataset's schema."""
    required, named = list_required_columns(plan), collect_input_names(plan.steps)
    if required is not None or plan.options.reads_remainder or not are_explicit(named - {None}):
        return required
    table = as_table(dataset.schema.empty_table())
    specs = {name: table.profile_column(name).to_spec(True) for name in table.names}
    graph = plan.build_graph(InputSchema(specs))
    names = {name for scope in graph.scopes for node in scope.inputs for name in node.sources}
    for name, spec in specs.items():  # only values show what text means or an object contains
        if spec.kind in (Kind.TEXT, Kind.OBJECT) and not (
            name in names or _is_free_text(dataset, name)
        ):
            names.add(name)
    return (
        with_parent_paths((names | named) - {None})
        if names | named != {None} and graph.is_complete
        else None
    )


def _is_free_text(dataset: Any, name: Name) -> bool:
    """Return whether a column starts with text that can be neither numbers nor times."""
    try:
        profile = as_table(dataset.head(1000, columns=[name])).profile_column(name)
    except pa.ArrowInvalid:  # it fails the fit only if a step reads text
        return True
    return profile.inferred_type == InferredType(Kind.TEXT)
