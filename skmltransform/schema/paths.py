"""Paths into nested values, such as "user.city", "coords[0]" and "items[].price"."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import chain, compress, count, repeat
from operator import is_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar.arrow import ARROW_LIST_TYPES
from skmltransform.columnar.cells import ABSENT, get_fields, is_list, is_missing, is_record
from skmltransform.columnar.column import Array, get_null_mask, lengths_to_offsets
from skmltransform.columnar.dictionary import combine_chunks
from skmltransform.errors import ColumnValueError, InputError, format_value

MAX_LEVELS, MAX_PATHS, MAX_ABSENT_CELLS = 32, 10_000, 2**28
type PathSegments = tuple[str, ...]  # each is ".key", "[index]" or "[]"

_SCALAR_TYPES = {bool, int, float, str, type(None)}
_SEGMENT = re.compile(r"\.(?:[^.\[]|\[(?!-?\d*\]))*|\[(?:-?\d+)?\]")


@functools.lru_cache(4096)
def split_path(name: Hashable) -> PathSegments:
    """Split a name into path segments. Return () if it can only be a plain column name."""
    segments = tuple(_SEGMENT.findall(f".{name}")) if isinstance(name, str) else ()
    return segments if len(segments) > 1 and "".join(segments)[1:] == name else ()


def list_parent_paths(name: Hashable) -> list[str]:
    """Return the names of the columns that a path may start in, the longest first."""
    segments = split_path(name)
    return ["".join(segments[:end])[1:] for end in range(len(segments) - 1, 0, -1)]


def get_segments_after(parent: Hashable, name: Hashable) -> PathSegments:
    """Return the segments of the path `name` that follow the column `parent`."""
    return split_path(name)[max(1, len(split_path(parent))) :]


def with_parent_paths(names: Collection[Hashable]) -> set[Hashable]:
    return {*names, *chain.from_iterable(map(list_parent_paths, names))}


def resolve_path(value: Any, segments: PathSegments) -> Any:
    """Return the value at a path, or ABSENT. Raise TypeError if the structure does not match."""
    if not segments:
        return value
    segment, rest = segments[0], segments[1:]
    if segment == "[]" and type(value) is list and len(rest) == 1 and rest[0][0] == ".":
        key = rest[0][1:]
        values = [item[key] for item in value if type(item) is dict and key in item]
        if len(values) == len(value):
            return values
    if is_missing(value):
        return ABSENT
    if segment[0] == "[":
        if not is_list(value):
            raise TypeError(value)
        if segment != "[]":
            index = int(segment[1:-1])
            return resolve_path(value[index], rest) if -len(value) <= index < len(value) else ABSENT
        values = [resolve_path(item, rest) for item in value]
        return [*chain.from_iterable(filter(is_list, values))] if "[]" in rest else values
    if not is_record(value):
        if segment[1:].isdigit():  # pandas renames a duplicate column "a" to "a.1"
            return ABSENT
        raise TypeError(value)
    fields = get_fields(value)
    for key, rest in split_first_key(segments):
        if key in fields:
            return resolve_path(fields[key], rest)
    return ABSENT


@functools.lru_cache(4096)
def split_first_key(segments: PathSegments) -> tuple[tuple[str, PathSegments], ...]:
    """Return each key that a path may start with, longest first, and the segments after it."""
    return tuple(
        ("".join(segments[:end])[1:], segments[end:]) for end in range(len(segments), 0, -1)
    )


def is_within(inner: Hashable, outer: Hashable) -> bool:
    """Return whether the path `inner` selects values of `outer`, or values nested in them."""
    inner_segments, outer_segments = (split_path(name) or (f".{name}",) for name in (inner, outer))
    return len(inner_segments) >= len(outer_segments) and all(
        inner_segment == outer_segment
        or ("[]" in (inner_segment, outer_segment) and inner_segment[0] == outer_segment[0])
        for inner_segment, outer_segment in zip(inner_segments, outer_segments, strict=False)
    )


def has_absent_value(cell: Any) -> bool:
    return type(cell) is list and any(map(is_, cell, repeat(ABSENT)))


def count_leading_keys(segments: PathSegments) -> int:
    """Return the number of leading segments that are keys, which have a fast path for dicts."""
    return next(
        (index for index, segment in enumerate(segments) if segment[0] == "["), len(segments)
    )


def get_key_values(cells: Sequence[Any], key: str) -> list[Any]:
    """Return each dict's value for `key`. Any other cell gives ABSENT."""
    try:
        return list(map(dict.get, cells, repeat(key), repeat(ABSENT)))
    except TypeError:
        return [cell.get(key, ABSENT) if type(cell) is dict else ABSENT for cell in cells]


def find_absent_rows(cells: Sequence[Any]) -> Iterator[int]:
    return compress(count(), map(is_, cells, repeat(ABSENT)))


def resolve_path_in_cells(
    cells: Sequence[Any], segments: PathSegments, prefix_cache: dict[PathSegments, Any] | None
) -> list[Any]:
    """Resolve a path in each cell, with a fast path for plain dicts.

    `prefix_cache` stores the intermediate objects for other paths. It is None if some dict has
    the whole path as a key.
    """
    values, rest = cells, segments[count_leading_keys(segments) :]
    for end in range(1, count_leading_keys(segments) + 1):
        if prefix_cache is None:
            values = [ABSENT] * len(cells)
        else:
            prefix, key = segments[:end], segments[end - 1][1:]
            values = prefix_cache[prefix] = prefix_cache.get(prefix) or get_key_values(values, key)
    values = list(values)
    for row in range(len(values)) if rest else list(find_absent_rows(values)):
        try:
            is_absent = values[row] is ABSENT
            values[row] = (
                resolve_path(cells[row], segments) if is_absent else resolve_path(values[row], rest)
            )
        except TypeError as error:
            raise ColumnValueError(
                "{step} follows a path, but column {column} leads into a value of another shape",
                "Use the same structure in every record, with None for a missing value.",
                row=row,
                value=error.args[0],
            ) from None
    return values


def resolve_path_in_arrow(array: Any, segments: PathSegments) -> tuple[Any, Array] | None:
    """Return the values and a mask of the absent ones, or None if `resolve_path` is needed."""
    if not segments:
        return array, np.zeros(len(array), bool)
    array, segment, rest = combine_chunks(array), segments[0], segments[1:]
    absent = get_null_mask(array)
    if (
        pa.types.is_struct(array.type)
        and segment[0] == "."
        and array.type.get_field_index(segment[1:]) >= 0
    ):
        resolved = resolve_path_in_arrow(pc.struct_field(array, [segment[1:]]), rest)
        return resolved and (resolved[0], resolved[1] | absent)
    if (
        not isinstance(array.type, ARROW_LIST_TYPES)
        or pa.types.is_map(array.type)
        or segment[0] != "["
        or "[]" in rest
    ):
        return None
    items, lengths = array.flatten(), np.asarray(pc.list_value_length(array).fill_null(0))
    if segment == "[]":
        resolved = resolve_path_in_arrow(items, rest)
        return resolved and (
            pa.LargeListArray.from_arrays(
                lengths_to_offsets(lengths), resolved[0], mask=pa.array(absent)
            ),
            absent,
        )
    indices = int(segment[1:-1]) + (lengths if segment[1] == "-" else 0)
    absent = (indices < 0) | (indices >= lengths)
    resolved = resolve_path_in_arrow(
        items.take(pa.array(lengths_to_offsets(lengths)[:-1] + indices, mask=absent)), rest
    )
    return resolved and (resolved[0], resolved[1] | absent)


def list_leaf_paths(name: str, cells: Sequence[Any]) -> list[str]:
    """Return the path of each leaf value of the objects in `cells`."""
    paths: list[str] = []
    for path in _iter_leaf_paths(name, cells, 0):
        paths.append(path)
        if len(paths) > MAX_PATHS or len(paths) * len(cells) > MAX_ABSENT_CELLS:
            raise build_path_limit_error(path)
    return [path for path in paths if path != name]


def _iter_leaf_paths(name: str, cells: Sequence[Any], depth: int) -> Iterator[str]:
    nested = _select_containers(cells)
    objects = [cell for cell in nested if type(cell) is dict or is_record(cell)]
    lists = [cell for cell in nested if not is_record(cell)] if len(objects) < len(nested) else []
    items = _select_containers(list(chain.from_iterable(lists)))
    if (objects or items) and depth >= MAX_LEVELS:
        raise InputError(
            f"Flatten supports objects up to {MAX_LEVELS} levels deep, but {format_value(name)} is "
            "nested deeper, or contains itself. Name the paths that you need."
        )
    by_key = defaultdict(list)
    for fields in map(get_fields, objects):
        for key, value in fields.items():
            by_key[key].append(value)
        if len(by_key) > MAX_PATHS:
            break
    for index, key in enumerate(by_key):
        if index == MAX_PATHS or not isinstance(key, str):
            raise build_path_limit_error(f"{name}.{key}")
    children = {f"{name}.{key}": values for key, values in by_key.items()}
    if items:
        children[f"{name}[]"] = items
    for child, values in children.items():
        yield from _iter_leaf_paths(child, values, depth + 1)
    if not (objects or items):
        yield name


def _select_containers(cells: Sequence[Any]) -> list[Any]:
    """Return the lists and objects in `cells`, deduplicated by identity."""
    if (types := set(map(type, cells))) <= _SCALAR_TYPES:
        return []
    containers = (
        cells if types <= {dict, list} else [x for x in cells if is_list(x) or is_record(x)]
    )
    return list(dict(zip(map(id, containers), containers, strict=True)).values())


def build_path_limit_error(path: Hashable) -> InputError:
    return InputError(
        f"Flatten supports only string keys, at most {MAX_PATHS:,} paths and at most "
        f"{MAX_ABSENT_CELLS:,} cells, but the object {format_value(list_parent_paths(path)[0])} "
        "exceeds these limits. If its keys are data, pass it to Vocabulary; or name the paths "
        "that you need."
    )
