"""Scalers with `by`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import skmltransform as sk
from skmltransform import InputError, MLTransform

rng = np.random.default_rng(0)
SALES = pd.DataFrame({"store": rng.integers(0, 7, 200), "price": 1e6 + rng.normal(size=200)})
PRICES = SALES.groupby("store")["price"]
Z_SCORES = (SALES["price"] - PRICES.transform("mean")) / PRICES.transform("std", ddof=0)
UNIT_SCALED = (SALES["price"] - PRICES.transform("min")) / PRICES.transform(np.ptp)


@pytest.mark.parametrize(
    ("scaler", "expected"),
    [
        (sk.ZScore(by="store"), Z_SCORES),
        (sk.ScaleTo01(by="store"), UNIT_SCALED),
        (sk.MinMax(None, -1, 1, by="store"), 2 * UNIT_SCALED - 1),
    ],
    ids=["z", "unit", "range"],
)
@pytest.mark.parametrize("position", ["alone", "before", "after"])
def test_grouped_scaling_matches_pandas_and_is_invertible(scaler, expected, position):
    vocabulary = sk.Vocabulary("store", as_category=True)
    prep = MLTransform(
        {"alone": [scaler], "before": [scaler, vocabulary], "after": [vocabulary, scaler]}[position]
    )
    for data in SALES, dd.from_pandas(SALES, 5):
        result = prep.fit(data).transform(SALES)
        np.testing.assert_allclose(result["price"], expected, atol=1e-6)
        assert list(result["store"].astype(int)) == list(SALES["store"])
        restored = prep.inverse_transform(result)["price"]
        np.testing.assert_allclose(restored, SALES["price"], rtol=0, atol=1e-5)


def test_unseen_and_missing_groups_use_the_global_statistics():
    records = [{"at": {"city": c}, "x": x} for c, x in [("é", 0), ("e\u0301", 2), (None, 8)]]
    fitted = sk.ScaleTo01(by="at.city").fit(records)
    test_data = [{"at": {"city": city}, "x": 2} for city in ("é", "new", None)]
    assert [fitted.transform_one(record)["x"] for record in test_data] == [1, 0.25, 0.25]
    assert list(fitted.inverse_transform(fitted.transform(test_data))["x"]) == [2, 2, 2]
    assert sk.ScaleTo01(by="g").fit_transform({"g": [None] * 2, "x": [0, 2]})["x"][1] == 1


def test_an_earlier_scaler_skips_the_group_column():
    prep = MLTransform([sk.MinMax(), sk.ZScore(by="store")])
    assert prep.fit_transform(SALES)["store"].equals(SALES["store"])


def test_check_summary_and_plot():
    prep = MLTransform([sk.ScaleTo01(by="g"), sk.ZScore()])
    prep.fit({"g": list("aabb"), "x": [0, 1, 10, 11]})
    test_data = {"g": list("abbc"), "x": [5, 10, 11, 5]}
    report = prep.check(test_data)
    assert report.loc["x", "out_of_range"] == report.loc["g", "unseen"] == 0.25
    assert report.loc["g", ["out_of_range", "mean_shift"]].isna().all()
    assert prep.summary()["groups"][0] == ["a", "b"]
    assert len(prep.plot(test_data).axes) == 3


def test_invalid_group_options_are_rejected():
    for options in {"columns": "store"}, {"elementwise": True}:
        with pytest.raises(ValueError, match="'by' parameter"):
            sk.ZScore(by="store", **options).fit(SALES)
    with pytest.raises(InputError, match="nothing to scale"):
        sk.ZScore(by="store").fit(SALES[["store"]])
    prep = MLTransform([sk.ZScore(by="store")], remainder="drop")
    with pytest.raises(InputError, match="needs column 'store'"):
        prep.inverse_transform(prep.fit_transform(SALES))
