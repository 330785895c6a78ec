"""Every release loads the artifacts of earlier ones. Never rewrite the files in tests/artifacts."""

import json

import joblib
import numpy as np
import pytest

import skmltransform as sk
from tests import compat
from tests.helpers import ROOT


def test_format_2_outputs_match_release_0_2():
    compat.read_all(ROOT / "tests/artifacts/format-2")


def test_format_2_predictions_match_release_0_2():
    pytest.importorskip("onnxruntime")
    compat.read_predictors(ROOT / "tests/artifacts/format-2")


@pytest.mark.parametrize("name", ["linear", "trees"])
def test_format_2_predictors_export_to_onnx(name):
    onnx, onnxruntime = map(pytest.importorskip, ["onnx", "onnxruntime"])
    predictor = sk.Predictor.load(ROOT / "tests/artifacts/format-2" / name)
    model = predictor.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feed = {
        info.name: np.array(
            [compat.TRAIN[info.name][0]], object if "string" in info.type else float
        )
        for info in session.get_inputs()
    }
    labels, probabilities = session.run(None, feed)
    assert labels.tolist() == predictor.predict(feed).tolist()
    np.testing.assert_allclose(probabilities, predictor.predict_proba(feed), atol=1e-5)


RULES_DIRECTORY = (
    ROOT / "tests/artifacts/format-2-rules"
)  # a fit for each rule that format 3 changed
RULE_CASES = json.loads((RULES_DIRECTORY / "expected.json").read_text())


@pytest.mark.parametrize("name", RULE_CASES)
def test_format_2_keeps_its_rules_also_when_saved_again(name, tmp_path):
    names, requests, outputs = RULE_CASES[name].values()
    sk.MLTransform.load(RULES_DIRECTORY / name).save(tmp_path)
    for fitted in (
        sk.MLTransform.load(RULES_DIRECTORY / name),
        joblib.load(RULES_DIRECTORY / name / "mltransform.joblib"),
        sk.MLTransform.load(tmp_path),
    ):
        assert fitted.get_feature_names_out().tolist() == names
        for repeat_count in 1, 200:
            result = fitted.transform(requests * repeat_count)
            rows = result.to_list() if isinstance(result, sk.Records) else result.tolist()
            assert rows == outputs * repeat_count


def test_format_2_rejects_a_nested_key_variant_as_its_batch_transform_did():
    with pytest.raises(sk.InputError, match="'user.Age'"):
        sk.MLTransform.load(RULES_DIRECTORY / "nested_key_case").transform_one(
            {"user": {"Age": 9}, "n": 1}
        )


def test_a_new_fit_of_a_loaded_estimator_has_the_new_rules():
    refitted = sk.MLTransform.load(RULES_DIRECTORY / "digit_groups").fit({"x": ["1"]})
    with pytest.raises(sk.InputError):
        refitted.transform_one({"x": "1 2 3"})


PARTIAL_FIT_DIRECTORY = ROOT / "tests/artifacts/format-2-partial-fit"


def test_a_pipeline_of_format_2_loads_after_partial_fit_and_transform():
    data, expected = json.loads((PARTIAL_FIT_DIRECTORY / "expected.json").read_text()).values()
    pipeline = joblib.load(PARTIAL_FIT_DIRECTORY / "pipeline.joblib")
    assert pipeline.transform(data).tolist() == expected


def test_a_checkpoint_of_format_2_is_rejected():
    with pytest.raises(sk.ArtifactError, match="checkpoint of an earlier release"):
        joblib.load(PARTIAL_FIT_DIRECTORY / "checkpoint.joblib")


def test_make_compat_covers_every_transform():
    transforms = {
        cls
        for cls in map(vars(sk).get, sk.__all__)
        if isinstance(cls, type) and issubclass(cls, sk.ColumnTransform)
    }
    uncovered = transforms - set(map(type, compat.STEPS + compat.RAW_STEPS))
    # The predictors contain an AutoEncode, and embeddings need a model: see test_embeddings.py.
    bases = {sk.ColumnTransform, sk.JointTransform}
    assert uncovered == {sk.AutoEncode, sk.SentenceTransformerEmbeddings, *bases}
