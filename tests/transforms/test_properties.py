"""Properties of every transform."""

import copy
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import clone

from skmltransform import MLTransform
from skmltransform.adapters.dispatch import as_table
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.planner.passes import scan_batch
from skmltransform.planner.scheduler import advance_plan
from tests.catalog import EXAMPLES, draw_partitions, draw_records
from tests.helpers import CONTAINERS, assert_close, to_columns, to_rows

pytestmark = pytest.mark.parametrize("example", EXAMPLES, ids=str)
few_examples = settings(max_examples=15)


@few_examples
@given(data=st.data())
def test_every_container_gives_the_same_values(example, data):
    records = draw_records(data, example)
    expected = clone(example.transform).fit_transform(records).to_list()
    fitted = clone(example.transform).fit(records)
    for make_container in CONTAINERS.values():
        assert to_rows(clone(example.transform).fit_transform(make_container(records))) == expected
        assert to_rows(fitted.transform(make_container(records))) == expected


@given(data=st.data())
def test_a_row_alone_equals_that_row_in_a_batch(example, data):
    fitted = clone(example.transform).fit(draw_records(data, example))
    records = draw_records(data, example, include_valid_cell=False)
    batch = fitted.transform(to_columns(records * 20)).to_list()
    for record, row in zip(records, batch, strict=False):
        assert fitted.transform(to_columns([record])).to_list() == [row]
    assert fitted.transform({name: [] for name in records[0]}).to_list() == []


@given(data=st.data())
def test_any_split_and_merge_order_equals_one_fit(example, data):
    records = draw_records(data, example)
    partitions = draw_partitions(data, records)
    plan = example.transform._create_plan()
    while not plan.is_fitted:
        accumulators = [
            pickle.loads(pickle.dumps(scan_batch(plan, BatchEvaluator(as_table(partition)))))
            for partition in partitions
        ]
        while len(accumulators) > 1:
            first, second, *rest = data.draw(st.permutations(accumulators))
            accumulators = [first.merge(second), *rest]
        plan = advance_plan(plan, accumulators[0])
    merged = plan.executor.transform(as_table(records))
    assert_close(merged.to_list(), clone(example.transform).fit_transform(records).to_list())


@few_examples
@given(data=st.data())
def test_a_loaded_artifact_equals_the_estimator(example, data, tmp_path):
    transform = clone(example.transform)
    prep = transform if isinstance(transform, MLTransform) else MLTransform([transform])
    train, test = draw_records(data, example), draw_records(data, example)
    prep.fit(train).save(tmp_path)
    expected = prep.transform(test).to_list()
    assert MLTransform(read_artifact_location=tmp_path).transform(test).to_list() == expected
    assert pickle.loads(pickle.dumps(transform.fit(train))).transform(test).to_list() == expected


@few_examples
@given(data=st.data())
def test_the_input_is_not_modified(example, data):
    records = draw_records(data, example)
    for container in "records", "columns", "pandas-parquet":
        input_data = CONTAINERS[container](copy.deepcopy(records))
        snapshot = repr(to_comparable(input_data))
        clone(example.transform).fit(input_data).fit_transform(input_data)
        assert repr(to_comparable(input_data)) == snapshot


def to_comparable(data):
    return data if isinstance(data, list | dict) else to_rows(data)


def test_clone_and_set_params(example):
    records = [example.record]
    fitted = clone(example.transform).fit(records)
    rebuilt = type(fitted)().set_params(**clone(fitted).get_params(deep=False))
    assert repr(rebuilt) == repr(example.transform)
    assert not clone(fitted).__sklearn_is_fitted__()
    assert rebuilt.fit_transform(records).to_list() == fitted.transform(records).to_list()
