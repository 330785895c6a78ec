"""Dict records and dicts of columns, as tables."""

import functools
import math
import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from itertools import chain, compress, count
from operator import iadd, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from skmltransform.adapters import interchange
from skmltransform.adapters.records import Records
from skmltransform.adapters.table import Name, ResolvedPath, Result, Table, profile_column
from skmltransform.columnar import parallel, thresholds
from skmltransform.columnar.arrow import TEXT, from_arrow
from skmltransform.columnar.cells import (
    ABSENT,
    CONVERSION_ERRORS,
    SparseKeyColumn,
    from_cells,
    get_fields,
    is_record,
    pack_array,
)
from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.errors import InputError, format_value
from skmltransform.schema import paths
from skmltransform.schema.column_profile import ColumnProfile
from skmltransform.schema.paths import MAX_ABSENT_CELLS

_SAMPLE_SIZE = 32
_CHUNK_SIZE = 1024  # records, which stay in the cache while their keys are read
# Raised if a key is absent, or a value does not have the type inferred from the sample.
_FAST_PATH_ERRORS = (KeyError, ValueError, struct.error, *CONVERSION_ERRORS)


@np.errstate(all="ignore")
def _sum_values(values: list[Any]) -> Any:
    return sum(values, 0.0)  # a float start, as int + timedelta64 would not raise


def as_dict(row: Any, row_index: int = 0) -> dict[Any, Any]:
    """Convert a mapping, a named tuple or a dataclass to a dict."""
    if is_record(row):
        return dict(get_fields(row))
    raise InputError(
        f"Each record must be a dict, a named tuple or a dataclass, but row {row_index} is "
        f"{format_value(row)}. Convert it (a Series with to_dict), or remove it."
    )


def build_cell_getter(names: Sequence[Name]) -> Callable[[Any], Sequence[Any]]:
    """Return the function from a dict to its values under these keys, even for one key."""
    return itemgetter(*names) if len(names) > 1 else lambda row: [row[name] for name in names]


@functools.lru_cache(64)
def build_number_reader(
    names: tuple[Name, ...], type_code: str = "d"
) -> Callable[[Sequence[Any]], Array]:
    """Return the function from dicts to a 2-D array of their numbers under these keys."""
    get_cells = build_cell_getter(names)

    def read(rows: Sequence[Any]) -> Array:
        values: list[Any] = reduce(iadd, map(get_cells, rows), [])
        try:
            total = _sum_values(values)
        except TypeError:  # replace None; any other non-number raises again
            total = _sum_values(values := [math.nan if x is None else x for x in values])
        if not isinstance(total, float):  # NumPy's complex numbers would be cast to floats silently
            raise TypeError(total)
        return pack_array(values, type_code).reshape(len(rows), len(names))

    return read


class _DictTable(Table):
    def build(self, result: Result, fitted_names: Sequence[Name]) -> Records:
        return Records.from_result(result, self.row_count, fitted_names)


class RowTable(_DictTable):
    """A list of records. Keys may differ from one to the next."""

    _names: dict[Name, None] | None = None
    _sparse_cells: dict[Name, list[Any]] | None = None
    _row_copies: list[dict[Any, Any]] | None = None  # which `SparseKeyColumn` results read from

    def __init__(self, rows: Sequence[Any]) -> None:
        super().__init__(len(rows))
        if set(map(type, rows)) != {dict}:
            rows = [as_dict(row, row_index) for row_index, row in enumerate(rows)]
        self.rows = rows
        self._path_cache: dict[paths.PathSegments, Any] = {}
        self._common_keys: set[Name] = set()  # keys that every record is known to have

    @property
    def names(self) -> Mapping[Name, None]:
        if self._names is None:
            first_keys = dict.fromkeys(self.rows[0] if self.rows else ())
            if self._common_keys.issuperset(first_keys):
                is_uniform = sum(map(len, self.rows)) == len(first_keys) * self.row_count
            else:
                is_uniform = len(set().union(*self.rows)) == len(first_keys)
            self._names = (
                first_keys if is_uniform else dict.fromkeys(chain.from_iterable(self.rows))
            )
        return self._names

    def _get_key_values(self, name: Name, absent: object) -> list[Any]:
        try:
            cells = list(map(itemgetter(name), self.rows))
        except KeyError:
            return [row.get(name, absent) for row in self.rows]
        self._common_keys.add(name)
        return cells

    def _get_sparse_cells(self) -> dict[Name, list[Any]]:
        """Return the cells of the keys that few records have, if there are many such keys."""
        if self._sparse_cells is None:
            cells_by_key = defaultdict(list)
            if (key_count := len(self.names)) > thresholds.MIN_SPARSE_KEY_COUNT and (
                key_count * self.row_count > 8 * sum(map(len, self.rows))
            ):
                for name, cell in chain.from_iterable(map(dict.items, self.rows)):
                    cells_by_key[name].append(cell)
            self._sparse_cells = {
                name: cells
                for name, cells in cells_by_key.items()
                if 8 * len(cells) < self.row_count
            }
        return self._sparse_cells

    def get_native_column(self, name: Name) -> Any:
        if name not in self._get_sparse_cells():
            return self._get_key_values(name, ABSENT)
        self._row_copies = self._row_copies or list(map(dict.copy, self.rows))
        return SparseKeyColumn(self._row_copies, name)

    def profile_column(self, name: Name) -> ColumnProfile:
        if name not in self._get_sparse_cells():
            return super().profile_column(name)
        profile = profile_column(from_cells(self._get_sparse_cells()[name]))[0]
        nonempty_row_count = self.row_count if profile.nonempty_row_count else 0
        return profile._replace(row_count=self.row_count, nonempty_row_count=nonempty_row_count)

    def has_missing_cells(self, name: Name) -> bool:
        return name in self._get_sparse_cells() or super().has_missing_cells(name)

    def check_size(self, names: Collection[Name]) -> None:
        if len(names) * self.row_count <= MAX_ABSENT_CELLS:
            return
        sparse_key_count = sum(
            not paths.split_path(n) and (n not in self.names or n in self._get_sparse_cells())
            for n in names
        )
        if sparse_key_count * self.row_count > MAX_ABSENT_CELLS:
            raise InputError(
                f"The steps read {sparse_key_count:,} keys that few of the {self.row_count:,} "
                f"records have, which exceeds the limit of {MAX_ABSENT_CELLS:,} absent cells. "
                "Name the steps' columns, use remainder='drop', or put such keys into one column "
                "of lists."
            )

    def find_unmatched_record(self, names: Collection[Name]) -> int | None:
        if not self._common_keys.isdisjoint(names):
            return None
        return next(compress(count(), map(set(names).isdisjoint, self.rows)), None)

    def convert(self, name: Name) -> Column:
        return from_cells(self._get_key_values(name, None))

    def is_flat_name(self, name: Name) -> bool:
        if not (parents := paths.list_parent_paths(name)):
            return True  # without `names`, which may have to visit every key
        return self.names.keys().isdisjoint(parents)

    def _resolve_path(self, name: Name) -> ResolvedPath:
        return ResolvedPath.from_cells(
            paths.resolve_path_in_cells(
                self.rows, paths.split_path(name), None if name in self.names else self._path_cache
            )
        )

    def _list_nested_cells(self, parents: Collection[str]) -> list[tuple[Sequence[Any], str]]:
        return [(self.rows, "")]

    def find_first_absent_row(self, name: Name, column: Column) -> int | None:
        missing = () if name in self._common_keys else column.missing_cells().nonzero()[0].tolist()
        return next((row for row in missing if name not in self.rows[row]), None)

    def get_numeric_block(self, names: Sequence[Name]) -> Array | None:
        if self.has_converted(names):
            return None
        read = build_number_reader(tuple(names))
        try:
            parts = [
                read(self.rows[rows]) for rows in parallel.split_range(self.row_count, _CHUNK_SIZE)
            ]
        except _FAST_PATH_ERRORS:
            return None
        self._common_keys.update(names)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def get_cells(self, names: Sequence[Name]) -> list[Any]:
        """Return each record's values under these keys, concatenated, or raise KeyError."""
        cells: list[Any] = reduce(iadd, map(build_cell_getter(names), self.rows), [])
        self._common_keys.update(names)
        return cells

    def prefetch(self, names: Collection[Name] | None, as_tokens: Collection[Name]) -> None:
        """Read the scalar columns while each record is in the cache, with types from a sample."""
        if not self.row_count or (names is not None and self._columns.keys() >= set(names)):
            return
        sample = self.rows[:: max(1, self.row_count // _SAMPLE_SIZE)]
        groups: dict[str, list[Name]] = {"d": [], "q": [], "text": []}
        for name in sample[0] if names is None else names:
            types = {type(row.get(name, ABSENT)) for row in sample}
            if name not in self._columns and types - {type(None)} == {str}:
                groups["text"].append(name)
            elif name in self._columns or name in as_tokens:  # True would be 1.0
                continue
            elif types == {int} or (float in types and types <= {int, float, type(None)}):
                groups["q" if types == {int} else "d"].append(name)
        readers = {
            type_code: build_number_reader(tuple(groups[type_code]), type_code)
            for type_code in "dq"
            if groups[type_code]
        }
        blocks = {
            type_code: np.empty((len(groups[type_code]), self.row_count), type_code)
            for type_code in readers
        }
        chunks: dict[Name, list[Any]] = {name: [] for name in groups["text"]}
        for part in parallel.split_range(self.row_count if blocks or chunks else 0, _CHUNK_SIZE):
            rows = self.rows[part]
            for type_code in list(blocks):
                try:
                    blocks[type_code][:, part] = readers[type_code](rows).T
                except _FAST_PATH_ERRORS:
                    del blocks[type_code]
            for name in list(chunks):
                try:
                    cells = list(map(itemgetter(name), rows))
                    chunks[name].append(pa.array(cells, TEXT, from_pandas=True))
                except _FAST_PATH_ERRORS:
                    del chunks[name]
        columns = {name: from_arrow(pa.chunked_array(arrays)) for name, arrays in chunks.items()}
        for type_code, block in blocks.items():
            columns |= {
                n: Column(x, Kind.NUMBER) for n, x in zip(groups[type_code], block, strict=True)
            }
        self._columns |= columns
        self._common_keys.update(columns)


class ColumnTable(_DictTable):
    """A table over `Records`. A dict of columns is converted to `Records` first."""

    def __init__(self, records: Records) -> None:
        super().__init__(len(records))
        self._data = records.data

    @property
    def names(self) -> Mapping[Name, Any]:
        return self._data

    def get_native_column(self, name: Name) -> Any:
        data = self._data[name]
        if isinstance(data, Column) and isinstance(data.values, np.ndarray):
            return data.with_values(data.values.copy())
        return data.copy() if isinstance(data, list | np.ndarray) else data

    def convert(self, name: Name) -> Column:
        return interchange.to_column(self._data[name])

    def find_first_absent_row(self, name: Name, column: Column) -> int | None:
        data = self._data.get(name)
        data = data.cells() if isinstance(data, SparseKeyColumn) else data
        if not isinstance(data, list):
            return None
        missing = column.missing_cells().nonzero()[0].tolist()
        return next((row for row in missing if data[row] is ABSENT), None)
