"""`Table`, the interface through which the package reads any input container."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from skmltransform.adapters import interchange
from skmltransform.adapters.path_removal import remove_from_column
from skmltransform.columnar.arrow import ARROW_LIST_TYPES, TEXT
from skmltransform.columnar.cells import ABSENT
from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.columnar.dictionary import dictionary_encode
from skmltransform.columnar.numbers import as_numbers, get_numeric_dtype
from skmltransform.errors import InputError
from skmltransform.schema import paths
from skmltransform.schema.column_profile import ColumnProfile
from skmltransform.schema.key_variants import KeyVariantFinder
from skmltransform.schema.required_fields import RequiredFields
from skmltransform.schema.type_inference import infer_type, infer_type_from_sample

type Name = interchange.Name
type Result = interchange.Result


class ResolvedPath(NamedTuple):
    """The values at a path in nested data."""

    data: Any
    first_absent_row: int | None
    exists: bool  # False only if the path is known to be absent from every row

    @classmethod
    def from_cells(cls, cells: list[Any]) -> ResolvedPath:
        absent_row = next(paths.find_absent_rows(cells), None)
        present = (
            [cell for cell in cells if cell is not ABSENT] if absent_row is not None else cells
        )
        leaves = (x for cell in present for x in (cell if type(cell) is list else [cell]))
        first = next(leaves, None)
        exists = first is not ABSENT or any(leaf is not ABSENT for leaf in leaves)
        return cls(cells, absent_row, bool(present) and exists)


def profile_column(column: Column) -> tuple[ColumnProfile, Column]:
    """Return a column's profile, and the column, dictionary-encoded if profiling required it."""
    inferred_type = None
    if column.kind is Kind.TEXT and getattr(column.values, "type", None) == TEXT:
        inferred_type = infer_type_from_sample(column.values)
        column = column if inferred_type else column.with_values(dictionary_encode(column.values))
    return ColumnProfile.from_column(column, inferred_type or infer_type(column)), column


def may_lack_keys(name: Name, column: Column) -> bool:
    """Return whether a key may be absent. That leaves a missing value, except in nested lists."""
    segments = paths.split_path(name)
    return bool(segments) and (
        segments.count("[]") > 1
        or column.has_missing_cells()
        or (column.offsets is not None and bool(column.missing_values().any()))
    )


def build_example_value(arrow_type: Any) -> Any:
    """Return a value with all the fields of an Arrow type, or None if it has none."""
    if pa.types.is_struct(arrow_type):
        return {field.name: build_example_value(field.type) for field in arrow_type}
    item = (
        build_example_value(arrow_type.value_type)
        if isinstance(arrow_type, ARROW_LIST_TYPES) and not pa.types.is_map(arrow_type)
        else None
    )
    return item and [item]


class Table(ABC):
    """One batch of a user's data. A column is converted on first access."""

    is_positional = False  # the columns have indices, but no names
    # All columns, if they are numeric. `names` then maps each name to its column index.
    numeric_array: Array | None = None
    required_fields: RequiredFields | None = None  # the keys to check for; None during a fit
    y: Any = None  # the `y` of a fit
    _numeric_profile: ColumnProfile | None = None
    _has_checked_variants = False

    def __init__(self, row_count: int) -> None:
        self.row_count = row_count
        self._columns: dict[Name, Column] = {}
        self._resolved_paths: dict[Name, ResolvedPath] = {}

    @property
    @abstractmethod
    def names(self) -> Mapping[Name, Any]:
        """The column names in order, as the keys of a mapping."""

    @abstractmethod
    def get_native_column(self, name: Name) -> Any:
        """Return a column in the container's own type, for passthrough."""

    @abstractmethod
    def convert(self, name: Name) -> Column:
        """Convert a column that is in `names`."""

    @abstractmethod
    def build(self, result: Result, fitted_names: Sequence[Name]) -> Any:
        """Return `result` in a container of this table's kind."""

    def build_block(self, block: Array, names: Sequence[Name]) -> Any:
        """Return the numeric 2-D array `block` in a container of this table's kind."""
        columns = (Column(values, Kind.NUMBER) for values in block.T)
        return self.build(dict(zip(names, columns, strict=True)), names)

    def get_column(self, name: Name) -> Column:
        """Return the column for a name or a path. An absent column has only missing values."""
        if (column := self._columns.get(name)) is None:
            if self.is_flat_name(name):
                column = self.convert(name)
                row = self.find_first_absent_row(name, column) if self.required_fields else None
            else:
                column = interchange.to_column(self.get_native_values(name))
                row = self._resolved_paths[name].first_absent_row
            if self.required_fields and row is not None:
                similar_paths = (
                    self.list_similar_paths(name) if name in self.required_fields.required else []
                )
                self.required_fields.check(name, row, [*self.names, *similar_paths])
            if (
                self.required_fields
                and not self._has_checked_variants
                and may_lack_keys(name, column)
            ):
                self._check_key_variants(self.required_fields)
            self._columns[name] = column
        return column

    def _check_key_variants(self, required_fields: RequiredFields) -> None:
        finder = required_fields.variant_finder
        if finder and required_fields.select_unknown(self.find_key_variants(finder)):
            for cells, prefix in self._list_nested_cells(finder.parents):
                for row, cell in enumerate(cells):
                    required_fields.check_variants(finder.find([cell], prefix), row)
        self._has_checked_variants = True

    def find_key_variants(self, finder: KeyVariantFinder) -> set[str]:
        return set().union(*starmap(finder.find, self._list_nested_cells(finder.parents)))

    def _list_nested_cells(self, parents: Collection[str]) -> list[tuple[Sequence[Any], str]]:
        """Return (cells, path prefix) for the top level and for each column in `parents`."""
        nested = [
            (self._get_nested_cells(name), str(name)) for name in self.names if name in parents
        ]
        return [([dict.fromkeys(self.names)], ""), *nested]

    def _get_nested_cells(self, name: Name, row_count: int | None = None) -> Sequence[Any]:
        """Return a column's first cells, or for an Arrow type one cell with all its fields."""
        data = interchange.unwrap_series(self.get_native_values(name))
        if isinstance(data, pa.Array | pa.ChunkedArray) and (
            example := build_example_value(data.type)
        ):
            return [example]
        return interchange.as_objects(data[:row_count] if row_count else data)

    def export_column(self, name: Name, dropped_paths: Sequence[paths.PathSegments]) -> Any:
        """Return a passthrough column without `dropped_paths`."""
        return remove_from_column(self.get_native_column(name), dropped_paths)

    def is_flat_name(self, name: Name) -> bool:
        """Return whether `name` is a literal column name, and not a path to resolve."""
        return name in self.names

    def get_native_values(self, name: Name) -> Any:
        """Return the unconverted values of a column or a path."""
        if self.is_flat_name(name):
            return self.get_native_column(name)
        if name not in self._resolved_paths:
            self._resolved_paths[name] = self._resolve_path(name)
        return self._resolved_paths[name].data

    def _resolve_path(self, name: Name) -> ResolvedPath:
        parent = next(
            (parent for parent in paths.list_parent_paths(name) if parent in self.names), None
        )
        if parent is None:
            return ResolvedPath(pa.nulls(self.row_count), 0 if self.row_count else None, False)
        data = interchange.unwrap_series(self.get_native_column(parent))
        segments = paths.get_segments_after(parent, name)
        if isinstance(data, pa.Array | pa.ChunkedArray) and (
            resolved := paths.resolve_path_in_arrow(data, segments)
        ):
            values, is_absent = resolved
            return ResolvedPath(values, int(is_absent.argmax()) if is_absent.any() else None, True)
        return ResolvedPath.from_cells(
            paths.resolve_path_in_cells(interchange.as_objects(data), segments, {})
        )

    def has_field(self, name: Name) -> bool:
        """Return whether any row has the column or path `name`."""
        if name in self.names or self.is_flat_name(name):
            return name in self.names
        self.get_native_values(name)
        return self._resolved_paths[name].exists

    def list_paths(self, name: Name, row_count: int | None = None) -> list[str]:
        """Return the paths in a nested column, or in its first rows."""
        return paths.list_leaf_paths(str(name), self._get_nested_cells(name, row_count))

    def list_similar_paths(self, name: Name) -> list[str]:
        """Return paths to suggest in the error for the absent path `name`."""
        with suppress(InputError):
            for parent in filter(self.names.__contains__, paths.list_parent_paths(name)):
                return self.list_paths(parent, 1000)
        return []

    def profile_column(self, name: Name) -> ColumnProfile:
        if self.numeric_array is not None and self.row_count and name in self.names:
            first = self.numeric_array.item(0, self.names[name])
            if first == first:  # not NaN; all such columns have the same profile
                self._numeric_profile = (
                    self._numeric_profile or profile_column(self.get_column(name))[0]
                )
                return self._numeric_profile
        profile, self._columns[name] = profile_column(self.get_column(name))
        if name not in self.names:
            return profile._replace(is_path=True)
        is_token = profile.inferred_type.storage_type == "int64" and self.is_categorical(name)
        return profile._replace(is_token=True) if is_token else profile

    def read_label(self) -> Column:
        if not isinstance(self.y, Column):
            label = self.y
            is_flat = getattr(label, "ndim", 1) == 1 and hasattr(label, "__len__")
            label = label if is_flat else np.asarray(label)
            self.y = interchange.to_column(
                label[:, 0] if getattr(label, "shape", ())[1:] == (1,) else label
            )
        if len(self.y) != self.row_count:
            raise InputError(f"X has {self.row_count:,} rows, but y has {len(self.y):,}.")
        return self.y

    def is_categorical(self, name: Name) -> bool:
        return False

    def has_missing_cells(self, name: Name) -> bool:
        return self.get_column(name).has_missing_cells()

    def has_infinity(self, name: Name) -> bool:
        column = self._columns.get(name)
        if column is None or getattr(get_numeric_dtype(column), "kind", None) != "f":
            return False
        return bool(np.isinf(as_numbers(column).values).any())

    def estimate_cost(self, name: Name) -> int:
        """Estimate the cost of processing a column, where one float operation costs 1."""
        column = self._columns.get(name)
        if column is None:
            return 2 * self.row_count
        return len(column.values) * (2 if column.kind is Kind.NUMBER else 8)

    def find_unmatched_record(self, names: Collection[Name]) -> int | None:
        """Return the first row that has none of these keys."""
        return 0 if self.row_count and self.names.keys().isdisjoint(names) else None

    def check_size(self, names: Collection[Name]) -> None:
        """Raise InputError if the columns would be far larger than the input data."""
        return

    def find_first_absent_row(self, name: Name, column: Column) -> int | None:
        """Return the first row that lacks the key `name`."""
        return None

    def get_numeric_block(self, names: Sequence[Name]) -> Array | None:
        """Return columns of scalar numbers as a 2-D array, or None if reading each is faster."""
        if self.numeric_array is None or not all(name in self.names for name in names):
            return None
        indices = [self.names[name] for name in names]
        is_range = indices == list(range(indices[0], indices[-1] + 1))
        return self.numeric_array[:, indices[0] : indices[-1] + 1] if is_range else None

    def has_converted(self, names: Sequence[Name]) -> bool:
        return not self._columns.keys().isdisjoint(names)
