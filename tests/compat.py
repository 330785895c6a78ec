"""Write an artifact with every transform and its expected output, or check such an artifact.

python -m tests.compat write|read DIRECTORY

`write_predictors` generates the predictor fixtures of a release.
"""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pyarrow
import sklearn
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skmltransform as sk

BIGRAM_OPTIONS = {"ngram_range": (1, 2), "ngrams_separator": " "}
STEPS = [
    sk.ScaleTo01(["v"], elementwise=True, suffix="_unit"),
    sk.MinMax(["n"], -1, 1, clip=True, suffix="_range"),
    sk.ZScore(["n"], suffix="_z", dtype=np.float64),
    sk.ScaleToGaussian(["n"], suffix="_normal"),
    sk.Bucketize(["n"], 3, suffix="_third"),
    sk.ApplyBuckets(["n"], np.array([0, 2.5, np.inf]), suffix="_bucket"),
    sk.ApplyBucketsWithInterpolation(["n"], [0, 2, 10], suffix="_between"),
    sk.FillMissing(["n"], "median"),
    sk.Pool(["v"], "max", suffix="_max"),
    sk.Pad(["v"], 3, -1.0),
    sk.FillMissing(["größe"], "most_frequent"),
    sk.HashStrings(["größe"], 100, suffix="_hash"),
    sk.HashStrings(["größe"], 100, (1, 2**63), suffix="_keyed"),
    sk.Vocabulary(["größe"], top_k=2, num_oov_buckets=3),
    sk.Tokenize(["text"]),
    sk.BagOfWords(["text"], compute_word_count=True, suffix="_bag", **BIGRAM_OPTIONS),
    sk.DeduplicateTensorPerRow(["text"], suffix="_set"),
    sk.NGrams(["text"], **BIGRAM_OPTIONS),
    sk.Vocabulary(["text"], frequency_threshold=2, name="words"),
    sk.TFIDF(["text"], norm="l2"),
]
TRAIN = {
    "n": [1, 2, 2, 3, None, 4, 40],
    "v": [[1, 10], [3, 30], [], None, [2], [2, 20], [1, None]],
    "größe": ["S", "M", "M", None, "猫", "S", "M"],
    "text": ["Fog over the bay", "the bay, the boats", "", None, "boats in fog", "Fog", "bay"],
}
TEST = [
    {"n": 2.5, "v": [2, 40], "größe": "M", "text": "The bay the gulls", "id": 1},
    {"n": -100, "v": [], "größe": "XL", "text": "storm"},
    {"n": None, "v": None, "größe": None, "text": None},
]
# The transforms and options added in format 2.
RAW_STEPS = [
    sk.Flatten(["user"]),
    sk.Drop(["note"]),
    sk.Keep(["at[0]"]),
    sk.ToNumber(["paid"], decimal=",", thousands="."),
    sk.NormalizeText(["user.city"], strip_accents=True),
    sk.DateParts(["day"], ["weekday", "month"], cyclic=True),
    sk.Derive({"each": "paid / len(seen) if user.city != 'lima' else 0"}),
    sk.ZScore(["paid"], by="user.city"),
    sk.FillMissing(["paid"], add_indicator=True),
    sk.Cross(["user.city", "item"], name="pair"),
    sk.TargetEncode(["user.city_x_item"], target="sold"),
    sk.CharNGrams(["user.city"], suffix="_runs"),
    sk.Vocabulary(["seen", "item"], shared=True, reserve_ids=True),
    sk.Pad(["seen"], 2, keep="last", side="left"),
    sk.Vocabulary(["likes"], name="likes"),
    sk.Vocabulary(["user.city"], as_category=True, name="cities"),
]
_KEYS = "user", "note", "at", "paid", "day", "seen", "item", "likes", "sold"
RAW_TRAIN = [
    dict(zip(_KEYS, row, strict=True))
    for row in [
        ({"city": "Oslo"}, "x", [1.5, 2], "1.200,5 €", "25/04/2024", ["a"], "a", {"golf": 1}, 1),
        ({"city": "oslo "}, "y", [2.5, 1], "30", "03/05/2024", ["a", "b"], "b", {"art": 0.5}, 0),
        ({"city": "Limá"}, "z", [0.5, 3], None, "04/05/2024", [], "c", {"tea": 2}, 1),
    ]
] * 3
RAW_TEST = [RAW_TRAIN[0], {**RAW_TRAIN[2], "user": {"city": "Pune"}, "seen": ["new", "b", "c"]}]


def write_artifact(directory, steps=STEPS, train=TRAIN, test=TEST):
    prep = sk.MLTransform(steps, write_artifact_location=directory).fit(train)
    cases = [{"input": record, "output": prep.transform_one(record)} for record in test]
    (directory / "expected.json").write_text(json.dumps(cases, indent=1) + "\n")


def check_artifact(directory):
    cases = json.loads((directory / "expected.json").read_text())
    for prep in sk.MLTransform.load(directory), joblib.load(directory / "mltransform.joblib"):
        result = prep.transform([case["input"] for case in cases]).to_list()
        assert result == [case["output"] for case in cases]
        assert [prep.transform_one(case["input"]) for case in cases] == result


def write_predictors(directory):
    train = {name: TRAIN[name] * 20 for name in ("n", "größe")}
    for kind, model in (
        ("linear", LogisticRegression()),
        ("trees", HistGradientBoostingClassifier()),
    ):
        pipeline = make_pipeline(sk.AutoEncode(model=kind), model).fit(train, list("abbcabc") * 20)
        sk.Predictor.from_pipeline(pipeline, train).save(directory / kind)
        expected = pipeline.predict_proba(TEST).tolist()
        (directory / kind / "expected.json").write_text(json.dumps(expected))


def read_predictors(directory):
    for kind in "linear", "trees":
        predictor = sk.Predictor.load(directory / kind)
        expected = json.loads((directory / kind / "expected.json").read_text())
        np.testing.assert_allclose(predictor.predict_proba(TEST), expected, atol=1e-5)
        assert list(predictor.predict_proba_one(TEST[0])) == ["a", "b", "c"]


def write_all(directory):
    write_artifact(directory)
    write_artifact(directory / "raw", RAW_STEPS, RAW_TRAIN, RAW_TEST)


def read_all(directory):
    check_artifact(directory)
    check_artifact(directory / "raw")


if __name__ == "__main__":
    action, directory = sys.argv[1:]
    {"write": write_all, "read": read_all}[action](Path(directory))
    versions = (f"{module.__name__} {module.__version__}" for module in (np, pyarrow, sklearn))
    print(f"{action} {directory}: done under", ", ".join(versions))
