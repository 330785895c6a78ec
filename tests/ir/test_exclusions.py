"""Dropped paths and target columns are excluded from later steps and from the output."""

import copy

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests.helpers import CONTAINERS, to_rows

ORDERS = [
    {
        "shop": "ab"[index % 3 > 0],
        "order": {"price": index * 1.5, "sold": index % 2, "audit": {"refund": index % 5}},
        "items": [{"size": index % 4, "returned": index % 2}],
    }
    for index in range(12)
]
DROP = sk.Drop(["order.sold", "order.audit", "items[].returned"])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "steps",
    [[DROP, sk.AutoEncode()], [DROP, sk.Flatten(), sk.ZScore()], [sk.Flatten(), DROP, sk.ZScore()]],
    ids=["auto", "flatten after", "flatten before"],
)
def test_a_dropped_path_is_not_a_feature(steps, container):
    names = MLTransform(steps).fit(CONTAINERS[container](ORDERS)).get_feature_names_out()
    assert "order.price" in names
    assert [x for x in names if any(key in x for key in ("sold", "refund", "returned"))] == []


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_dropped_path_is_removed_from_an_object_that_passes_through(container):
    records, fitted = copy.deepcopy(ORDERS), MLTransform([DROP]).fit(ORDERS)
    expected = {"shop": "b", "order": {"price": 1.5}, "items": [{"size": 1}]}
    assert to_rows(fitted.transform(CONTAINERS[container](records)))[1] == expected
    assert fitted.transform_one(records[1]) == expected
    assert records == ORDERS


def test_a_dropped_path_is_excluded_from_the_next_pipeline_step():
    pipeline = make_pipeline(sk.Drop("order.sold"), sk.AutoEncode()).fit(ORDERS)
    assert "order.sold" not in pipeline[-1].get_feature_names_out()


def test_a_dropped_list_item_becomes_missing():
    assert sk.Drop("x[-1]").fit_transform({"x": [[1, 2], []]}).to_list() == [
        {"x": [1, None]},
        {"x": []},
    ]


def test_dropping_an_object_drops_its_flattened_paths_but_not_results():
    steps = [sk.Flatten("order"), sk.ZScore("order.price"), sk.Drop(["order", "items"])]
    assert list(MLTransform(steps).fit(ORDERS).get_feature_names_out()) == ["shop", "order.price"]


def test_a_column_name_with_a_dot_is_not_parsed_as_a_path():
    steps = [sk.Drop("a.1"), sk.ZScore("a")]
    assert MLTransform(steps).fit_transform({"a": [1], "a.1": [2]}).to_list() == [{"a": 0}]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([DROP, sk.ZScore("order.sold")], "Drop dropped 'order.sold'"),
        ([DROP, sk.Derive({"r": "order.audit.refund + 1"})], "Drop dropped 'order.audit'"),
        ([DROP, sk.Keep("items[0].returned")], r"Drop dropped 'items\[\].returned'"),
        ([sk.Drop("shop"), sk.ZScore("order.price", by="shop")], "Move Drop after"),
        ([sk.Drop("order.audit.refund"), sk.Vocabulary("order.audit")], "reads all of"),
        ([sk.Keep("order.audit"), sk.Drop("order.audit.refund")], "cannot remove"),
        ([sk.Keep("order.sold"), sk.TargetEncode("shop", "order.sold")], "is the label"),
        ([sk.TargetEncode("shop", "order.sold"), sk.Keep("order.sold")], "is the label"),
    ],
)
def test_a_step_cannot_read_an_excluded_path(steps, message):
    with pytest.raises(InputError, match=message):
        MLTransform(steps).fit(ORDERS)


@pytest.mark.parametrize(
    "first_step", [sk.Drop("likes.sold"), sk.TargetEncode("shop", "likes.sold")]
)
def test_auto_encode_does_not_read_an_excluded_key_as_a_weight(first_step):
    records = [{"shop": "ab"[n % 2], "likes": {f"k{n % 9}": n, "sold": n % 2}} for n in range(36)]
    names = MLTransform([first_step, sk.AutoEncode()]).fit(records).get_feature_names_out()
    assert "likes.k0" in names
    assert [name for name in names if "sold" in name] == []


@pytest.mark.parametrize("dropped", ["order.sold", "order"])
def test_drop_applies_to_nested_records_and_flattened_frames(dropped):
    records = [{"n": 1, "order": {"sold": 0}}]
    frame = pd.json_normalize(records)
    assert list(sk.Drop(dropped).fit(records).transform(frame)) == ["n"]
    assert sk.Drop("order.sold").fit(frame).transform_one(records[0]) == {"n": 1, "order": {}}


def test_a_dropped_key_with_a_byte_order_mark_does_not_pass_through():
    assert sk.Drop("id").fit([{"id": 1, "n": 2}]).transform_one({"\ufeffid": 1, "n": 2}) == {"n": 2}


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_auto_encode_derives_nothing_from_a_nested_label(model):
    prep = MLTransform([sk.TargetEncode("shop", "order.sold"), sk.AutoEncode(model=model)])
    assert [name for name in prep.fit(ORDERS * 100).get_feature_names_out() if "sold" in name] == []


@pytest.mark.parametrize("first_step", [sk.Drop("v[0]"), sk.TargetEncode("shop", "v[0]")])
def test_an_excluded_list_item_does_not_reach_a_matrix_through_keep(first_step):
    prep = MLTransform([first_step, sk.Keep("v")], output="dense", remainder="drop")
    with pytest.raises(InputError, match=r"'v\[0\]'"):
        prep.fit({"shop": ["a", "b"], "v": [[0, 1.5], [1, 2.5]]})
