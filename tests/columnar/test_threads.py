"""Multithreading on large inputs."""

import os
import threading

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import skmltransform as sk
from skmltransform.columnar import parallel, text

ROW_COUNT = 700_001


@pytest.fixture(autouse=True)
def patch_core_count(monkeypatch):
    monkeypatch.setattr(parallel, "_get_cpu_count", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture(scope="module")
def large_table():
    rng = np.random.default_rng(0)
    words = pa.array([f"w{n} v{n % 7}" for n in range(300)])
    tokens = words.take(
        pa.array(rng.integers(300, size=ROW_COUNT), mask=rng.random(ROW_COUNT) < 0.1)
    )
    lists = pa.ListArray.from_arrays(np.arange(ROW_COUNT + 1) // 2 * 2, tokens)
    numbers = np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.normal(1e9, 1, ROW_COUNT))
    return pa.table(
        {"x": numbers, "y": rng.random(ROW_COUNT), "c": tokens, "t": tokens, "l": lists}
    )


def test_results_are_independent_of_thread_count_and_container(large_table):
    steps = [
        *(sk.ZScore("x", dtype=np.float64), sk.Bucketize("y", 5), sk.Tokenize("t")),
        *(sk.DeduplicateTensorPerRow("l"), sk.Vocabulary(), sk.TFIDF("t", norm="l2")),
    ]
    runs = [
        (1, large_table),
        (2, pl.from_arrow(large_table)),
        (3, large_table.to_pandas()),
        (None, large_table),
    ]
    first, *rest = (
        sk.MLTransform(steps, output="sparse", n_jobs=n).fit_transform(x) for n, x in runs
    )
    for matrix in rest:
        for attribute in "data", "indices", "indptr":
            np.testing.assert_array_equal(getattr(matrix, attribute), getattr(first, attribute))
    ids = sk.Vocabulary("c").fit(large_table)
    assert (
        ids.inverse_transform(ids.transform(large_table))["c"].to_pylist()
        == large_table["c"].to_pylist()
    )


@pytest.mark.parametrize("shape", [(20_000, 2), (20_000, 6), (140_000, 16)], ids=str)
def test_long_frames_of_floats_in_each_memory_layout(shape):
    """Size and layout determine whether a frame is read as a view, as a copy, or per column."""
    values = np.random.default_rng(0).normal(5, 2, shape)
    values[::7, 1] = np.nan
    values.flags.writeable = False
    expected = (values - np.nanmean(values, 0)) / np.nanstd(values, 0)
    frame = pd.DataFrame(
        values, [*range(len(values))], [*"abcdefghijklmnop"][: shape[1]], copy=False
    )
    table = pa.table(frame.to_dict("series"))
    for data in frame, table.to_pandas(), table.to_pandas(split_blocks=True), pl.from_arrow(table):
        result = sk.ZScore(dtype=np.float64).fit_transform(data)
        np.testing.assert_allclose(result.to_numpy(), expected, atol=1e-10)
    partial_result = sk.ZScore(["a"]).fit_transform(frame)
    np.testing.assert_array_equal(partial_result.iloc[:, 1:], values[:, 1:])
    assert not np.shares_memory(partial_result["b"].to_numpy(), values)


@pytest.mark.parametrize("padding", ["", "x" * 40], ids=["short", "long"])
@pytest.mark.parametrize("dtype_name", ["String", "Binary", "Categorical", "Enum"])
@pytest.mark.parametrize("in_lists", [False, True])
def test_long_polars_columns_of_each_text_type(padding, dtype_name, in_lists):
    """Above 20,000 rows, columns are read in Polars' native layout."""
    b, a = "b" + padding, "a" + padding
    dtype = pl.Enum([a, "unused", b]) if dtype_name == "Enum" else getattr(pl, dtype_name)
    cells, ids = [a, b, None, a], [0, 1, -1, 0]
    if in_lists:
        cells, ids, dtype = (
            [[a, b], [], None, [a, None]],
            [[0, 1], [], None, [0, -1]],
            pl.List(dtype),
        )
    frame = pl.DataFrame({"c": cells * 15_000}).cast(dtype)
    for data in frame, frame[4:], pl.concat([frame[:24_000], frame[:400]], rechunk=False):
        assert sk.Vocabulary().fit_transform(data)["c"].to_list() == ids * (len(data) // 4)


class ThreadRecorder(sk.ColumnTransform):
    thread_ids = set()

    def kernel(self):
        return sk.Arithmetic(lambda x: (self.thread_ids.add(threading.get_ident()), np.sin(x))[1])


def count_threads(shape, n_jobs=None):
    ThreadRecorder.thread_ids.clear()
    sk.MLTransform([ThreadRecorder()], n_jobs=n_jobs).fit_transform(pd.DataFrame(np.ones(shape)))
    return len(ThreadRecorder.thread_ids)


@pytest.mark.parametrize("shape", [(8 * ROW_COUNT, 1), (ROW_COUNT, 8)], ids=["rows", "columns"])
def test_n_jobs_limits_the_threads(shape):
    assert count_threads(shape) > 1
    assert count_threads(shape, n_jobs=1) == 1


def test_joblib_workers_respect_inner_max_num_threads():
    def get_worker_thread_count():
        parallel._get_cpu_count = lambda: 4
        with parallel.ThreadLimit(4):
            return parallel.get_thread_count()

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(get_worker_thread_count)() for _ in range(2)) == [
            1,
            1,
        ]


def test_the_error_of_the_first_column_is_raised(large_table):
    swapped = large_table.rename_columns(["a", "b", "x", "y", "l"])
    with pytest.raises(sk.InputError, match="column 'x' holds text"):
        sk.ZScore(["x", "y"]).fit(large_table).transform(swapped)


def test_fit_transform_hashes_each_column_once(monkeypatch):
    hashed, encoded = [], text.dictionary_encode

    def spy(values):
        hashed.extend([] if isinstance(values, pa.DictionaryArray) else [len(values)])
        return encoded(values)

    monkeypatch.setattr(text, "dictionary_encode", spy)
    monkeypatch.setattr("skmltransform.adapters.table.dictionary_encode", spy)
    steps = [sk.Vocabulary(), sk.TFIDF("b")]
    sk.MLTransform(steps).fit_transform({"a": ["x"] * 50, "b": [["y", "z"]] * 50})
    assert hashed == [50, 100]


def test_nested_calls_finish_when_all_threads_are_busy():
    def compute_sum(n):
        with parallel.ThreadLimit(4):
            return sum(parallel.map_parallel(abs, range(-n, 0), 2**30))

    with parallel.ThreadLimit(16):
        assert parallel.map_parallel(compute_sum, range(64), 2**30) == [
            n * (n + 1) // 2 for n in range(64)
        ]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_creates_its_own_thread_pool():
    def wait_at_barrier():
        barrier = threading.Barrier(2, timeout=20)
        return sorted(parallel.map_parallel(lambda _: barrier.wait(), "ab", 2**30))

    assert wait_at_barrier() == [0, 1]
    if (pid := os.fork()) == 0:
        try:
            os._exit(wait_at_barrier() != [0, 1])
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0
