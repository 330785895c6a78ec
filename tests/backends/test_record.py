"""The single-record and small-batch backends, compared with the batch backend."""

import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import clone

import skmltransform as sk
from skmltransform import InputError, MLTransform
from skmltransform.backends.executor import Executor
from tests.catalog import EXAMPLES, draw_records
from tests.helpers import INF, run_python, to_columns


def to_comparable(result):
    """Return a key for exact comparison. `repr` distinguishes -0.0 from 0.0, and 1 from 1.0."""
    if isinstance(result, np.ndarray):
        return result.dtype, result.shape, repr(result.tolist())
    if hasattr(result, "indptr"):
        return result.shape, *map(to_comparable, (result.data, result.indices, result.indptr))
    return repr(result.to_list() if isinstance(result, sk.Records) else result)


def assert_backends_agree(fitted, records):
    batch = fitted.transform(to_columns(records))  # a dict of columns uses the batch backend
    rows = batch.to_list() if isinstance(batch, sk.Records) else batch[:]
    assert to_comparable(fitted.transform(records)) == to_comparable(batch)
    for index, record in enumerate(records):
        expected = rows[index] if isinstance(rows, list) else rows[index : index + 1]
        assert to_comparable(fitted.transform_one(record)) == to_comparable(expected)


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@given(data=st.data())
def test_one_record_equals_the_batch_row(example, data):
    train, test = draw_records(data, example), draw_records(data, example, include_valid_cell=False)
    assert_backends_agree(clone(example.transform).fit(train), test)
    output, one_hot = data.draw(st.sampled_from(["dense", "sparse"])), data.draw(st.booleans())
    steps = getattr(example.transform, "transforms", [example.transform])
    padding_steps = [sk.Pad(None, 2)] if data.draw(st.booleans()) else []
    matrix = MLTransform([*steps, sk.Vocabulary(), *padding_steps], output=output, one_hot=one_hot)
    try:
        matrix.fit(train).transform(to_columns(test))
    except InputError:  # ragged lists, or an empty vocabulary
        return
    assert_backends_agree(matrix, test)


EDGE_CASE_NUMBERS = st.one_of(
    st.floats(),
    st.integers(-(2**70), 2**70),
    st.floats(width=32).map(np.float32),
    st.sampled_from([None, pd.NA, True, np.True_, np.int8(3), Decimal("0.1"), 1e39, -1.7e308]),
)
EDGE_CASE_TOKENS = st.sampled_from(
    ["a", "7", 7, 7.0, b"a", np.str_("a"), True, None, math.nan, pd.NA, "?"]
)
WIDE_RECORDS = st.fixed_dictionaries(
    {
        "a": EDGE_CASE_NUMBERS,
        "c": EDGE_CASE_TOKENS,
        "b": EDGE_CASE_NUMBERS,
        "d": EDGE_CASE_TOKENS,
        "e": EDGE_CASE_NUMBERS,
    }
)
TRAIN = [
    {"a": 0.001, "c": "a", "b": 1, "d": "7", "e": 0},
    {"a": 0.002, "c": "7", "b": 5, "d": "True", "e": 0},
]
STEPS = [
    [sk.ZScore(), sk.Vocabulary()],
    [sk.FillMissing(["a", "b"]), sk.MinMax(["a", "b"], clip=True), sk.HashStrings(None, 5)],
    [sk.ZScore("a", dtype=np.float64), sk.Bucketize(["a", "b"], 2), sk.Vocabulary(top_k=1)],
    [sk.ZScore("a", suffix="_z"), sk.ScaleToGaussian("b"), sk.Vocabulary(num_oov_buckets=2)],
]


@pytest.mark.parametrize("output", ["auto", "dense", "sparse"])
@pytest.mark.parametrize("steps", STEPS, ids=range(len(STEPS)))
@given(records=st.lists(WIDE_RECORDS, min_size=1, max_size=5), one_hot=st.booleans())
def test_backends_agree_on_edge_case_values_in_several_columns(steps, output, records, one_hot):
    assert_backends_agree(MLTransform(steps, output=output, one_hot=one_hot).fit(TRAIN), records)


@pytest.mark.parametrize("n_tokens", [10, 60_000])
@pytest.mark.parametrize(
    "extra_values",
    [
        [],
        ["?", "\u3131"],
        [None, math.nan, pd.NA],
        [7, 7.0],
        [b"7", np.str_("8"), "é", b"\xc3\xa9"],
    ],
)
def test_a_thousand_records_in_small_and_large_vocabularies(n_tokens, extra_values):
    """In CPython, "\\u3131" and "11" have the same hash."""
    tokens = ["é", *map(str, range(n_tokens - 1))]
    fitted = sk.Vocabulary("c", num_oov_buckets=2).fit({"c": tokens})
    ids = {token: index for index, token in enumerate(sorted(tokens, reverse=True))}
    known = np.random.default_rng(0).choice(tokens, 1100).tolist()
    records = [{"c": value} for value in known + extra_values]
    assert fitted.transform(records)["c"][:1100].tolist() == [ids[token] for token in known]
    assert_backends_agree(fitted, records)


class FormulaTransform(sk.ColumnTransform):
    def __init__(self, columns=None, formula=None):
        super().__init__(columns)
        self.formula = formula

    def kernel(self):
        return sk.Arithmetic(self.formula)


@pytest.mark.parametrize("formula", [lambda x: 1 / x, lambda x: x**0.5, lambda x: 10.0**x])
def test_backends_agree_where_python_raises_and_numpy_does_not(formula):
    records = [{"x": x} for x in (0.0, -4.0, 400.0, INF)]
    assert_backends_agree(FormulaTransform(formula=formula).fit(records), records)


def test_results_are_json_serializable():
    fitted = MLTransform([sk.ZScore("a"), sk.Vocabulary("c")]).fit(TRAIN)
    record = {"new": {"k": np.arange(2)}, "b": math.nan, "c": None, "a": 1e308}
    largest = float(np.finfo(np.float32).max)
    expected = {"a": largest, "c": -1, "b": None, "new": {"k": [0, 1]}}
    assert json.dumps(fitted.transform_one(record), allow_nan=False) == json.dumps(expected)


@pytest.mark.parametrize("output", ["auto", "dense", "sparse"])
def test_ordinary_records_never_use_the_batch_backend(output, monkeypatch):
    fitted = MLTransform(STEPS[0], output=output).fit(
        [*TRAIN, {"a": 0, "c": "a", "d": "a", "e": 0}]
    )
    records = [TRAIN[0], {"a": None, "c": "new", "d": None, "e": 7}]
    expected = fitted.transform(to_columns(records))
    monkeypatch.setattr(Executor, "create_evaluator", None)
    assert to_comparable(fitted.transform(records)) == to_comparable(expected)
    assert fitted.transform_one(records[1]) is not None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": "one"}, "holds text"),
        ({"a": {}}, "holds a dict"),
        ({"c": "new"}, "outside the vocabulary"),
    ],
)
def test_errors_match_the_batch_backend(change, message):
    fitted = MLTransform([sk.ZScore(), sk.Vocabulary(on_unknown="error")]).fit(TRAIN)
    with pytest.raises(InputError, match=f"{message}.*row 0"):
        fitted.transform_one(TRAIN[0] | change)
    with pytest.raises(InputError, match=f"{message}.*row 1"):
        fitted.transform([TRAIN[0], TRAIN[0] | change])
    with pytest.raises(InputError, match="needs column 'a'.*Did you mean 'A'"):
        fitted.transform_one({"A": 1})
    with pytest.raises(InputError, match="must be a dict"):
        fitted.transform_one([TRAIN[0]])


@pytest.fixture
def artifact(tmp_path):
    tokens = [f"t{n:05}" for n in range(20_000)]
    MLTransform([sk.Vocabulary()], write_artifact_location=tmp_path).fit({"c": tokens})
    return tmp_path


def test_threads_share_a_reader_from_its_first_call(artifact):
    for _ in range(10):
        reader, barrier = MLTransform(read_artifact_location=artifact), threading.Barrier(8)

        def run_transform(n, reader=reader, barrier=barrier):
            barrier.wait()
            records = [{"c": f"t{n:05}"}, {"c": "new"}]
            return (
                [reader.transform_one(r) for r in records]
                if n % 2
                else reader.transform(records).to_list()
            )

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(run_transform, range(8))) == [
                [{"c": 19_999 - n}, {"c": -1}] for n in range(8)
            ]


def test_a_reader_works_after_a_fork(artifact):
    code = """import os, signal, sys; from skmltransform import MLTransform
used, unused = (MLTransform(read_artifact_location=sys.argv[1]) for _ in range(2))
large = {"c": ["t19998"] * 600_000}
used.transform(large)
if os.fork() == 0:
    signal.alarm(60)
    for reader in used, unused:
        print(reader.transform_one({"c": "t19999"}), reader.transform(large)["c"].sum(), flush=True)
    os._exit(0)
os.wait()"""
    allow_fork = "-Wignore:This process:DeprecationWarning"  # the process is multithreaded
    assert run_python(allow_fork, "-c", code, artifact) == "{'c': 0} 600000\n" * 2


CODE_FRAGMENTS = [
    "'",
    '"""',
    "\n",
    "\\",
    "{0}",
    "__import__('os').abort()",
    "x'] = 1  #",
    "record[c0]!",
]


@pytest.mark.parametrize("output", ["auto", "dense", "sparse"])
def test_names_and_tokens_are_not_interpolated_into_generated_source(output):
    def generate_source(words):
        numbers, tokens, lists = ([f"{word} {kind}" for word in words] for kind in "ntl")
        record = dict.fromkeys(numbers, 1.0) | dict(zip(tokens, words, strict=True))
        record |= dict.fromkeys(lists, words)
        steps = [
            sk.ZScore(numbers, name=words[0]),
            sk.FillMissing(tokens, "constant", words[5]),
            sk.NGrams(lists, words[2], ngram_range=(1, 1), ngrams_separator=words[1]),
            sk.Vocabulary(top_k=1),
        ]
        prep = MLTransform(steps, output=output).fit([record, {}])
        assert_backends_agree(prep, [record, dict.fromkeys(record)])
        return prep._get_plan().executor.row_backend.source

    # Two names in CODE_FRAGMENTS parse as paths, so the baseline names have the same structure.
    assert generate_source(CODE_FRAGMENTS) == generate_source([*"abcde", "f.f", "g", "h"])


class Reverse(sk.ColumnTransform):
    batch_sizes = []

    def kernel(self):
        def reverse(column):
            self.batch_sizes.append(len(column))
            end_offsets = column.bounds()[1:].repeat(column.lengths())
            return column.with_values(column.values[end_offsets - 1 - column.positions()])

        return sk.Rows(reverse)


@pytest.mark.parametrize("preceding_steps", [[], [sk.Bucketize("v", 2)], [sk.ZScore("v")]], ids=str)
def test_a_custom_rows_op_falls_back_only_for_its_own_node(preceding_steps, monkeypatch):
    records = [{"v": [1, 3], "x": 1}, {"v": None, "x": 3}, {"v": [], "x": 1}, {"v": [None], "x": 3}]
    fitted = MLTransform([*preceding_steps, Reverse("v"), sk.ZScore("x")]).fit(records)
    expected = fitted.transform(to_columns(records)).to_list()
    monkeypatch.setattr(Executor, "create_evaluator", None)
    Reverse.batch_sizes.clear()
    assert list(map(fitted.transform_one, records)) == expected
    assert Reverse.batch_sizes == [1] * 4


class Broken(sk.ColumnTransform):
    def kernel(self):
        return sk.Arithmetic(lambda x: x.no_such_attribute if isinstance(x, float) else x)


def test_an_exception_in_a_cell_function_propagates():
    with pytest.raises(AttributeError, match="no_such_attribute"):
        Broken().fit({"x": [1]}).transform_one({"x": 1})
