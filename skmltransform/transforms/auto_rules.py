"""The rules by which `AutoEncode` chooses steps. docs/auto.md has them as a table."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.columnar.cells import get_fields, to_cells
from skmltransform.columnar.column import Column, Kind
from skmltransform.columnar.numbers import as_numbers, cast_to_storage
from skmltransform.columnar.text import as_tokens, factorize
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.schema.spec import Spec
from skmltransform.transforms.buckets import Bucketize
from skmltransform.transforms.dates import DateParts
from skmltransform.transforms.lists import Pad, Pool
from skmltransform.transforms.missing import FillMissing
from skmltransform.transforms.scaling import ScaleTo01, ZScore
from skmltransform.transforms.selection import Drop, Keep
from skmltransform.transforms.target import TargetEncode
from skmltransform.transforms.text import BagOfWords, Tokenize
from skmltransform.transforms.vocabulary import Vocabulary

MAX_LOW_CARDINALITY, MAX_VECTOR_LENGTH, MIN_LARGE_TABLE_ROWS = 40, 1024, 1000
_UNUSED_ROLES = ("empty", "constant", "row id", "of no known kind")
_ID_NAME_PATTERN = re.compile(r"(?:^|[\W_])(?i:id|index|key)$|[a-z](?:Id|ID)$|^Unnamed: 0$")


def has_varying_keys(column: Column) -> bool:
    """Return whether the average dict has under half of all keys, which indicates weights."""
    cells = [get_fields(c) for c in to_cells(column.slice(slice(0, min(len(column), 1000)))) if c]
    keys = [key for cell in cells for key, value in cell.items() if value is not None]
    return 2 * len(keys) < len(set(keys)) * len(cells)


def infer_role(name: Name, spec: Spec, column: Column) -> str:
    """Return the column's role, as the string that `summary` shows."""
    row_count = len(column)
    if spec.is_ignored or spec.kind is Kind.EMPTY:
        return "empty"
    if spec.kind is Kind.ID or spec.is_weight:
        return "encoded already"
    if spec.storage_type == "weights":
        return "weights"
    if spec.kind is Kind.TIME and not spec.is_list:
        if _is_constant_sample(column):
            return "constant"
        return "number" if spec.storage_type == "duration" else "time"
    if spec.kind not in (Kind.NUMBER, Kind.TEXT):
        return "of no known kind"
    if spec.is_list:
        if spec.kind is Kind.TEXT:
            return "list of tokens"
        return "vector" if 0 < (spec.length or 0) <= MAX_VECTOR_LENGTH else "list of numbers"
    if spec.kind is Kind.NUMBER and not spec.is_token:
        x = as_numbers(cast_to_storage(column, spec.storage_type)).values.astype(np.float64)
        x = x[np.isfinite(x)]
        if len(x) == 0 or (x.min() == x.max() and len(x) == row_count):
            return "constant"
        is_row_index = row_count >= 20 and len(x) == row_count and (np.diff(x) == 1).all()
        is_named_id = _ID_NAME_PATTERN.search(str(name)) and not (x % 1).any()
        is_id = is_row_index or (is_named_id and len(np.unique(x)) == row_count >= 20)
        return "row id" if is_id else "number"
    codes, distinct = factorize(as_tokens(column).values)
    counts = np.bincount(codes, minlength=len(distinct) + 1)
    distinct_count, non_null_count = np.count_nonzero(counts[:-1]), counts[:-1].sum()
    if distinct_count + bool(counts[-1]) < 2:
        return "constant"
    texts = distinct.filter(counts[:-1] > 0).sort()
    sample = texts.take(np.arange(0, distinct_count, 1 + distinct_count // 200)).to_pylist()
    mean_word_count = np.mean([len(text.split()) for text in sample])
    if mean_word_count >= 2.5 and 2 * distinct_count > non_null_count >= 10:
        return "free text"
    if distinct_count > 0.95 * non_null_count and non_null_count >= 20:
        return "row id"
    return "few categories" if distinct_count <= MAX_LOW_CARDINALITY else "many categories"


def _is_constant_sample(column: Column) -> bool:
    cells = column.values.take(np.arange(0, len(column), 1 + len(column) // 1000)).tolist()
    return len(set(map(str, cells))) < 2


def choose_steps(
    roles: dict[Name, str],
    specs: dict[Name, Spec],
    model: str,
    target_suffixes: list[str],
    row_count: int,
) -> list[ColumnTransform]:
    """Return the steps. `target_suffixes` name `TargetEncode`'s outputs, if there is a label."""
    by_role: dict[str, list[Any]] = defaultdict(list)
    for name, role in roles.items():
        by_role[role].append(name)
    steps: list[ColumnTransform] = []

    def add_step(transform_class: type[ColumnTransform], columns: list[Any], **params: Any) -> None:
        if columns:
            steps.append(transform_class(columns, **params))

    def list_output_names(role: str, suffixes: list[str]) -> list[str]:
        return [f"{name}_{suffix}" for name in by_role[role] for suffix in suffixes]

    is_linear, numbers, vectors = model == "linear", by_role["number"], by_role["vector"]
    cyclic_parts = ["month", "weekday", "hour"]
    other_parts = ["epoch"] if is_linear else ["day", "epoch"]
    add_step(DateParts, by_role["time"], parts=cyclic_parts + other_parts)
    reductions = ["mean", "length"] if is_linear else ["mean", "min", "max", "length"]
    for how in reductions:
        add_step(Pool, by_role["list of numbers"], how=how, suffix=f"_{how}")
    for length in sorted({specs[name].length or 0 for name in vectors}):
        names = [name for name in vectors if specs[name].length == length]
        add_step(Pad, names, length=length, value=float("nan"))

    add_step(Tokenize, by_role["free text"])
    token_lists = by_role["free text"] + by_role["list of tokens"]
    if is_linear:
        add_step(BagOfWords, token_lists)
        add_step(Vocabulary, token_lists, top_k=20_000)
        add_step(Vocabulary, by_role["weights"], top_k=20_000, scale_weights=True)
        add_step(Vocabulary, by_role["few categories"] + list_output_names("time", cyclic_parts))
    else:
        add_step(BagOfWords, by_role["free text"])
        add_step(Vocabulary, token_lists + by_role["weights"], top_k=200)
        add_step(Vocabulary, by_role["few categories"])
    high_cardinality = by_role["many categories"]
    if target_suffixes:
        add_step(TargetEncode, high_cardinality)
    else:
        add_step(Vocabulary, high_cardinality, top_k=1000 if is_linear else MAX_LOW_CARDINALITY)
    unused = [name for name, role in roles.items() if role in _UNUSED_ROLES]
    add_step(Drop, [x for x in unused + by_role["list of numbers"] if not specs[x].is_path])

    if not is_linear:
        durations = [name for name in numbers if specs[name].kind is Kind.TIME]
        add_step(ZScore, durations)
        add_step(Keep, [name for name in numbers if name not in durations])
        return steps
    if row_count >= MIN_LARGE_TABLE_ROWS:
        non_boolean = [name for name in numbers if specs[name].storage_type != "bool"]
        add_step(Bucketize, non_boolean, num_buckets=5, suffix="_bucket")
    nullable = [name for name in numbers if specs[name].has_missing]
    numbers = [
        *numbers,
        *list_output_names("time", ["epoch"]),
        *list_output_names("list of numbers", reductions),
    ]
    target_encoded = [
        f"{name}{suffix}" if suffix else name
        for name in high_cardinality
        for suffix in target_suffixes
    ]
    add_step(ScaleTo01, numbers + target_encoded, clip=True)  # bounds later outliers and infinities
    add_step(ScaleTo01, vectors, clip=True, elementwise=True)
    add_step(FillMissing, nullable, add_indicator=True)
    add_step(FillMissing, [name for name in numbers if name not in nullable] + vectors)
    add_step(ZScore, numbers + target_encoded)
    add_step(ZScore, vectors, elementwise=True)
    return steps
