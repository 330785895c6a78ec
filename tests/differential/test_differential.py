"""All backends agree: containers, CSV text rows, one record, an artifact and ONNX.

The reference runs without rewrites and under the default size thresholds. The others run with
random rewrites and under lowered thresholds.
DIFFERENTIAL_DRAWS sets the number of random cases, and DIFFERENTIAL_SEED the seed.
"""

import importlib.util
import os
import unicodedata
from collections import Counter, defaultdict
from functools import partial
from random import Random

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import Phase, given, note, seed, settings
from hypothesis import strategies as st
from sklearn import clone

import skmltransform as sk
from skmltransform.columnar import thresholds
from skmltransform.ir import rewrites
from tests.differential.chains import ChainSampler
from tests.differential.tables import (
    TEXT_CONTAINERS,
    TYPED_CONTAINERS,
    sample_tables,
    to_json_records,
    to_records,
)
from tests.helpers import to_rows

DRAW_COUNT = int(os.environ.get("DIFFERENTIAL_DRAWS", 300))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", 0))
SHARD_COUNT = 2
HAS_ONNX = importlib.util.find_spec("onnxruntime") is not None
THRESHOLD_NAMES = [name for name in vars(thresholds) if name.isupper()]
REWRITES = {name: getattr(rewrites, name) for name in ("BATCH_REWRITES", "ROW_REWRITES")}
REWRITE_NAMES = [rewrite.__name__ for group in REWRITES.values() for rewrite in group]


class RecordingThreshold(int):
    """An integer that records in `sides` whether each compared size is above or below it."""

    def __new__(cls, value, sides):
        threshold = super().__new__(cls, value)
        threshold.sides = sides
        return threshold

    def compare(self, name, size):
        if size != int(self):
            self.sides.add(size > int(self))
        return getattr(int(self), name)(int(size))

    def __lt__(self, size):
        return self.compare("__lt__", size)

    def __le__(self, size):
        return self.compare("__le__", size)

    def __gt__(self, size):
        return self.compare("__gt__", size)

    def __ge__(self, size):
        return self.compare("__ge__", size)


def lower_thresholds(patch, random, sides):
    for name in THRESHOLD_NAMES:
        value = random.choice([1, 2, 4, 12, 40, 200])
        value = max(value, 4) if name == "BLOCK_SIZE" else value
        patch.setattr(thresholds, name, RecordingThreshold(value, sides[name]))


def select_rewrites(patch, is_enabled, sides):
    """Turn each rewrite on or off, and record both that it was off and that it changed a graph."""

    def apply(rewrite, outputs):
        if not is_enabled[rewrite]:
            sides[rewrite.__name__].add(False)
            return outputs
        rewritten = rewrite(outputs)
        sides[rewrite.__name__].update([True] * (set(rewritten) != set(outputs)))
        return rewritten

    for name, originals in REWRITES.items():
        patch.setattr(rewrites, name, [partial(apply, rewrite) for rewrite in originals])


def collect_rows(result):
    """Return a result as a list of rows of built-in values, with None for a missing one."""
    if isinstance(result, dict):
        return [result]
    if scipy.sparse.issparse(result):
        result = result.toarray()
    if isinstance(result, np.ndarray):
        return np.where(np.isnan(result), None, result).tolist()
    return to_rows(result)


def is_close(actual, expected, tolerance):
    if isinstance(expected, dict) and isinstance(actual, dict):
        return actual.keys() == expected.keys() and all(
            is_close(actual[key], expected[key], tolerance) for key in expected
        )
    if isinstance(expected, list) and isinstance(actual, list):
        compare = partial(is_close, tolerance=tolerance)
        return len(actual) == len(expected) and all(map(compare, actual, expected))
    if isinstance(expected, float) and isinstance(actual, float | int):
        return actual == expected or abs(actual - expected) <= tolerance * max(1, abs(expected))
    return actual == expected


def assert_same_rows(backend, actual, expected, tolerance=0):
    assert len(actual) == len(expected), backend
    for index, (row, expected_row) in enumerate(zip(actual, expected, strict=True)):
        assert is_close(row, expected_row, tolerance), (
            f"{backend}, row {index}: {row} != {expected_row}"
        )


def sample_estimator(random, chain):
    """Return an MLTransform whose output holds no raw text, since that differs by container."""
    if random.random() < 0.06:
        chain.reads_numbers_as_tokens = True
        amounts = [name for name in chain.records[0] if name.startswith("amount")]
        chain.steps += [sk.ToNumber(amounts, thousands=",")] if amounts else []
        return sk.MLTransform(
            [*chain.steps, sk.AutoEncode(model=random.choice(["linear", "trees"]))]
        )
    steps, output = chain.sample_steps(), random.choice(["auto", "dense", "dense", "sparse"])
    dropped_names = [
        name for name, kind in chain.kinds.items() if kind not in ("number", "id", "ids")
    ]
    dropped_names = [name for name in dropped_names if not name.endswith("_tfidf_weight")]
    if output == "auto" or len(dropped_names) == len(chain.kinds):
        return sk.MLTransform(steps, remainder="drop")
    steps = [*steps, sk.Drop(dropped_names)] if dropped_names else steps
    return sk.MLTransform(steps, output=output, one_hot=random.random() < 0.7)


def compare_transforms(fitted, test, expected):
    for name, convert in (TYPED_CONTAINERS | TEXT_CONTAINERS).items():
        assert_same_rows(name, collect_rows(fitted.transform(convert(test))), expected)
        assert_same_rows(
            f"{name}, 3 rows", collect_rows(fitted.transform(convert(test[-3:]))), expected[-3:]
        )
    if fitted.on_absent == "missing":
        records = [{k: x for k, x in row.items() if x is not None} for row in to_records(test)]
        assert_same_rows("absent keys", collect_rows(fitted.transform(records)), expected)
    for name in "json", "csv rows":
        rows = [
            collect_rows(fitted.transform_one(record))[0] for record in TEXT_CONTAINERS[name](test)
        ]
        assert_same_rows(f"transform_one of {name}", rows, expected)


def compare_fits(prep, chain, train, test, expected_train, expected_test):
    """Fit on each container. A mean's rounding depends on the block and batch sizes."""
    containers = dict(TYPED_CONTAINERS)
    if pa.float32() not in train.schema.types:
        containers |= {name: TEXT_CONTAINERS[name] for name in ("json", "read_csv")}
        has_blank_tokens = any(x.null_count for x in train.columns if x.type == pa.string())
        if not (
            has_blank_tokens or chain.reads_numbers_as_tokens or pa.int64() in train.schema.types
        ):
            containers["csv rows"] = TEXT_CONTAINERS["csv rows"]
    is_supervised = any(isinstance(x, sk.TargetEncode | sk.AutoEncode) for x in prep.transforms)
    for name, convert in containers.items():
        fitted = clone(prep)
        actual = collect_rows(fitted.fit_transform(convert(train), chain.labels))
        actual_test = collect_rows(fitted.transform(test))
        if not is_supervised:  # a supervised fit_transform returns out-of-fold values
            assert_same_rows(f"fit_transform of {name}", actual, actual_test[: len(train)])
        if not chain.amplifies_rounding():
            assert_same_rows(f"fit on {name}", actual, expected_train, 1e-5)
            assert_same_rows(f"transform after a fit on {name}", actual_test, expected_test, 1e-5)
    if not (is_supervised or chain.amplifies_rounding()):
        fitted = clone(prep).fit_batches([train[:1], train[1:5].to_pandas(), to_records(train[5:])])
        assert_same_rows("fit_batches", collect_rows(fitted.transform(test)), expected_test, 1e-5)


def compare_onnx(fitted, test, expected):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(fitted.to_onnx().SerializeToString(), options)
    columns, inputs = test.flatten(), {}
    for field in session.get_inputs():
        cells = columns[field.name].to_pylist()
        if field.type == "tensor(string)":
            blanks = ["", "N/A", " null "]
            texts = [blanks[row % 3] if cell is None else cell for row, cell in enumerate(cells)]
            inputs[field.name] = np.array([unicodedata.normalize("NFC", x) for x in texts], object)
        else:
            inputs[field.name] = np.array(cells, np.float64)
    # Only the last bits of log, sin and ** may differ, which rounding to float32 can enlarge.
    tolerance = 1e-6 * any(isinstance(step, sk.Derive) for step in fitted.transforms)
    assert_same_rows("onnx", collect_rows(session.run(None, inputs)[0]), expected, tolerance)


def run_draw(random, directory, sides, report=print):
    """Compare all backends on one random table and chain, and return the outcome's label."""
    with pytest.MonkeyPatch.context() as patch:
        select_rewrites(patch, defaultdict(bool), defaultdict(set))
        return compare_with_reference(random, directory, sides, report)


def compare_with_reference(random, directory, sides, report):
    train, test = sample_tables(random)
    class_count = random.choice([2, 3, 1000])
    labels = [
        index * 7.5 if class_count > 3 else index % class_count for index in range(len(train))
    ]
    chain = ChainSampler(random, to_records(train), labels)
    report(f"test = {test.to_pydict()}; train = test[:{len(train)}]")
    try:
        prep = sample_estimator(random, chain)
        prep.set_params(on_absent=random.choice(["auto", "auto", "missing"]))
        report(" ".join(repr(prep.get_params(deep=False)).split()))
        reference = clone(prep)
        expected_train = collect_rows(reference.fit_transform(train, labels))
    except sk.InputError as error:
        return f"rejected in fit: {error}"
    try:
        expected = collect_rows(reference.transform(test))
    except sk.InputError as error:
        with pytest.raises(sk.InputError):
            list(map(reference.transform_one, to_json_records(test)))
        return f"rejected in transform: {error}"

    if not len(reference.get_feature_names_out()):
        return "no output"
    reference.save(directory)
    with pytest.MonkeyPatch.context() as patch:
        lower_thresholds(patch, random, sides)
        select_rewrites(patch, defaultdict(lambda: random.random() < 0.75), sides)
        loaded = sk.MLTransform.load(directory)
        compare_transforms(loaded, test, expected)
        assert list(loaded.get_feature_names_out()) == list(reference.get_feature_names_out())
        compare_fits(prep, chain, train, test, expected_train, expected)
    assert_same_rows("records", collect_rows(reference.transform(to_json_records(test))), expected)

    has_large_integers = any(name.startswith("large") for name in train.column_names)
    if not HAS_ONNX or prep.output == "auto" or has_large_integers:  # not exact in float64
        return "compared"
    try:
        compare_onnx(reference, test, expected)
    except sk.ExportError:
        return "compared"
    return "compared with ONNX"


@pytest.mark.timeout(240 + DRAW_COUNT)
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_all_backends_give_equal_results(shard, tmp_path):
    outcomes, draw_count = Counter(), DRAW_COUNT // SHARD_COUNT

    @seed(SEED * SHARD_COUNT + shard)
    @settings(max_examples=draw_count, phases=[Phase.generate])
    @given(st.integers(0, 2**64))
    def check_draw(draw_seed):
        note(f"Repeat with run_draw(Random({draw_seed}), ...)")
        outcomes[run_draw(Random(draw_seed), tmp_path, defaultdict(set), note)] += 1

    check_draw()
    compared = outcomes["compared"] + outcomes["compared with ONNX"]
    print(f"{compared} of {outcomes.total()} compared, {outcomes['compared with ONNX']} with ONNX")
    assert outcomes.total() >= draw_count
    assert compared > 0.75 * draw_count, outcomes.most_common(10)
    assert outcomes["compared with ONNX"] > 0.1 * draw_count or not HAS_ONNX


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_results_are_equal_on_both_sides_of_every_threshold_and_rewrite(tmp_path):
    sides = defaultdict(set)

    def list_one_sided_choices():
        return [name for name in THRESHOLD_NAMES + REWRITE_NAMES if sides[name] != {True, False}]

    # Only rarely sampled steps use some thresholds. The listed seeds reach those steps early.
    for draw_seed in 34, 24, 18, 13, 11, 453, 302, *range(600):
        if list_one_sided_choices():
            run_draw(Random(draw_seed), tmp_path, sides)
    assert list_one_sided_choices() == []
