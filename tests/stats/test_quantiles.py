"""The quantile sketch: exactness, its error bound, determinism and memory."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skmltransform as sk
from skmltransform.stats import Quantiles, quantiles


def build_sketch(values, epsilon=0.01):
    sketch = Quantiles(epsilon)
    sketch.update(sk.Column(values, sk.Kind.NUMBER))
    return sketch


def compute_rank_error(sketch, values):
    """Return the largest distance from an index to the true ranks of the value returned for it."""
    expected, indices = np.sort(values), np.arange(len(values))
    actual = sketch.at(indices)
    first_rank, last_rank = (
        expected.searchsorted(actual),
        expected.searchsorted(actual, "right") - 1,
    )
    return np.maximum(first_rank - indices, indices - last_rank).max()


def test_a_fit_in_memory_is_exact():
    x = np.random.default_rng(0).normal(size=300_000)
    boundaries = sk.Bucketize(None, 3).fit({"x": x}).boundaries_["x"]
    assert boundaries.tolist() == np.sort(x)[[100_000, 200_000]].tolist()


def test_merges_of_100_000_values_are_exact():
    values, merged = np.random.default_rng(0).normal(size=100_000), Quantiles(1.0)
    for part in np.array_split(values, 9):
        merged.merge(build_sketch(part, 1.0))
    assert compute_rank_error(merged, values) == 0


@pytest.mark.parametrize("epsilon", [0.01, 0.001, 1e-5])
@pytest.mark.parametrize("part_count", [2, 3, 7, 20, 300])
def test_merged_quantiles_stay_within_epsilon(epsilon, part_count):
    ranks, merged = np.arange(1_000_003.0), Quantiles(epsilon)
    for part in np.array_split(np.random.default_rng(0).permutation(ranks), part_count):
        merged.merge(build_sketch(part, epsilon))
    indices = np.arange(0, len(ranks), 10_000)
    assert np.abs(merged.at(indices) - indices).max() <= epsilon * len(ranks)
    assert merged.at([0, -1]).tolist() == [0, len(ranks) - 1]


ORDERS = {
    "ascending": np.sort,
    "descending": lambda values: np.sort(values)[::-1],
    "random": lambda values: values,
    "ties": np.round,
}


@given(
    data=st.data(),
    epsilon=st.sampled_from([1.0, 0.1, 0.02]),
    order=st.sampled_from(list(ORDERS)),
    count=st.integers(1, 30_000),
)
def test_the_error_bound_holds_for_any_split_and_merge_order(data, epsilon, order, count):
    values = ORDERS[order](np.random.default_rng(count).normal(size=count))
    split_indices = sorted(data.draw(st.lists(st.integers(0, count), max_size=40)))
    with pytest.MonkeyPatch.context() as patch:  # so that small inputs reach many levels
        patch.setattr(quantiles, "MAX_EXACT_COUNT", 0)
        patch.setattr(quantiles, "_TAIL_SIZE", 2)
        sketches = [build_sketch(part, epsilon) for part in np.split(values, split_indices)]
        while len(sketches) > 1:
            other = sketches.pop(data.draw(st.integers(0, len(sketches) - 1)))
            before = pickle.dumps(other)
            data.draw(st.sampled_from(sketches)).merge(other)
            assert pickle.dumps(other) == before
    (merged,) = sketches
    assert merged.count == merged.compute_ranks()[1][-1] == count
    # `epsilon` is budgeted for 32 levels of each sign, and `count` <= 30,000 fills at most 5.
    assert compute_rank_error(merged, values) <= epsilon * count * 5 / 32


def test_two_fits_are_equal_and_the_tails_are_exact():
    values = np.random.default_rng(0).lognormal(size=500_000)
    first, second = Quantiles(0.1), Quantiles(0.1)
    for part in np.split(values, 50):
        first.merge(build_sketch(part, 0.1))
        second.merge(build_sketch(part, 0.1))
    np.testing.assert_array_equal(first.compute_ranks(), second.compute_ranks())
    tails = np.r_[:2048, -2048:0]
    np.testing.assert_array_equal(first.at(tails), np.sort(values)[tails])


def test_memory_grows_with_the_logarithm_of_the_count():
    sketch = build_sketch(np.random.default_rng(0).normal(size=200_000))
    for _ in range(30):
        sketch.merge(pickle.loads(pickle.dumps(sketch)))
    assert sketch.count == 200_000 * 2**30
    assert len(pickle.dumps(sketch)) < 2_500_000
    assert sketch.at([sketch.count // 2]) == pytest.approx(0, abs=0.03)
