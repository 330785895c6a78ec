"""Chooses between the row backend and the batch backend."""

from functools import cached_property
from typing import Any

from skmltransform.adapters.dicts import RowTable, as_dict
from skmltransform.adapters.dispatch import align_columns
from skmltransform.adapters.table import Table
from skmltransform.backends.batch import BatchBackend
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.backends.row import RowBackend
from skmltransform.columnar import thresholds
from skmltransform.ir.graph import Graph
from skmltransform.ops.codegen import FallbackRequired

_DICT_TYPE = frozenset({dict})


class Executor:
    """Runs a fitted graph on new data. Threads may share it.

    Each backend is built on first use, without a lock that a forked process could inherit.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def batch_backend(self) -> BatchBackend:
        return BatchBackend(self.graph)

    @cached_property
    def row_backend(self) -> RowBackend:
        return RowBackend(self.graph)

    def create_evaluator(
        self, table: Table, estimator_name: str = "MLTransform", checks_keys: bool = True
    ) -> BatchEvaluator:
        """Match a table to the input schema. With `checks_keys`, a required key must be present."""
        graph, required_fields = self.graph, self.graph.required_fields
        table = align_columns(table, graph.input_names, graph.schema.is_positional, estimator_name)
        table.check_size(required_fields.needed)
        if checks_keys:
            table.required_fields = required_fields
            if required_fields.rejects_unmatched_records:
                row = table.find_unmatched_record(required_fields.top_level_keys)
                if row is not None:
                    raise required_fields.build_unmatched_record_error(row, table.names)
        return BatchEvaluator(table)

    def transform(
        self, table: Table, container: str = "default", estimator_name: str = "MLTransform"
    ) -> Any:
        return self.batch_backend.transform(self.create_evaluator(table, estimator_name), container)

    def transform_one(self, record: Any) -> Any:
        record = record if type(record) is dict else as_dict(record)
        try:
            return self.row_backend.transform_one(record)
        except FallbackRequired:
            result = self.transform(RowTable([record]))
        return result if self.graph.layout else result.to_list()[0]

    def try_row_backend(self, records: list[Any]) -> Any:
        """Return the result for a few dicts, or None if the batch backend must transform them."""
        limit = thresholds.MAX_ROW_BACKEND_RECORDS
        if self.batch_backend.is_fully_stacked:
            limit = thresholds.MAX_ROW_BACKEND_STACKED_RECORDS
        if len(records) > limit or not _DICT_TYPE.issuperset(map(type, records)):
            return None
        backend = self.row_backend
        if backend.calls_numpy and len(records) > thresholds.MAX_ROW_BACKEND_NUMPY_RECORDS:
            return None
        try:
            is_supported = backend.has_all_cell_forms or len(records) == 1
            return backend.transform_many(records) if is_supported else None
        except FallbackRequired:
            return None
