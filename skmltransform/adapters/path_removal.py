"""Removes the value at a path from nested values. The input is never modified."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import pyarrow as pa

from skmltransform.adapters import interchange
from skmltransform.columnar.cells import get_fields, is_list, is_record
from skmltransform.schema.paths import PathSegments, split_first_key


def remove_from_cell(cell: Any, paths: Sequence[PathSegments]) -> Any:
    """Return `cell` without `paths`. A list item becomes None, so other indices do not shift."""
    return reduce(_remove_path, paths, cell)


def remove_from_column(data: Any, paths: Sequence[PathSegments]) -> Any:
    """Apply `remove_from_cell` to each cell in a column of any container."""
    if not paths:
        return data
    data = interchange.unwrap_series(data)
    cells = [remove_from_cell(cell, paths) for cell in interchange.as_objects(data)]
    if isinstance(data, pa.Array | pa.ChunkedArray):  # so that all batches have the same type
        return pa.array(cells, reduce(_remove_path_from_type, paths, data.type))
    return cells


def _remove_path(value: Any, segments: PathSegments) -> Any:
    if not segments:
        return None
    if segments[0][0] == "[":
        if not is_list(value):
            return value
        items, index_text = list(value), segments[0][1:-1]
        for index in [int(index_text)] if index_text else range(len(items)):
            if -len(items) <= index < len(items):
                items[index] = _remove_path(items[index], segments[1:])
        return items
    if not is_record(value):
        return value
    fields = dict(get_fields(value))
    for key, rest in split_first_key(segments):
        if key in fields and rest:
            fields[key] = _remove_path(fields[key], rest)
        elif key in fields:
            del fields[key]
    return fields


def _remove_path_from_type(dtype: Any, segments: PathSegments) -> Any:
    if segments[:1] == ("[]",) and (pa.types.is_list(dtype) or pa.types.is_large_list(dtype)):
        return pa.large_list(_remove_path_from_type(dtype.value_type, segments[1:]))
    if not (segments and pa.types.is_struct(dtype)):
        return dtype
    remaining = dict(split_first_key(segments))
    return pa.struct(
        field.with_type(_remove_path_from_type(field.type, remaining.get(field.name, ())))
        for field in dtype
        if remaining.get(field.name) != ()
    )
