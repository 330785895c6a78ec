"""Paths into nested records."""

import collections
import dataclasses

import dask.bag
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction import DictVectorizer

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests.helpers import CONTAINERS, NAN, to_rows

ORDERS = [
    {"user": {"age": 20, "geo": {"city": "Oslo"}}, "xy": [1.0, 5.0], "items": [{"n": 1}, {"n": 2}]},
    {"user": {"age": 40, "geo": None}, "xy": [3.0], "items": [{"n": None}]},
    {"user": None, "xy": [], "items": []},
]
STEPS = [
    sk.ZScore(["user.age", "xy[0]"]),
    sk.Keep("xy[-1]"),
    sk.Vocabulary("user.geo.city"),
    sk.Pool("items[].n", "sum"),
]
OUTPUT_NAMES = ["user.age", "xy[0]", "xy[-1]", "user.geo.city", "items[].n"]
CELLS = [[-1, -1, 5, 0, 3], [1, 1, 3, -1, 0], [None, None, None, -1, 0]]
EXPECTED = [dict(zip(OUTPUT_NAMES, cells, strict=True)) for cells in CELLS]
CONTAINERS_WITH_FLAT = {**CONTAINERS, "flat": pd.json_normalize}


@pytest.mark.parametrize("fit_container", CONTAINERS_WITH_FLAT)
def test_one_artifact_transforms_every_container(fit_container, tmp_path):
    MLTransform(STEPS, remainder="drop").fit(CONTAINERS_WITH_FLAT[fit_container](ORDERS)).save(
        tmp_path
    )
    fitted = MLTransform.load(tmp_path)
    for make_container in CONTAINERS_WITH_FLAT.values():
        assert to_rows(fitted.transform(make_container(ORDERS))) == EXPECTED
    assert list(map(fitted.transform_one, ORDERS)) == EXPECTED
    assert fitted.transform(ORDERS * 99).to_list() == EXPECTED * 99


def test_matrix_output_excludes_object_columns():
    prep = MLTransform(STEPS, output="dense", one_hot=False)
    np.testing.assert_array_equal(prep.fit_transform(ORDERS), np.array(CELLS, float))
    assert prep.feature_names_in_.tolist() == ["user", "xy", "items"]


def test_paths_resolve_in_batches_dask_and_datasets(tmp_path):
    prep = MLTransform(STEPS, remainder="drop")
    assert (
        prep.fit_batches([[order] for order in ORDERS[::-1]]).transform(ORDERS).to_list()
        == EXPECTED
    )
    assert (
        prep.fit_transform(dask.bag.from_sequence(ORDERS, npartitions=3)).compute(scheduler="sync")
        == EXPECTED
    )
    assert (
        prep.fit_batches(pa.dataset.dataset(pa.Table.from_pylist(ORDERS)))
        .transform(ORDERS)
        .to_list()
        == EXPECTED
    )


def test_paths_resolve_in_dataclasses_named_tuples_and_dotted_keys():
    user, geo = dataclasses.make_dataclass("User", ["geo"]), collections.namedtuple("Geo", "lat")
    records = [
        {"u": user(geo(1))},
        {"u": {"geo.lat": 3}},
        {"u.geo.lat": 5, "u": {"geo": {"lat": 0}}},
    ]
    prep = MLTransform([sk.ScaleTo01("u.geo.lat")], output="dense", remainder="drop")
    assert prep.fit_transform(records).tolist() == [[0], [0.5], [1]]
    assert [prep.transform_one(record).item() for record in records] == [0, 0.5, 1]


@pytest.mark.parametrize("make_container", [list, pl.DataFrame])
def test_a_misspelled_path_suggests_the_closest_match(make_container):
    for misspelled, suggestion in ("user.geo.cty", r"user.geo.city"), ("items[].m", r"items\[\].n"):
        with pytest.raises(InputError, match=f"Did you mean '{suggestion}'"):
            sk.Vocabulary(misspelled).fit(make_container(ORDERS))


def test_errors_name_the_path_and_the_row():
    fitted = MLTransform(STEPS).fit(ORDERS[:1])
    for change, message in [
        ({"items": [{"n": 1}, {"n": 1}, {"n": "free"}]}, r"row 1, items\[2\].n: 'free'"),
        ({"user": None}, "needs column 'user.age', but row 1 lacks it"),
        ({"user": {"Age": 3}}, "row 1 lacks it. Did you mean 'user.Age'"),
        ({"user": "bob"}, r"'user.age' leads into a value of another shape \(row 1: 'bob'"),
    ]:
        with pytest.raises(InputError, match=message):
            fitted.transform([ORDERS[0], ORDERS[0] | change])


LEAVES = st.sampled_from([1.5, 2.5])
OBJECTS = st.fixed_dictionaries(
    {"a": LEAVES}, optional={"b.c": LEAVES, "d": st.fixed_dictionaries({"e": LEAVES})}
)


@given(st.lists(st.fixed_dictionaries({"x": OBJECTS}), min_size=1, max_size=4))
def test_flatten_equals_json_normalize(records):
    expected, step = to_rows(pd.json_normalize(records)), sk.Flatten()
    assert step.fit_transform(records).to_list() == expected
    assert list(map(step.transform_one, records)) == expected
    assert to_rows(step.fit_transform(pa.Table.from_pylist(records))) == expected
    assert (
        step.fit_batches([[record] for record in records]).transform(records).to_list() == expected
    )


def test_later_steps_select_flattened_columns():
    prep = MLTransform(
        [sk.Flatten(), sk.Drop("xy"), sk.Pool(how="sum"), sk.ZScore(), sk.Vocabulary()],
        output="dense",
    )
    for fitted in prep.fit(ORDERS), prep.fit_batches([[order] for order in ORDERS]):
        assert fitted.get_feature_names_out().tolist() == [
            "user.age",
            "user.geo.city_Oslo",
            "items().n",
        ]
        np.testing.assert_allclose(
            fitted.transform_one({"items": [{"n": 1}], "user": {"new": 1}}), [[NAN, 0, 0]]
        )


def test_flatten_limits_depth_and_path_count():
    cyclic, wide = {}, [{"x": {f"key{n}": 1}} for n in range(10_001)]
    cyclic |= {"a": cyclic, "b": [cyclic, cyclic]}
    with pytest.raises(InputError, match="32 levels deep, but 'x.a.a.*contains itself"):
        sk.Flatten().fit([{"x": cyclic}])
    with pytest.raises(InputError, match="10,000 paths.*the object 'x'"):
        sk.Flatten().fit(wide)
    with pytest.raises(InputError, match="contains itself"):
        sk.ZScore("n").fit({"n": [1]}).transform_one({"n": 1, "x": cyclic})


@pytest.mark.parametrize("output", ["dense", "sparse"])
@pytest.mark.parametrize("container", ["records", "pandas", "polars", "arrow"])
def test_dicts_of_weights_equal_dict_vectorizer(output, container):
    cells = [{"golf": 0.5, "art": 2.0}, {"art": -1.0}, None, {"jazz": 3.0, "golf": 1.0}]
    records, vectorizer = (
        [{"x": cell} for cell in cells],
        DictVectorizer(sparse=False).fit(cells[:2]),
    )
    prep = MLTransform([sk.Vocabulary()], output=output).fit(CONTAINERS[container](records[:2]))
    assert prep.get_feature_names_out().tolist() == ["x_art", "x_golf"]
    for data in records, CONTAINERS[container](records):
        matrix = prep.transform(data)
        assert (matrix if output == "dense" else matrix.toarray()).tolist() == vectorizer.transform(
            [c or {} for c in cells]
        ).tolist()
    assert sk.Vocabulary().fit(records).transform_one(records[3]) == {
        "x": [0, 2],
        "x_weight": [1, 3],
    }


def test_keep_and_drop():
    records = [{"id": 7, "x": 1, "note": "a"}, {"id": 8, "x": 3, "note": "b"}]
    kept = MLTransform([sk.ZScore("x"), sk.Keep("id")], remainder="drop").fit(records)
    assert kept.transform(pd.DataFrame(records)).to_dict("list") == {"id": [7, 8], "x": [-1, 1]}
    assert kept.transform_one(records[0]) == {"id": 7, "x": -1}
    dropped = MLTransform([sk.ZScore(), sk.Drop(["id", "note"])], output="dense").fit(records)
    assert (
        dropped.transform_one({"x": 3}).tolist() == dropped.transform({"x": [3]}).tolist() == [[1]]
    )
