"""Training and serving give equal results, with no loss of precision."""

import json
import tracemalloc
import unicodedata

import farmhash
import joblib
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests.helpers import CONTAINERS, ROOT, fit_transform_column, to_rows

PRICES = [0.1, 0.3, 0.7, 1.1, 2.2]
NFC, NFD = (unicodedata.normalize(form, "crème") for form in ("NFC", "NFD"))


def make_preprocessor(**options):
    return MLTransform([sk.FillMissing(), sk.ZScore(), sk.Vocabulary()], output="dense", **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "steps",
    [
        [sk.Bucketize(None, 5)],
        [sk.ApplyBuckets(None, PRICES)],
        [sk.Vocabulary(["x", "y"])],
        [sk.HashStrings(["x", "y"], 1000)],
        [sk.ZScore(dtype=np.float64)],
        [sk.FillMissing(), sk.Vocabulary(["x", "y"])],
    ],
    ids=str,
)
def test_a_fit_on_float32_or_float16_matches_json_records(steps, dtype):
    prep = MLTransform(steps)
    expected_rows = to_rows(
        prep.fit_transform(pd.DataFrame({"x": PRICES, "y": PRICES}, dtype=dtype))
    )
    records = [{"x": price, "y": price} for price in PRICES]
    assert len({row["x"] for row in expected_rows}) == 5
    assert list(map(prep.transform_one, records)) == expected_rows
    for make_container in CONTAINERS.values():
        assert to_rows(prep.transform(make_container(records * 40))) == expected_rows * 40


def test_a_float32_token_is_its_shortest_repr():
    float32_values = np.array(PRICES, np.float32)
    assert sorted(sk.Vocabulary().fit({"x": float32_values}).vocabulary_["x"]) == list(
        map(str, PRICES)
    )
    for test_values in (
        float32_values,
        list(float32_values),
        pa.array(float32_values),
        [*float32_values[:4], 2.2],
    ):
        assert fit_transform_column(sk.Vocabulary(), PRICES, test_values) == [4, 3, 2, 1, 0]
    assert sk.Vocabulary().fit({"x": PRICES}).transform_one({"x": float32_values[0]}) == {"x": 4}
    assert fit_transform_column(sk.ApplyBuckets(None, [0.7]), float32_values) == [0, 0, 1, 1, 1]


def test_nfc_and_nfd_forms_are_one_token():
    fitted = sk.Vocabulary().fit({"x": [NFD, "flan", "flan", NFC, NFD]})
    assert fitted.vocabulary_ == {"x": [NFC, "flan"]}
    assert [fitted.transform_one({"x": text})["x"] for text in (NFC, NFD)] == [0, 0]
    assert MLTransform([fitted]).fit({"x": [NFC]}).check({"x": [NFD]})["unseen"].item() == 0
    for repeat_count in 1, 500:
        assert (
            fit_transform_column(sk.Tokenize(), [f"e\u0301 {NFD}"] * repeat_count)
            == [[NFC]] * repeat_count
        )
    for step in sk.BagOfWords(), sk.DeduplicateTensorPerRow():
        assert fit_transform_column(step, [[NFD, NFC]]) == [[NFD]]
    assert fit_transform_column(
        sk.FillMissing(strategy="most_frequent"), [NFD, NFC, "a", None]
    ) == [
        NFD,
        NFC,
        "a",
        NFC,
    ]


def test_hashes_match_beam_without_unicode_normalization():
    expected = [farmhash.Fingerprint64(text) % 10**9 for text in (NFC, NFD)]
    assert fit_transform_column(sk.HashStrings(None, 10**9), [NFC, NFD]) == expected


INTEGERS = st.one_of(st.integers(-9, 9), st.integers(-(2**63), 2**63 - 1), st.integers(0, 10**30))


@given(st.lists(INTEGERS, min_size=1, max_size=5) | st.lists(st.floats(-1e300, 1e300), min_size=1))
def test_fill_and_pad_keep_each_value(values):
    for strategy in "mean", "median", "most_frequent", "constant":
        step = sk.FillMissing(strategy=strategy)
        assert fit_transform_column(step, [*values, None])[:-1] == values
        assert fit_transform_column(step, [[*values, None], None])[0][:-1] == values
        assert [step.transform_one({"x": [value]})["x"][0] for value in values] == values
    assert (
        fit_transform_column(sk.FillMissing(strategy="most_frequent"), [values[0], None])
        == [values[0]] * 2
    )
    padded = sk.Pad(None, len(values) + 2).fit_transform({"x": [[*values, None]]})
    assert padded.to_list() == [{"x": [*values, None, 0]}]
    assert padded[0]["x"].tolist()[:-2] == values


@pytest.mark.parametrize(
    ("input_dtype", "expected_dtype"), [("i1", "i8"), ("f4", "f4"), ("f8", "f8")]
)
def test_fill_and_pad_derive_their_dtype_from_the_input(input_dtype, expected_dtype):
    frame = pd.DataFrame(np.ones((2, 2), input_dtype))
    assert set(sk.FillMissing(strategy="constant").fit_transform(frame).dtypes) == {
        np.dtype(expected_dtype)
    }
    assert sk.Pad(None, 3).fit_transform({"x": frame.to_numpy()})[0]["x"].dtype == expected_dtype


def test_values_outside_the_fitted_dtype_are_preserved():
    assert fit_transform_column(
        sk.FillMissing(strategy="constant"), [1], [2.5, 2**60 + 1, None]
    ) == [
        2.5,
        2**60 + 1,
        0,
    ]
    assert fit_transform_column(sk.Pad(None, 2, 0.5), [[1]]) == [[1, 0.5]]


def test_large_ids_stay_distinct_through_a_chain():
    ids = [2**60 + 1, 2**60 + 2]
    for first_step in sk.Pad("x", 3, np.nan), sk.FillMissing("x"), sk.DeduplicateTensorPerRow("x"):
        fitted = MLTransform([first_step, sk.Vocabulary("x")]).fit({"x": [ids]})
        assert sorted(fitted.named_transforms_.vocabulary.vocabulary_["x"]) == list(map(str, ids))


def test_means_near_the_float64_maximum_do_not_overflow():
    values = [1.6e308, -1.6e308, 0.9e308]
    single_fit, batched_fit = sk.FillMissing().fit({"x": values}), sk.FillMissing()
    batched_fit.fit_batches([{"x": [value]} for value in values])
    assert [single_fit.fill_value_, batched_fit.fill_value_] == [{"x": pytest.approx(3e307)}] * 2
    assert fit_transform_column(sk.Pool(dtype=np.float64), [[1.6e308, 1.6e308], []]) == [
        1.6e308,
        None,
    ]
    with pytest.raises(InputError, match="range that fits"):
        sk.ZScore().fit({"x": values})


@given(st.lists(st.sampled_from([0, 0, 0, 0, 0, 1, 5]), min_size=1), st.integers(2, 6))
def test_bucketize_uses_several_buckets_unless_the_column_is_constant(values, n_buckets):
    ids = fit_transform_column(sk.Bucketize(None, n_buckets), values)
    assert (len(set(ids)) > 1) == (len(set(values)) > 1)
    assert max(ids) < n_buckets


INVALID_VALUES = [
    np.datetime64(5, "ns"),
    np.timedelta64(5, "ns"),
    np.complex128(1),
    np.array("one"),
]


@pytest.mark.parametrize("invalid_value", INVALID_VALUES, ids=repr)
@pytest.mark.parametrize("n_rows", [0, 3, 200, 9000])
@pytest.mark.parametrize("valid_value", [1, 1.5])
def test_an_invalid_value_among_numbers_reports_its_row(invalid_value, n_rows, valid_value):
    records = [{"x": valid_value, "y": 1.0}] * n_rows + [{"x": invalid_value, "y": 1.0}]
    with pytest.raises(InputError, match=f"row {n_rows}"):
        sk.ZScore().fit({"x": [1, 3], "y": [1, 3]}).transform(records)


@pytest.mark.parametrize(
    "empty_cells", [[None] * 2, [np.nan] * 2, [[], None], pa.nulls(2, pa.string())]
)
@pytest.mark.parametrize("columns", [None, ["area", "pool"]])
def test_a_column_that_is_empty_at_fit(empty_cells, columns, tmp_path):
    first_step = sk.Vocabulary(columns and "pool")
    prep = MLTransform([first_step, sk.ZScore(columns and "area")], output="dense")
    with pytest.warns(UserWarning, match="no value in .'pool'") as caught:
        prep.fit({"area": [1, 3], "pool": empty_cells}).save(tmp_path)
    assert len(caught) == 1
    for fitted in prep, MLTransform.load(tmp_path):
        assert fitted.get_feature_names_out().tolist() == ["area"]
        assert fitted.transform_one({"area": 3, "pool": "good"}).tolist() == [[1]]
        assert fitted.transform({"area": [1]}).tolist() == [[-1]]


def test_empty_columns_of_arrays_and_of_records():
    with pytest.warns(UserWarning, match="no value"):
        assert sk.ZScore().fit_transform(np.array([[np.nan, 1], [np.nan, 3]])).tolist() == [
            [-1],
            [1],
        ]
    with pytest.warns(UserWarning, match="no value"):
        fitted = sk.ZScore(["a", "b"]).fit({"a": [1, 3], "b": [None, None]})
    assert fitted.transform_one({"a": 3, "b": 7}) == {"a": 1}
    assert fit_transform_column(sk.FillMissing("x", "constant"), [None], [None, 3]) == [0, 3]
    with pytest.raises(InputError, match="every column is empty"):
        make_preprocessor().fit(pd.DataFrame({"a": [np.nan], "b": [np.nan]}))


INCOMPLETE_RECORDS = [{"age": 20, "km": None}, {"age": None, "km": 3}, {"age": 40, "km": 5}]


def test_a_record_with_none_of_the_columns():
    wrapped, fitted = (
        {"payload": INCOMPLETE_RECORDS[2]},
        make_preprocessor().fit(INCOMPLETE_RECORDS),
    )
    assert fitted.transform_one({"km": 4}).tolist() == [[0, 0]]
    for data in [wrapped], [{}] * 5, [*INCOMPLETE_RECORDS * 999, wrapped], pd.DataFrame([wrapped]):
        with pytest.raises(InputError, match="'age'.*none of them"):
            fitted.transform(data)
    for lenient in (
        make_preprocessor().fit([*INCOMPLETE_RECORDS, {}]),
        make_preprocessor(on_absent="missing").fit(INCOMPLETE_RECORDS),
    ):
        assert lenient.transform_one(wrapped).tolist() == [[0, 0]]


def test_one_dimensional_input_is_one_column():
    texts = ["fog on the bay", "fog"]
    steps = [sk.Tokenize(), sk.Vocabulary(top_k=1)]
    one_dimensional_inputs = (
        texts,
        np.array(texts),
        pd.Series(texts),
        pd.Series(texts, name="t"),
        pl.Series("t", texts),
    )
    for data in one_dimensional_inputs:
        assert MLTransform(steps, output="dense").fit_transform(data).tolist() == [[1], [1]]
    assert sk.ZScore("n").fit_transform(pd.Series([1, 3], [7, 8], name="n"))["n"].to_dict() == {
        7: -1,
        8: 1,
    }


@pytest.mark.parametrize("model", [lightgbm.LGBMClassifier(verbose=-1), xgboost.XGBClassifier()])
def test_boosters_accept_the_feature_names(model):
    tokens = ["<5", "5,9", "5;9", "[10+]", '{"a":1}', "a b", "a_b", "line\nbreak"]
    frame = pd.DataFrame({"size[0]": tokens * 4})
    pipeline = make_pipeline(make_preprocessor().set_output(transform="pandas"), model).fit(
        frame, [0, 1] * 16
    )
    assert len(set(pipeline[0].get_feature_names_out())) == 8


def test_format_1_keeps_its_ids_and_names():
    """The file and its expected values were written by release 0.1.0."""
    directory = ROOT / "tests/artifacts/format-1-spellings"
    expected = json.loads((directory / "expected.json").read_text())
    data = pd.DataFrame({"dish": [NFC, NFD, "[a, b]"], "price": np.array(PRICES[:3], "f4")})
    for prep in MLTransform.load(directory), joblib.load(directory / "mltransform.joblib"):
        assert prep.get_feature_names_out().tolist() == expected["names"]
        assert prep.transform(data).tolist() == expected["matrix"]
        for index, row in enumerate(expected["matrix"]):
            record = {"dish": data["dish"][index], "price": data["price"][index]}
            assert prep.transform_one(record).tolist() == [row]
        assert not prep.transform_one({}).any()


PEOPLE = [{"age": 20 + n, "city": "abc"[n % 3]} for n in range(30)]


def test_records_support_array_indexing_and_arithmetic():
    records = MLTransform([sk.ZScore(), sk.Vocabulary()]).fit_transform(PEOPLE)
    array = np.asarray(records)
    for operation in [
        *(lambda x: x[:, 1], lambda x: x[2, 0], lambda x: x[:3, ::-1], lambda x: x[:, [1, 0, 1]]),
        *(
            lambda x: x[[0, 5], [1, 0]],
            lambda x: x[:, np.array([True, False])],
            lambda x: x[..., 0],
        ),
        *(lambda x: 2 * x - 1, lambda x: x @ [1, 2], np.exp, lambda x: x.T, lambda x: x.mean(0)),
    ]:
        np.testing.assert_array_equal(operation(records), operation(array))
    assert json.loads(json.dumps(list(records), allow_nan=False)) == records.to_list()


def test_scikit_learn_estimators_accept_records():
    prep, labels = MLTransform([sk.ZScore(), sk.Vocabulary()]), [n % 3 == 0 for n in range(30)]
    trees = HistGradientBoostingClassifier(categorical_features=[1], min_samples_leaf=2)
    assert make_pipeline(prep, trees).fit(PEOPLE, labels).score(PEOPLE, labels) == 1
    pipeline = make_pipeline(prep, ColumnTransformer([("city", "passthrough", [1])]))
    assert pipeline.fit_transform(PEOPLE).tolist() == [[2], [1], [0]] * 10


def test_sparse_interface():
    prep = make_preprocessor().set_params(output="sparse").fit(PEOPLE)
    for interface, expected_type in (
        ("sparray", scipy.sparse.csr_array),
        ("spmatrix", scipy.sparse.csr_matrix),
    ):
        with sklearn.config_context(sparse_interface=interface):
            results = [prep.transform(data) for data in (PEOPLE, pd.DataFrame(PEOPLE))]
            assert set(map(type, [*results, prep.transform_one(PEOPLE[0])])) == {expected_type}


@pytest.mark.parametrize("container", CONTAINERS)
def test_columns_that_pass_through_are_writable(container):
    data = CONTAINERS[container]([{"x": 1, "kept": 5.0}, {"x": 3, "kept": 6.0}])
    frame = sk.ZScore("x").set_output(transform="pandas").fit_transform(data)
    frame.iloc[0] = 0
    assert frame["kept"].tolist() == [0, 6]
    assert sk.ZScore("x").fit_transform({"x": [1], "kept": pa.array([5])})["kept"].flags.writeable


def test_a_unique_key_per_record_uses_bounded_memory():
    records = [{f"note{n}": n, "x": n % 2} for n in range(30_000)]
    tracemalloc.start()
    result = sk.ScaleTo01("x").fit_transform(records)
    rows, peak = result.to_list(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 2**20
    assert rows == records
    assert result[[5, 7]].to_list() == [records[5], result[7]]
    assert np.flatnonzero(result["note9"] == 9).tolist() == [9]
    with pytest.raises(InputError, match="30,000 keys that few of the 30,000 records have"):
        sk.ScaleTo01().fit(records)


@pytest.mark.parametrize("n_rows", [1, 500])
def test_a_matrix_preserves_fractions_in_columns_fitted_on_integers(n_rows):
    prep = MLTransform([sk.FillMissing(strategy="constant")], output="dense").fit(
        {"x": [1], "y": [2]}
    )
    assert prep.transform([{"x": 0.7, "y": 1e20}] * n_rows).tolist() == [[0.7, 1e20]] * n_rows
