"""Compatibility of the estimators with scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import clone, config_context
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils import estimator_checks, estimator_html_repr

from skmltransform import MinMax, MLTransform, Records, ScaleTo01, Vocabulary, ZScore
from tests.catalog import ALL_TRANSFORMS
from tests.helpers import CONTAINERS, to_rows

# The checks pass numeric arrays, which these transforms accept only with these parameters.
NUMERIC_INPUT_PARAMS = {
    "Tokenize": {"columns": None},
    "DateParts": {"unit": "s"},
    "Derive": {"formulas": {"r": "col(0) + 1"}},
    "Cross": {"columns": [0, 1]},
}
ESTIMATORS = [
    *(
        clone(e.transform).set_params(**NUMERIC_INPUT_PARAMS.get(type(e.transform).__name__, {}))
        for e in ALL_TRANSFORMS
    ),
    MLTransform([ZScore()]),
]
RECORDS = [{"age": 20, "city": "Oslo", "n": 1}, {"age": 40, "city": "Lima", "n": 2}]


OUTPUT_COMPARISON_CHECKS = [
    "check_estimators_pickle",
    "check_fit_idempotent",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_pipeline_consistency",
    "check_transformer_data_not_an_array",
    "check_transformer_general",
]


def get_expected_failures(estimator):
    name = type(estimator).__name__
    if name in ("DateParts", "ToNumber"):
        return {"check_dtype_object": "A dict cell raises a different message, or no error."}
    if name in ("NormalizeText", "Cross"):
        reasons = dict.fromkeys(
            OUTPUT_COMPARISON_CHECKS, "The check compares numbers, but the output is text."
        )
        return reasons | (
            {"check_fit2d_1feature": "Cross requires two columns."} if name == "Cross" else {}
        )
    if name not in ("Tokenize", "CharNGrams", "NGrams", "BagOfWords", "TFIDF", "Pad"):
        return {}
    reasons = dict.fromkeys(
        OUTPUT_COMPARISON_CHECKS, "The check compares numeric arrays, but the output has lists."
    )
    if name == "TFIDF":
        reasons["check_positive_only_tag_during_fit"] = (
            "Negative ids are missing values, so the input is empty."
        )
    return reasons


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failures)
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_no_tag_skips_the_checks(estimator):
    assert len(list(estimator_checks.estimator_checks_generator(estimator))) >= 40


@pytest.mark.parametrize("estimator", [ZScore(), Vocabulary(), MLTransform([ZScore()])], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
def test_feature_name_check(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(7, 3), (150_000, 3), (300, 1100)])
@pytest.mark.parametrize(
    ("scaler_class", "reference_class"),
    [(ZScore, StandardScaler), (ScaleTo01, MinMaxScaler)],
    ids=["z", "01"],
)
def test_scalers_agree_with_scikit_learn(scaler_class, reference_class, shape, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(50, 9, shape), order=order)
    X[:, 1], X[::3, 0] = 3.0, np.nan
    scaler = scaler_class(dtype=np.float64)
    result = scaler.fit_transform(X)
    np.testing.assert_allclose(result, reference_class().fit_transform(X), atol=1e-9)
    np.testing.assert_allclose(scaler.fit_transform(pd.DataFrame(X)), result, atol=1e-12)
    np.testing.assert_allclose(scaler.inverse_transform(result), X)


def test_get_params_and_set_params_address_steps_by_name():
    prep = MLTransform([ZScore("a"), ZScore("b"), Vocabulary(name="words"), ("m", MinMax())])
    assert {"zscore-1__columns", "zscore-2", "words__top_k", "m__clip"} <= prep.get_params().keys()
    prep.set_params(**{"zscore-1": ScaleTo01("a"), "zscore-1__clip": True, "m": "passthrough"})
    prep = clone(prep).fit({"a": [1, 3], "b": [1, 3]})
    assert list(prep.named_transforms_) == ["zscore-1", "zscore-2", "words"]
    assert prep.transform({"a": [9], "b": [9]}).to_list() == [{"a": 1.0, "b": 7.0}]


def test_fitted_steps_are_clones_usable_standalone():
    steps = [MinMax(["x"], 0, 10), ZScore(["x"])]
    prep = MLTransform(steps).with_transform(Vocabulary()).fit({"x": [1, 3]})
    assert len(steps) == 2
    with pytest.raises(NotFittedError):
        steps[0].transform({"x": [1]})
    assert prep.named_transforms_.minmax.data_max_ == {"x": 3}
    assert prep.named_transforms_.zscore.transform({"x": [15]}).to_list() == [{"x": 2.0}]


def test_changing_a_parameter_does_not_change_a_fit():
    scaler = MinMax(["x"], 0, 10).fit({"x": [0, 1]}).set_params(max_value=5)
    assert scaler.transform({"x": [1]}).to_list() == [{"x": 10.0}]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("output", "frame_class"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)]
)
def test_set_output(container, output, frame_class):
    data = CONTAINERS[container](RECORDS)
    prep = MLTransform([ZScore(["age"], suffix="_z")])
    expected = [{**RECORDS[0], "age_z": -1}, {**RECORDS[1], "age_z": 1}]
    result = clone(clone(prep).set_output(transform=output)).fit_transform(data)
    with config_context(transform_output=output):
        assert isinstance(prep.fit_transform(data), frame_class)
    assert isinstance(result, frame_class)
    assert to_rows(result) == expected
    assert list(result.columns) == prep.get_feature_names_out().tolist()


def test_set_output_names_the_columns_of_an_array():
    scaler = ZScore([1], suffix="_z").set_output(transform="pandas")
    result = scaler.fit_transform(np.array([[5, 1], [6, 3]]))
    assert result.to_dict("list") == {"x0": [5, 6], "x1": [1, 3], "x1_z": [-1, 1]}


def test_inside_a_column_transformer():
    column_transformer = ColumnTransformer([("z", ZScore(), ["age"]), ("v", Vocabulary(), ["n"])])
    assert column_transformer.fit_transform(pd.DataFrame(RECORDS)).tolist() == [[-1, 1], [1, 0]]
    assert column_transformer.get_feature_names_out().tolist() == ["z__age", "v__n"]


@pytest.mark.parametrize("container", ["records", "Records", "pandas", "polars"])
def test_cross_validation_splits_each_container(container):
    records = [{"x": 1000 * (i % 2) + i, "c": "ab"[i % 2]} for i in range(20)]
    model = make_pipeline(MLTransform([ZScore(), Vocabulary()]), LogisticRegression())
    scores = cross_val_score(model, CONTAINERS[container](records), np.arange(20) % 2)
    assert scores.tolist() == [1] * 5


def test_the_next_step_gets_columns_in_fit_order():
    prep = MLTransform([ZScore(["age"]), Vocabulary()]).fit(RECORDS)
    shuffled = [{"extra": "!", "n": 5, "city": "Oslo", "age": 50}]
    assert isinstance(prep.transform(shuffled), Records)
    assert np.asarray(prep.transform(shuffled)).tolist() == [[2, 0, 5]]
    assert list(prep.transform(pd.DataFrame(shuffled))) == ["age", "city", "n", "extra"]


@pytest.mark.parametrize("fitted", [False, True])
def test_diagram_shows_steps_and_keeps_names_as_text(fitted):
    name = "<img src=x>"
    prep = MLTransform([(name, ZScore([name])), Vocabulary(["c"])])
    html = estimator_html_repr(prep.fit({name: [1, 2], "c": [name, "b"]}) if fitted else prep)
    assert "ZScore(" in html and "Vocabulary(" in html
    assert "&lt;img src=x&gt;" in html
    assert name not in html


def test_summary():
    summary = MLTransform([ZScore(["age"]), Vocabulary()]).fit(RECORDS).summary()
    assert summary["column"].tolist() == ["age", "city"]
    assert summary.loc[0, ["step", "mean", "scale"]].tolist() == ["zscore", 30, 10]
    assert summary.loc[1, ["vocabulary_size", "vocabulary"]].tolist() == [2, ["Oslo", "Lima"]]
