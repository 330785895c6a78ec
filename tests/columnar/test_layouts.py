"""Results are independent of the memory layout of the input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import clone

import skmltransform as sk
from tests.catalog import EXAMPLES, draw_records
from tests.helpers import assert_close, to_columns, to_rows


def map_leaf_values(array, convert):
    """Apply `convert` to the values of an array of scalars or of lists."""
    if not pa.types.is_list(array.type):
        return convert(array)
    offsets = np.array(array.offsets)
    return pa.ListArray.from_arrays(offsets, convert(array.values), mask=array.is_null())


def make_string_cast(dtype):
    return lambda values: values.cast(dtype) if values.type == pa.string() else values


def encode_with_int8_indices(values):
    encoded = values.dictionary_encode(null_encoding="encode")
    return pa.DictionaryArray.from_arrays(encoded.indices.cast(pa.int8()), encoded.dictionary)


def make_sliced(array):
    return pa.concat_arrays([array[::-1], array, array[:1]])[len(array) : 2 * len(array)]


def make_chunked(array, convert=lambda values: values):
    middle = len(array) // 3
    parts = (
        pa.array(p.to_pylist(), array.type) for p in (array[:middle], array[:0], array[middle:])
    )
    return pa.chunked_array([map_leaf_values(part, convert) for part in parts])


LAYOUTS = {
    "sliced": make_sliced,
    "sliced, then cast": lambda array: map_leaf_values(
        make_sliced(array), make_string_cast(pa.large_string())
    ),
    "large": lambda array: make_sliced(map_leaf_values(array, make_string_cast(pa.large_string()))),
    "views": lambda array: map_leaf_values(array, make_string_cast(pa.string_view())),
    "chunked": make_chunked,
    "dictionary": lambda array: map_leaf_values(array, pc.dictionary_encode),
    "narrow dictionaries with nulls": lambda array: make_chunked(array, encode_with_int8_indices),
}


def generate_layouts(table):
    arrays = {name: table[name].chunk(0) for name in table.column_names}
    for layout in LAYOUTS.values():
        yield pa.table({name: layout(array) for name, array in arrays.items()})
    doubled = pa.table({name: pa.concat_arrays([x[::-1], x]) for name, x in arrays.items()})
    yield doubled.to_pandas().iloc[len(table) :]
    yield doubled.to_pandas(types_mapper=pd.ArrowDtype).iloc[len(table) :]
    yield pl.from_arrow(doubled)[len(table) :]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@settings(max_examples=4)
@given(data=st.data())
def test_every_layout_gives_the_same_values(example, data):
    records = draw_records(data, example) * data.draw(st.sampled_from([70, 1]))
    fitted = clone(example.transform).fit(records)
    expected = fitted.transform(records).to_list()
    for table in generate_layouts(pa.table(to_columns(records))):
        assert to_rows(clone(example.transform).fit_transform(table)) == expected
        assert to_rows(fitted.transform(table)) == expected


# Approximate row or value counts at which the implementation switches code paths.
THRESHOLD_SIZES = [32, 64, 128, 1024, 8192, 16_384, 20_000, 2**18, 2**19]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@settings(max_examples=2)
@given(data=st.data())
def test_results_are_equal_below_and_above_every_threshold(example, data):
    records = draw_records(data, example)
    fitted = clone(example.transform).fit(records)
    cells = pa.table(to_columns(records))
    expected = fitted.transform(cells)
    for size in THRESHOLD_SIZES if len(set(map(repr, records))) > 1 else ():
        for n_rows in size - 1, size + 1:
            rows = np.arange(-1, n_rows) % len(records)
            table = cells.take(rows)[1:]
            sample_indices = np.unique(np.r_[0:9, n_rows - 9 : n_rows, 0:n_rows:997])
            expected_rows = to_rows(expected.take(rows[1:][sample_indices]))
            assert to_rows(fitted.transform(table).take(sample_indices)) == expected_rows
            if size <= 20_000:
                assert (
                    to_rows(fitted.transform(pl.from_arrow(table))[sample_indices]) == expected_rows
                )
                assert_close(
                    fitted.transform(table.to_pylist())[sample_indices].to_list(), expected_rows
                )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tokenize_preserves_row_boundaries(layout):
    texts = pa.array([f"W{n % 120:03} café" for n in range(600)])
    words = sk.Tokenize().fit_transform(pa.table({"t": LAYOUTS[layout](texts)}))["t"]
    assert words.to_pylist() == [[f"w{n % 120:03}", "café"] for n in range(600)]


def test_int8_dictionary_indices_do_not_overflow_on_concatenation():
    chunks = [encode_with_int8_indices(pa.array([f"{c}{n}" for n in range(100)])) for c in "ab"]
    assert (
        len(sk.Vocabulary().fit(pa.table({"c": pa.chunked_array(chunks)})).vocabulary_["c"]) == 200
    )


def test_a_null_hive_partition_key(tmp_path):
    table = pa.table({"n": [0, 1, 2, 3], "c": ["a", None, "a", "b"]})
    ds.write_dataset(
        table, tmp_path, format="parquet", partitioning=["c"], partitioning_flavor="hive"
    )
    data = ds.dataset(tmp_path, partitioning=ds.HivePartitioning.discover(infer_dictionary=True))
    for fitted in sk.Vocabulary().fit_batches(data), sk.Vocabulary().fit(data.to_table()):
        assert fitted.transform(data.to_table()).sort_by("n")["c"].to_pylist() == [0, -1, 0, 1]


def test_run_end_encoding():
    table = pa.table({"c": pc.run_end_encode(pa.array(["a", "a", None, "b"]))})
    assert sk.Vocabulary().fit_transform(table)["c"].to_pylist() == [0, 0, -1, 1]


def test_intervals_are_tokenized_as_strings():
    frame = pd.DataFrame({"band": pd.cut([1, 2, 9, 99], [0, 5, 10])})
    fitted = sk.Vocabulary().fit(frame)
    assert fitted.vocabulary_ == {"band": ["(0, 5]", "(5, 10]"]}
    for data in frame, frame.to_dict("records"), {"band": frame["band"]}:
        assert list(fitted.transform(data)["band"]) == [0, 0, 1, -1]


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pa.Table.from_pandas, pl.from_pandas], ids=["pd", "pa", "pl"]
)
def test_a_few_rows_of_a_large_categorical(convert):
    frame = pd.DataFrame({"c": pd.Categorical([None, *(f"t{n:04}" for n in range(5000))])})
    fitted = sk.Vocabulary().fit(frame)
    assert to_rows(fitted.transform(convert(frame)[:3])) == [{"c": -1}, {"c": 4999}, {"c": 4998}]


def test_one_row_does_not_copy_a_million_categories():
    frame = pd.DataFrame({"c": pd.Categorical.from_codes([7], np.arange(10**6).astype(str))})
    fitted, pool = sk.Vocabulary().fit({"c": ["7"]}), pa.default_memory_pool()
    for data in frame, pa.Table.from_pandas(frame):
        before = pool.total_bytes_allocated()
        assert to_rows(fitted.transform(data)) == [{"c": 0}]
        assert pool.total_bytes_allocated() - before < 100_000


def test_chunks_of_large_integers_and_of_bools():
    table = pa.table({"x": pa.chunked_array([[2**60 + 1], [None]])})
    assert sk.FillMissing(strategy="constant").fit_transform(table)["x"].to_pylist() == [
        2**60 + 1,
        0,
    ]
    flags = pa.table({"x": pa.chunked_array([[1], [0]])})
    assert sk.ScaleTo01().fit({"x": [True, False]}).transform(flags)["x"].to_pylist() == [1, 0]
