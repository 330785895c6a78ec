"""A key that differs in case, whitespace or a BOM raises InputError at any depth."""

import pandas as pd
import pyarrow as pa
import pytest

import skmltransform as sk
from skmltransform import InputError, MLTransform

TRAIN = [
    {"n": 1, "user": {"home": {"size": 1.0}}, "items": [{"price": 2.0}]},
    {"n": 3, "user": {"home": {"size": 3.0}}, "items": [{"price": 4.0}]},
    {"n": None, "user": None, "items": None},
]
STEPS = [sk.ZScore(["n", "user.home.size"]), sk.Pool("items[].price")]
KEY_FORMATTERS = [str.upper, " {} ".format, "\ufeff{}".format, 'ï»¿"{}"'.format]


def rename_key(value, key, format_key):
    if isinstance(value, list):
        return [rename_key(item, key, format_key) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        format_key(k) if k == key else k: rename_key(x, key, format_key) for k, x in value.items()
    }


@pytest.mark.parametrize("format_key", KEY_FORMATTERS, ids=["case", "spaces", "bom", "quoted bom"])
@pytest.mark.parametrize("key", ["n", "user", "home", "size", "items", "price"])
def test_a_key_variant_raises_input_error(key, format_key):
    fitted, record = (
        MLTransform(STEPS, output="dense").fit(TRAIN),
        rename_key(TRAIN[0], key, format_key),
    )
    with pytest.raises(InputError, match="row 0 lacks it|Row 0 has the key"):
        fitted.transform_one(record)
    for data in pd.DataFrame([record]), pd.json_normalize(record), pa.Table.from_pylist([record]):
        with pytest.raises(InputError, match="row 0 lacks it|Row 0 has the key"):
            fitted.transform(data)
    with pytest.raises(InputError, match="row 200 lacks it|Row 200 has the key"):
        fitted.transform([TRAIN[1]] * 200 + [record])


def test_an_absent_key_without_a_variant_is_missing():
    fitted = MLTransform(STEPS, remainder="drop").fit(TRAIN)
    record = {"n": 3, "user": {"home": {"rooms": 2}}, "items": [{"cost": 1}, {"price": 5}]}
    assert fitted.transform_one(record) == {"n": 1, "user.home.size": None, "items[].price": 5}


def test_a_key_variant_seen_in_fit_is_a_separate_field(tmp_path):
    records = [{"user": {"id": 1}}, {"user": {"id": 3}}, {"user": {"ID": "u7"}}]
    prep = MLTransform([sk.ZScore("user.id")], remainder="drop", write_artifact_location=tmp_path)
    expected = [{"user.id": -1}, {"user.id": 1}, {"user.id": None}]
    assert prep.fit_transform(records).to_list() == expected
    loaded = MLTransform.load(tmp_path)
    assert loaded.transform(records * 100).to_list() == expected * 100
    assert list(map(loaded.transform_one, records)) == expected


def test_on_absent_missing_accepts_variants():
    fitted = MLTransform(STEPS[:1], remainder="drop", on_absent="missing").fit(TRAIN)
    record = rename_key(TRAIN[0], "size", str.upper)
    assert fitted.transform_one(record) == {"n": -1, "user.home.size": None}
