"""Transforms that use the public builder."""

import pickle
import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import clone

import skmltransform as sk
from skmltransform import Arithmetic, Kind, MLTransform, Role
from skmltransform.stats import Extremes, Moments, Quantiles

SUMMARIES = {
    "mean": (Moments, lambda moments: moments.mean, statistics.fmean),
    "median": (Quantiles, lambda ranks: ranks.at(ranks.count // 2), statistics.median_high),
}


class CompareToGroup(sk.ColumnTransform):
    def __init__(self, columns=None, summary="mean"):
        super().__init__(columns)
        self.summary = summary

    def list_inputs(self):
        return [*super().list_inputs(), ("key", Role.KEY)]

    def build_step(self, builder, names):
        for name in names:
            builder.add_outputs(self.build, [name, "key"], name)

    def build(self, builder, column, key_column):
        statistic, get_center, _ = SUMMARIES[self.summary]
        x, key = builder.read(column, Kind.NUMBER), builder.read(key_column, Kind.TEXT)
        learned = builder.aggregate(statistic, x, by=key, learn=lambda s: {"center": get_center(s)})
        (center,) = builder.lookup(learned, key, "center")
        difference = builder.apply(Arithmetic(lambda x, center: x - center), x, center)
        return {"_center": center, "_difference": difference, "": None}


@pytest.mark.parametrize("summary", SUMMARIES)
@given(
    rows=st.lists(st.tuples(st.integers(-9, 9), st.sampled_from(["a", "b", None])), min_size=1),
    split=st.integers(0, 5),
)
def test_a_statistic_per_key_equals_the_standard_library(summary, rows, split):
    records = [{"x": x, "key": key} for x, key in rows]
    requests = [{"x": 1, "key": key} for key in ("a", "b", "new", None)]
    expected = []
    for request in requests:
        values = [x for x, key in rows if key and key == request["key"]] or [x for x, _ in rows]
        center = SUMMARIES[summary][2](values)
        expected.append([center, 1 - center])
    prep = MLTransform([CompareToGroup("x", summary)], output="dense", remainder="drop")
    batches = [records[:split], records[split:]]
    for fitted in clone(prep).fit(records), clone(prep).fit_batches(batches):
        np.testing.assert_allclose(fitted.transform(pd.DataFrame(requests)), expected, atol=1e-6)
        results = [fitted.transform_one(request)[0] for request in requests]
        np.testing.assert_allclose(results, expected, atol=1e-6)


class MultiplyDistance(sk.ColumnTransform):
    """Has two statistics in sequence, and outputs whose number is learned."""

    def build(self, builder, column):
        x = builder.read(column, Kind.NUMBER)
        mean = builder.aggregate(Moments, x, learn=lambda moments: {"mean": moments.mean})["mean"]
        distance = builder.apply(Arithmetic(lambda x: abs(x - mean)), x)
        count = builder.aggregate(Extremes, distance, learn=lambda e: {"count": int(e.max)})[
            "count"
        ]
        return {
            f"_{k}": builder.apply(Arithmetic(lambda x, k=k: x * k), distance)
            for k in range(1, count + 1)
        }


def test_learned_values_may_decide_the_outputs(tmp_path):
    prep = MLTransform([MultiplyDistance("x"), sk.ScaleTo01("x_2")], remainder="drop")
    prep.fit_batches([{"x": [0, 2]}, {"x": [4]}]).save(tmp_path)
    for fitted in prep, MLTransform.load(tmp_path):
        assert fitted.transform_one({"x": 3}) == {"x_1": 1, "x_2": 0.5}
    assert prep.fit_transform({"x": [0, 2, 4]})["x_2"].tolist() == [1, 0, 1]


class AddLabelMean(sk.ColumnTransform):
    def list_inputs(self):
        return [*super().list_inputs(), (None, Role.LABEL)]

    def build(self, builder, column):
        x, y = builder.read(column, Kind.NUMBER), builder.read(builder.get_label(), Kind.NUMBER)
        learned = builder.aggregate(Moments, y, learn=lambda moments: {"mean": moments.mean})
        served = builder.apply(lambda mean: Arithmetic(lambda x: x + mean), x, learned=learned)

        def add_mean_of_others(x, y):
            return x.with_values(x.values + (y.values.sum() - y.values) / (len(y) - 1))

        return {"": builder.cross_fit(served, builder.apply(sk.Rows(add_mean_of_others), x, y))}


@pytest.mark.parametrize("output", ["auto", "dense"])
def test_only_fit_transform_returns_training_values_and_later_steps_see_them(output):
    prep = MLTransform([AddLabelMean(), sk.Derive({"x": "x * 2"})], output=output)
    X = pd.DataFrame({"x": [0.0, 0.0, 0.0]})
    assert np.ravel(prep.fit_transform(X, [1, 2, 6])).tolist() == [8, 7, 3]
    assert np.ravel(prep.transform(X)).tolist() == [6, 6, 6]


def test_a_label_must_be_listed():
    class Unlisted(AddLabelMean):
        list_inputs = sk.ColumnTransform.list_inputs

    with pytest.raises(ValueError, match=r"\(None, Role.LABEL\) from list_inputs"):
        Unlisted().fit({"x": [1]}, [1])


def test_an_output_cannot_depend_on_the_label():
    class ReturnLabel(AddLabelMean):
        def build(self, builder, column):
            return {"": builder.read(builder.get_label(), Kind.NUMBER)}

    with pytest.raises(ValueError, match="ReturnLabel depends on the label"):
        ReturnLabel().fit_transform({"x": [1]}, [1])


class ReportNegatives(sk.ColumnTransform):
    def build(self, builder, column):
        x = builder.read(column, Kind.NUMBER)
        builder.add_metric("negative", builder.apply(Arithmetic(lambda x: x < 0), x))
        return {"": x}


def test_check_reports_a_custom_metric():
    report = MLTransform([ReportNegatives()]).fit({"x": [1]}).check({"x": [-1, 1, 2, 3]})
    assert report.loc["x", "negative"] == 0.25


def map_values(function):
    return sk.Rows(lambda column: column.with_values(function(column.values)))


class FillIfNullable(sk.ColumnTransform):
    def build(self, builder, column):
        x = builder.read(column, Kind.NUMBER)
        if column.spec.has_missing:
            x = builder.apply(map_values(np.nan_to_num), x)
        return {"": builder.apply(map_values(lambda values: values * 10), x)}


def test_a_node_that_only_the_first_build_adds_does_not_shift_cached_values():
    estimator, data = MLTransform([FillIfNullable(), sk.ZScore()]), {"x": [1.0, 2.0]}
    assert estimator.fit_transform(data)["x"].tolist() == [-1, 1]
    assert estimator.transform(data)["x"].tolist() == [-1, 1]
    assert clone(estimator).partial_fit(data).transform(data)["x"].tolist() == [-1, 1]


class ValidateThenSubtract(sk.ColumnTransform):
    def build(self, builder, column):
        x = builder.read(column, Kind.NUMBER)
        builder.validate(Moments, x, check=lambda moments: True)
        learned = builder.aggregate(Extremes, x, learn=lambda extremes: {"high": extremes.max})
        op = lambda high: Arithmetic(lambda x: x - high)  # noqa: E731
        return {"": builder.apply(op, x, learned=learned)}


def test_a_validation_before_an_aggregate_is_not_stored():
    fitted = MLTransform([ValidateThenSubtract()]).fit({"x": [1, 4]})
    for estimator in fitted, pickle.loads(pickle.dumps(fitted)):
        assert estimator.transform({"x": [1, 4]})["x"].tolist() == [-3, 0]
        assert "high" in str(estimator.summary())
