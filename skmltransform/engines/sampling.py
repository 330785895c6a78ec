"""Evenly spaced samples of the training rows, for a step that chooses other steps."""

from collections.abc import Iterable
from typing import Any

from skmltransform.adapters.dicts import RowTable
from skmltransform.adapters.records import Records
from skmltransform.adapters.table import Table

SAMPLE_SIZE = 20_000


def sample_records(table: Table, stride: int) -> list[Any]:
    if isinstance(table, RowTable):
        return list(table.rows[::stride])
    return Records({name: table.get_native_column(name) for name in table.names})[
        ::stride
    ].to_list()


def sample_tables(tables: Iterable[Table]) -> Table:
    """Read `tables` once, and return up to twice `SAMPLE_SIZE` of their records."""
    records: list[Any] = []
    stride = 1
    for table in tables:
        while len(records) + table.row_count // stride > 2 * SAMPLE_SIZE:
            records, stride = records[::2], 2 * stride
        records += sample_records(table, stride)
    return RowTable(records)
