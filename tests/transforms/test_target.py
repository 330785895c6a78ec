"""`TargetEncode`, compared with scikit-learn."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests.helpers import assert_close

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"c": RNG.choice(["a", "b", "c", "d", None], 300), "d": RNG.choice(list("pq"), 300)}
)
X.loc[0, "c"] = "once"
X_TEST = pd.DataFrame({"c": ["a", "once", None, "new"], "d": ["p", "q", None, "new"]})
LABELS = {
    "two": RNG.choice(["no", "yes"], 300),
    "bools": RNG.random(300) < 0.3,
    "several": RNG.choice([2, 10, 30], 300),
    "number": RNG.normal(1e6, 1, 300),
}


@pytest.mark.parametrize("smooth", ["auto", 0, 7.5])
@pytest.mark.parametrize("label", LABELS)
def test_transform_equals_scikit_learns(label, smooth, tmp_path):
    reference = TargetEncoder(smooth=smooth).fit(X, LABELS[label])
    expected, labelled = reference.transform(X_TEST), X.assign(y=LABELS[label])
    by_name = MLTransform([sk.TargetEncode(None, "y", smooth, dtype=np.float64)], output="dense")
    MLTransform([sk.TargetEncode(smooth=smooth, dtype=np.float64)], output="dense").fit(
        X, LABELS[label]
    ).save(tmp_path)
    for fit in [
        lambda: MLTransform.load(tmp_path),
        lambda: by_name.fit_batches([labelled[:1], labelled[1:90], labelled[90:]]),
        lambda: by_name.fit(dd.from_pandas(labelled, npartitions=3)),
    ]:
        fitted = fit()
        np.testing.assert_allclose(fitted.transform(X_TEST), expected, rtol=1e-14, atol=1e-9)
        assert fitted.get_feature_names_out().tolist() == reference.get_feature_names_out().tolist()
        rows = np.vstack([fitted.transform_one(record) for record in X_TEST.to_dict("records")])
        np.testing.assert_array_equal(rows, fitted.transform(X_TEST))


def test_fit_transform_does_not_leak_the_label():
    pairs, y = {"c": [f"c{n // 2}" for n in range(4000)]}, RNG.random(4000) < 0.5
    step = sk.TargetEncode()
    assert roc_auc_score(y, step.fit_transform(pairs, y)["c"]) == pytest.approx(0.5, abs=0.03)
    assert roc_auc_score(y, step.transform(pairs)["c"]) > 0.85
    steps = [
        sk.TargetEncode(),
        sk.Bucketize("c", 9, suffix="_b"),
        sk.Vocabulary("c_b"),
        sk.ZScore(),
    ]
    prep = MLTransform(steps, output="dense")
    for column in prep.fit_transform(pairs, y).T:
        assert roc_auc_score(y, column) == pytest.approx(0.5, abs=0.04)
    assert prep.transform(pairs)[:, 0].std() == pytest.approx(
        1
    )  # later steps are fitted on the encodings of all rows
    model = make_pipeline(MLTransform([sk.TargetEncode()], output="dense"), LogisticRegression())
    assert abs(model.fit(sk.Records(pairs), y)[-1].coef_.item()) < 0.3


def test_one_fold_per_row_equals_leave_one_out():
    cells, y = ["a", "a", "a", "b", "b"], np.array([0.5, 1.5, 4.5, 7, 9])
    result = sk.TargetEncode(smooth=0, cv=5).fit_transform({"x": cells}, y)["x"]
    assert result.tolist() == [3, 2.5, 1, 9, 7]


def test_list_items_are_encoded_individually():
    records = [{"x": ["a", "b"], "y": 1.5}, {"x": ["a"], "y": 0.5}, {"x": None, "y": 4}]
    prep = MLTransform([sk.ZScore(), sk.TargetEncode("x", "y", 0)], remainder="drop").fit(records)
    assert prep.transform_one({"x": ["b", "a", "new"]}) == {"x": [1.5, 1, 2]}
    assert len(prep.fit_transform(records)[0]["x"]) == 2


def test_invalid_targets_and_target_leakage_are_rejected():
    with pytest.raises(InputError, match="requires y"):
        sk.TargetEncode().fit(X)
    with pytest.raises(InputError, match=r"'y' lacks one \(row 1"):
        sk.TargetEncode().fit(X[:2], [1, None])
    with pytest.raises(InputError, match="2 rows, but y has 3"):
        sk.TargetEncode().fit(X[:2], [1, 0, 1])
    with pytest.raises(ValueError, match="would leak"):
        sk.TargetEncode("c", "d").fit_transform(dd.from_pandas(X, npartitions=2))


@pytest.mark.parametrize("labels", [[0.5, 1.25, 7.0, 2.0], [10, 9, 10, 10], [1, 2, 3, 3]])
def test_a_label_of_decimal_text_is_a_number(labels):
    shops, texts = ["a", "a", "b", "b"], [f" {float(label)}" for label in labels]
    expected = sk.TargetEncode("shop").fit({"shop": shops}, labels).transform({"shop": shops})
    batches = [{"shop": shops[:1], "y": texts[:1]}, {"shop": shops[1:], "y": texts[1:]}]
    for fitted in (
        sk.TargetEncode("shop").fit({"shop": shops}, texts),
        sk.TargetEncode("shop", "y").fit_batches(batches),
    ):
        assert_close(fitted.transform({"shop": shops}).to_list(), expected.to_list())


@pytest.mark.parametrize("labels", [["1.5", "N/A"], ["yes", " "]])
def test_a_blank_label_is_rejected(labels):
    with pytest.raises(sk.InputError, match="one label for each row.*(row 1|'N/A')"):
        sk.TargetEncode().fit({"shop": ["a", "b"]}, labels)


def test_a_non_numeric_label_in_a_later_batch_makes_the_target_categorical():
    batches = [{"shop": ["a", "b"], "y": ["1.0", "2"]}, {"shop": ["a"], "y": ["3+"]}]
    names = sk.TargetEncode("shop", "y").fit_batches(batches).get_feature_names_out()
    assert list(names) == ["y", "shop_1.0", "shop_2", "shop_3+"]


def test_a_placeholder_label_is_classified_over_all_batches():
    def fit_feature_names(*label_batches):
        batches = [{"shop": ["a", "b"], "y": labels} for labels in label_batches]
        return list(sk.TargetEncode("shop", "y").fit_batches(batches).get_feature_names_out())

    assert fit_feature_names(["1", "NA"], ["x", "x"]) == ["y", "shop_1", "shop_NA", "shop_x"]
    with pytest.raises(sk.InputError, match="'NA' among numbers"):
        fit_feature_names(["1", "2"], ["NA", "NA"])
