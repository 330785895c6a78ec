"""The keys of the manifest. A change to these is a new format, and needs a migration."""

import json
import pickle

import pytest

import skmltransform as sk
from skmltransform.artifact import manifest, serialization
from skmltransform.ir.layout import OutputOptions
from skmltransform.schema.input_schema import InputSchema
from tests import compat

KEYS = {
    "estimator": "params container state attributes checkpoint model",
    "model": """n_rows safe_names drop_is_final positional takes_bare_records takes_absent_keys
        key_variants options inputs steps""",
    "options": "output one_hot remainder on_absent",
    "input": """name kind is_list has_missing length stored is_path is_token spellings zone ignored
        verbatim placeholder_tokens numeric_text decimal_places pads_integers padded size labels
        dtype weighs distinct missing_id is_category""",
    "step": "name transform columns learned",
}
STATE_KEYS = {
    "AutoEncode": ["steps", "reasons"],
    "DateParts": ["default_year", "has_strict_parser"],
    "Derive": ["has_typed_comparisons"],
    "Pad": ["checks_padding_id"],
    "ToNumber": ["checks_digit_groups"],
}
FITS = [
    (compat.STEPS, compat.TRAIN),
    (compat.RAW_STEPS, compat.RAW_TRAIN),
    ([sk.AutoEncode()], compat.TRAIN),
]


@pytest.mark.parametrize(("steps", "train"), FITS, ids=["beam's", "raw", "auto"])
def test_the_keys_are_those_of_format_3(steps, train):
    stored = sk.MLTransform(steps).fit(train).__getstate__()
    estimator = json.loads(stored["manifest"])
    model = estimator["model"]
    parts = estimator, model, model["options"], model["inputs"][0], model["steps"][0]
    assert stored["format"] == 3
    assert list(map(list, parts)) == [keys.split() for keys in KEYS.values()]
    assert list(estimator["state"]) == ["data_share", "cache_key", "sender"]
    for step in model["steps"]:
        _, class_name, description = step["transform"]["$"]
        assert list(description["state"]) == STATE_KEYS.get(class_name, [])
        assert description["attributes"] == estimator["attributes"] == {}


def test_every_field_has_a_key():
    assert {"kind", *manifest.INPUT_KEYS.values()} == set(sk.Spec._fields)
    assert {"fields", *manifest.SCHEMA_KEYS.values()} == set(InputSchema._fields)
    assert set(manifest.OPTION_KEYS.values()) == set(OutputOptions._fields)


@pytest.mark.parametrize("key", ["safe_names", "placeholder_tokens", "default_year"])
def test_a_missing_key_never_gets_a_default(key, tmp_path, monkeypatch):
    fitted, dumps = sk.MLTransform([sk.DateParts()]).fit({"x": ["2024-01-01"]}), json.dumps
    with monkeypatch.context() as patch:
        patch.setattr(
            serialization.json, "dumps", lambda *a, **k: dumps(*a, **k).replace(key, "renamed")
        )
        fitted.save(tmp_path)
    with pytest.raises(sk.ArtifactError, match=key):
        sk.MLTransform.load(tmp_path)


def test_an_attribute_that_a_user_sets_is_kept():
    step = sk.ZScore()
    step.owner = "pricing"
    assert pickle.loads(pickle.dumps(step)).owner == "pricing"
