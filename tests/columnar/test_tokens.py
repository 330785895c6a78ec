"""A value maps to the same token from read_csv, csv.DictReader and JSON."""

import farmhash
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import clone

import skmltransform as sk
from skmltransform import MLTransform
from skmltransform.columnar.placeholders import find_placeholders, is_placeholder
from tests.helpers import transform_on_all_backends

PLACEHOLDERS = ["", "  ", "N/A", " null\n", "\u2003NaN", "?", "#N/A", "None"]
TOKEN_STEPS = [
    [sk.Vocabulary("x", reserve_ids=True, on_unknown="error")],
    [sk.Vocabulary("x", num_oov_buckets=3)],
    [sk.HashStrings("x", 1000)],
    [sk.TargetEncode("x", smooth=0)],
    [sk.Cross(["x", "n"])],
    [sk.ZScore("n", by="x")],
    [sk.FillMissing("x", "most_frequent", add_indicator=True)],
    [sk.Derive({"is_missing": "isnull(x)", "is_first": "x in ('red', 7)"})],
]
TEXT_STEPS = [[sk.Tokenize("x")], [sk.CharNGrams("x")], [sk.NormalizeText("x")]]


def fit_steps(steps, cells):
    frame = pd.DataFrame({"x": cells, "n": [1.0, 2.0, 4.0, 8.0]})
    return MLTransform(steps, remainder="drop").fit(frame, [0.5, 1.5, 2.5, 9.0])


def transform_cells(fitted, cells):
    return transform_on_all_backends(fitted, [{"x": cell, "n": 3.0} for cell in cells])


@pytest.mark.parametrize("steps", TOKEN_STEPS + TEXT_STEPS, ids=str)
def test_a_placeholder_unseen_in_fit_is_missing(steps):
    fitted = fit_steps(steps, ["red", "red", "blue", None])
    assert transform_cells(fitted, PLACEHOLDERS) == transform_cells(fitted, [None] * 8)


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pa.table])
def test_a_placeholder_seen_in_fit_stays_a_token(container, tmp_path):
    batches = [container({"x": ["NO", "NO"]}), container({"x": ["NA"]})]
    steps = [sk.HashStrings("x", 1000, suffix="_hash"), sk.Vocabulary("x", reserve_ids=True)]
    MLTransform(steps).fit_batches(batches).save(tmp_path)
    actual = transform_on_all_backends(MLTransform.load(tmp_path), [{"x": "NA"}, {"x": "na"}])
    expected_hash = farmhash.Fingerprint64("NA") % 1000
    assert actual == [{"x": 3, "x_hash": expected_hash}, {"x": 0, "x_hash": -1}]


def test_an_unused_category_counts_as_unseen():
    cells = pd.Categorical(["a"], categories=["a", "NA"])
    fitted = sk.HashStrings("x", 9).fit(pd.DataFrame({"x": cells}))
    assert fitted.transform_one({"x": "NA"}) == {"x": -1}


def test_a_shared_vocabulary_has_one_set_of_placeholder_tokens():
    fitted = sk.Vocabulary(shared=True).fit({"origin": ["NA", "NA"], "destination": ["NO", "NO"]})
    records = [{"origin": "NO", "destination": "NA"}]
    assert transform_on_all_backends(fitted, records) == [{"origin": 0, "destination": 1}]


def test_a_placeholder_in_a_column_of_lists_is_missing():
    fitted = sk.Vocabulary(reserve_ids=True).fit({"x": [["a"]]})
    assert transform_on_all_backends(fitted, [{"x": ["a", "N/A", "b"]}]) == [{"x": [2, 0, 1]}]


@given(st.lists(st.none() | st.sampled_from(PLACEHOLDERS) | st.text("nNaA/ ?-\xa0é1", max_size=4)))
def test_the_byte_filter_finds_every_placeholder(texts):
    array = pa.array(["n/a", *texts], pa.large_string())[1:]
    assert find_placeholders(array) == set(filter(is_placeholder, texts))


@pytest.mark.parametrize("steps", TOKEN_STEPS, ids=str)
@pytest.mark.parametrize(
    ("cells", "texts", "numbers"),
    [
        ([7, 7, 0, None], ["7.0", " 7", "+07", "7e0", "-0", ""], [7, 7, 7, 7, 0, None]),
        ([1.5, 1.5, 7.0, -2.25], ["1.50", "7", "7.00", "-2.250"], [1.5, 7, 7, -2.25]),
        (np.float32([0.1, 0.1, 7, 7]), ["0.10", "0.100000001", "7.0"], [0.1, 0.1, 7]),
        ([2**60 + 1, 2**60 + 1, 2**60, 7], [f"0{2**60 + 1}", f"{2**60}"], [2**60 + 1, 2**60]),
    ],
    ids=["integers", "floats", "float32", "large"],
)
def test_decimal_text_is_the_token_of_its_number(steps, cells, texts, numbers):
    fitted = fit_steps(steps, cells)
    assert transform_cells(fitted, texts) == transform_cells(fitted, numbers)


@pytest.mark.parametrize("step", [sk.Vocabulary("x"), sk.HashStrings("x", 1000)], ids=str)
@pytest.mark.parametrize(
    "texts", [["1.0", "2.0", "2.25"], ["1.50", "2.00", "-3.10"], ["9.90", "5"]]
)
def test_a_number_matches_the_token_fitted_as_text(step, texts):
    fitted = clone(step)
    expected = fitted.fit_transform({"x": texts}).to_list()
    assert transform_on_all_backends(fitted, [{"x": float(text)} for text in texts]) == expected
    assert fitted.transform({"x": [float(texts[0]), *texts[1:]]}).to_list() == expected


def test_a_fit_on_text_keeps_number_formats_distinct():
    fitted = sk.Vocabulary("x").fit({"x": ["3.1", "3.10"]})
    assert transform_on_all_backends(fitted, [{"x": "3.10"}, {"x": "3.1"}]) == [{"x": 0}, {"x": 1}]


def test_check_counts_placeholders_as_missing():
    fitted = MLTransform([sk.ZScore(), sk.Vocabulary()]).fit({"n": [1, 2], "x": ["NA", "NO"]})
    report = fitted.check({"n": ["", "1.5"], "x": ["NA", ""]})
    assert report["missing"].tolist() == [0.5, 0.5]
    assert report.loc["x", "unseen"] == 0


def test_infinity_text_is_parsed_as_in_read_csv():
    fitted, records = sk.ApplyBuckets("x", [0]).fit({"x": [1]}), [{"x": "inf"}, {"x": "-Infinity"}]
    assert transform_on_all_backends(fitted, records) == [{"x": 1}, {"x": 0}]


def test_a_placeholder_does_not_change_the_inferred_numeric_type():
    fitted = sk.Vocabulary("x").fit({"x": [1, 1, 2, "N/A"]})
    rows = transform_on_all_backends(fitted, [{"x": x} for x in ("1.0", " 2", "N/A", "")])
    assert [row["x"] for row in rows] == [0, 2, 1, -1]


@pytest.mark.parametrize("first_batch", [["true", "false"], ["", "7"]])
def test_a_later_word_makes_an_earlier_batch_text(first_batch):
    fitted = sk.Vocabulary("x").fit_batches([{"x": first_batch}, {"x": ["maybe"]}])
    assert fitted.vocabulary_ == {"x": sorted([*first_batch, "maybe"], reverse=True)}


def test_a_step_extracted_from_a_chain_parses_decimal_text():
    prep = MLTransform([sk.FillMissing("x", "constant"), sk.Vocabulary("x")]).fit(
        {"x": [1, 1, None]}
    )
    assert prep.named_transforms_.vocabulary.transform_one({"x": "01"}) == {"x": 0}
