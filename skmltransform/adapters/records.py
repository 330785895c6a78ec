"""`Records`, the table that is returned for dict records and dicts of columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from skmltransform.adapters import interchange
from skmltransform.adapters.table import Name, Result
from skmltransform.columnar import parallel
from skmltransform.columnar.arrow import get_category_codes
from skmltransform.columnar.cells import ABSENT, SparseKeyColumn, is_list, to_builtin, to_cells
from skmltransform.columnar.column import Array, Column, take
from skmltransform.columnar.numbers import as_numbers
from skmltransform.errors import ColumnValueError, InputError, format_value, suggest_name

_MAX_REPR_ROWS = 5
_ARRAY_ATTRIBUTES = {
    *("T", "all", "any", "astype", "copy", "dot", "dtype", "flatten", "max", "mean", "min"),
    *("ravel", "reshape", "size", "std", "sum", "tolist", "transpose", "var"),
}


class Records(NDArrayOperatorsMixin):
    """A lightweight columnar table whose rows are dicts.

    ``r["x"]`` is a column and ``r[0]`` a row; a slice, a mask or an index array gives
    `Records`. ``np.asarray(r)`` stacks the columns seen at fit, in fit order, and two
    indices, arithmetic and NumPy's functions work on that array.

    Parameters
    ----------
    columns : dict
        Lists or arrays of equal length, by name. A cell is a scalar or a list.

    Examples
    --------
    >>> records = Records({"x": [1, 2], "tags": [["a"], []]})
    >>> records.shape, records[1]
    ((2, 2), {'x': 2, 'tags': []})
    """

    ndim = 2

    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self.data = {name: _validate_column(name, cells) for name, cells in columns.items()}
        lengths = {name: len(cells) for name, cells in self.data.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(
                f"The columns must be equally long, but their lengths are {format_value(lengths)}. "
                "If this is one record, pass it to transform_one or put it in a list."
            )
        self._n_rows = max(lengths.values(), default=0)
        self._fitted_names: Sequence[Name] = list(self.data)

    @classmethod
    def from_result(cls, result: Result, n_rows: int, fitted_names: Sequence[Name]) -> Records:
        """Wrap columns without validating them."""
        records = cls.__new__(cls)
        records.data, records._n_rows, records._fitted_names = dict(result), n_rows, fitted_names
        return records

    @property
    def columns(self) -> list[Name]:
        return list(self.data)

    @property
    def shape(self) -> tuple[int, int]:
        return self._n_rows, len(self.data)

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.data:
                raise KeyError(f"There is no column {key!r}. {suggest_name(key, self.data)}")
            return np.require(interchange.as_numpy(self.data[key]), requirements="W")
        if isinstance(key, int | np.integer):
            return next(iter(self._take(np.array([range(len(self))[key]]))))
        if isinstance(key, tuple):
            selects_rows = len(key) == 2 and key[1] is ... and key[0] is not None
            return self[key[0]] if selects_rows else self._index_with_tuple(key)
        if isinstance(key, slice):
            return self._take(np.arange(*key.indices(len(self))))
        return self._take(np.arange(len(self))[key])

    def _index_with_tuple(self, key: tuple[Any, ...]) -> Any:
        if len(key) != 2 or key[0] is None or key[1] is None or key[1] is ...:
            return np.asarray(self)[key]
        rows, columns = key
        if isinstance(columns, slice) and columns == slice(None) and rows is not ...:
            return self[rows]
        # Only these columns are stacked, so text in others does not force the object dtype.
        column_indices = np.arange(len(self._fitted_names))[columns]
        unique_indices, inverse = np.unique(column_indices, return_inverse=True)
        names = [self._fitted_names[index] for index in unique_indices]
        array = np.asarray(Records.from_result(self.data, len(self), names))
        return array[rows][..., inverse] if isinstance(columns, slice) else array[rows, inverse]

    def __getattr__(self, name: str) -> Any:
        if name in _ARRAY_ATTRIBUTES:
            return getattr(np.asarray(self), name)
        raise AttributeError(f"'Records' object has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, Records) for target in options.get("out", ())):
            del options["out"]  # so `r *= 2` gives a new array
        arrays = [np.asarray(item) if isinstance(item, Records) else item for item in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def _take(self, rows: Array) -> Records:
        selected_rows: list[dict[Any, Any]] = []

        def take_rows(data: Any) -> Any:
            if isinstance(data, SparseKeyColumn):  # all sparse columns share one list of rows
                if not selected_rows:
                    selected_rows.extend(take_rows(data.rows))
                return SparseKeyColumn(selected_rows, data.name)
            if isinstance(data, list):
                return [data[row] for row in rows.tolist()]
            return data.take(rows) if isinstance(data, Column) else take(data, rows)

        columns = {name: take_rows(data) for name, data in self.data.items()}
        return Records.from_result(columns, len(rows), self._fitted_names)

    def __iter__(self) -> Iterator[dict[Any, Any]]:
        for rows in parallel.split_range(len(self), 1024):
            block = self[rows].data.values()
            yield from self._build_rows(list(map(_to_row_cells, block)), rows.stop - rows.start)

    def to_list(self) -> list[dict[Any, Any]]:
        """Return dicts of built-in values, with None where one is missing."""
        return self._build_rows(list(map(_to_builtin_cells, self.data.values())), len(self))

    def _build_rows(self, columns: list[Any], n_rows: int) -> list[dict[Any, Any]]:
        rows: list[dict[Any, Any]] = [{} for _ in range(n_rows)]
        sparse_rows: Sequence[dict[Any, Any]] = ()
        for name, cells in zip(self.data, columns, strict=True):
            if isinstance(cells, SparseKeyColumn):
                sparse_rows = cells.rows
                continue
            for row, cell in zip(rows, cells, strict=True):
                if cell is not ABSENT:
                    row[name] = cell
        column_indices = {
            name: index for index, name in enumerate(self.data if sparse_rows else ())
        }
        for row_index, record in enumerate(sparse_rows):
            sparse_names = (
                name for name in record if isinstance(self.data.get(name), SparseKeyColumn)
            )
            row = rows[row_index] | {name: to_builtin(record[name]) for name in sparse_names}
            rows[row_index] = {
                name: row[name] for name in sorted(row, key=column_indices.__getitem__)
            }
        return rows

    def to_pandas(self) -> Any:
        return interchange.build_pandas_frame(self.data, pd.RangeIndex(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        columns = [self._get_stackable_column(name, dtype) for name in self._fitted_names]
        return np.asarray(interchange.stack_columns(columns, len(self)), dtype)

    def _get_stackable_column(self, name: Name, dtype: DTypeLike | None) -> Any:
        if name not in self.data:
            raise InputError(
                f"The array needs column {name!r}, which was seen in fit. "
                f"{suggest_name(name, self.data)} To leave it out, fit with remainder='drop'."
            )
        if dtype is None or np.dtype(dtype).kind not in "biuf":
            return self.data[name]
        if interchange.has_categories(self.data[name]):
            return get_category_codes(self.data[name])
        column = interchange.to_column(self.data[name])
        if column.offsets is not None:
            raise InputError(
                f"An array of numbers cannot hold the lists in column {name!r}. "
                "Use MLTransform with output='dense' or output='sparse'."
            )
        try:
            return as_numbers(column)
        except ColumnValueError as error:
            raise error.to_input_error("The next step", name) from None

    def __repr__(self) -> str:
        lines = [f"Records({len(self)} rows, {len(self.data)} columns)"]
        for row in self[:_MAX_REPR_ROWS].to_list():
            cells = ", ".join(
                f"{name!r}: {format_value(_round_for_repr(cell))}" for name, cell in row.items()
            )
            lines.append(f"  {{{cells if len(cells) <= 160 else cells[:157] + '...'}}}")
        return "\n".join(lines + ["  ..."] * (len(self) > _MAX_REPR_ROWS))


def _validate_column(name: Name, cells: Any) -> Any:
    """Return a column as a list, a NumPy array or an Arrow array."""
    if isinstance(cells, str | bytes | Mapping | set) or not hasattr(cells, "__len__"):
        raise InputError(
            f"A dict must hold columns, but {name!r} holds {format_value(cells)}. "
            "If this is one record, pass it to transform_one or put it in a list."
        )
    return interchange.unwrap_series(cells)


def _to_builtin_cells(data: Any) -> Any:
    if isinstance(data, Column | SparseKeyColumn):
        return to_cells(data) if isinstance(data, Column) else data
    cells = data if isinstance(data, list | np.ndarray) else data.to_pylist()
    return [cell if cell is ABSENT else to_builtin(cell) for cell in cells]


def _to_row_cells(data: Any) -> Any:
    """Return built-in scalars, for JSON. List cells are not converted."""
    if isinstance(data, Column) and data.offsets is not None:
        return interchange.as_numpy(data)
    if isinstance(data, list | np.ndarray):
        return [cell if cell is ABSENT or is_list(cell) else to_builtin(cell) for cell in data]
    return _to_builtin_cells(data)


def _round_for_repr(cell: Any) -> Any:
    if isinstance(cell, list):
        return [_round_for_repr(value) for value in cell[:20]]
    return float(f"{cell:.7g}") if isinstance(cell, float) else cell
