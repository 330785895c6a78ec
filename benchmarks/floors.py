"""Lower bounds: the time of the library calls that a workload requires, ours, and a peer's."""

import struct
from functools import partial, reduce
from itertools import chain
from operator import iadd, itemgetter

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import inputs
from benchmarks.timing import format_duration, print_table, time_functions
from benchmarks.workloads import RECORDS, WORKLOADS, derive_workload
from skmltransform.columnar import parallel, thresholds
from skmltransform.columnar.arrow import from_arrow
from skmltransform.columnar.blocks import as_floats, split_rows
from skmltransform.columnar.column import allocate
from skmltransform.ops.lists import sum_lists

M = 1_000_000


def _bind_parallel(function, parts):
    """Retain the results, as a real workload does, so that they exceed the CPU cache."""
    return partial(parallel.map_parallel, function, parts, 2**30)


def _bind_sequential(*functions):
    return lambda: [function() for function in functions]


def _split_blocks(array, step=thresholds.BLOCK_SIZE):
    return [array[block] for block in parallel.split_range(len(array), step)]


def _get_columns(data):
    return [column.chunk(0) for column in data.columns]


def _make_read_write_floor(data, dtype="f4"):
    def read(column):
        for block in _split_blocks(column):
            values, is_valid = (as_floats(block), None)
            (values if is_valid is None else values.view("i8") * is_valid).max()

    def write(column):
        result = allocate(len(column), dtype)
        for target, block in zip(_split_blocks(result), _split_blocks(column), strict=True):
            target[:] = as_floats(block)
        return result

    return _bind_sequential(
        *(_bind_parallel(function, _get_columns(data)) for function in (read, write))
    )


def _make_min_max_floor(data):
    def read(values):
        return [(block.min(), block.max()) for block in _split_blocks(values)]

    def write(values):
        result = allocate(len(values), "f4")
        for target, block in zip(_split_blocks(result), _split_blocks(values), strict=True):
            shifted = np.subtract(block, 0.1, out=allocate(len(block), "f8"))
            target[:] = np.divide(shifted, 0.7, out=shifted)
        return result

    columns = list(map(np.asarray, _get_columns(data)))
    return _bind_sequential(*(_bind_parallel(function, columns) for function in (read, write)))


def _make_sort_floor(data):
    return _bind_parallel(np.sort, list(map(np.asarray, _get_columns(data))))


def _make_search_floor(data):
    """Search Polars' string views, which Arrow must cast to large_string first."""
    arrays = pl.from_arrow(data).to_arrow(compat_level=pl.CompatLevel.newest())
    parts = []
    for array in (getattr(column, "values", column) for column in _get_columns(arrays)):
        tokens = pa.concat_arrays([array.cast(pa.large_string()).unique()] * 4)
        parts += [(block, tokens) for block in _split_blocks(array)]
    return _bind_parallel(lambda part: pc.index_in(part[0].cast(part[1].type), part[1]), parts)


def _make_sum_floor(data):
    column = from_arrow(data["x"])
    return _bind_parallel(sum_lists, list(map(column.slice, split_rows(column))))


def _make_gather_floor(data):
    column = from_arrow(data["x"])
    indices = (column.offsets[:-1, None] + np.arange(5)).ravel()
    return _bind_parallel(partial(column.values.take, mode="clip"), _split_blocks(indices))


def _make_split_floor(data):
    def split(texts):
        return pc.ascii_split_whitespace(texts).values.dictionary_encode()

    return _bind_parallel(split, _split_blocks(data["x"].chunk(0), 16_384))


def _make_copy_floor(data):
    return lambda: [np.array(field) for field in data["x"].chunk(0).flatten()]


def _make_read_dicts_floor(data):
    records, names = data.to_pylist(), data.column_names

    def read(rows):
        numbers = reduce(iadd, map(itemgetter(*names[:8]), rows), [])
        texts = (list(map(itemgetter(name), rows)) for name in names[8:])
        struct.Struct(f"{len(numbers)}d").pack(*numbers)
        return [pa.array(cells, pa.large_string()) for cells in texts]

    return lambda: list(map(read, _split_blocks(records, 1024)))


def _make_read_lists_floor(data):
    def read(cells):
        return set(map(type, cells)), struct.Struct(f"{len(cells)}d").pack(*cells)

    columns = data.to_pydict().values()
    return lambda: list(map(read, columns))


def _make_visit_keys_floor(data):
    objects = data["x"].to_pylist()
    return lambda: [list(map(itemgetter(key), objects)) for key in set().union(*objects)]


def _make_row_arrays_floor(data):
    frame = data.to_pandas()
    return lambda: (np.concatenate(frame["x"].to_numpy()), data["x"].to_pandas())


def _generate_floor_cases():
    """Yield (name, workload, row count, container, floor description, floor factory)."""
    tall = partial(inputs.make_numbers, n_columns=20)
    read_write_label, masked_label = (
        "a read, then a write",
        "a read, then a write, each with Arrow's mask",
    )
    for name in "ZScore", "ScaleTo01":
        yield (
            f"{name}, 2M x 20",
            derive_workload(name, tall),
            2 * M,
            "polars",
            read_write_label,
            _make_read_write_floor,
        )
    calls = "NumPy's min, max, subtract, divide and cast"
    yield (
        "ScaleTo01, 2M x 20",
        derive_workload("ScaleTo01", tall),
        2 * M,
        "polars",
        calls,
        _make_min_max_floor,
    )
    with_nulls = derive_workload("ZScore", partial(tall, missing=0.1))
    yield (
        "ZScore, 2M x 20 with nulls",
        with_nulls,
        2 * M,
        "polars",
        masked_label,
        _make_read_write_floor,
    )
    five_columns = derive_workload("Vocabulary", partial(inputs.make_categories, n_columns=5))
    yield "Vocabulary, 2M x 5", five_columns, 2 * M, "polars", "Arrow's search", _make_search_floor
    for name, n_rows, container, description, make_floor in [
        ("FillMissing", M, "polars", masked_label, partial(_make_read_write_floor, dtype="f8")),
        ("Bucketize", M, "polars", "NumPy's sort", _make_sort_floor),
        ("ZScore", M, "columns", "each value's type, and its number", _make_read_lists_floor),
        ("Flatten", M // 5, "records", "one visit to every key", _make_visit_keys_floor),
        ("Vocabulary in lists", M // 2, "polars", "Arrow's search", _make_search_floor),
        ("Cross", M, "polars", "Arrow's search", _make_search_floor),
        ("Pool", M, "polars", "SciPy's sums", _make_sum_floor),
        ("Pad", M, "polars", "a gather from known indices", _make_gather_floor),
        ("Pad", M // 5, "pandas", "an array for each row, in and out", _make_row_arrays_floor),
        ("Tokenize", M // 5, "polars", "Arrow's splitting and hashing", _make_split_floor),
        ("Flatten", M, "polars", "a copy, so that the result is its own", _make_copy_floor),
    ]:
        yield (
            f"{name}, {n_rows:,} rows",
            WORKLOADS[name],
            n_rows,
            container,
            description,
            make_floor,
        )
    yield (
        "200K dicts to a matrix",
        RECORDS,
        M // 5,
        "records",
        "reading them",
        _make_read_dicts_floor,
    )


def _generate_fixed_cost_cases():
    """Yield workloads dominated by fixed costs: validation, type inference and planning."""
    wide = derive_workload("ZScore", partial(inputs.make_numbers, n_columns=1500))
    yield "ZScore, 4,000 x 1,500", wide._replace(peers=wide.peers[:1]), 4000, "C array"
    for name in "ZScore", "Pool", "Keep", "ToNumber", "HashStrings", "TFIDF":
        yield f"{name}, 100 rows", WORKLOADS[name], 100, "polars"


def run_floors(args):
    def make_four_row_floor(workload, container, data):
        return partial(
            workload.make_estimator().fit_transform, inputs.CONTAINERS[container](data[:4])
        )

    def generate_rows():
        fixed = (
            (*j, "our own call on 4 rows", partial(make_four_row_floor, j[1], j[3]))
            for j in _generate_fixed_cost_cases()
        )
        for name, workload, n_rows, container, description, make_floor in chain(
            _generate_floor_cases(), fixed
        ):
            if args.only in name:
                arrow_table = workload.make_input(np.random.default_rng(args.seed), n_rows)
                data, peer = inputs.CONTAINERS[container](arrow_table), workload.peers[-1]
                peer.tune(data)
                calls = [
                    partial(estimator.fit_transform, data)
                    for estimator in (workload.make_estimator(), peer)
                ]
                our_time, peer_time, floor_time = time_functions(
                    dict(enumerate([*calls, make_floor(arrow_table)])), 0.3
                ).values()
                yield (
                    name,
                    container,
                    format_duration(our_time),
                    f"{format_duration(peer_time)}, {peer.name}",
                    format_duration(floor_time),
                    description,
                )

    print_table(
        ["Work", "Container", "Ours", "Peer", "Floor", "What the floor is"], generate_rows()
    )
