"""The code paths for large columns, each compared with the equivalent library call."""

from itertools import product

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skmltransform as sk
from skmltransform.columnar.blocks import as_floats
from skmltransform.columnar.dictionary import dictionary_encode

MASKED_VALUES = [0.0, 7.0, np.inf, np.nan, 1e308]  # buffer values at null indices


def make_nullable_array(values, is_null, masked_value):
    """Write `masked_value` at the null indices, where Arrow leaves the value buffer undefined."""
    validity = pa.array(~is_null).buffers()[1]
    data = pa.py_buffer(np.where(is_null, masked_value, values))
    return pa.Array.from_buffers(pa.float64(), len(values), [validity, data])


@given(st.lists(st.floats() | st.none()), st.sampled_from(MASKED_VALUES), st.integers(0, 20))
def test_nulls_become_nan_in_any_slice(cells, masked_value, start):
    cells = [*cells, None]
    is_null, values = np.equal(cells, None), np.array(cells, float)
    start = min(start, len(cells) - 1)
    array = make_nullable_array(values, is_null, masked_value)[start:]
    for arrow_array in array, pa.chunked_array([array[:3], array[3:]]):
        floats, expected = as_floats(arrow_array), values[start:]
        np.testing.assert_array_equal(floats, expected)
        assert (np.signbit(floats) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("step", [sk.ZScore, sk.ScaleTo01, sk.FillMissing])
@pytest.mark.parametrize("masked_value", MASKED_VALUES)
@pytest.mark.parametrize("extra_value", [1.0, np.nan, np.inf])
def test_nulls_and_nan_give_equal_results(step, masked_value, extra_value):
    rng = np.random.default_rng(0)
    values, is_null = rng.normal(1e6, 3, 600_003), rng.random(600_003) < 0.1
    values[-5], is_null[-5], is_null[:270_000] = extra_value, False, True  # a whole block is null
    array, with_nan = (
        make_nullable_array(values, is_null, masked_value)[3:],
        np.where(is_null, np.nan, values)[3:],
    )
    finite = with_nan[np.isfinite(with_nan)]
    expected = {
        sk.ZScore: (with_nan - finite.mean()) / finite.std(),
        sk.ScaleTo01: (with_nan - finite.min()) / np.ptp(finite),
        sk.FillMissing: np.where(np.isnan(with_nan), finite.mean(), with_nan),
    }[step]
    from_nan = step(dtype=np.float64).fit_transform({"x": with_nan})["x"]
    np.testing.assert_allclose(from_nan, expected, rtol=1e-9, atol=1e-9)
    for arrow_array in array, pa.chunked_array([array[:99_999], array[99_999:]]):
        result = step(dtype=np.float64).fit_transform(pa.table({"x": arrow_array}))["x"]
        np.testing.assert_array_equal(result.to_numpy(), from_nan)


@pytest.mark.parametrize("dtype", [pa.int8(), pa.uint64(), pa.float32(), pa.bool_()], ids=str)
def test_nulls_in_integer_float32_and_boolean_columns(dtype):
    table = pa.table({"x": pa.array([None, 0, 1] * 1000).cast(dtype)})
    result = sk.ZScore("x").fit_transform(table)["x"]
    np.testing.assert_array_equal(result.to_numpy(), [np.nan, -1, 1] * 1000)


@settings(max_examples=25)
@given(
    st.sampled_from([50_000, 600_000]),
    st.sampled_from([1, 50, 3000, 10**6]),
    st.sampled_from(["even", "rare in the middle", "sorted", "null at the ends"]),
    st.sampled_from([pa.int64(), pa.large_string(), pa.string_view()]),
)
def test_dictionary_encode_matches_arrow(size, n_distinct, order, dtype):
    rng = np.random.default_rng(0)
    values, is_null = rng.integers(n_distinct, size=size), rng.random(size) < 0.05
    if order == "sorted":
        values.sort()
    elif order == "rare in the middle":
        values[21_000:-1000:97] = -rng.integers(999, size=len(values[21_000:-1000:97]))
    elif order == "null at the ends":
        is_null[:21_000] = is_null[-1000:] = True
    reference = pa.array(values, mask=is_null).cast(
        pa.large_string() if dtype != pa.int64() else dtype
    )
    array, expected = reference.cast(dtype), reference[1:].dictionary_encode()
    for actual in map(
        dictionary_encode, (array[1:], pa.chunked_array([array[1:999], array[999:]]))
    ):
        assert actual.indices.equals(expected.indices)
        assert actual.dictionary.cast(reference.type).equals(expected.dictionary)


@pytest.mark.parametrize("n_distinct", [3, 300], ids=["all pairs listed", "pairs hashed"])
@pytest.mark.parametrize("container", [pa.table, pl.DataFrame], ids=["arrow", "polars"])
def test_cross_of_large_columns(n_distinct, container):
    rng = np.random.default_rng(0)
    tokens = np.array([None, "a|", "\\", *map(str, range(n_distinct))])
    columns = {name: rng.choice(tokens, 50_000).tolist() for name in "abc"}
    escaped = {"a|": "a\\|", "\\": "\\\\"}
    expected = [
        None if None in row else "|".join(escaped.get(x, x) for x in row)
        for row in zip(*columns.values(), strict=True)
    ]
    result = sk.Cross(list("abc")).fit_transform(container(columns))
    assert pl.DataFrame(result)["a_x_b_x_c"].to_list() == expected


def test_tokenize_returns_polars_lists_for_large_columns():
    texts = ["tea and a rather long word: internationalisation", None, ""] * 3000
    words = [["tea", "and", "rather", "long", "word", "internationalisation"], None, []] * 3000
    result = sk.Tokenize().fit_transform(pl.DataFrame({"x": texts}))["x"]
    assert (result.dtype, result.to_list()) == (pl.List(pl.String), words)


@pytest.mark.parametrize(("keep", "side"), list(product(["first", "last"], ["left", "right"])))
def test_pad_of_large_columns(keep, side):
    rng = np.random.default_rng(0)
    lists = [None if n < 0 else list(range(1, n + 1)) for n in rng.integers(-1, 9, 80_000)]

    def pad_cell(cell):
        kept, zeros = cell[:5] if keep == "first" else cell[-5:], [0] * (5 - len(cell))
        return zeros + kept if side == "left" else kept + zeros

    result = sk.Pad("x", 5, keep=keep, side=side).fit_transform(pa.table({"x": lists}))
    assert result["x"].to_pylist() == [None if cell is None else pad_cell(cell) for cell in lists]


def test_a_result_does_not_share_offsets_with_the_input():
    offsets = np.array([0, 1, 2])
    lists = pa.LargeListArray.from_arrays(offsets, [1.0, 3.0])
    result = sk.ZScore().fit_transform(pa.table({"x": lists}))
    offsets[1] = 2
    assert result["x"].to_pylist() == [[-1], [1]]


@pytest.mark.parametrize("count", [255, 256, 65_535, 65_536])
def test_counts_do_not_overflow(count):
    data = pa.table({"x": [["a"] * count, ["b"]]})
    matrix = sk.MLTransform([sk.Vocabulary()], output="sparse").fit_transform(data)
    assert matrix.toarray().tolist() == [[count, 0], [0, 1]]
    steps = [sk.Vocabulary(), sk.TFIDF(sublinear_tf=True)]
    weights = sk.MLTransform(steps, output="dense").fit_transform(data)
    assert weights[0, 0] == pytest.approx((1 + np.log(count)) / count * (1 + np.log(3 / 2)))
