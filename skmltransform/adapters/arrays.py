"""2-D arrays and lists of rows, whose columns have positions but no names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skmltransform.adapters import interchange
from skmltransform.adapters.interchange import index_names
from skmltransform.adapters.table import Name, Result, Table
from skmltransform.columnar.arrow import to_object_array
from skmltransform.columnar.cells import is_list
from skmltransform.columnar.column import Array, Column
from skmltransform.errors import InputError, format_value

_RESHAPE_HINT = (
    "Reshape your data into a table. For one column, use array.reshape(-1, 1), df[['x']] "
    "or Records({'x': values})."
)


class ArrayTable(Table):
    is_positional = True

    def __init__(self, array: Array, names: Sequence[Name] | None = None) -> None:
        if array.ndim != 2:
            raise InputError(
                f"Expected a 2D array, got a {array.ndim}D array instead. {_RESHAPE_HINT}"
            )
        if array.dtype.kind == "c":
            raise InputError(
                "Complex data not supported. Pass the real and imaginary parts as separate columns."
            )
        super().__init__(len(array))
        self.array = array
        self.numeric_array = array if array.dtype.kind in "biuf" else None
        self._column_indices = index_names(range(array.shape[1]) if names is None else names)

    @classmethod
    def from_rows(cls, rows: Sequence[Any]) -> ArrayTable:
        """Build an object array, as NumPy would cast rows of numbers and text to strings."""
        for row_index, row in enumerate(rows):
            if not is_list(row):
                raise InputError(
                    f"Expected records or rows, but row {row_index} is {format_value(row)}. "
                    f"{_RESHAPE_HINT}"
                )
            if len(row) != len(rows[0]):
                raise InputError(
                    f"Rows must have equal lengths, but row 0 has {len(rows[0])} values and row "
                    f"{row_index} has {len(row)}. For one column of lists, pass {{'x': rows}}."
                )
        return cls(to_object_array([cell for row in rows for cell in row]).reshape(len(rows), -1))

    @property
    def names(self) -> Mapping[Name, int]:
        return self._column_indices

    def get_native_column(self, name: Name) -> Any:
        cells = self.array[:, self._column_indices[name]]
        return cells.tolist() if cells.dtype == object else cells

    def convert(self, name: Name) -> Column:
        return interchange.to_column(self.array[:, self._column_indices[name]])

    def build(self, result: Result, fitted_names: Sequence[Name]) -> Array:
        return interchange.stack_columns(list(result.values()), self.row_count)

    def build_block(self, block: Array, names: Sequence[Name]) -> Array:
        return block


def as_array(data: Any) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), None, data.data.astype(object))  # type: ignore[call-overload]
    return np.asarray(data)
