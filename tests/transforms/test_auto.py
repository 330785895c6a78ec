"""`AutoEncode`."""

import dask.bag
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests.helpers import CONTAINERS, INF

RNG = np.random.default_rng(0)
WORDS = [f"word{n}" for n in range(30)]
RECORDS = [
    {
        "row": n,
        "key": f"k{n}",
        "same": "x",
        "none": None,
        "at": f"2024-03-{n % 28 + 1:02}T{n % 24:02}:00:00Z",
        "user": {"age": None if n % 9 == 0 else float(RNG.integers(90)), "plan": "abc"[n % 3]},
        "paid": f"{RNG.random():.2f}",
        "shop": f"s{RNG.integers(60)}",
        "note": " ".join(RNG.choice(WORDS, 4)),
        "tags": RNG.choice(WORDS, n % 3).tolist(),
        "xy": RNG.random(2).tolist(),
        "scores": RNG.random(n % 4).tolist(),
        "likes": {WORDS[n % 30]: 0.5},
    }
    for n in range(240)
]
Y = np.arange(240) % 3 == 0
EXPECTED_REASONS = {
    **{"row": "row id", "key": "row id", "same": "constant", "none": "empty", "at": "time"},
    **{"user.age": "number", "user.plan": "few categories", "paid": "number"},
    **{"shop": "many categories", "note": "free text", "tags": "list of tokens", "xy": "vector"},
    **{"scores": "list of numbers", "likes": "weights"},
}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
parametrize_model = pytest.mark.parametrize("model", ["linear", "trees"])


def get_reasons(fitted):
    return fitted.summary().dropna(subset="reason").set_index("column")["reason"].to_dict()


@parametrize_model
def test_selected_steps_are_independent_of_the_container(model):
    expected = sk.AutoEncode(model=model).fit(RECORDS, Y)
    assert get_reasons(expected) == EXPECTED_REASONS
    for make_container in CONTAINERS.values():
        fitted = sk.AutoEncode(model=model).fit(make_container(RECORDS), Y)
        assert repr(fitted.steps_) == repr(expected.steps_)
        np.testing.assert_allclose(
            fitted.transform(make_container(RECORDS)), expected.transform(RECORDS), atol=1e-6
        )


@parametrize_model
@pytest.mark.parametrize("y", [None, Y])
def test_the_repr_of_the_steps_reproduces_the_matrix(model, y):
    auto = sk.AutoEncode(model=model)
    matrix = auto.fit_transform(RECORDS, y)
    rebuilt = MLTransform(eval(repr(auto.steps_), vars(sk)), output="dense")
    np.testing.assert_array_equal(rebuilt.fit_transform(RECORDS, y), matrix)
    assert ("TargetEncode" in repr(auto.steps_)) == (y is not None)


@parametrize_model
def test_a_loaded_artifact_transforms_missing_unseen_and_extreme_values(model, tmp_path):
    MLTransform([sk.AutoEncode(model=model)], write_artifact_location=tmp_path).fit(RECORDS, Y)
    fitted = MLTransform.load(tmp_path)
    edge_case_values = {
        "paid": INF,
        "shop": "new",
        "note": "",
        "xy": [1e300],
        "scores": [],
        "user": dict.fromkeys(RECORDS[0]["user"], ""),
        "at": "1900-01-01T00:00Z",
    }
    blank = dict.fromkeys(RECORDS[0]) | {"user": dict.fromkeys(RECORDS[0]["user"])}
    test_records = [blank, blank | {"paid": "?"}, RECORDS[0] | edge_case_values, *RECORDS]
    matrix = fitted.transform(test_records)
    np.testing.assert_array_equal(np.vstack(list(map(fitted.transform_one, test_records))), matrix)
    assert model == "trees" or np.isfinite(matrix).all()
    assert len(fitted.transforms) == 1
    np.testing.assert_array_equal(
        fitted.named_transforms_.autoencode.transform(test_records), matrix
    )
    with pytest.raises(InputError, match="lacks it"):
        fitted.transform_one({"payload": RECORDS[0]})


def test_engines_select_steps_from_a_sample_and_fit_on_all_rows(monkeypatch):
    monkeypatch.setattr("skmltransform.engines.sampling.SAMPLE_SIZE", 120)
    records = [{"x": float(n % 7), "c": "ab"[n // 1500]} for n in range(3000)] + [
        {"x": 99.0, "c": "z"}
    ]
    expected = sk.AutoEncode(model="trees").fit(records).transform(records)
    batches = [records[start : start + 700] for start in range(0, 3001, 700)]
    for fitted in (
        sk.AutoEncode(model="trees").fit_batches(batches),
        sk.AutoEncode(model="trees").fit(dask.bag.from_sequence(records, npartitions=2)),
    ):
        np.testing.assert_array_equal(fitted.transform(records), expected)


def test_auto_encode_follows_other_steps_in_a_grid_search():
    steps = [
        sk.Derive({"half": "paid / 2"}),
        sk.HashStrings("key", 3),
        sk.Drop("note"),
        sk.AutoEncode(),
    ]
    search = GridSearchCV(
        make_pipeline(MLTransform(steps), LogisticRegression()),
        {"mltransform__autoencode__columns": [["xy"], None]},
    )
    actual = get_reasons(search.fit(RECORDS, Y).best_estimator_[0])
    assert (actual["half"], actual["key"], "note" in actual) == ("number", "encoded already", False)
    assert search.best_score_ > 0.9


def test_unparsable_or_constant_input_raises_input_error():
    with pytest.raises(InputError, match="AutoEncode.*'paid'.*ToNumber"):
        sk.AutoEncode().fit({"paid": ["$5", "$7"], "n": [1, 2]})
    with pytest.raises(InputError, match="no column to learn from"):
        sk.AutoEncode().fit({"same": ["a", "a"]})


@parametrize_model
def test_a_key_that_was_never_missing_is_required(model):
    fitted = sk.AutoEncode(model=model).fit({"a": [1.5, 2.5, 4.0], "b": [1.5, None, 0.5]})
    expected = fitted.transform_one({"a": 2.0, "b": None})
    np.testing.assert_array_equal(fitted.transform_one({"a": 2.0}), expected)
    with pytest.raises(InputError, match="needs column 'a'"):
        fitted.transform_one({"b": 2.0})


@pytest.mark.parametrize("label", ["amount", "two classes", "three classes"])
def test_features_for_a_linear_model_have_unit_scale(label):
    rng = np.random.default_rng(0)
    shops = rng.integers(60, size=600)
    records = [
        {"shop": f"s{shop}", "tags": ["a"] * shop + ["b"], "spent": {f"k{shop % 9}": 1e6 * shop}}
        for shop in shops.tolist()
    ]
    y = {"amount": 1e6 * (shops + rng.random(600)), "two classes": shops % 2}.get(label, shops % 3)
    auto = sk.AutoEncode()
    matrix, names = auto.fit_transform(records, y), auto.get_feature_names_out()
    is_encoding = np.array([name.startswith("shop") for name in names])
    np.testing.assert_allclose(matrix[:, is_encoding].std(0), 1, atol=0.1)
    np.testing.assert_allclose(matrix[:, is_encoding].mean(0), 0, atol=0.1)
    assert np.abs(matrix[:, ~is_encoding]).max(0).tolist() == [1] * 11
