"""Type inference for columns."""

import io
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skmltransform as sk
from skmltransform import InputError, MLTransform
from skmltransform.schema import type_inference
from tests.helpers import CONTAINERS, fit_transform_column

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DECIMAL_TEXTS = [f"{n}.5" for n in range(40)]


def make_preprocessor():
    return MLTransform([sk.FillMissing(), sk.ZScore(), sk.Vocabulary()], output="dense")


def count_output_columns(cells, container="columns"):
    return (
        make_preprocessor()
        .fit_transform(CONTAINERS[container]([{"x": cell} for cell in cells]))
        .shape[1]
    )


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9.99", " 1e3", "7"], 1),
        ([*DECIMAL_TEXTS, " ", "?", "-", "N/A", "null"], 1),
        (["02134", "10001", "80331"], 3),
        (["0", "1", "2", "3+"], 4),
        (["Up", "Heat", "300"], 3),
        (["TRUE", "false", "True"], 1),
        (["yes", "no", "NA", "?"], 4),
        (["1.2.10", "1.3.0", "2.0.1"], 3),
        (["12-34-56", "77-88-99"], 2),
        (["[draft]", "[final]"], 2),
    ],
)
def test_inferred_type_of_text_determines_the_output_column_count(cells, expected, container):
    assert count_output_columns(cells, container) == expected


@pytest.mark.parametrize("container", ["records", "pandas", "polars"])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        *(
            (cells, "another format.*ToNumber")
            for cells in [["1,5", "2"], ["1 234", "7"], ["(5)", "5 €"]]
        ),
        (["kg", *DECIMAL_TEXTS], r"among numbers \(row 0: 'kg'"),
        ([*map(str, range(40)), "#DIV/0!"], "row 40"),
        (["1.5", "pending"], "pending"),
        (["2024-03-01", "2024-03-02"], "times.*DateParts"),
        (["Mar 3, 2024 9:05 PM"], "times.*DateParts"),
        (["['a', 'b']", "[]"], "lists or dicts that were turned into text"),
        (['{"a": 1}'], "lists or dicts that were turned into text"),
    ],
)
def test_ambiguous_text_is_rejected_unless_a_step_names_the_column(cells, message, container):
    with pytest.raises(InputError, match=message):
        count_output_columns(cells, container)
    steps = [sk.FillMissing(), sk.ZScore(), sk.Vocabulary("x")]
    assert MLTransform(steps, output="dense").fit_transform({"x": cells}).shape[1] == len(cells)


def test_type_inference_for_mixed_numbers_and_strings():
    assert count_output_columns(["Up", "Heat", 300]) == 3
    assert count_output_columns([1, 2, "39"]) == 1
    with pytest.raises(InputError, match="among numbers"):
        count_output_columns([1, 1, 1, 2, "a", "b"])


@pytest.mark.parametrize(("cells", "expected"), [(["1", "2", "3"], 3), (["1", "2", "?"], 1)])
def test_integer_text_warns_once(cells, expected):
    with pytest.warns(UserWarning, match="'x'.*Vocabulary or in ToNumber") as caught:
        assert count_output_columns(cells) == expected
    assert len(caught) == 1


@given(st.lists(st.floats(-1e300, 1e300), min_size=1), st.sampled_from(["", " ", "?", "-", "NaN"]))
def test_decimal_text_is_parsed_exactly(values, placeholder):
    step, texts = (
        sk.FillMissing("x", "constant", 0.0, dtype=np.float64),
        [*map(repr, values), placeholder],
    )
    assert fit_transform_column(step, [0.5], texts) == [*values, 0]
    assert [step.transform_one({"x": text})["x"] for text in texts] == [*values, 0]


def test_booleans_match_their_text_and_numeric_forms():
    test_cells = ["true", " FALSE", 1, 0.0, np.True_, None]
    for train_cells in [True, True, False], ["true", "TRUE", "False"]:
        for step, expected in (
            (sk.Vocabulary("x"), [0, 1, 0, 1, 0, -1]),
            (sk.ScaleTo01(), [1, 0, 1, 0, 1, None]),
        ):
            assert fit_transform_column(step, train_cells, test_cells) == expected
            assert [step.transform_one({"x": cell})["x"] for cell in test_cells] == expected
            assert step.transform([{"x": cell} for cell in test_cells * 50]).to_list()[:6] == [
                {"x": x} for x in expected
            ]


def test_codes_without_their_leading_zeros_are_rejected():
    fitted = sk.Vocabulary().fit({"zip": ["02134", "10001"]})
    for n_rows in 1, 500:
        with pytest.raises(InputError, match="leading zeros"):
            fitted.transform([{"zip": 2134}] * n_rows)


def test_categorical_and_hashed_numbers_are_tokens():
    frame = pd.DataFrame({"zip": pd.Categorical([7, 7, 9]), "age": [1, 2, 3]})
    for data in frame, pa.Table.from_pandas(frame):
        assert make_preprocessor().fit(data).get_feature_names_out().tolist() == [
            "zip_7",
            "zip_9",
            "age",
        ]
    prep = MLTransform([sk.FillMissing(), sk.ZScore(), sk.HashStrings("x", 99)])
    assert fit_transform_column(prep, [7, None]) == fit_transform_column(
        sk.HashStrings("x", 99), ["7", None]
    )


def test_type_inference_spans_batches_and_datasets(tmp_path):
    batches = [{"x": [1.5]}, {"x": ["?"]}, {"x": ["3.5", " "]}]
    assert sk.ZScore().fit_batches(batches).mean_ == {"x": 2.5}
    assert sk.ZScore().fit_batches(ds.dataset(pa.table({"x": ["1.5", "3.5", "?"]}))).mean_ == {
        "x": 2.5
    }
    with pytest.raises(InputError, match="batch 1.*numbers in one batch and text in another"):
        make_preprocessor().fit_batches([{"x": ["1.5"]}, {"x": ["Oslo", "Lima"]}])


def test_ambiguous_column_selection_raises_input_error():
    with pytest.raises(InputError, match="'x' holds lists of integers"):
        MLTransform([sk.Vocabulary(), sk.Pad(length=3)]).fit({"x": [[101, 102]]})
    assert fit_transform_column(MLTransform([sk.ZScore(), sk.Vocabulary()]), [[1, 3]]) == [[-1, 1]]
    batches = [{"size": ["XL"]}, {"size": ["S", "M", ""]}]
    with pytest.raises(InputError, match="'size' has no token in most of its texts, such as 'S'"):
        sk.Tokenize().fit_batches(batches)
    assert fit_transform_column(sk.Tokenize(), ["XL", "S", "", None]) == [["xl"], [], [], None]


def test_suspicious_values_warn_in_fit():
    with pytest.warns(UserWarning, match="'oslo ' and 'Oslo'.*NormalizeText"):
        count_output_columns(["Oslo", "oslo "])
    with pytest.warns(UserWarning, match=r"Infinite values in \['x'\]"):
        count_output_columns([1, 3, np.inf])
    with pytest.warns(UserWarning, match="DateParts found no times"):
        MLTransform([sk.DateParts(), sk.ZScore()]).fit({"day": [45_000, 45_001]})
    MLTransform([sk.Bucketize(None, 2)], output="dense").fit({"x": [1, np.inf]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\nx;1\ny;2", "sep=';'"),
        ("a\tb\nx\t1", r"sep='\\t'"),
        ("Report,,\na,b,c\nx,y,z", "skiprows"),
        ("Report\na,b,c\nx,y,z", "skiprows"),
        (",a\n0,x\n1,y", "index_col=0"),
        ("a,b,c\n1,2,x\n,,\n3,4,y", "Row 1 is empty"),
    ],
)
def test_a_misparsed_csv_suggests_the_read_csv_option(text, cause):
    frame = pd.read_csv(io.StringIO(text))
    with pytest.warns(UserWarning, match=cause):
        make_preprocessor().fit(frame)
    if "Row" not in cause:
        with pytest.raises(InputError, match=cause), warnings.catch_warnings(action="ignore"):
            sk.ZScore("b0").fit(frame)


@given(st.lists(st.text("0012789,.-/:$e #", max_size=10), max_size=50))
def test_vectorized_classification_matches_classify_value(texts):
    texts += ["1.#IND", "7", "01", "2.#ind", "1.#qnan", "é9", " 007", *map(str, range(70))]
    texts = list(dict.fromkeys(texts))
    actual = type_inference._classify_texts(pa.array(["5", *texts], pa.large_string())[1:])
    assert actual == {text: type_inference.classify_value(text) for text in texts}


def test_type_inference_is_independent_of_category_order():
    dates = ["25/12/2020", "26/12/2020", "27/12/2020", "00/00/0000"]
    for cells in dates, pd.Categorical(dates):
        with pytest.raises(InputError, match="row 3: '00/00/0000'"):
            sk.AutoEncode().fit(pd.DataFrame({"d": cells}))


@pytest.mark.parametrize("n_repeats", [1, 1500])
def test_a_struct_of_string_views(n_repeats):
    cells = pa.array([{"b": "x"}, {"b": None}] * n_repeats, pa.struct([("b", pa.string_view())]))
    result = MLTransform([sk.Flatten(), sk.Vocabulary()]).fit_transform(pa.table({"s": cells}))
    assert result["s.b"].to_pylist() == [0, -1] * n_repeats


@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_of_integer_strings_and_blanks_is_text_beside_words(order):
    batches = [{"x": ["a", "b"]}, {"x": ["", "7"]}][::order]
    expected = sk.Vocabulary().fit({"x": ["a", "b", "", "7"]}).vocabulary_
    assert sk.Vocabulary().fit_batches(batches).vocabulary_ == expected
