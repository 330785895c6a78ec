"""pandas, Polars and Arrow tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skmltransform.adapters import interchange
from skmltransform.adapters.interchange import index_names
from skmltransform.adapters.table import Name, Result, Table
from skmltransform.columnar import thresholds
from skmltransform.columnar.arrow import to_arrow
from skmltransform.columnar.column import Array, Column


class FrameTable(Table):
    """Column access is slow, so a float frame is read as one `numeric_array` if that is cheap."""

    def __init__(self, frame: Any, names: Sequence[Name]) -> None:
        super().__init__(len(frame))
        self.frame = frame
        self._indices = index_names(names)
        self._labels: dict[Name, Name] = {}  # the original names, after `use_positional_names`

    def use_positional_names(self) -> None:
        """Rename the columns to 0, 1, and so on. The result keeps the original names."""
        self._labels = dict(enumerate(self._indices))
        self._indices = index_names(range(len(self._indices)))

    def _get_label(self, name: Name) -> Name:
        return self._labels.get(name, name)

    def _restore_labels(self, result: Result) -> Result:
        return {self._get_label(name): data for name, data in result.items()}

    @property
    def names(self) -> Mapping[Name, int]:
        return self._indices

    def is_categorical(self, name: Name) -> bool:
        data = self.get_native_column(name)
        dtype = (
            data.type
            if isinstance(data, pa.Array | pa.ChunkedArray)
            else getattr(data.dtype, "pyarrow_dtype", data.dtype)
        )
        return isinstance(dtype, pd.CategoricalDtype | pa.DictionaryType)

    def convert(self, name: Name) -> Column:
        array = self.numeric_array
        return interchange.to_column(
            self.get_native_column(name) if array is None else array[:, self._indices[name]]
        )


class PandasTable(FrameTable):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.columns.tolist())
        self.index = frame.index
        is_all_float = all(dtype is interchange.FLOAT for dtype in frame.dtypes.to_numpy())
        if (
            is_all_float
            and self._indices
            and (self.row_count <= thresholds.MAX_FRAME_COPY_ROWS or _is_single_block(frame))
        ):
            self.numeric_array = frame.to_numpy()

    def get_native_column(self, name: Name) -> Any:
        return self.frame[self._get_label(name)]

    def build_block(self, block: Array, names: Sequence[Name]) -> Any:
        labels = self.frame.columns if names == list(self._indices) else names
        return pd.DataFrame(block, self.index, labels, copy=False)

    def build(self, result: Result, fitted_names: Sequence[Name]) -> Any:
        arrow_backed = {
            name: pd.Series(pd.arrays.ArrowExtensionArray(to_arrow(data)), self.index)
            for name, data in result.items()
            if isinstance(data, Column) and self.requires_arrow_dtype(name, data)
        }
        return interchange.build_pandas_frame(
            self._restore_labels({**result, **arrow_backed}), self.index
        )

    def requires_arrow_dtype(self, name: Name, column: Column) -> bool:
        """Return whether `column` has lists and its input column has an `ArrowDtype`."""
        if column.offsets is None or name not in self._indices:
            return False
        return isinstance(self.get_native_column(name).dtype, pd.ArrowDtype)


def _is_single_block(frame: Any) -> bool:
    """Return whether `to_numpy` returns a view."""
    head = frame.iloc[:1]
    return np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy())


class PolarsTable(FrameTable):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.columns)
        if self.row_count <= thresholds.MAX_FRAME_COPY_ROWS and (
            set(map(str, set(frame.dtypes))) == {"Float64"}
        ):
            self.numeric_array = frame.to_numpy()

    def build_block(self, block: Array, names: Sequence[Name]) -> Any:
        return type(self.frame)(block, [str(self._get_label(name)) for name in names], orient="row")

    def get_native_column(self, name: Name) -> Any:
        return self.frame.get_column(self._get_label(name))

    def build(self, result: Result, fitted_names: Sequence[Name]) -> Any:
        return interchange.build_polars_frame(self._restore_labels(result))


class ArrowTable(FrameTable):
    """A `pyarrow.Table` or a `pyarrow.RecordBatch`."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.schema.names)

    def get_native_column(self, name: Name) -> Any:
        return self.frame.column(self._indices[name])

    def build(self, result: Result, fitted_names: Sequence[Name]) -> Any:
        arrays = [to_arrow(data) if isinstance(data, Column) else data for data in result.values()]
        return type(self.frame).from_arrays(arrays, list(map(str, self._restore_labels(result))))


def as_frame(result: Result, table: Table, container: str) -> Any:
    """Return the result for any table as the DataFrame type that `set_output` selected."""
    if container == "polars":
        return interchange.build_polars_frame(result)
    index = table.index if isinstance(table, PandasTable) else pd.RangeIndex(table.row_count)
    return interchange.build_pandas_frame(result, index)
