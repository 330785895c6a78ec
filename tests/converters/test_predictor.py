"""A predictor matches its pipeline, or the conversion raises."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble as en
from sklearn import linear_model as lm
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier, XGBRegressor

import skmltransform as sk
from skmltransform import AutoEncode, InputError, MLTransform, Predictor
from tests.helpers import run_python

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": np.where(RNG.random(600) < 0.1, np.nan, RNG.normal(size=600)),
        "seconds": 1.7e9 + RNG.uniform(0, 200, 600),  # float32 spacing is 128 here
        "city": RNG.choice(list("abcdef"), 600),
    }
)
SIGNAL = FRAME.x.fillna(2) + (FRAME.seconds - 1.7e9) / 50 + 2 * FRAME.city.isin(list("ace"))
VALUES = np.exp(SIGNAL.to_numpy() / 3)
BINARY_LABELS, MULTICLASS_LABELS = VALUES > 3, np.digitize(VALUES, [2, 4])
TEST_FRAME = FRAME[400:].copy()
TEST_FRAME.iloc[:10, 1], TEST_FRAME.iloc[10:20, 2], TEST_FRAME.iloc[20:30, 2] = np.nan, None, "new"
RAW = MLTransform([sk.Vocabulary("city")], output="dense", one_hot=False)
SCALED = MLTransform([sk.FillMissing(), sk.ZScore(), sk.Vocabulary()], output="dense")
SPARSE = clone(SCALED).set_params(output="sparse")
TREE_PARAMS = {"n_estimators": 10, "n_jobs": 1}
LIGHTGBM_PARAMS = TREE_PARAMS | {"verbose": -1}


def fit_pipeline(*steps, y=BINARY_LABELS):
    return make_pipeline(*map(clone, steps)).fit(FRAME[:400], y[:400])


def create_predictor(pipeline):
    return Predictor.from_pipeline(pipeline, FRAME[:50])


def assert_matches_pipeline(pipeline, directory):
    create_predictor(pipeline).save(directory)
    predictor, records = Predictor.load(directory), TEST_FRAME.to_dict("records")
    expected, record_predictions = (
        pipeline.predict(TEST_FRAME),
        list(map(predictor.predict_one, records)),
    )
    if not hasattr(pipeline, "classes_"):
        for actual in predictor.predict(TEST_FRAME), record_predictions:
            np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max())
        return
    np.testing.assert_array_equal(predictor.predict(TEST_FRAME), expected, strict=True)
    assert list(map(repr, record_predictions)) == list(map(repr, expected.tolist()))
    if hasattr(pipeline, "predict_proba"):
        expected = pipeline.predict_proba(TEST_FRAME)
        np.testing.assert_allclose(predictor.predict_proba(TEST_FRAME), expected, atol=1e-5)
        by_class = dict(zip(pipeline.classes_, expected[0], strict=True))
        assert predictor.predict_proba_one(records[0]) == pytest.approx(by_class, abs=1e-5)


@pytest.mark.parametrize("y", [BINARY_LABELS, MULTICLASS_LABELS], ids=["two", "three"])
@pytest.mark.parametrize(
    "steps",
    [
        (SCALED, lm.LogisticRegression()),
        (SCALED, lm.SGDClassifier("log_loss", alpha=0.01, random_state=0)),
        (SCALED, LinearSVC()),
        (SCALED, pre.StandardScaler(), PCA(3), lm.LogisticRegression()),
        (SPARSE, pre.MaxAbsScaler(), lm.LogisticRegression()),
        (SPARSE, TruncatedSVD(3), pre.StandardScaler(), lm.LogisticRegression()),
        (SPARSE, XGBClassifier(**TREE_PARAMS)),
        (SPARSE, LGBMClassifier(zero_as_missing=True, **LIGHTGBM_PARAMS)),
        (RAW, en.RandomForestClassifier(random_state=0, **TREE_PARAMS)),  # skl2onnx mishandles NaN
        (RAW, en.HistGradientBoostingClassifier(max_iter=10)),
        (RAW, LGBMClassifier(**LIGHTGBM_PARAMS)),
        (RAW, XGBClassifier(**TREE_PARAMS)),
        (sk.Vocabulary("city"), LGBMClassifier(**LIGHTGBM_PARAMS)),
        (clone(SCALED).set_output(transform="pandas"), lm.LogisticRegression()),
        (clone(SCALED).set_params(output="auto"), lm.LogisticRegression()),
        (AutoEncode(), lm.LogisticRegression()),
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_classifiers(steps, y, tmp_path):
    assert_matches_pipeline(fit_pipeline(*steps, y=y), tmp_path)


@pytest.mark.parametrize(
    "steps",
    [
        (SPARSE, lm.Ridge()),
        (SCALED, lm.PoissonRegressor()),
        (SCALED, en.GradientBoostingRegressor(n_estimators=5)),
        (RAW, en.ExtraTreesRegressor(random_state=0, **TREE_PARAMS)),
        (RAW, en.HistGradientBoostingRegressor(loss="poisson", max_iter=10)),
        (RAW, LGBMRegressor(**LIGHTGBM_PARAMS)),
        (RAW, XGBRegressor(objective="reg:gamma", **TREE_PARAMS)),
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_regressors(steps, tmp_path):
    assert_matches_pipeline(fit_pipeline(*steps, y=VALUES), tmp_path)


@pytest.mark.parametrize("dtype", [str, object])
def test_a_search_with_text_labels(dtype, tmp_path):
    search = GridSearchCV(make_pipeline(SCALED, lm.LogisticRegression()), {}, cv=2)
    assert_matches_pipeline(
        search.fit(FRAME, np.array(["no", "ja", "猫"], dtype)[MULTICLASS_LABELS]), tmp_path
    )


def test_categorical_hist_gradient_boosting_is_rejected():
    pipeline = fit_pipeline(
        RAW, en.HistGradientBoostingClassifier(categorical_features=[2], max_iter=20)
    )
    with pytest.raises(
        ValueError, match=r"'histgradientboostingclassifier'.*differs by 0\.\d.*Use a"
    ):
        create_predictor(pipeline)


def test_the_error_names_an_intermediate_step():
    with pytest.raises(ValueError, match="'functiontransformer'.*no ONNX form"):
        create_predictor(
            fit_pipeline(SCALED, pre.FunctionTransformer(np.tanh), lm.LogisticRegression())
        )
    with pytest.raises(ValueError, match="'normalizer'.*dense"):
        create_predictor(fit_pipeline(SPARSE, pre.Normalizer(), lm.LogisticRegression()))
    with pytest.raises(TypeError, match="starts with an MLTransform"):
        create_predictor(make_pipeline(pre.StandardScaler(), lm.Ridge()))


def test_a_mismatch_on_a_missing_path_is_detected():
    records = [{"user": {"age": float(n)}} for n in range(20)]
    prep = MLTransform([sk.ZScore("user.age")], output="dense", remainder="drop")
    pipeline = make_pipeline(prep, en.RandomForestRegressor(2)).fit(records, range(20))
    predict = pipeline[-1].predict
    pipeline[-1].predict = lambda X: predict(X) + np.isnan(X[:, 0])
    with pytest.raises(ValueError, match="differs by 1 on the sample with 'user.age' missing"):
        Predictor.from_pipeline(pipeline, records)


class CustomThresholdForest(en.RandomForestClassifier):
    def predict(self, X):
        return (self.predict_proba(X)[:, 1] > 0.5001).astype(int)


NEAR_ONE_HALF = FixedThresholdClassifier(lm.LogisticRegression(), threshold=0.5001)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (NEAR_ONE_HALF, "FixedThresholdClassifier: its threshold"),
        (
            TunedThresholdClassifierCV(lm.LogisticRegression(), cv=2),
            "TunedThresholdClassifierCV: its threshold",
        ),
        (GridSearchCV(NEAR_ONE_HALF, {}, cv=2), "FixedThresholdClassifier: its threshold"),
        (CustomThresholdForest(3), "CustomThresholdForest defines its own predict"),
    ],
)
def test_a_decision_rule_is_rejected_even_if_the_sample_matches(model, reason):
    with pytest.raises(ValueError, match=reason):
        create_predictor(fit_pipeline(SCALED, model, y=BINARY_LABELS))


def test_a_decision_rule_around_the_pipeline_is_rejected():
    class CustomThresholdPipeline(Pipeline):
        predict = CustomThresholdForest.predict

    pipeline = fit_pipeline(SCALED, lm.LogisticRegression(), y=BINARY_LABELS)
    with pytest.raises(ValueError, match="CustomThresholdPipeline defines its own predict"):
        create_predictor(CustomThresholdPipeline(pipeline.steps))
    with pytest.raises(ValueError, match="its threshold would be lost"):
        create_predictor(FixedThresholdClassifier(pipeline).fit(FRAME, BINARY_LABELS))


@pytest.mark.parametrize("output", ["dense", "sparse"])
@pytest.mark.parametrize("value", [None, np.inf])
def test_non_finite_features_raise_as_in_the_pipeline(output, value):
    prep = MLTransform([sk.ZScore("seconds")], output=output, remainder="drop")
    predictor = create_predictor(fit_pipeline(prep, lm.LogisticRegression()))
    with pytest.raises(InputError, match="does not accept"):
        predictor.predict_one({"seconds": value})
    with pytest.raises(InputError, match="row 1"):
        predictor.predict([{"seconds": 1}, {"seconds": value}])


def test_a_linear_model_keeps_a_sparse_matrix_sparse(monkeypatch):
    pipeline = fit_pipeline(SPARSE, lm.LogisticRegression())
    predictor = create_predictor(pipeline)
    monkeypatch.setattr(scipy.sparse.csr_matrix, "toarray", None)
    assert predictor.predict_one(TEST_FRAME.iloc[0].to_dict()) == pipeline.predict(TEST_FRAME)[0]
    assert (predictor.predict(TEST_FRAME) == pipeline.predict(TEST_FRAME)).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_a_fork():
    pipeline, large_frame = (
        fit_pipeline(RAW, en.RandomForestRegressor(3), y=VALUES),
        pd.concat([TEST_FRAME] * 100),
    )
    predictor, expected = create_predictor(pipeline), pipeline.predict(large_frame)
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(predictor.predict_one, TEST_FRAME.to_dict("records")))
    assert np.allclose(actual, expected[: len(TEST_FRAME)])
    assert np.allclose(predictor.predict(large_frame), expected)
    if (pid := os.fork()) == 0:
        try:
            os._exit(not np.allclose(predictor.predict(large_frame), expected))
        finally:
            os._exit(2)
    assert os.waitpid(pid, 0)[1] == 0


def test_loading_imports_only_the_runtime(tmp_path):
    create_predictor(fit_pipeline(RAW, XGBClassifier(**TREE_PARAMS))).save(tmp_path)
    assert os.listdir(tmp_path) == ["predictor.joblib"]
    report = "print([m for m in sys.modules if '.' not in m and ('onnx' in m or 'xgb' in m)])"
    script = f"import sys, skmltransform as sk; {report}; sk.Predictor.load(sys.argv[1]); {report}"
    assert run_python("-c", script, tmp_path) == "[]\n['onnxruntime']\n"


@pytest.mark.parametrize(
    ("steps", "y"),
    [
        ((SPARSE, lm.LogisticRegression()), np.array(["no", "yes", "maybe"])[MULTICLASS_LABELS]),
        ((SCALED, PCA(3), lm.Ridge()), VALUES),
        ((RAW, en.HistGradientBoostingClassifier(max_iter=10)), BINARY_LABELS),
        ((RAW, LGBMRegressor(**LIGHTGBM_PARAMS)), VALUES),
    ],
)
def test_the_onnx_export_matches_the_pipeline(steps, y):
    pipeline = fit_pipeline(*steps, y=y)
    model = create_predictor(pipeline).to_onnx()
    onnx.checker.check_model(model, full_check=True)
    feed = {name: TEST_FRAME[name].to_numpy(float) for name in ("x", "seconds")}
    feed["city"] = TEST_FRAME["city"].fillna("").to_numpy(object)
    labels, *probabilities = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    if probabilities:
        assert labels.tolist() == pipeline.predict(TEST_FRAME).tolist()
        np.testing.assert_allclose(probabilities[0], pipeline.predict_proba(TEST_FRAME), atol=1e-5)
    else:
        np.testing.assert_allclose(labels, pipeline.predict(TEST_FRAME), atol=1e-5 * VALUES.max())


def test_saturated_probabilities_keep_the_pipelines_label(tmp_path):
    pipeline = fit_pipeline(
        SCALED, lm.SGDClassifier("log_loss", random_state=0), y=MULTICLASS_LABELS
    )
    pipeline[-1].intercept_ += 100
    assert len(set(pipeline.predict(TEST_FRAME))) == 3
    assert_matches_pipeline(pipeline, tmp_path)


def test_gradient_boosting_accepts_a_float64_matrix(tmp_path):
    prep = MLTransform([sk.FillMissing(), sk.Vocabulary()], output="dense")
    assert_matches_pipeline(
        fit_pipeline(prep, en.GradientBoostingRegressor(n_estimators=5), y=VALUES), tmp_path
    )


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(early_stopping_rounds=2),
        LGBMRegressor(early_stopping_rounds=2, **LIGHTGBM_PARAMS),
    ],
)
def test_trees_after_early_stopping_are_excluded(model, tmp_path):
    prep = clone(RAW).fit(FRAME)
    X = prep.transform(FRAME)
    if isinstance(model, LGBMRegressor):
        validation = {"eval_X": X, "eval_y": VALUES[::-1]}
    else:
        validation = {"eval_set": [(X, VALUES[::-1])]}
    pipeline = make_pipeline(prep, clone(model).fit(X, VALUES, **validation))
    assert_matches_pipeline(pipeline, tmp_path)


@pytest.mark.filterwarnings("ignore:.*probability.*:FutureWarning")
@pytest.mark.parametrize(
    ("steps", "y", "reason"),
    [
        ((SPARSE, XGBRegressor(missing=-1, **TREE_PARAMS)), VALUES, "`missing` must be"),
        ((SCALED, SVC(probability=True)), BINARY_LABELS, "most probable class"),
        (
            (SCALED, lm.RidgeClassifier()),
            np.column_stack([BINARY_LABELS, MULTICLASS_LABELS > 0]),
            "several labels",
        ),
        ((sk.FillMissing(), AutoEncode(), lm.Ridge()), VALUES, "in one MLTransform"),
    ],
)
def test_mismatches_that_a_sample_can_miss_are_rejected(steps, y, reason):
    with pytest.raises(ValueError, match=reason):
        create_predictor(fit_pipeline(*steps, y=y))
