"""The output of the exported graph in ONNX Runtime equals that of `transform`."""

from datetime import UTC, datetime, timedelta
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skmltransform as sk
from tests.catalog import ALL_PARTS, numbers
from tests.helpers import NAN

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

words = st.sampled_from(["a", "b", "a|b", "|", "\\", "b\\|", "é", "e\u0301", "猫", "\n", None])
seconds = st.one_of(st.integers(-(6 * 10**10), 25 * 10**10), st.floats(-1e9, 1e9), st.none())
records = st.fixed_dictionaries(
    {
        "x": st.one_of(numbers, st.sampled_from([1e300, -1e300, 1e-20])),
        "z": numbers,
        "n": st.sampled_from([-1, 0, 7, 12, None]),
        "flag": st.sampled_from([True, False, None]),
        "t": words,
        "u": words,
        "when": seconds,
    }
)
BASE_RECORDS = [
    {"x": 0.5, "z": 1.0, "n": 7, "flag": True, "t": "a", "u": "b", "when": 0},
    {"x": 2.5, "z": -3.0, "n": 0, "flag": False, "t": "b", "u": "a|b", "when": 5},
]
X, T, BOUNDARIES = ["x"], ["t"], [-np.inf, 0, 0.7, 0.7, 100]
EXACT_FORMULAS = [
    "x + z * 2 - -x / z",
    "x // z",
    "x % z",
    "abs(x) + floor(z) + ceil(x) + round(z, 1) + sqrt(x)",
    "min(x, z) - max(x, 1) + clip(z, 0, 1)",
    "(x < z) + 2 * (x <= z) + 4 * (x == z) + 8 * (x != 1) + 16 * (x > 0) + 32 * (z >= 0)",
    "(x and z) + 2 * (x or z) + 4 * (not z)",
    "x if z else n",
    "isnull(x) + 2 * isnull(t)",
    "(t == 'é') + 2 * (t != u) + 4 * (u in ('a', '|'))",
]
EXACT_STEPS = [
    [sk.ZScore(X), sk.ScaleTo01("z", dtype=np.float64)],
    [sk.MinMax(X, -1, 3, clip=True)],
    [sk.ZScore(X, by="t"), sk.MinMax("z", by="n")],
    [sk.Bucketize(X, 3), sk.ApplyBuckets("z", BOUNDARIES)],
    [sk.ApplyBucketsWithInterpolation(X, BOUNDARIES)],
    [sk.FillMissing(["x", "n"], "median", add_indicator=True), sk.ZScore(X)],
    [sk.FillMissing(T, "constant", "?"), sk.FillMissing("u", "most_frequent"), sk.Vocabulary()],
    [sk.Vocabulary(["t", "n", "flag", "z"])],
    [sk.Vocabulary(T, top_k=2, default_value=1), sk.Vocabulary("u", reserve_ids=True)],
    [sk.Vocabulary(["t", "u"], shared=True)],
    [sk.Bucketize(X, 2), sk.Vocabulary(X)],
    [sk.Vocabulary(T), sk.ZScore(T)],
    [sk.TargetEncode(["t", "n"])],
    [sk.Cross(["t", "u", "n"]), sk.Vocabulary("t_x_u_x_n", reserve_ids=True)],
    [sk.Bucketize(X, 2), sk.Cross(["x", "t"]), sk.TargetEncode("x_x_t")],
    [sk.Cross(["t", "u"]), sk.Cross(["t_x_u", "t"]), sk.Vocabulary(["t_x_u", "t_x_u_x_t"])],
    [sk.DateParts("when", ALL_PARTS, unit="s")],
    [sk.DateParts("when", ALL_PARTS, unit="ms", tz="UTC", cyclic=True)],
    *([sk.Derive({"r": formula}, dtype=np.float64)] for formula in EXACT_FORMULAS),
]


def run_onnx(fitted, rows, form="NFC"):
    model = fitted.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    inputs = {
        field.name: np.array([normalize(form, row[field.name] or "") for row in rows], object)
        if field.type == "tensor(string)"
        else np.array([row[field.name] for row in rows], float)
        for field in session.get_inputs()
    }
    return session.run(None, inputs)[0]


def fit_steps(rows, steps, **options):
    options = {"output": "dense", "remainder": "drop", **options}
    return sk.MLTransform(steps, **options).fit(rows, np.arange(len(rows)) % 3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("steps", EXACT_STEPS, ids=lambda steps: repr(steps)[:70])
@given(st.lists(records, max_size=6), st.lists(records, min_size=1, max_size=6), st.booleans())
def test_the_graph_equals_transform(steps, train, unseen, one_hot):
    train = [*BASE_RECORDS * 3, *({**row, "x": row["z"]} for row in train)]
    fitted = fit_steps(train, steps, one_hot=one_hot)
    assert_array_equal(
        run_onnx(fitted, train + unseen), fitted.transform(train + unseen), strict=True
    )


@pytest.mark.parametrize("formula", ["log(x)", "log1p(x)", "exp(z)", "x ** z", "sin(z)", "cos(z)"])
@given(st.lists(records, min_size=1, max_size=6))
def test_transcendental_functions_match_within_tolerance(formula, unseen):
    fitted = fit_steps(BASE_RECORDS, [sk.Derive({"r": formula}, dtype=np.float64)])
    assert_allclose(run_onnx(fitted, unseen), fitted.transform(unseen), rtol=1e-14, atol=1e-300)


def test_date_parts_match_datetime_over_the_400_year_cycle():
    days = [datetime(1800, 1, 1, tzinfo=UTC) + timedelta(n) for n in range(146_097)]
    parts = ["year", "month", "day", "weekday", "week"]
    fitted = fit_steps(BASE_RECORDS, [sk.DateParts("when", parts, unit="s")])
    expected = [(d.year, d.month, d.day, d.weekday(), d.isocalendar().week) for d in days]
    assert_array_equal(run_onnx(fitted, [{"when": day.timestamp()} for day in days]), expected)


def test_vocabulary_matches_nfd_tokens():
    fitted = fit_steps([{"t": "é"}], [sk.Vocabulary()])
    assert run_onnx(fitted, [{"t": "é"}, {"t": "e"}], "NFD").tolist() == [[1], [0]]


def test_inputs_are_rounded_to_the_fitted_float32_dtype():
    train = pd.DataFrame({"x": np.float32([0.1, 0.7]), "z": np.float32([0.1, 0.7])})
    fitted = fit_steps(train, [sk.ApplyBuckets(X, [0.7]), sk.Vocabulary("z")], one_hot=False)
    ids = {token: n for n, token in enumerate(fitted.named_transforms_.vocabulary.vocabulary_["z"])}
    assert run_onnx(fitted, [{"x": 0.7, "z": 0.1}]).tolist() == [[1, ids["0.1"]]]


def test_input_names_are_the_column_paths():
    train = [{"user": {"age": 20}, "t0": 1.5, "features": "a"}, {"user": {"age": 40}, "t0": 2.5}]
    fitted = fit_steps(train, [sk.ScaleTo01(["user.age", "t0"]), sk.Vocabulary("features")])
    rows = [{"user.age": 30, "t0": NAN, "features": "a"}]
    assert sorted(run_onnx(fitted, rows)[0].tolist(), key=str) == pytest.approx(
        [0.5, 1, NAN], nan_ok=True
    )


def test_auto_output_concatenates_the_computed_columns():
    fitted = sk.MLTransform([sk.ScaleTo01(X), sk.ApplyBuckets("z", [0])]).fit(BASE_RECORDS)
    assert run_onnx(fitted, BASE_RECORDS).tolist() == [[0, 1], [1, 0]]


def test_sparse_output_is_exported_dense_and_accepts_zero_rows():
    fitted = fit_steps(BASE_RECORDS, [sk.Bucketize(X, 2), sk.Vocabulary(T)], output="sparse")
    assert_array_equal(run_onnx(fitted, BASE_RECORDS), fitted.transform(BASE_RECORDS).toarray())
    assert run_onnx(fitted, []).shape == (0, 4)


def test_export_error_names_every_unsupported_step_and_column():
    row = {**BASE_RECORDS[0], "prices": [1.0], "day": "2024-03-10", "id": 2**60 + 1, "v": "a"}
    steps = [
        sk.Tokenize(T),
        sk.HashStrings(T, 4),
        sk.Vocabulary("u", num_oov_buckets=1),
        sk.Vocabulary("v", on_unknown="error"),
        sk.Vocabulary("id"),
        sk.ScaleToGaussian(X),
        sk.ZScore(["z", "prices"]),
        sk.DateParts("day"),
        sk.DateParts("when", unit="s", tz="Europe/Oslo"),
    ]
    with pytest.raises(sk.ExportError) as error:
        fit_steps([row, {**row, "x": 3.0}], steps).to_onnx()
    for name in ("Tokenize on 't'", "HashStrings on 't'", "ScaleToGaussian on 'x'", "on 'u'"):
        assert name in str(error.value)
    for name in ("on 'v'", "on 'id'", "column 'prices'", "column 'day'", "on 'when'"):
        assert name in str(error.value)
    assert "'z'" not in str(error.value)


def test_export_rejects_the_empty_token_reserved_for_missing():
    with pytest.raises(sk.ExportError, match="one of its tokens"):
        fit_steps([{"t": "a"}, {"t": ""}], [sk.Vocabulary()]).to_onnx()


def test_a_standalone_transform_is_exported():
    assert run_onnx(sk.ScaleTo01(X).fit(BASE_RECORDS), [{"x": 1.5}]).tolist() == [[0.5]]


def test_a_placeholder_is_missing_unless_seen_in_fit():
    steps = [sk.FillMissing(T, "most_frequent"), sk.Vocabulary(T)]
    fitted = fit_steps([{"t": "NO"}, {"t": "NO"}, {"t": "NA"}], steps, one_hot=False)
    rows = [{"t": text} for text in ("NA", "na", "\u2003N/A\n", "#n/a n/a", "NAN?", "1x#ind")]
    assert run_onnx(fitted, rows).ravel().tolist() == [1, 0, 0, 0, -1, -1]


def test_numbers_match_tokens_fitted_as_text():
    fitted = fit_steps([{"x": "1.50"}, {"x": "2.00"}], [sk.Vocabulary(X)], one_hot=False)
    assert run_onnx(fitted, [{"x": 2}, {"x": 1.5}]).ravel().tolist() == [0, 1]
    for texts in ["3.1", "3.10"], ["3.1", "?"]:
        with pytest.raises(sk.ExportError, match="a double cannot"):
            fit_steps([{"x": text} for text in texts], [sk.Vocabulary(X)]).to_onnx()


def test_a_scale_near_1_is_not_optimized_away():
    rows = [{"x": -1.00000001}, {"x": 1.00000001}]
    assert run_onnx(fit_steps(rows, [sk.ZScore(X, dtype=np.float64)]), rows).tolist() == [[-1], [1]]


@pytest.mark.parametrize(
    "steps",
    [
        [sk.Vocabulary("y")],
        [sk.Bucketize("y", 8)],
        [sk.FillMissing("y"), sk.ZScore("y"), sk.Bucketize("y", 8)],
    ],
)
def test_export_rejects_ids_of_an_unrounded_logarithm(steps):
    rows = [{"x": float(x)} for x in range(1, 200)]
    with pytest.raises(sk.ExportError, match="last bits.*round"):
        fit_steps(rows, [sk.Derive({"y": "log(x) + 1"}), *steps]).to_onnx()
    for formula in "round(log(x), 3)", "floor(log(x))", "sqrt(x) / 3":
        fitted = fit_steps(rows, [sk.Derive({"y": formula}), *steps], one_hot=False)
        assert_array_equal(run_onnx(fitted, rows), fitted.transform(rows))


def test_explicit_boundaries_may_follow_a_logarithm():
    rows = [{"x": 2.0}, {"x": 3.0}]
    steps = [sk.Derive({"y": "log(x)"}), sk.ApplyBuckets("y", [1]), sk.Drop("x")]
    assert run_onnx(fit_steps(rows, steps, one_hot=False), rows).tolist() == [[0], [1]]
