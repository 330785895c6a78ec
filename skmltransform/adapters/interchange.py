"""Converts one column between libraries: lists, NumPy, pandas, Polars and Arrow."""

import sys
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skmltransform.columnar.arrow import (
    from_arrow,
    get_category_codes,
    loses_integer_precision,
    to_arrow,
    to_numpy,
    to_object_array,
)
from skmltransform.columnar.cells import (
    ABSENT,
    CONVERSION_ERRORS,
    SparseKeyColumn,
    from_cells,
    from_numpy,
    is_list,
    to_builtin,
    to_cells,
)
from skmltransform.columnar.column import MAX_EXACT_INTEGER, Array, Column, Kind
from skmltransform.columnar.text import to_token
from skmltransform.errors import InputError

type Name = Hashable
# The columns of a result: a `Column` computed by a step, or one that `Table.native` returned.
type Result = Mapping[Name, Any]

_UNWRAPPED_TYPES = (list, np.ndarray, pa.Array, pa.ChunkedArray, Column)
_INPUT_KINDS = {Kind.ID: Kind.NUMBER, Kind.CATEGORY: Kind.TEXT}  # as from any other container
FLOAT = np.dtype(np.float64)


def is_polars(data: object, class_name: str) -> bool:
    """Recognise a Polars object without importing Polars."""
    return isinstance(data, getattr(sys.modules.get("polars"), class_name, ()))


def to_column(data: Any) -> Column:
    if type(data) is np.ndarray:
        return from_numpy(data)
    if isinstance(data, Column):
        return (
            data.with_values(data.values, _INPUT_KINDS[data.kind])
            if data.kind in _INPUT_KINDS
            else data
        )
    if isinstance(getattr(data, "dtype", None), pd.CategoricalDtype):
        data = _simplify_categories(getattr(data, "array", data))
    if is_polars(data, "Series") and _has_arrow_type(data):
        native_layout = sys.modules["polars"].CompatLevel.newest()  # so nothing is copied
        return from_arrow(data.to_arrow(compat_level=native_layout))
    data = unwrap_series(data)
    if isinstance(data, list):
        return from_cells(data)
    return from_numpy(data) if isinstance(data, np.ndarray) else from_arrow(data)


def _simplify_categories(cells: Any) -> Any:
    """Drop unused categories if they outnumber the rows, and format intervals as text."""
    codes, categories = cells.codes, cells.categories
    if len(codes) < len(categories):
        used_codes, new_codes = np.unique(codes.clip(0), return_inverse=True)
        codes, categories = np.where(codes < 0, -1, new_codes), categories.take(used_codes)
    if isinstance(categories, pd.IntervalIndex):
        categories = pd.Index(list(map(to_token, categories)))
    if categories is not cells.categories:
        cells = pd.Categorical.from_codes(codes, categories, validate=False)
    return pd.Series(cells, copy=False)


def unwrap_series(data: Any) -> Any:
    """Return a column as a list, a NumPy array or an Arrow array, without any index."""
    if isinstance(data, (pd.Series, pd.Index)):
        if isinstance(data.dtype, np.dtype) and data.dtype.kind not in "mM":
            return data.to_numpy()
        # Arrow has no categories of mixed types, and would convert intervals to structs.
        if not isinstance(getattr(data.dtype, "categories", data).dtype, pd.IntervalDtype):
            with suppress(*CONVERSION_ERRORS):
                return pa.array(data.array)
    if is_polars(data, "Series"):
        return data.to_arrow() if _has_arrow_type(data) else data.to_list()
    if isinstance(data, np.ma.MaskedArray):
        return data.tolist()
    if isinstance(data, SparseKeyColumn):
        return data.cells()
    return data if isinstance(data, _UNWRAPPED_TYPES) else list(data)


def _has_arrow_type(series: Any) -> bool:
    dtype = series.dtype
    while hasattr(dtype, "inner"):
        dtype = dtype.inner
    return dtype.base_type().__name__ not in ("Object", "Int128", "UInt128")


def _replace_absent(cells: Any) -> list[Any]:
    return [None if cell is ABSENT else cell for cell in cells]


def as_numpy(data: Any) -> Array:
    """Return one item per row."""
    if isinstance(data, Column):
        return to_numpy(data)
    if isinstance(data, np.ndarray):
        return data if data.ndim == 1 else to_object_array(list(data))
    if isinstance(data, pd.Series):
        return np.asarray(data)
    data = unwrap_series(data)
    if _needs_object_dtype(data):
        return to_object_array(
            _replace_absent(data) if isinstance(data, list) else data.to_pylist()
        )
    if not isinstance(data, list):
        return np.asarray(data)
    if not any(map(is_list, data)) and (column := to_column(data)).kind is Kind.NUMBER:
        return to_numpy(column)
    return to_object_array(_replace_absent(data))


def as_objects(data: Any) -> Sequence[Any]:
    """Return a `Column`, or the output of `unwrap_series`, as Python values."""
    if isinstance(data, Column):
        return to_cells(data)
    if isinstance(data, list | np.ndarray):
        return data  # type: ignore[return-value]
    return to_cells(from_arrow(data)) if pa.types.is_map(data.type) else data.to_pylist()


def _needs_object_dtype(data: Any) -> bool:
    """Return whether NumPy and pandas would round the integers by casting nulls to NaN."""
    if isinstance(data, list):
        return any(type(cell) is int and abs(cell) > MAX_EXACT_INTEGER for cell in data)
    return loses_integer_precision(data)


def stack_columns(columns: list[Any], n_rows: int) -> Array:
    """Stack columns into a 2-D array of their common dtype."""
    arrays = [as_numpy(column) for column in columns]
    dtypes = {array.dtype for array in arrays}
    is_numeric = dtypes and all(dtype.kind in "biuf" for dtype in dtypes)
    stacked = np.empty(
        (n_rows, len(arrays)), np.result_type(*dtypes) if is_numeric else object, "F"
    )
    for index, array in enumerate(arrays):
        stacked[:, index] = array
    return stacked


def build_pandas_frame(result: Result, index: Any) -> Any:
    columns = {name: _to_pandas_column(data, index) for name, data in result.items()}
    return pd.DataFrame(columns, index=index, copy=False)


def has_categories(data: Any) -> bool:
    return isinstance(data, Column) and data.kind is Kind.CATEGORY


def _to_pandas_column(data: Any, index: Any) -> Any:
    if has_categories(data):
        categories = pd.Index(data.values.dictionary.to_pandas())
        return pd.Categorical.from_codes(get_category_codes(data), categories, validate=False)
    if isinstance(data, Column):
        is_text = data.offsets is None and not isinstance(data.values, np.ndarray)
        if is_text and data.kind is Kind.TEXT:
            return to_arrow(data).to_pandas().set_axis(index)
        return to_numpy(data)
    # Passthrough columns are copied, so that writing to the result cannot modify the input.
    if isinstance(data, pd.Series):
        return data.set_axis(index).copy()
    data = unwrap_series(data)
    if isinstance(data, np.ndarray) or _needs_object_dtype(data):
        return as_numpy(data).copy()
    return (
        pd.Series(_replace_absent(data), index)
        if isinstance(data, list)
        else data.to_pandas().set_axis(index).copy()
    )


def build_polars_frame(result: Result) -> Any:
    import polars

    def gather_strings(text: Any, is_enum: bool) -> Any:
        distinct = polars.Series(text.dictionary)
        distinct = distinct.cast(polars.Enum(distinct)) if is_enum else distinct
        return distinct.gather(polars.Series(text.indices))

    def to_series(data: Any) -> Any:
        if has_categories(data):  # an Enum, as the codes of a Categorical depend on global state
            return gather_strings(data.values, is_enum=True)
        if isinstance(data, Column):
            if isinstance(data.values, pa.DictionaryArray):
                views = gather_strings(data.values, is_enum=False)  # which copies no text
                data = data.with_values(views.to_arrow(compat_level=polars.CompatLevel.newest()))
            return polars.Series(to_arrow(data))
        data = data if isinstance(data, polars.Series) else unwrap_series(data)
        if isinstance(data, list) or (isinstance(data, np.ndarray) and data.dtype == object):
            return polars.Series(to_builtin(_replace_absent(data)), strict=False)
        return data.copy() if isinstance(data, np.ndarray) else data

    names = index_names([str(name) for name in result])
    return polars.DataFrame(dict(zip(names, map(to_series, result.values()), strict=True)))


def index_names(names: Sequence[Name]) -> dict[Name, int]:
    """Return the position of each name, which must be unique."""
    indices = {name: index for index, name in enumerate(names)}
    if len(indices) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(
            f"The table has {count} columns named {name!r}. Rename or drop the duplicates."
        )
    return indices
