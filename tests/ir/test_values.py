"""The semantics of values and containers, and the errors for invalid input."""

import collections
import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from skmltransform import (
    TFIDF,
    DeduplicateTensorPerRow,
    FillMissing,
    InputError,
    MinMax,
    MLTransform,
    Pool,
    Records,
    ScaleTo01,
    Vocabulary,
    ZScore,
)
from tests.helpers import CONTAINERS, NAN, fit_transform_column, to_rows

RECORDS = [
    {"age": 20, "tags": ["a", "b"], "scores": [0.0, 4.0], "city": "Oslo", "id": 1},
    {"age": None, "tags": [], "scores": None, "city": None, "id": 2},
    {"age": 40, "tags": ["a", None], "scores": [None, 1.0], "city": "Lima", "id": 3},
]
EXPECTED = [
    {"age": -1, "tags": [0, 1], "scores": [0, 1], "city": 0, "id": 1},
    {"age": None, "tags": [], "scores": None, "city": -1, "id": 2},
    {"age": 1, "tags": [0, -1], "scores": [None, 0.25], "city": 1, "id": 3},
]


def make_preprocessor(**options):
    return MLTransform([ZScore("age"), ScaleTo01(["scores"]), Vocabulary()], **options)


@pytest.mark.parametrize("fit_container", CONTAINERS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_fit_and_transform_accept_any_pair_of_containers(fit_container, container):
    data = CONTAINERS[container](RECORDS)
    fitted = make_preprocessor().fit(CONTAINERS[fit_container](RECORDS))
    result = fitted.transform(data)
    assert type(result) is (Records if isinstance(data, list | dict) else type(data))
    assert to_rows(result) == EXPECTED
    assert to_rows(fitted.inverse_transform(result)) == RECORDS


def test_named_tuples_and_dataclasses():
    point, row = collections.namedtuple("Point", "x"), dataclasses.make_dataclass("Row", ["x"])
    assert ZScore().fit_transform([point(1), row(3)]).to_list() == [{"x": -1}, {"x": 1}]


def test_columns_are_selected_by_position():
    steps = MLTransform([ZScore([0]), Vocabulary([-1])])
    assert steps.fit_transform([[1, "a"], [3, "b"]]).tolist() == [[-1, 1], [1, 0]]
    steps.fit(pd.DataFrame({"x": [1, 3], "c": ["a", "b"]}))
    assert steps.transform([[5, "a"]]).tolist() == [[3, 1]]


def test_pandas_keeps_its_index_and_shares_no_memory():
    frame = pd.DataFrame({"x": [1.0, 3.0], "kept": [5, 6]}, index=["b", "b"])
    result = ZScore("x").fit_transform(frame)
    result.iloc[0] = 0
    assert result.index.tolist() == ["b", "b"]
    assert frame.to_dict("list") == {"x": [1, 3], "kept": [5, 6]}


def test_records_support_indexing_and_conversion():
    result = make_preprocessor().fit_transform(RECORDS)
    assert (len(result), result.shape, result.columns) == (3, (3, 5), list(RECORDS[0]))
    assert (result["age"].dtype, result["city"].dtype) == (np.float32, np.int64)
    assert result[-1]["tags"].tolist() == [0, -1]
    assert [row["id"] for row in result] == [1, 2, 3]
    assert result[1:].to_list() == EXPECTED[1:]
    assert result[np.array([2, 0])].to_list() == [EXPECTED[2], EXPECTED[0]]
    assert result[[True, False, False]].to_list() == EXPECTED[:1]
    assert to_rows(result.to_pandas()) == EXPECTED
    assert json.loads(json.dumps(result.to_list(), allow_nan=False)) == EXPECTED
    assert len(repr(Records({"x": [list(range(1000))] * 1000}))) < 600
    with pytest.raises(InputError, match="lists in column 'tags'.*output='dense'"):
        np.asarray(result, float)


def test_scalars_and_lists():
    assert fit_transform_column(ZScore(), [[1], 3], [1, None, NAN]) == [[-1], None, None]
    assert fit_transform_column(ZScore(), [1, 3], [[1, 3], 3, None]) == [[-1, 1], 1, None]
    assert fit_transform_column(Vocabulary(), ["a"], [["a"], "a", None]) == [[0], 0, -1]


def test_values_with_equal_text_are_one_token():
    cells = [7, 7.0, "7", b"7", np.int8(7), np.float32(7), 7.5]
    assert fit_transform_column(Vocabulary(["x"]), cells) == [0] * 6 + [1]
    for cell in cells[:-1]:
        assert fit_transform_column(Vocabulary(["x"]), [cell], ["7"]) == [0]


def test_absent_keys():
    fitted = ZScore(["age", "pay"]).fit([{"age": 1, "pay": 1, "note": 0}, {"age": 3}])
    assert fitted.transform([{"age": 3, "new": 0}]).to_list() == [{"age": 1, "pay": None, "new": 0}]
    with pytest.raises(InputError, match="column 'age', but row 1 lacks it. Did you mean 'Age'"):
        fitted.transform([{"age": 1}, {"Age": 1}])
    lenient = MLTransform([ZScore("age")], on_absent="missing").fit({"age": [1, 3]})
    assert lenient.transform([{}]).to_list() == [{"age": None}]
    strict = MLTransform([ZScore("age")], on_absent="error")
    assert len(strict.fit_transform([{"age": 1}, {}])) == 2
    with pytest.raises(InputError, match="row 0 lacks it"):
        strict.transform(pd.DataFrame({"other": [1]}))


def test_records_outside_the_type_inference_sample_are_handled():
    records = [{"x": float(n % 2), "c": "a"} for n in range(1000)]
    records[501] = {"x": [1.0], "c": 7, "rare": 1}
    result = MLTransform([ScaleTo01("x"), Vocabulary("c")]).fit_transform(records).to_list()
    assert result[500:502] == [{"x": [0], "c": 0}, {"x": [1], "c": 1, "rare": 1}]


def test_ids_from_a_step_are_not_selected_as_numbers():
    result = MLTransform([Vocabulary(), ZScore()]).fit_transform({"c": ["a", "b"], "x": [1, 3]})
    assert result.to_list() == [{"c": 1, "x": -1}, {"c": 0, "x": 1}]


def test_options():
    assert fit_transform_column(ScaleTo01(), [3, 3], [3, 4]) == [0, 1]
    assert fit_transform_column(MinMax(None, 2, 4, clip=True), [0, 1], [-5, 0.5, 9, None]) == [
        2,
        3,
        4,
        None,
    ]
    assert fit_transform_column(ScaleTo01(dtype=np.float64), [0, 3], [1]) == [1 / 3]
    assert fit_transform_column(
        Vocabulary(default_value=9, num_oov_buckets=1), ["a"], [None, "b"]
    ) == [9, 1]
    assert (
        make_preprocessor(remainder="drop").fit_transform(RECORDS).columns == list(RECORDS[0])[:-1]
    )
    by_position = ZScore(elementwise=True).fit({"x": [[1, 10], [3, 30]]})
    assert by_position.mean_["x"].tolist() == [2, 20]
    assert by_position.inverse_transform({"x": [[1, -1]]}).to_list() == [{"x": [3, 10]}]
    scaler = ZScore("x", suffix="_z").fit({"x": [1, 3]})
    assert scaler.inverse_transform({"x_z": [2]}).to_list() == [{"x": 4}]


def test_extreme_magnitudes():
    assert (
        fit_transform_column(ZScore(), [1e-200, 3e-200])
        == fit_transform_column(ZScore(), [1e200, 3e200])
        == [-1, 1]
    )
    assert fit_transform_column(ZScore(), [-1, 1], [-1e300]) == [np.finfo(np.float32).min]


@pytest.mark.parametrize(
    ("transform", "data", "message"),
    [
        (ZScore("agee"), RECORDS, "ZScore cannot find column 'agee'. Did you mean 'age'"),
        (ZScore("zzz"), RECORDS, r"The columns are \['age', 'tags'"),
        (ZScore("city"), RECORDS, r"column 'city' holds text \(row 0: 'Oslo'\).*Vocabulary"),
        (ZScore(), {"x": [1, 2, "3?"]}, r"column 'x' holds text among numbers \(row 2: '3\?'\)"),
        (ZScore(), {"c": ["a"]}, "found no column"),
        (ZScore("age", suffix=""), {"age": [None]}, "column 'age' has none"),
        (ZScore("a", suffix="b"), {"a": [1], "ab": [1]}, "column 'ab', which already exists"),
        (ZScore(elementwise=True), {"x": [[1, None]]}, "none at position 1"),
        (Vocabulary("x"), {"x": [["a"], [["b"]]]}, r"nested lists \(row 1"),
        (Vocabulary("x"), {"x": [b"\xff"]}, "not valid UTF-8"),
        (ZScore(), {"x": 1}, "pass it to transform_one"),
        (ZScore(), {"x": [1], "y": [1, 2]}, "equally long"),
        (ZScore(), [{"x": 1}, None], "row 1 is None"),
        (ZScore(), "data.csv", "not str"),
        (MLTransform([Vocabulary("c"), ZScore("d")]), {"c": ["a"]}, "ZScore cannot find"),
    ],
)
def test_invalid_data_raises_in_fit(transform, data, message):
    with pytest.raises(InputError, match=message):
        transform.fit(data)


def test_invalid_data_raises_in_transform():
    strict = Vocabulary(on_unknown="error").fit({"x": ["a"]})
    assert strict.transform({"x": ["a", None]})["x"].tolist() == [0, -1]
    with pytest.raises(InputError, match=r"outside the vocabulary \(row 1: 'b'\)"):
        strict.transform({"x": [["a"], ["a", "b"]]})
    with pytest.raises(InputError, match="learned 1 list positions.*row 0"):
        fit_transform_column(ZScore(elementwise=True), [[1], [2]], [[1, 2]])
    with pytest.raises(InputError, match="writes column 'x_z', which the input already has"):
        ZScore(suffix="_z").fit({"x": [1]}).transform({"x": [1], "x_z": [2]})
    with pytest.raises(NotFittedError):
        make_preprocessor().transform(RECORDS)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ZScore([]), "'columns'"),
        (ZScore(["age", "age"]), "repeats"),
        (ZScore(dtype=int), "'dtype'"),
        (ScaleTo01(clip="yes"), "'clip'"),
        (MinMax(None, 1, 1), "greater than min_value"),
        (Vocabulary(top_k=0), "'top_k' parameter of Vocabulary must be an integer of at least 1"),
        (Vocabulary(frequency_threshold=-1), "'frequency_threshold'"),
        (MLTransform(), "one or more transforms"),
        (MLTransform([ZScore]), "instance of ColumnTransform"),
        (MLTransform([("a", ZScore()), ("a", ZScore())]), "unique"),
        (make_preprocessor(output="csv"), "'output'"),
        (make_preprocessor(read_artifact_location="a"), "read mode"),
        (MLTransform(read_artifact_location="a", write_artifact_location="b"), "Only one"),
    ],
)
def test_invalid_parameters_raise_in_fit(estimator, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(RECORDS)


LARGE_INTEGER = 2**60 + 1


def test_lists_in_a_batch_do_not_change_its_scalars():
    steps = [FillMissing("x"), Pool("x")]
    assert fit_transform_column(MLTransform(steps), [1, 3], [None, [1, 2]]) == [2, 1.5]
    matrix = MLTransform(steps, output="dense").fit({"x": [1, 3]})
    assert matrix.transform({"x": [None, [1, 2]]}).tolist() == [[2], [1.5]]


def test_large_integers_are_never_silently_rounded():
    records = [{"id": LARGE_INTEGER + n % 3} for n in range(60)]
    assert len(Vocabulary([0]).fit(records).vocabulary_["id"]) == 3
    with pytest.raises(InputError, match="too large to stay exact"):
        MLTransform([FillMissing([0], dtype=np.float64), Vocabulary("id")]).fit(records)
    for make_container in CONTAINERS["records"], CONTAINERS["polars"], CONTAINERS["arrow"]:
        data = make_container([{"x": 1, "id": LARGE_INTEGER}, {"x": 2, "id": None}])
        assert (
            int(ZScore("x").set_output(transform="pandas").fit_transform(data)["id"][0])
            == LARGE_INTEGER
        )
    assert (
        int(ZScore("x").fit_transform({"x": [1, 2], "id": [LARGE_INTEGER, None]})["id"][0])
        == LARGE_INTEGER
    )


@pytest.mark.parametrize("container", ["pandas", "polars", "arrow"])
def test_a_table_after_a_fit_by_position(container):
    fitted = MLTransform([Vocabulary([0]), ZScore([1])]).fit(
        [[LARGE_INTEGER, 1.0], [LARGE_INTEGER + 1, 3.0]]
    )
    table = CONTAINERS[container]([{"id": LARGE_INTEGER, "x": 5.0}])
    result = fitted.transform(table)
    assert type(result) is type(table)
    assert to_rows(result) == [{"id": 1, "x": 3}]


def test_a_variant_of_an_optional_key_raises_input_error():
    fitted = Vocabulary().fit([{"city": "a"}, {}])
    assert fitted.transform_one({"town": "a"}) == {"city": -1, "town": "a"}
    for data in [{"City": "a"}], pd.DataFrame({" city": ["a"]}):
        with pytest.raises(InputError, match="needs column 'city'.*Did you mean"):
            fitted.transform(data)


@pytest.mark.parametrize("transform", [DeduplicateTensorPerRow("x"), TFIDF("x", 9)])
def test_results_share_no_memory_with_the_input(transform):
    x = np.arange(3, dtype=np.float32)
    assert not np.shares_memory(transform.fit_transform({"x": x})["x"], x)


def test_polars_output_of_mixed_categories_and_colliding_names():
    scaler = ZScore("x").set_output(transform="polars")
    assert scaler.fit_transform(
        pd.DataFrame({"x": [1], "p": pd.Categorical([1], [1, "a"])})
    ).shape == (1, 2)
    with pytest.raises(InputError, match="2 columns named '1'"):
        scaler.fit_transform(pd.DataFrame([[1, 2, 3]], columns=["x", 1, "1"]))
