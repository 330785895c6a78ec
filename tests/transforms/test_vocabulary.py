"""Vocabulary's shared, reserved, categorical and pruned ids."""

import dask.dataframe as dd
import farmhash
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import skmltransform as sk
from skmltransform import InputError, MLTransform, Vocabulary

VISITS = {"seen": [["a", "b"], ["a"], None], "item": ["c", "c", "c"]}


def test_shared_counts_all_columns_even_if_one_needs_a_second_pass():
    assert Vocabulary(shared=True).fit(VISITS).vocabulary_ == dict.fromkeys(VISITS, list("cab"))
    prep = MLTransform([sk.FillMissing("seen", "most_frequent"), Vocabulary(shared=True)])
    learned = prep.fit(VISITS).named_transforms_.vocabulary.vocabulary_
    assert learned == dict.fromkeys(VISITS, list("cab"))


def test_reserved_ids():
    steps = [Vocabulary(shared=True, reserve_ids=True), sk.Pad("seen", 3)]
    prep = MLTransform(steps, output="dense", one_hot=False).fit(VISITS)
    test_data = [{"seen": ["b", "new"], "item": None}, {"seen": None, "item": "c"}]
    for repeat_count in 1, 200:
        assert (
            prep.transform(test_data * repeat_count).tolist()
            == [[4, 1, 0, 0], [0, 0, 0, 2]] * repeat_count
        )
    fitted = Vocabulary(reserve_ids=True).fit({"x": ["a"]})
    assert list(fitted.inverse_transform({"x": [0, 1, 2, 3]})["x"]) == [None, None, "a", None]


def test_buckets_follow_reserved_ids():
    prep = MLTransform([Vocabulary(reserve_ids=True, num_oov_buckets=2)], output="dense")
    names = prep.fit({"x": ["a"]}).get_feature_names_out()
    assert list(names) == ["x_#missing", "x_#unknown", "x_a", "x_#3", "x_#4"]
    ids = prep.transform({"x": [None, "a", "z"]}).argmax(1)
    assert list(ids) == [0, 2, 3 + farmhash.Fingerprint64("z") % 2]


def test_each_container_gets_the_fitted_categories():
    fitted, test_data = (
        Vocabulary(as_category=True).fit({"x": list("aab")}),
        {"x": ["b", "?", None]},
    )
    expected = pd.Series(pd.Categorical(["b", None, None], ["a", "b"]), name="x")
    dask_frame = dd.from_pandas(pd.DataFrame(test_data), 2)
    frames = fitted.transform(pd.DataFrame(test_data)), fitted.transform(test_data).to_pandas()
    for frame in *frames, fitted.transform(dask_frame).compute(scheduler="sync"):
        pd.testing.assert_series_equal(frame["x"], expected)
    assert fitted.transform(pl.DataFrame(test_data))["x"].dtype == pl.Enum(["a", "b"])
    assert fitted.transform(pa.table(test_data))["x"].chunk(0).dictionary.to_pylist() == ["a", "b"]
    assert [fitted.transform_one({"x": x})["x"] for x in test_data["x"]] == ["b", None, None]
    assert fitted.inverse_transform(fitted.transform(test_data)).to_list()[0] == {"x": "b"}
    assert np.asarray(fitted.transform(test_data), float).tolist() == [[1], [-1], [-1]]
    matrix = MLTransform([fitted], output="dense").fit({"x": list("aab")}).transform(test_data)
    assert matrix.tolist() == [[0, 1], [0, 0], [0, 0]]
    fitted.set_output(transform="pandas")
    pd.testing.assert_series_equal(
        fitted.transform([{"x": x} for x in test_data["x"]])["x"], expected
    )


@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMRegressor(n_estimators=1, learning_rate=1, num_leaves=2, verbose=-1, n_jobs=1),
        xgboost.XGBRegressor(
            n_estimators=1,
            learning_rate=1,
            max_depth=1,
            enable_categorical=True,
            max_cat_to_onehot=1,  # by default, a split takes only one category
            n_jobs=1,
        ),
        HistGradientBoostingRegressor(max_iter=1, learning_rate=1, max_leaf_nodes=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_boosters_accept_categorical_output(model, container):
    if container == "polars" and isinstance(model, lightgbm.LGBMRegressor):
        pytest.skip("LightGBM 4.7 aborts on any Polars Enum or Categorical")
    # A single split separates even ids from odd ids only if the ids are categorical.
    x, y = list("abcdef") * 200, [0, 1] * 600
    prep = MLTransform([Vocabulary(as_category=True)]).set_output(transform=container)
    pipeline = make_pipeline(prep, model).fit({"x": x}, y)
    predicted = pipeline.predict({"x": x})
    np.testing.assert_allclose(predicted, y, atol=0.05)
    assert list(pipeline.predict({"x": ["new", "d", "a"]})[1:]) == list(predicted[[3, 0]])


@pytest.mark.parametrize("limits", [{"min_df": 3}, {"max_df": 0.3}, {"min_df": 0.1, "max_df": 9}])
def test_document_frequencies_give_tfidfvectorizers_weights(limits):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.geometric(0.15, rng.integers(9))) for _ in range(40)]
    reference = TfidfVectorizer(**limits).fit(texts)
    steps = [sk.Tokenize("x"), Vocabulary(**limits), sk.TFIDF(norm="l2")]
    prep = MLTransform(steps, output="dense").fit_batches([{"x": texts[:7]}, {"x": texts[7:]}])
    order = [reference.vocabulary_[name[2:]] for name in prep.get_feature_names_out()]
    assert len(order) == len(reference.vocabulary_)
    expected = reference.transform(texts).toarray()[:, order]
    np.testing.assert_allclose(prep.transform({"x": texts}), expected, atol=1e-6)


def test_invalid_options_are_rejected():
    with pytest.raises(InputError, match="Lower min_df"):
        Vocabulary(min_df=9).fit(VISITS)
    for options in (
        {"min_df": 1.5},
        {"max_df": 0},
        {"as_category": True, "num_oov_buckets": 1},
        {"reserve_ids": True, "default_value": 0},
    ):
        with pytest.raises(ValueError, match="parameter of Vocabulary"):
            Vocabulary(**options).fit(VISITS)


@pytest.mark.parametrize("step", [sk.Vocabulary("zip"), sk.HashStrings("zip", 1000)])
@pytest.mark.parametrize("repeat_count", [1, 100])
def test_zero_padded_text_matches_a_code_fitted_as_an_integer(step, repeat_count):
    fitted = sk.MLTransform([step], output="dense", one_hot=False).fit({"zip": [2134, 0, 10001]})
    expected = fitted.transform({"zip": [2134, 0, 10001, None] * repeat_count}).tolist()
    for codes in ["02134", "000", "10001", None], ["02134", 0, 10001, None]:
        assert fitted.transform({"zip": codes * repeat_count}).tolist() == expected
        assert fitted.transform([{"zip": x} for x in codes] * repeat_count).tolist() == expected


def test_scaled_weights_equal_max_abs_scalers():
    cells = [{"a": -4.0, "b": 1.0, "zero": 0.0}, {"a": 2.0}, {"b": 500.0}]
    expected = MaxAbsScaler().fit_transform(DictVectorizer(sparse=False).fit_transform(cells))
    prep = MLTransform([Vocabulary("x", scale_weights=True)], output="dense")
    prep.fit_batches([{"x": [cell]} for cell in cells])
    order = np.argsort(prep.get_feature_names_out())
    np.testing.assert_allclose(prep.transform({"x": cells})[:, order], expected)
    assert prep.transform_one({"x": {"a": -40, "new": 3}})[0, order].tolist() == [-1, 0, 0]


@pytest.mark.parametrize(
    "steps",
    [
        [sk.Pad("x", 3), Vocabulary("x")],
        [sk.Pad("x", 3, -1), sk.HashStrings("x", 9)],
        [sk.Pad("x", 3), sk.DeduplicateTensorPerRow(), sk.TargetEncode("x")],
        [sk.Pad("x", 3), sk.FillMissing("x"), Vocabulary("x")],
        [sk.Pad("x", 3), sk.ZScore("x"), Vocabulary("x")],
        [Vocabulary("x", reserve_ids=True), sk.Pad("x", 3), sk.TFIDF("x")],
        [Vocabulary("x"), sk.Pad("x", 3, 0)],
        [Vocabulary("x"), sk.Pad("x", 3, 2)],
    ],
    ids=str,
)
def test_padding_that_collides_with_a_token_is_rejected(steps):
    with pytest.raises(sk.InputError, match="was padded|uses that id"):
        MLTransform(steps).fit({"x": [[0, 5], [7]]}, [0, 1])


@pytest.mark.parametrize(
    "steps",
    [
        [sk.Pad("x", 2, np.nan), Vocabulary("x", reserve_ids=True)],
        [Vocabulary("x", reserve_ids=True), sk.Pad("x", 2, 0)],
    ],
    ids=str,
)
def test_padding_with_a_missing_value_is_not_a_token(steps):
    assert MLTransform(steps).fit({"x": [[0]]}).transform_one({"x": [0]}) == {"x": [2, 0]}
