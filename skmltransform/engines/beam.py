"""The PTransforms and functions with which a Beam pipeline fits a plan and applies it."""

import math
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, compress, pairwise, repeat
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows, WindowFn
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from skmltransform.adapters.dicts import RowTable
from skmltransform.adapters.path_removal import remove_from_cell
from skmltransform.backends.batch import add_output_cast, evaluate_output
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.cells import to_cells
from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.columnar.numbers import as_numbers
from skmltransform.columnar.parallel import ThreadLimit
from skmltransform.columnar.placeholders import is_placeholder
from skmltransform.engines.beam_script import ScriptClasses, bundle_script_classes
from skmltransform.engines.sampling import SAMPLE_SIZE
from skmltransform.errors import InputError, add_error_location
from skmltransform.ir.node import Node, trace_first_inputs
from skmltransform.ops.readers import Text
from skmltransform.planner.accumulator import PassAccumulator
from skmltransform.planner.expansion import expand_plan
from skmltransform.planner.passes import scan_batch
from skmltransform.planner.plan import Plan
from skmltransform.planner.scheduler import advance_plan, estimate_max_pass_count

_BATCH_SIZE, _MAX_OPEN_WINDOWS = 4096, 10
_ERROR_LOCATION = "a batch of the PCollection"


@dataclass
class Batch:
    """Elements of one window. Beam pickles this in one call, but a list value by value."""

    window: Any
    elements: list[Any]
    timestamp_micros: list[int]
    panes: list[Any]

    def __len__(self) -> int:
        return len(self.elements)

    def __getitem__(self, rows: slice) -> Batch:
        return Batch(
            self.window, self.elements[rows], self.timestamp_micros[rows], self.panes[rows]
        )

    def attach_windows(self, results: Iterable[Any]) -> Iterator[Any]:
        """Give each result the window, timestamp and pane of its element."""
        timestamps = {micros: Timestamp(micros=micros) for micros in set(self.timestamp_micros)}
        own_timestamps = map(timestamps.get, self.timestamp_micros)
        return map(WindowedValue, results, own_timestamps, repeat((self.window,)), self.panes)


class BatchFn(beam.DoFn):
    """Batches elements by window. Beam's `BatchElements` loses their timestamps and panes."""

    def start_bundle(self) -> None:
        self._batches: dict[Any, Batch] = {}

    def process(
        self,
        element: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        pane: Any = beam.DoFn.PaneInfoParam,
        window: Any = beam.DoFn.WindowParam,
    ) -> Any:
        if (batch := self._batches.get(window)) is None:
            batch = self._batches[window] = Batch(window, [], [], [])
        batch.elements.append(element)
        batch.timestamp_micros.append(timestamp.micros)
        batch.panes.append(pane)
        if len(batch.elements) < _BATCH_SIZE and len(self._batches) <= _MAX_OPEN_WINDOWS:
            return ()
        return [self._flush(max(self._batches.values(), key=len))]

    def finish_bundle(self) -> Any:
        return list(map(self._flush, list(self._batches.values())))

    def _flush(self, batch: Batch) -> Any:
        del self._batches[batch.window]
        return WindowedValue(batch, batch.window.max_timestamp(), (batch.window,))


class MergeFn(beam.CombineFn):
    def __init__(self) -> None:
        self._script_classes = ScriptClasses()  # an accumulator may hold the script's statistic

    def create_accumulator(self) -> PassAccumulator:
        return PassAccumulator()

    def add_input(self, total: PassAccumulator, part: PassAccumulator) -> PassAccumulator:
        return total.merge(part)

    def merge_accumulators(self, totals: Iterable[PassAccumulator]) -> PassAccumulator:
        return reduce(PassAccumulator.merge, totals)

    def extract_output(self, total: PassAccumulator) -> PassAccumulator:
        return total


def fit_batches(batches: Any, plan: Plan) -> Any:
    """Return a PCollection of the one fitted plan. A pass after the last needed one is a no-op."""
    if (
        not batches.windowing.is_default()
    ):  # each stage has a cost: Beam pickles samples to size them
        batches = (
            batches
            | "Once" >> beam.Map(_drop_window_copies, batches.windowing.windowfn)
            | "OneWindow" >> beam.WindowInto(GlobalWindows())
        )
    if plan.needs_expansion:
        records = batches | "Records" >> beam.FlatMap(lambda batch: batch.elements)
        sample = records | "Sample" >> beam.combiners.Sample.FixedSizeGlobally(SAMPLE_SIZE)
        expand = bundle_script_classes(lambda rows: expand_plan(plan, RowTable(rows)))
        plans = sample | "Start" >> beam.Map(expand)
    else:
        start = beam.Map(bundle_script_classes(lambda _: plan))
        plans = batches.pipeline | "Plan" >> beam.Create([None]) | "Start" >> start
    for number in range(1, estimate_max_pass_count(plan) + 1):
        current = beam.pvalue.AsSingleton(plans)
        plans = (
            batches
            | f"Scan{number}" >> beam.Map(bundle_script_classes(_scan), current)
            | f"Merge{number}" >> beam.CombineGlobally(MergeFn())
            | f"Learn{number}" >> beam.Map(bundle_script_classes(_advance), current)
        )
    return plans


def _drop_window_copies(batch: Batch, window_fn: Any) -> Batch:
    """Keep the elements that are in no earlier window, since Beam gives each window a copy.

    The result of a grouping is no copy, and is kept: its timestamp is the end of its window.
    """

    def is_first_copy(element: Any, micros: int) -> bool:
        context = WindowFn.AssignContext(Timestamp(micros=micros), element, batch.window)
        windows = sorted(window_fn.assign(context), key=lambda window: window.end)
        return batch.window not in windows[1:]

    mask = list(map(is_first_copy, batch.elements, batch.timestamp_micros))
    fields = batch.elements, batch.timestamp_micros, batch.panes
    return Batch(batch.window, *(list(compress(field, mask)) for field in fields))


def _scan(batch: Batch, plan: Plan) -> PassAccumulator:
    if plan.is_fitted or plan.needs_expansion or not batch:
        return PassAccumulator()
    with add_error_location(_ERROR_LOCATION), ThreadLimit(1):
        return scan_batch(plan, BatchEvaluator(RowTable(batch.elements), is_fitting=True)).shrink()


def _advance(accumulator: PassAccumulator, plan: Plan) -> Plan:
    return plan if plan.is_fitted else advance_plan(plan, accumulator)


def filter_bad_elements(batch: Batch, plan: Plan, exc_class: Any) -> Iterable[Any]:
    """Yield the parts of a batch that can be fitted on, and tag the other elements "bad"."""

    def check(part: Batch) -> list[Batch]:
        _scan(part, plan)
        return [part]

    return _bisect_on_error(check, batch, exc_class)


def _bisect_on_error(
    process: Callable[[Batch], Iterable[Any]], batch: Batch, exc_class: Any
) -> Iterable[Any]:
    """Halve a batch that fails until each bad element is isolated, and tag those "bad"."""
    try:
        return process(batch)
    except Exception as error:
        if not exc_class or (len(batch) == 1 and not isinstance(error, exc_class)):
            raise
        if len(batch) == 1:
            row = beam.Row(
                element=batch.elements[0],
                msg=str(error),
                stack=traceback.format_exc(),
                transform_name="MLTransform",
            )
            return [
                TaggedOutput("bad", *batch.attach_windows([row])),
                TaggedOutput("counts", (1, 1)),
            ]
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    return chain(*(_bisect_on_error(process, half, exc_class) for half in halves))


def check_threshold(counts: Any, threshold: float) -> Any:
    """Fail the job if a window has too many bad records. Beam's own check cannot be awaited."""

    def check(bad_count: int, total_count: int) -> None:
        if bad_count > total_count * threshold:
            raise ValueError(
                f"{bad_count:,} of a window's {total_count:,} records are bad, which exceeds "
                f"threshold={threshold}."
            )

    add = beam.CombineGlobally(beam.combiners.TupleCombineFn(sum, sum)).without_defaults()
    return counts | "Count" >> add | "Threshold" >> beam.MapTuple(check)


def transform_batch(batch: Batch, plan: Plan, exc_class: Any, has_schema: bool) -> Iterable[Any]:
    """Yield a Row for each element, and under "counts" pairs of (bad count, total count)."""
    graph = plan.graph
    if graph.unfitted:
        node = graph.unfitted[0][0]
        raise InputError(
            f"{node.step} needs more passes over column {node.sources[0]!r} than the pipeline has. "
            "Give the column one type, and convert times that are not in ISO 8601 with DateParts."
        )
    outputs = [node for node in graph.columns.values() if node.step or node.spec.is_path]

    def process(part: Batch) -> Iterable[Any]:
        with add_error_location(_ERROR_LOCATION), ThreadLimit(1):
            table = RowTable(part.elements)
            evaluator = plan.executor.create_evaluator(table)
            evaluator.is_fitting = True  # outputs may share nodes
            results = {
                x.name: _to_beam_cells(plan, evaluator, x, table.rows, has_schema) for x in outputs
            }
            passthrough_names = graph.select_passthrough(table.names)
        dropped_names = table.names.keys() - {*passthrough_names, *results}

        def build_row(record: dict[Any, Any], *cells: Array) -> Any:
            fields = (
                {k: x for k, x in record.items() if k not in dropped_names}
                if dropped_names
                else record.copy()
            )
            for name, paths in graph.dropped_paths.items():
                if name in fields:
                    fields[name] = remove_from_cell(fields[name], paths)
            fields.update(zip(results, cells, strict=True))
            return beam.Row(**fields)

        rows = map(build_row, table.rows, *results.values())  # lazy, for less garbage collection
        return chain(part.attach_windows(rows), [TaggedOutput("counts", (0, len(part)))])

    return _bisect_on_error(process, batch, exc_class)


def _to_beam_cells(
    plan: Plan, evaluator: BatchEvaluator, node: Node, records: Sequence[Any], has_schema: bool
) -> list[Any]:
    """Return a step's output in Beam's form: an array per cell, which is empty for None."""
    column = evaluate_output(evaluator, add_output_cast(node))
    if node.step is None:
        return to_cells(column)
    if has_schema and node.spec.dtype == "int64":
        _check_no_fractions(node, column)
    values = dictionary_decode(column.values)
    if column.kind in (Kind.TEXT, Kind.CATEGORY):
        values = values.cast(pa.large_binary())
    values = np.array(values if isinstance(values, np.ndarray) else values.to_numpy(False))
    if column.offsets is None:
        cells = list(values[:, None])
    else:
        cells = [values[start:stop] for start, stop in pairwise(column.offsets.tolist())]
    is_missing, path = column.missing_cells(), trace_first_inputs(node)
    fills = plan.steps[node.step.position][1].fills
    if column.kind is Kind.ID and path[-1].step == node.step and not fills:
        # The id of a missing value may be a valid one, so the step's input decides.
        source = path[-1] if isinstance(path[-1].op, Text) else path[-1].inputs[0]
        is_missing = evaluator.evaluate(source).missing_cells()
    for row in is_missing.nonzero()[0].tolist():
        cell = records[row].get(node.sources[0])
        if cell is None or is_placeholder(cell) or column.kind is Kind.CATEGORY:
            cells[row] = values[:0]
        elif isinstance(cell, float) and column.kind is Kind.NUMBER and not node.spec.is_weight:
            cells[row] = np.array([math.nan], values.dtype)
    return cells


def _check_no_fractions(node: Node, column: Column) -> None:
    """A sink would truncate a fraction to the schema's int64."""
    with np.errstate(invalid="ignore"):
        is_fraction = as_numbers(column).values % 1 > 0
    if is_fraction.any():
        template = "{step} has int64 in the output's schema, but column {column} holds a fraction"
        error = column.build_error(
            int(is_fraction.argmax()), template, "Fit it with dtype=np.float64."
        )
        raise error.to_input_error(node.step, node.name)
