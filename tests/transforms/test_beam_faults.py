"""Inputs on which Beam is incorrect or raises. The expected values are derived analytically."""

from math import comb

import numpy as np
import pytest
from scipy import stats
from siphashc import siphash

from skmltransform import (
    TFIDF,
    ApplyBuckets,
    ApplyBucketsWithInterpolation,
    Bucketize,
    DeduplicateTensorPerRow,
    HashStrings,
    InputError,
    MinMax,
    MLTransform,
    NGrams,
    ScaleTo01,
    ScaleToGaussian,
    Vocabulary,
    ZScore,
)
from tests.helpers import INF, NAN, fit_transform_column

EPOCHS = [1_700_000_000 + seconds for seconds in (0, 10, 20, 30)]
THIRDS = [0, 1 / 3, 2 / 3, 1]


@pytest.mark.parametrize(
    ("transform", "cells", "expected"),
    [
        (ScaleTo01(), EPOCHS, THIRDS),
        (ScaleTo01(), [2**24 + n for n in range(4)], THIRDS),
        (ScaleTo01(), [1, 1e39, 2], [0, 1, 0]),
        (ZScore(), [1e9 - 1, 1e9 + 1], [-1, 1]),
        (ZScore(), [1e20, 2e20, 3e20, 4e20], np.array([-3, -1, 1, 3]) / 5**0.5),
        (ZScore(), [[0.1] * 7], [[0] * 7]),
        (Bucketize(None, 4), EPOCHS, [0, 1, 2, 3]),
        (ApplyBuckets(None, EPOCHS[1:]), EPOCHS, [0, 1, 2, 3]),
        (ScaleToGaussian(), [1, NAN, 3, 5], [-(1.5**0.5), NAN, 0, 1.5**0.5]),
        (ScaleToGaussian(), [1, INF, 3, 5], [-(1.5**0.5), INF, 0, 1.5**0.5]),
        (ScaleTo01(), [1, NAN, 3, 5], [0, NAN, 0.5, 1]),
        (ScaleTo01(), [1, INF, 3, 5], [0, INF, 0.5, 1]),
        (ScaleTo01(), [1, -INF, 3, 5], [0, -INF, 0.5, 1]),
        (
            ZScore(elementwise=True),
            [[1], [2], [NAN], [6]],
            np.array([[-2], [-1], [NAN], [3]]) / (14 / 3) ** 0.5,
        ),
    ],
)
def test_numeric_transforms_handle_large_and_non_finite_values(transform, cells, expected):
    np.testing.assert_allclose(
        np.array(fit_transform_column(transform, cells), float), expected, atol=1e-6
    )


def make_splitting_vocabulary(delimiters):
    return Vocabulary(["x"], delimiters)


@pytest.mark.parametrize(
    ("transform", "cells", "test_cells", "expected"),
    [
        (make_splitting_vocabulary(" "), ["a b", "c d", "e", "f"], ["e", "f"], [[1], [0]]),
        (make_splitting_vocabulary(" "), ["a b"], [[], []], [[], []]),
        (make_splitting_vocabulary(" "), [["a b", "c d"]], None, [[3, 2, 1, 0]]),
        (make_splitting_vocabulary("、"), ["あ、い、う"], ["あ", "い、う"], [[2], [1, 0]]),
        (Vocabulary(), ["", "", "", "a\nb", "a\nb", "\r"], None, [0, 0, 0, 1, 1, 2]),
        (Vocabulary(), [5, 5, 7], None, [0, 0, 1]),
        (Vocabulary(), [False, False, True], None, [0, 0, 1]),
        (
            HashStrings(["x"], 1000),
            [7, 7.0],
            None,
            fit_transform_column(HashStrings(None, 1000), ["7", "7"]),
        ),
        (DeduplicateTensorPerRow(), [[2**60 + 1, 2**60, 2**60]], None, [[2**60 + 1, 2**60]]),
        (ScaleToGaussian(), [-50, -1, 0, 1, 50], [INF, -INF], [INF, -INF]),
        (Bucketize(None, 2, elementwise=True), [[1, 20], [2, 10]], None, [[0, 1], [1, 0]]),
        (Bucketize(None, 1), [1, 2], None, [0, 0]),
        (ApplyBucketsWithInterpolation(None, [3]), [NAN, 4], None, [None, 1]),
        (NGrams(ngram_range=[1, 1]), [["a", "b"]], None, [["a", "b"]]),
        (ScaleTo01(), [[0, None], (2, 4)], None, [[0, None], [0.5, 1]]),
        (Vocabulary(), [["a", None], ("a", "b")], None, [[0, -1], [0, 1]]),
        (ZScore(elementwise=True), [[1, 10, 5], [3, 30]], None, [[-1, -1, 0], [1, 1]]),
        (ScaleTo01(elementwise=True), [[1, 10], [3], [2, 30]], None, [[0, 0], [1], [0.5, 1]]),
    ],
)
def test_edge_case_cells_give_the_expected_output(transform, cells, test_cells, expected):
    assert fit_transform_column(transform, cells, test_cells) == expected


def test_a_row_without_the_key_is_missing():
    result = ScaleTo01(["x"]).fit_transform([{"x": 1}, {}, {"x": 3}])
    assert result.to_list() == [{"x": 0}, {"x": None}, {"x": 1}]


@pytest.mark.parametrize("cell", [[[1, 2]], np.ones((2, 2)), "text"])
def test_nested_lists_and_text_name_the_column(cell):
    with pytest.raises(InputError, match=r"ZScore needs numbers, but column 'x' holds .*row 1"):
        ZScore(["x"]).fit([{"x": 1}, {"x": cell}])


@pytest.mark.parametrize(
    "transform", [ScaleTo01(["x"]), ZScore(["x"]), Vocabulary(["x"]), Bucketize(["x"], 2)]
)
@pytest.mark.parametrize("cells", [[], [[], []], [NAN, NAN]])
def test_fit_on_an_empty_column_raises_input_error(transform, cells):
    with pytest.raises(InputError, match="empty"):
        transform.fit({"x": cells})


@pytest.mark.parametrize("name", ["a b", "1", "class", "名前"])
def test_any_column_name(name, tmp_path):
    prep = MLTransform([Vocabulary([name], vocab_filename="v")], write_artifact_location=tmp_path)
    assert prep.fit_transform([{name: "t"}]).to_list() == [{name: 0}]
    assert (tmp_path / f"v_{name.replace(' ', '-')}").read_text() == "t\n"


def test_any_chain_length():
    chain = MLTransform([ScaleTo01(["x"]), ZScore(["x"]), MinMax(["x"], 0, 8)])
    assert fit_transform_column(chain, [1, 2, 5]) == [0, 2, 8]


def compute_l_moment_ratios(sample):
    """Return L-skewness and L-kurtosis, as means over all subsets of 2, 3 and 4 values."""
    n, ordered = len(sample), np.sort(sample)

    def compute_order_statistic_mean(rank, size):
        subset_counts = [comb(i, rank) * comb(n - 1 - i, size - 1 - rank) for i in range(n)]
        return ordered @ subset_counts / comb(n, size)

    l2, l3, l4 = (
        sum(
            (-1) ** k * comb(size - 1, k) * compute_order_statistic_mean(size - 1 - k, size)
            for k in range(size)
        )
        / size
        for size in (2, 3, 4)
    )
    return l3 / l2, l4 / l2


def compute_fitted_ratios(sample):
    """Return the L-skewness and L-kurtosis of the fitted distribution, by integration."""
    fitted = ScaleToGaussian().fit({"x": sample})
    z = np.linspace(-35, 35, 400_001)
    h = np.where(z < 0, fitted.left_tail_["x"], fitted.right_tail_["x"])
    weighted, u = z * np.exp((h - 1) * z * z / 2), 2 * stats.norm.cdf(z) - 1
    l2, l3, l4 = (weighted @ np.polynomial.Legendre.basis(order)(u) for order in (1, 2, 3))
    return l3 / l2, l4 / l2


@pytest.mark.parametrize("seed", range(10))
def test_gaussian_matches_both_l_moment_ratios(seed):
    sample = np.random.default_rng(seed).standard_t(2.5, 400)
    np.testing.assert_allclose(
        compute_fitted_ratios(sample), compute_l_moment_ratios(sample), atol=1e-6
    )


def test_gaussian_ignores_row_order():
    sample = np.random.default_rng(0).lognormal(size=40)
    assert compute_fitted_ratios(sample)[1] == pytest.approx(compute_l_moment_ratios(sample)[1])
    sorted_result = fit_transform_column(ScaleToGaussian(), np.sort(sample))
    assert sorted_result == pytest.approx(sorted(fit_transform_column(ScaleToGaussian(), sample)))


def compute_tfidf_weights(train, test, **options):
    fitted = MLTransform([Vocabulary(), TFIDF(**options)]).fit({"x": train})
    (row,) = fitted.transform({"x": [test]}).to_list()
    return dict(zip(row["x_vocab_index"], row["x_tfidf_weight"], strict=True))


def test_tfidf_handles_unseen_and_out_of_range_ids():
    assert compute_tfidf_weights([["a", "b"]], ["b", "unknown"]) == {0: 0.5}
    assert compute_tfidf_weights([["a"], ["a"]], ["a"]) == {0: 1}
    unsmoothed = TFIDF(["x"], 3, smooth=False).fit({"x": [[0], [1]]})
    assert unsmoothed.transform({"x": [[2]]})[0]["x_tfidf_weight"] == pytest.approx([1 + np.log(2)])
    with pytest.raises(InputError, match=r"below vocab_size=3.*row 0: 3"):
        unsmoothed.transform({"x": [[3]]})


def test_any_unsigned_hash_key():
    expected = siphash(b"\xff" * 8 + b"\0" * 7 + b"\x80", b"a") % 1000
    assert fit_transform_column(HashStrings(None, 1000, (2**64 - 1, 2**63)), ["a"]) == [expected]


def test_unsorted_boundaries_are_rejected():
    with pytest.raises(ValueError, match="ApplyBuckets must be a list of numbers, sorted"):
        ApplyBuckets(["x"], [3, 1, 2]).fit({"x": [1]})
