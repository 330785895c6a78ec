"""Unusual dtypes and malformed values, and bugs reported against other libraries."""

import datetime
import io
import shutil
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests import compat
from tests.helpers import NAN, ROOT, fit_transform_column, run_python, to_rows


def make_pandas_frame(cells, dtype):
    return pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})


def make_polars_frame(cells, dtype):
    return pl.DataFrame({"x": pl.Series(cells, dtype=dtype)})


def round_trip_parquet(cells):
    return pd.read_parquet(io.BytesIO(pd.DataFrame({"x": cells}).to_parquet()))


def fit_transform_cells(transform, data):
    return [row["x"] for row in to_rows(transform.fit_transform(data))]


NUMBER_CELLS = [1, None, 3]
NUMBERS = [
    *(
        make_pandas_frame(NUMBER_CELLS, dtype)
        for dtype in ("Int8", "UInt64", "Float32", "category", object)
    ),
    *(
        make_pandas_frame(NUMBER_CELLS, dtype)
        for dtype in ("int64[pyarrow]", pd.SparseDtype(float))
    ),
    make_pandas_frame([Decimal(1), Decimal("NaN"), np.uint8(3)], object),
    make_pandas_frame([1.0, pd.NA, 3], object),
    make_pandas_frame(pd.Categorical(NUMBER_CELLS, [9, 3, 1]), None),
    *(
        make_polars_frame(NUMBER_CELLS, dtype)
        for dtype in (pl.UInt8, pl.Decimal(9, 2), pl.Float32, pl.Object)
    ),
    make_polars_frame(NUMBER_CELLS, pl.Int128),
    {"x": np.ma.array([1, 2, 3], mask=[0, 1, 0])},
    {"x": np.array([1, NAN, 3], ">f8")},
    {"x": np.array([1, NAN, 3], np.float16)},
]


@pytest.mark.parametrize("data", NUMBERS, ids=range(len(NUMBERS)))
def test_numeric_dtypes_give_equal_results(data):
    assert fit_transform_cells(sk.ZScore(), data) == [-1, None, 1]
    assert fit_transform_cells(sk.Bucketize(None, 2), data) == [0, -1, 1]
    assert fit_transform_cells(sk.FillMissing(strategy="most_frequent"), data) == [1, 1, 3]
    assert sk.Vocabulary("x").fit(data).vocabulary_ == {"x": ["3", "1"]}


TOKEN_CELLS = ["b", None, "a", "b"]
TOKENS = [
    *(
        make_pandas_frame(TOKEN_CELLS, dtype)
        for dtype in ("string", "string[pyarrow]", "category", object)
    ),
    make_pandas_frame(pd.Categorical(TOKEN_CELLS, ["unused", "a", "b"]), None),
    make_pandas_frame([b"b", NAN, "a", np.str_("b")], object),
    *(
        make_polars_frame(TOKEN_CELLS, dtype)
        for dtype in (pl.Categorical, pl.Enum(["unused", "a", "b"]), pl.String)
    ),
    pa.table({"x": pa.array(TOKEN_CELLS, pa.string_view())}),
    pa.table({"x": pa.array(TOKEN_CELLS, pa.binary())}),
    pa.table({"x": pa.DictionaryArray.from_arrays([0, 1, 2, 3], TOKEN_CELLS)}),
    pa.table(
        {
            "x": pa.chunked_array(
                pa.array(part).dictionary_encode() for part in (TOKEN_CELLS[:2], TOKEN_CELLS[2:])
            )
        }
    ),
]


@pytest.mark.parametrize("data", TOKENS, ids=range(len(TOKENS)))
def test_string_dtypes_give_equal_results(data):
    assert fit_transform_cells(sk.Vocabulary(), data) == [0, -1, 1, 0]
    assert fit_transform_cells(sk.FillMissing(strategy="most_frequent"), data) == [
        "b",
        "b",
        "a",
        "b",
    ]
    assert fit_transform_cells(sk.NGrams(), data) == [["b"], None, ["a"], ["b"]]


LIST_CELLS = [[1, 3], None, [3, 1]]
LISTS = [
    make_polars_frame(LIST_CELLS, pl.List(pl.Int8)),
    make_polars_frame(LIST_CELLS, pl.Array(pl.Float64, 2)),
    make_polars_frame(LIST_CELLS, pl.List(pl.Int128)),
    round_trip_parquet(LIST_CELLS),
    make_pandas_frame([(1, 3), NAN, np.array([3, 1])], object),
    pa.table({"x": pa.array([[9], *LIST_CELLS], pa.list_view(pa.int8()))[1:]}),
]


@pytest.mark.parametrize("data", LISTS, ids=range(len(LISTS)))
def test_list_dtypes_give_equal_results(data):
    assert fit_transform_cells(sk.ZScore(), data) == [[-1, 1], None, [1, -1]]
    assert fit_transform_cells(sk.Vocabulary("x"), data) == [[1, 0], None, [0, 1]]


def test_lists_of_text_and_of_categories():
    cells = [["a", "b"], [], None, ["a", None]]
    for data in round_trip_parquet(cells), make_polars_frame(cells, pl.List(pl.Categorical)):
        assert fit_transform_cells(sk.Vocabulary(), data) == [[0, 1], [], None, [0, -1]]


@pytest.mark.parametrize("first", [2**53, 2**63 - 2, 2**64 - 2, 10**30])
def test_very_large_integers_stay_distinct_tokens(first):
    cells = [first, None, first + 1] * 20
    for data in {"x": cells}, [{"x": cell} for cell in cells], make_pandas_frame(cells, object):
        fitted = sk.Vocabulary().fit(data)
        assert fitted.vocabulary_ == {"x": [str(first + 1), str(first)]}
        assert fitted.transform_one({"x": first}) == {"x": 1}


def test_booleans_are_accepted_as_numbers_and_tokens():
    for data in make_pandas_frame([True, None, False], "boolean"), {"x": [np.True_, None, False]}:
        assert fit_transform_cells(sk.ScaleTo01(), data) == [1, None, 0]
        assert sk.Vocabulary().fit(data).vocabulary_ == {"x": ["True", "False"]}


DAYS = [datetime.datetime(2020, 1, 1), None]
DATES = [
    make_pandas_frame(DAYS, "M8[ns]"),
    make_polars_frame(DAYS, pl.Date),
    {"x": DAYS},
    {"x": np.array(DAYS, "M8[ns]")},
]


@pytest.mark.parametrize("data", DATES, ids=range(len(DATES)))
@pytest.mark.parametrize("transform", [sk.Vocabulary("x"), sk.HashStrings("x", 2)])
def test_token_transforms_reject_datetime_columns(transform, data):
    with pytest.raises(InputError, match="column 'x' holds dates or times.*epoch seconds"):
        transform.fit(data)


def test_column_names_and_indexes():
    frame = pd.DataFrame([[1, 5, "a"], [3, 7, "b"]], [9, 2], [7, "größe (cm)", 0])
    frame[("when", "utc")] = pd.to_datetime(["2020", "2021"], utc=True)
    result = MLTransform([sk.ZScore([7, "größe (cm)"]), sk.Vocabulary([0])]).fit_transform(frame)
    assert result.iloc[:, :3].to_numpy().tolist() == [[-1, -1, 1], [1, 1, 0]]
    pd.testing.assert_series_equal(result.iloc[:, 3], frame.iloc[:, 3])
    with pytest.raises(InputError, match="2 columns named 'a'"):
        sk.ZScore().fit(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_read_only_arrays():
    X = np.array([[1.0, 2], [3, 4]])
    X.flags.writeable = False
    assert sk.Bucketize(None, 2).fit_transform(X).tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("text", ["3 or 4", "1,5"])
def test_text_in_a_number_column(text):
    fitted = sk.ZScore("x").fit({"x": [1, 3]})
    for call in fitted.transform, fitted.fit, lambda rows: fitted.transform_one(rows[-1]):
        with pytest.raises(InputError, match=f"holds text .*'{text}'.*Parse numbers first"):
            call([{"x": 1.0}] * 99 + [{"x": text}])


@pytest.mark.parametrize("text", ["['a', 'b']", '["a"]', "['a' 'b']", "[]", "[1, 2]"])
def test_a_stringified_list_raises_input_error(text):
    fitted = sk.Vocabulary().fit({"x": [["a", "b"], "[draft]"]})
    assert fitted.transform_one({"x": "[draft]"}) == {"x": [2]}
    for data in [{"x": text}], {"x": [["a"], text]}, pl.DataFrame({"x": ["a", text]}):
        with pytest.raises(InputError, match="list that was turned into text"):
            fitted.transform(data)


def test_every_missing_value_marker_encodes_as_minus_one():
    fitted, missing_values = (
        sk.Vocabulary().fit(pd.DataFrame({"x": ["a", NAN, "b"]})),
        [None, NAN, pd.NA],
    )
    assert [fitted.transform_one({"x": value})["x"] for value in missing_values] == [-1] * 3
    assert [fitted.transform({"x": [value]})["x"][0] for value in missing_values] == [-1] * 3
    assert fitted.transform(make_pandas_frame([*missing_values, "a"], object))["x"].tolist() == [
        -1,
        -1,
        -1,
        1,
    ]


def test_duplicate_records_are_preserved():
    records = [{"x": 1, "k": "same"}, {"x": 3, "j": 0}, {"x": 1, "k": "same"}]
    expected = [{"x": 0, "k": "same"}, {"x": 1, "j": 0}, {"x": 0, "k": "same"}]
    scaler = sk.ScaleTo01("x")
    assert (
        scaler.fit_transform(records).to_list() == scaler.transform(records).to_list() == expected
    )


def test_constants_tiny_values_and_ties():
    assert fit_transform_column(sk.ZScore(), [0.7] * 1000) == [0] * 1000
    assert fit_transform_column(sk.ZScore(), [1e-12, 3e-12]) == [-1, 1]
    assert fit_transform_column(sk.Bucketize(None, 4), [0] * 9 + [8], [-1, 0, 0, 8]) == [0, 2, 2, 3]
    for order in "abc", "cab", "bca":
        assert sk.Vocabulary().fit({"x": list(order)}).vocabulary_ == {"x": ["c", "b", "a"]}


def test_ids_do_not_depend_on_the_hash_seed():
    code = """from skmltransform import *
data = {"x": ["a", "naïve"]}
hashed = HashStrings(None, 1000).fit_transform(data)
print(hashed["x"], Vocabulary().fit(data).vocabulary_["x"][1])"""
    for seed in "1", "2":
        assert run_python("-c", code, env={"PYTHONHASHSEED": seed}) == "[939 233] a\n"


@pytest.mark.parametrize("norm", [None, "l2"])
def test_empty_and_unknown_texts_keep_their_rows(norm):
    prep = MLTransform([sk.Tokenize(), sk.Vocabulary(), sk.TFIDF(norm=norm)], output="dense")
    matrix = prep.fit({"x": ["known"]}).transform({"x": ["", "wholly new", None, "known"]})
    assert matrix.tolist() == [[0], [0], [0], [1]]


def test_an_artifact_loads_after_a_move_and_without_its_script(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("""from skmltransform import *
MLTransform([ZScore()], write_artifact_location="old").fit({"x": [1, 3]})""")
    run_python(script, cwd=tmp_path)
    script.unlink()
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert MLTransform(read_artifact_location=tmp_path / "new").transform_one({"x": 5}) == {"x": 3}


def test_the_committed_format_1_artifact_loads():
    directory = ROOT / "tests/artifacts/format-1"
    compat.check_artifact(directory)
    assert (
        len({type(step) for step in MLTransform.load(directory).named_transforms_.values()}) == 17
    )
