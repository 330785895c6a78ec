"""Columns, keys and batches that have no value."""

import numpy as np
import pandas as pd
import pytest

import skmltransform as sk
from skmltransform import MLTransform


@pytest.mark.parametrize(
    ("steps", "dtype"),
    [
        ([sk.ZScore(by="g")], float),
        ([sk.ZScore(["x", "empty"], by="g", suffix="_z"), sk.MinMax(["x_z", "empty_z"])], float),
        ([sk.TargetEncode()], "str"),
        ([sk.Vocabulary(), sk.TFIDF(["empty", "g"])], object),
    ],
)
def test_an_empty_column_is_ignored_whatever_else_its_step_reads(steps, dtype):
    data = pd.DataFrame({"x": np.arange(6.0), "g": list("ababab")})
    data["empty"] = pd.Series([None] * 6, dtype=dtype)
    estimator = MLTransform(steps, output="dense", remainder="drop")
    with pytest.warns(UserWarning, match="'empty'"):
        estimator.fit(data, [0, 1, 1] * 2)
    names = estimator.get_feature_names_out()
    assert len(names) > 0
    assert not any("empty" in name for name in names)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_filled_batch_without_values_needs_no_second_pass(order, missing):
    estimator = MLTransform([sk.FillMissing(["x"], "constant", 0), sk.ZScore(["x"])])
    for values in [[2, 6], [missing] * 2][::order]:
        estimator.partial_fit({"x": values})
    np.testing.assert_allclose(estimator.transform({"x": [2, 8]})["x"], [0, 6**0.5], rtol=1e-6)


@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_without_boolean_keys_needs_no_second_pass(order):
    estimator = sk.MinMax(["x"], by="key")
    batches = [{"x": [0, 10], "key": [None] * 2}, {"x": [2, 4], "key": [True] * 2}]
    for batch in batches[::order]:
        estimator.partial_fit(batch)
    assert estimator.transform({"x": [4, 5], "key": [True, None]})["x"].tolist() == [1, 0.5]


@pytest.mark.parametrize("output", ["auto", "dense"])
def test_a_training_record_with_only_the_label_can_be_transformed(output):
    records = [{"g": "a", "y": 0}, {"y": 1}, {"g": "b", "y": 1}]
    estimator = MLTransform([sk.TargetEncode(["g"], "y", smooth=0)], output=output).fit(records)
    result = estimator.transform_one({"y": 0})
    assert (result["g"] if output == "auto" else result.item()) == 1
