"""Selects the `Table` adapter for an input container. Add new container types here."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from skmltransform.adapters.arrays import ArrayTable, as_array
from skmltransform.adapters.dicts import ColumnTable, RowTable
from skmltransform.adapters.frames import ArrowTable, FrameTable, PandasTable, PolarsTable
from skmltransform.adapters.interchange import is_polars
from skmltransform.adapters.records import Records
from skmltransform.adapters.table import Name, Table
from skmltransform.columnar.arrow import to_object_array
from skmltransform.columnar.cells import is_missing, is_record
from skmltransform.errors import InputError


def is_dask_collection(data: Any) -> bool:
    """Recognise a Dask collection without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


def as_table(data: Any) -> Table:
    if isinstance(data, (list, tuple)):
        if not data or is_record(data[0]):
            return RowTable(data)
        return (
            ArrayTable(to_object_array(list(data))[:, None])
            if _is_flat_text(data)
            else ArrayTable.from_rows(data)
        )
    if type(data) is np.ndarray and data.ndim == 2:
        return ArrayTable(data)
    if isinstance(data, pd.DataFrame):
        return PandasTable(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return ArrowTable(data)
    if is_polars(data, "DataFrame"):
        return PolarsTable(data)
    if isinstance(data, pd.Series) and data.name is not None and not _contains_records(data.array):
        return PandasTable(data.to_frame())
    if is_polars(data, "Series") and data.name:
        return PolarsTable(data.to_frame())
    if scipy.sparse.issparse(data):
        raise InputError("Sparse input is not supported. Pass X.toarray(), or lists of ids.")
    if isinstance(data, Records | Mapping):
        return ColumnTable(data if isinstance(data, Records) else Records(data))
    if is_dask_collection(data) or not hasattr(data, "__array__"):
        hint = "Call collect() first." if is_polars(data, "LazyFrame") else ""
        hint = "Call compute() first." if is_dask_collection(data) else hint
        if isinstance(data, Iterator) or hasattr(data, "to_batches"):
            hint = "Put records in a list, and pass batches to fit_batches or transform_batches."
        raise InputError(
            "X must be a list of records, a dict of columns, a table or a 2D array, "
            f"not {type(data).__name__}. {hint}".strip()
        )
    array = as_array(data)
    if array.ndim == 1 and array.dtype.names:
        return ColumnTable(Records({name: array[name] for name in array.dtype.names}))
    if array.ndim == 1 and _contains_records(array):
        return RowTable(array.tolist())  # some meta-estimators turn records into an array
    return ArrayTable(array[:, None] if array.ndim == 1 and _is_flat_text(array) else array)


def _contains_records(cells: Any) -> bool:
    return len(cells) > 0 and is_record(cells[0])


def _is_flat_text(cells: Any) -> bool:
    """Return whether `cells` is one column of strings, as scikit-learn's vectorizers accept."""
    return isinstance(next((cell for cell in cells if not is_missing(cell)), None), str)


def align_columns(
    table: Table, names: Collection[Name], by_position: bool, estimator_name: str
) -> Table:
    """Match columns by position if the training data or `table` has no column names."""
    if by_position and isinstance(table, FrameTable) and not table.names.keys() >= set(names):
        table.use_positional_names()
    elif not table.is_positional:
        return table
    if len(table.names) != len(names):
        raise InputError(
            f"X has {len(table.names)} features, but {estimator_name} is expecting "
            f"{len(names)} features as input."
        )
    if isinstance(table, ArrayTable) and list(table.names) != list(names):
        return ArrayTable(table.array, list(names))
    return table
