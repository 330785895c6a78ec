"""Dense and sparse output."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests.helpers import CONTAINERS, NAN

RECORDS = [
    {
        "n": 1,
        "c": "a",
        "tags": ["p", "p", "q"],
        "v": [1, 2],
        "t": "aa aa",
        "s": ["u"],
        "r": 2**30 + 1,
    },
    {"n": 3, "c": None, "tags": [], "v": None, "t": None, "s": ["u", "w", "u"], "r": 0},
]
FEATURE_NAMES = ["n", "c_a", "tags_p", "tags_q", "v_0", "v_1", "t_aa", "s_0", "s_1", "r"]
EXPECTED_MATRIX = [[-1, 1, 2, 1, 0, 1, 1, 0, -1, 2**30 + 1], [1, 0, 0, 0, NAN, NAN, 0, 0, 1, 0]]
parametrize_output = pytest.mark.parametrize("output", ["dense", "sparse"])


def make_preprocessor(**options):
    scaling_steps = [sk.ZScore("n"), sk.ScaleTo01("v")]
    text_steps = [sk.Tokenize("t"), sk.Vocabulary(), sk.TFIDF("t", norm="l2"), sk.Pad("s", 2)]
    return MLTransform(scaling_steps + text_steps, **options)


def to_dense(matrix):
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


@parametrize_output
@pytest.mark.parametrize("container", CONTAINERS)
def test_each_kind_of_column(output, container):
    fitted = make_preprocessor(output=output)
    matrix = fitted.fit_transform(CONTAINERS[container](RECORDS))
    np.testing.assert_array_equal(to_dense(matrix), EXPECTED_MATRIX)
    assert fitted.get_feature_names_out().tolist() == FEATURE_NAMES
    reordered = [{"extra": "!", **dict(reversed(record.items()))} for record in RECORDS]
    np.testing.assert_array_equal(to_dense(fitted.transform(reordered)), EXPECTED_MATRIX)
    assert fitted.transform([]).shape == (0, len(FEATURE_NAMES))
    if output == "sparse":
        assert (matrix.format, matrix.indices.dtype, matrix.has_canonical_format) == (
            "csr",
            "i4",
            1,
        )
        assert matrix.nnz == np.count_nonzero(EXPECTED_MATRIX)


@parametrize_output
def test_one_hot_and_remainder(output):
    fitted = make_preprocessor(output=output, one_hot=False, remainder="drop")
    matrix = fitted.fit_transform(RECORDS)
    assert matrix.dtype == np.float32
    assert fitted.get_feature_names_out().tolist() == ["n", "c", *FEATURE_NAMES[2:-1]]
    assert to_dense(matrix)[:, 1].tolist() == [0, -1]


def test_feature_names_of_buckets_and_colliding_tokens():
    steps = [sk.Bucketize("n", 2), sk.Vocabulary("a", num_oov_buckets=1), sk.Vocabulary("a_b")]
    fitted = MLTransform(steps, output="dense").set_output(transform="pandas")
    frame = fitted.fit_transform(pd.DataFrame({"n": [1], "a": ["b_c"], "a_b": ["c"]}, index=[9]))
    assert list(frame) == ["n_0", "n_1", "a_b_c", "a_#1", "a_b_c'"]
    assert frame.loc[9].tolist() == [0, 1, 1, 0, 1]


@parametrize_output
def test_inverse_transform(output):
    records = [{"n": 1, "c": "a"}, {"n": 3, "c": "b"}, {"n": None, "c": None}]
    fitted = MLTransform([sk.ZScore(), sk.Vocabulary()], output=output)
    assert fitted.inverse_transform(fitted.fit_transform(records)).to_list() == records


def test_sparse_is_never_densified_and_oversized_dense_raises_before_allocation():
    data, steps = {"c": list(map(str, range(20_000)))}, [sk.HashStrings("c", 2**30)]
    tracemalloc.start()
    assert MLTransform(steps, output="sparse").fit_transform(data).nnz == 20_000
    with pytest.raises(InputError, match='8 GiB. Use output="sparse"'):
        MLTransform(steps, output="dense").fit_transform(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@parametrize_output
def test_columns_invalid_for_a_matrix_raise_input_error(output):
    fitted = MLTransform([sk.ZScore("n")], output=output)
    with pytest.raises(InputError, match="column 'c' holds text.*remainder=\"drop\""):
        fitted.fit({"n": [1], "c": ["a"]})
    with pytest.raises(InputError, match="column 'n' holds lists of different lengths.*Pool.*Pad"):
        fitted.fit({"n": [[1], [1, 2]]})
    with pytest.raises(InputError, match=r"lists of length 1.*\(row 1: .*Pool.*Pad"):
        fitted.fit({"n": [[1], [2]]}).transform({"n": [[1], [1, 2]]})
    fitted.fit([{"n": 1, "r": 1}])
    with pytest.raises(InputError, match=r"fitted on scalars, but column 'n' holds a list \(row 1"):
        fitted.transform([{"n": 1, "r": 1}, {"n": [1], "r": 1}])
    with pytest.raises(InputError, match="needs column 'r', but row 0 lacks it"):
        fitted.transform([{"n": 1}])
    with pytest.raises(InputError, match="column 'r' holds text"):
        fitted.transform([{"n": 1, "r": "one"}])


def test_inverse_transform_matches_table_columns_by_name():
    fitted = MLTransform([sk.ZScore()], output="dense").fit({"a": [1, 3], "b": [10, 50]})
    for make_container in CONTAINERS.values():
        restored = fitted.inverse_transform(
            make_container([{"b": 1.0, "a": -1.0}, {"b": None, "a": 0.0}])
        )
        assert restored.to_list() == [{"a": 1, "b": 50}, {"a": 2, "b": None}]
    with pytest.raises(InputError, match="column 'b' holds text"):
        fitted.inverse_transform({"a": [1], "b": ["x"]})


def test_the_inverse_of_scaled_times_is_epoch_seconds():
    estimator = sk.MinMax(["time"])
    scaled = estimator.fit_transform({"time": ["1970-01-02", "1970-01-03"]})
    assert estimator.inverse_transform(scaled)["time"].tolist() == [86_400, 172_800]
