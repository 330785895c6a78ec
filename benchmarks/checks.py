"""Assertions that compare our output with a peer's. They run before any time is reported."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse

from skmltransform import Records


def _to_array(result):
    if scipy.sparse.issparse(result):
        return result.toarray()
    return np.asarray(result.to_pandas() if isinstance(result, pa.Table) else result, float)


def _flatten_lists(result):
    """Return the lengths and the values of a result that is one column of lists."""
    if isinstance(result, Records):
        result = result.to_pandas()
    elif isinstance(result, np.ndarray | list):
        result = pd.DataFrame({"x": result[:, 0] if isinstance(result, np.ndarray) else result})
    lists = pl.DataFrame(result).to_series()
    return lists.list.len().to_numpy(), lists.filter(lists.list.len() > 0).explode().to_numpy()


def assert_close(actual, expected):
    np.testing.assert_allclose(_to_array(actual), _to_array(expected), rtol=1e-5, atol=1e-6)


def assert_same_lists(actual, expected):
    (actual_lengths, actual_values), (expected_lengths, expected_values) = (
        _flatten_lists(actual),
        _flatten_lists(expected),
    )
    assert np.array_equal(actual_lengths, expected_lengths)
    assert (
        np.allclose(actual_values, expected_values, atol=1e-5)
        if actual_values.dtype.kind == "f"
        else (actual_values == expected_values).all()
    )


def assert_same_texts(actual, expected):
    actual_values = pl.DataFrame(actual.to_pandas() if isinstance(actual, Records) else actual)
    assert actual_values.to_series().equals(expected.to_series())


def assert_same_groups(actual, expected):
    """Assert equality up to a permutation of the ids."""
    for actual_values, expected_values in zip(
        _to_array(actual).T, _to_array(expected).T, strict=True
    ):
        if (actual_values != actual_values.round()).any():
            assert_close(actual_values, expected_values)
        else:
            assert np.array_equal(
                *(
                    pd.factorize(x, use_na_sentinel=False)[0]
                    for x in (actual_values, expected_values)
                )
            )


def assert_same_buckets(actual, expected):
    """Allow a difference of one bucket: KBinsDiscretizer subsamples and interpolates its edges."""
    differences = np.abs(_to_array(actual) - _to_array(expected))
    assert differences.max() <= 1
    assert differences.mean() < 0.02 + 10 / len(differences)


def assert_same_order(actual, expected):
    """Compare only the order, since the two normalizing transforms use different algorithms."""
    actual_values, expected_values = _to_array(actual), _to_array(expected)
    assert (
        np.diff(
            np.take_along_axis(expected_values, np.lexsort([expected_values, actual_values], 0), 0),
            axis=0,
        )
        > -1e-9
    ).all()


def assert_same_row_count(actual, expected):
    """Compare only the row count, since the libraries select different features."""
    assert len(actual) == len(expected)


def assert_same_row_sums(actual, expected):
    """Compare only the row sums, since FeatureHasher uses a different hash function."""
    assert_close(actual.sum(axis=1), expected.sum(axis=1))


def assert_same_columns(actual, expected):
    """Assert equality up to column order, by sorting a seeded random projection of each column."""
    assert actual.shape == expected.shape
    projection = np.random.default_rng(0).random(actual.shape[0])
    np.testing.assert_allclose(
        np.sort(projection @ actual), np.sort(projection @ expected), rtol=1e-5, atol=1e-6
    )


def assert_same_stacked(actual, expected):
    """Compare two lists of one-row matrices, up to column order."""
    assert_same_columns(*(np.vstack(list(map(_to_array, rows))) for rows in (actual, expected)))
