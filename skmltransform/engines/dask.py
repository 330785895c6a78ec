"""Dask DataFrames and Bags. Only statistics are sent to the client."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import dask
import dask.array
import dask.bag
import numpy as np
import pandas as pd

from skmltransform.adapters.dispatch import as_table
from skmltransform.adapters.frames import PandasTable
from skmltransform.adapters.table import Name, Table
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar import parallel
from skmltransform.columnar.column import Column, Kind
from skmltransform.engines import sampling
from skmltransform.engines.dask_text import check_no_stringified_containers, find_converted_columns
from skmltransform.errors import InputError, add_error_location
from skmltransform.planner.accumulator import PassAccumulator
from skmltransform.planner.expansion import expand_plan
from skmltransform.planner.passes import list_required_columns, scan_batch
from skmltransform.planner.plan import Plan
from skmltransform.planner.scheduler import fit_plan

_FAN_IN = 8


def fit(plan: Plan, data: Any) -> tuple[Plan, PassAccumulator]:
    def run_pass(pass_plan: Plan) -> PassAccumulator:
        accumulator, selected, string_columns = PassAccumulator(), data, []
        if _is_frame(data):
            accumulator.profile.columns = dict.fromkeys(data.columns)
            # Select by name only: Dask's metadata lacks the value type of an object column.
            if (required_names := list_required_columns(pass_plan)) is not None:
                selected = data[[name for name in data.columns if name in required_names]]
            string_columns = find_converted_columns(data, selected.columns)
        delayed_plan = dask.delayed(pass_plan, traverse=False)
        partitions = enumerate(selected.to_delayed())
        tasks = [
            dask.delayed(_compute_statistics)(delayed_plan, partition, index, string_columns)
            for index, partition in partitions
        ]
        while len(tasks) > 1:
            groups = parallel.split_range(len(tasks), _FAN_IN)
            tasks = [dask.delayed(_merge_statistics)(*tasks[group]) for group in groups]
        return accumulator.merge(tasks[0].compute())

    if plan.needs_expansion:
        string_columns = find_converted_columns(data, data.columns) if _is_frame(data) else []
        sample_size = 1 + sampling.SAMPLE_SIZE // data.npartitions
        samples = (
            dask.delayed(_sample_records)(partition, index, sample_size, string_columns)
            for index, partition in enumerate(data.to_delayed())
        )
        records = [record for sample in dask.compute(*samples) for record in sample]
        plan = expand_plan(plan, as_table(records))
    return fit_plan(plan, run_pass)


def _sample_records(
    partition: Any, index: int, sample_size: int, string_columns: list[Name]
) -> list[Any]:
    with _enter_partition(partition, index, string_columns):
        table = _partition_to_table(partition)
        return sampling.sample_records(table, 1 + table.row_count // sample_size)


@contextmanager
def _enter_partition(partition: Any, index: int, string_columns: list[Name]) -> Iterator[None]:
    with add_error_location(f"partition {index}"), parallel.ThreadLimit(1):
        check_no_stringified_containers(partition, string_columns)
        yield


def _compute_statistics(
    plan: Plan, partition: Any, index: int, string_columns: list[Name]
) -> PassAccumulator:
    with _enter_partition(partition, index, string_columns):
        return scan_batch(plan, BatchEvaluator(_partition_to_table(partition), True)).shrink()


def _merge_statistics(*accumulators: PassAccumulator) -> PassAccumulator:
    return reduce(
        PassAccumulator.merge, accumulators, PassAccumulator()
    )  # do not mutate inputs: Dask may retry


def transform(plan: Plan, data: Any, container: str) -> Any:
    """Return a lazy DataFrame or Bag, or for a matrix a lazy array."""
    delayed_plan = dask.delayed(plan, traverse=False)
    string_columns = []
    if _is_frame(data):
        is_positional = plan.graph.schema.is_positional
        names = data.columns if is_positional else plan.graph.required_fields.top_level_keys
        string_columns = find_converted_columns(data, names)
    if _is_frame(data) and (plan.graph.layout is None or container == "pandas"):
        from dask.dataframe.utils import make_meta

        meta = _transform_frame(make_meta(data), plan, [])
        return data.map_partitions(_transform_frame, delayed_plan, string_columns, meta=meta)
    partitions = enumerate(data.to_delayed())
    results = [
        dask.delayed(_transform_rows)(partition, delayed_plan, index, string_columns)
        for index, partition in partitions
    ]
    if plan.graph.layout is None:
        return dask.bag.from_delayed(results)
    meta, shape = _transform_rows([], plan, 0, []), (np.nan, plan.graph.layout.matrix.width)
    blocks = [dask.array.from_delayed(result, shape, meta=meta) for result in results]
    return dask.array.concatenate(blocks)


def _transform_rows(partition: Any, plan: Plan, index: int, string_columns: list[Name]) -> Any:
    with _enter_partition(partition, index, string_columns):
        result = plan.executor.transform(_partition_to_table(partition))
    return result.to_list() if plan.options.output == "auto" else result


def _transform_frame(
    partition: Any, plan: Plan, string_columns: list[Name], partition_info: Any = None
) -> Any:
    index = partition_info["number"] if partition_info else 0
    container = "default" if plan.options.output == "auto" else "pandas"
    with _enter_partition(partition, index, string_columns):
        return plan.executor.transform(_PartitionTable(partition, plan), container)


class _PartitionTable(PandasTable):
    """Outputs lists and strings with Arrow dtypes, so each partition matches `meta`."""

    def __init__(self, frame: Any, plan: Plan) -> None:
        super().__init__(frame)
        self._output_columns = plan.graph.namespace.columns

    def requires_arrow_dtype(self, name: Name, column: Column) -> bool:
        spec = self._output_columns[name].spec
        has_known_dtype = spec.kind is not Kind.NUMBER or spec.dtype is not None
        return spec.kind is Kind.TEXT or (spec.is_list and has_known_dtype)


def _partition_to_table(partition: Any) -> Table:
    return as_table(partition if isinstance(partition, pd.DataFrame) else list(partition))


def _is_frame(data: Any) -> bool:
    if not isinstance(data, dask.bag.Bag) and not hasattr(data, "columns"):
        raise InputError(
            f"X must be a Dask DataFrame or Bag, not {type(data).__name__}. "
            "Convert it with to_frame() or to_dask_dataframe()."
        )
    return not isinstance(data, dask.bag.Bag)
