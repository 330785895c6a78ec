"""Dask, without a cluster and on two worker processes."""

import os
import signal
import subprocess
import sys
from decimal import Decimal

import dask
import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests import engine_data
from tests.engine_data import EXPECTED, PARTITIONS, RECORDS, STEPS, assert_same_fit
from tests.helpers import ROOT, assert_close, run_python, to_rows

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as c,
    ):
        yield c


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    selected_scheduler = (
        request.getfixturevalue("client") if request.param == "cluster" else "threads"
    )
    with dask.config.set(scheduler=selected_scheduler):
        yield


def create_frame(records, npartitions):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(pd.DataFrame(records), npartitions=npartitions)


def test_dataframe(scheduler, tmp_path):
    data = create_frame(RECORDS, 12)
    MLTransform(STEPS, write_artifact_location=tmp_path).fit(data)
    assert_same_fit(tmp_path)
    lazy = MLTransform(read_artifact_location=tmp_path).transform(data)
    assert_close(to_rows(lazy.compute()), EXPECTED)
    assert lazy.divisions == data.divisions
    for partition in dask.compute(*lazy.to_delayed()):
        pd.testing.assert_series_equal(partition.dtypes, lazy.dtypes)
    lazy.to_parquet(tmp_path / "out")
    assert_close(
        to_rows(pq.read_table(tmp_path / "out", columns=list(lazy)).sort_by("id")), EXPECTED
    )


def test_bag(scheduler, tmp_path):
    bag = dask.bag.from_delayed(
        [dask.delayed(partition, traverse=False) for partition in PARTITIONS]
    ).map(dict)
    lazy = MLTransform(STEPS, write_artifact_location=tmp_path).fit_transform(bag)
    assert_same_fit(tmp_path)
    assert_close(lazy.compute(), EXPECTED)


def test_sketch(scheduler):
    engine_data.assert_within_epsilon(
        sk.Bucketize(None, 4).fit(create_frame({"x": engine_data.RANKS}, 5))
    )


@pytest.mark.parametrize("output", ["dense", "sparse"])
def test_matrix(output):
    data = create_frame({"x": [1, 3, 1, 3], "c": list("abaa")}, 2)
    matrix = (
        MLTransform([sk.ZScore(), sk.Vocabulary()], output=output).fit_transform(data).compute()
    )
    expected = [[-1, 1, 0], [1, 0, 1], [-1, 1, 0], [1, 1, 0]]
    assert (matrix if output == "dense" else matrix.toarray()).tolist() == expected


def test_transform_is_lazy_and_errors_name_the_partition(tmp_path):
    prep = MLTransform([sk.ZScore("x")], write_artifact_location=tmp_path).fit({"x": [1, 3]})
    invalid_frame = create_frame({"x": [1, 2, 3, "four"]}, 2)
    lazy = prep.transform(invalid_frame)
    for action in lazy.compute, lambda: prep.fit(invalid_frame):
        with pytest.raises(
            InputError, match=r"In partition 1: ZScore needs numbers.*row 1: 'four'"
        ):
            action()
    assert MLTransform.load(tmp_path).named_transforms_.zscore.mean_ == {"x": 2}


def test_stringified_lists_are_rejected():
    data = dd.from_pandas(pd.DataFrame({"tags": [["a", "b"], ["a"]]}), npartitions=1)
    with pytest.raises(InputError, match="convert-string"):
        sk.Vocabulary().fit(data)


def create_converted_frame(cells, source):
    frame = pd.DataFrame({"c": cells, "x": range(len(cells))})
    if source == "from_map":
        return dd.from_map(lambda _: frame, [0], meta=frame[:0])
    data = dd.from_pandas(frame, npartitions=1)
    return data.persist() if source == "persisted" else data


CONTAINERS = [
    [["a", "it's"], [], None],
    [[1, None], [2.5]],
    [[True], [[1], [2]]],
    [("a", "b"), ("c",)],
    [{"a"}, set()],
    [{"a": 1}, {}],
    [np.array([1.0, 2.0]), np.array(["a", "b"])],
    [[np.int64(1)], [Decimal("1.5")]],
]
SOURCES = ["from_pandas", "from_map", "persisted"]
PRICES = [Decimal("1.50"), Decimal("2.25")]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("cells", CONTAINERS)
def test_every_step_rejects_stringified_containers(cells, source):
    data, hasher = create_converted_frame(cells, source), sk.HashStrings("c", 9)
    matrix = MLTransform([hasher], output="sparse").fit({"c": ["a"]})
    for action in (
        lambda: sk.HashStrings("c", 9).fit(data),
        lambda: sk.ZScore().fit(data),
        lambda: hasher.fit({"c": ["a"]}).transform(data).compute(),
        lambda: matrix.transform(data).compute(),
    ):
        with pytest.raises(InputError, match="'c' .*convert-string"):
            action()
    assert sk.ZScore("x").fit_transform(data).compute().shape == (len(cells), 2)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("text", ["[deleted]", "(1999)", "(a, b)", '{"a": 1}', "[1st]", "1.50"])
def test_ordinary_strings_are_accepted(text, source):
    result = sk.Vocabulary("c").fit_transform(create_converted_frame([text], source))
    assert result.compute()["c"].tolist() == [0]


@pytest.mark.parametrize("text", ["[1]", "('a', 'b')"])
def test_strings_that_look_like_containers_require_convert_string_off(text):
    with pytest.raises(InputError, match="convert-string"):
        sk.Vocabulary("c").fit(create_converted_frame([text], "from_pandas"))
    assert sk.Vocabulary("c").fit(create_frame({"c": [text]}, 1)).vocabulary_ == {"c": [text]}


@pytest.mark.parametrize("source", SOURCES)
def test_stringified_decimals_are_read_as_numeric_text(source):
    data = create_converted_frame(PRICES, source)
    assert sk.ZScore("c").fit(data).mean_ == {"c": 1.875}
    for step in sk.Vocabulary("c"), sk.HashStrings("c", 99):
        expected = step.fit_transform(data).compute()["c"].tolist()
        assert [step.transform_one({"c": price})["c"] for price in PRICES] == expected


def test_a_list_among_strings_is_rejected():
    data = create_converted_frame(["a"] * 200 + [["b"]], "from_pandas")
    with pytest.raises(InputError, match="convert-string"):
        sk.Vocabulary("c").fit(data)


def test_lists_and_decimals_from_parquet_keep_their_types(tmp_path):
    pq.write_table(pa.table({"c": [["a"], ["a", "b"]], "p": PRICES}), tmp_path / "t.parquet")
    prep = MLTransform([sk.Vocabulary("c"), sk.ZScore("p")])
    prep.fit(dd.read_parquet(tmp_path / "t.parquet", dtype_backend="pyarrow"))
    assert prep.named_transforms_.vocabulary.vocabulary_ == {"c": ["a", "b"]}
    assert prep.named_transforms_.zscore.mean_ == {"p": 1.875}


def test_a_transform_defined_in_main_runs_on_workers(client, tmp_path):
    code = f"""{engine_data.SCRIPT}
import dask.dataframe as dd, distributed
with distributed.Client(sys.argv[1]):
    data = dd.from_dict(dict(x=[1, 3]), npartitions=2)
    prep = sk.MLTransform([Center("x")], write_artifact_location=sys.argv[2])
    print(prep.fit_transform(data).compute()["x"].tolist())"""
    assert run_python("-c", code, client.scheduler.address, tmp_path) == "[-1.0, 1.0]\n"


def load_partition(index, marker):
    if index == 11 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return pd.DataFrame({"x": np.arange(10.0) + 10 * index})


def test_fit_recovers_from_a_killed_worker(tmp_path):
    meta, marker = pd.DataFrame({"x": [0.0]})[:0], tmp_path / "killed"
    data = dd.from_map(load_partition, range(24), args=[marker], meta=meta)
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster) as client:
        # Without a nanny nothing restarts, so the remaining worker must recompute lost tasks.
        flags = ["--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--nthreads=1"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        workers = [subprocess.Popen(command + flags, cwd=ROOT) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=60)
            scaler = sk.ZScore().fit(data)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert marker.exists()
    assert scaler.mean_ == {"x": pytest.approx(119.5)}
    assert scaler.scale_ == {"x": pytest.approx(np.arange(240).std())}
