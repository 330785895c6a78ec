"""Ranks of numbers: exact on one batch or a few values, and otherwise from a sketch.

The sketch is the deterministic compactor hierarchy of Manku, Rajagopalan and Lindsay. A value
at level h has the weight 2**h. A compaction sorts a level and promotes every second value.

Error bound: a compaction at level h shifts any rank by at most 2**h and removes at least
`capacity` values, so one level contributes at most count / capacity, in any merge order. Even
levels only raise ranks and odd levels only lower them, and there are at most 32 of each.
"""

from typing import Any, Self

import numpy as np

from skmltransform.columnar.column import Array, Column
from skmltransform.stats.base import Statistic

MAX_EXACT_COUNT = 100_000
_LEVELS_PER_SIGN = 32  # enough for any count below 2**64
_TAIL_SIZE = 2048  # never compacted at either end of a level, as heavy tails depend on them


class _Level:
    """Values of one weight, as sorted runs. The runs are immutable, so sketches can share them."""

    def __init__(self) -> None:
        self.runs: list[Array] = []
        self.size = 0

    def add_runs(self, *runs: Array) -> None:
        self.runs += runs
        self.size += sum(map(len, runs))

    def sort_values(self) -> Array:
        if len(self.runs) != 1:
            self.runs = [np.sort(np.concatenate([np.zeros(0), *self.runs]))]
        return self.runs[0]

    def compact(self, offset: int) -> Array:
        """Remove the values between the tails, and return one of each pair of them."""
        values = self.sort_values()
        stop = len(values) - _TAIL_SIZE - len(values) % 2
        self.runs = [np.concatenate([values[:_TAIL_SIZE], values[stop:]])]
        self.size = len(self.runs[0])
        return values[_TAIL_SIZE + offset : stop : 2].copy()  # a view would keep `values` alive


class Quantiles(Statistic):
    """The sorted values, without NaN.

    The same batches, merged in the same order, give the same result.

    Parameters
    ----------
    epsilon : float, default=0.001
        The largest error in rank, as a fraction of the count, for any split and merge order.
        A fit in memory, or on up to 100,000 values, is exact. Memory is proportional to
        ``log(count) / epsilon``.
    finite : bool, default=True
        Whether to exclude infinite values too.
    """

    def __init__(self, epsilon: float = 0.001, finite: bool = True) -> None:
        self._capacity = _LEVELS_PER_SIGN / epsilon
        self._finite = finite
        self._levels = [_Level()]

    def update(self, column: Column) -> None:
        values = np.array(column.values, np.float64)
        values += 0.0  # -0.0 becomes 0.0, so the result does not depend on the row order
        values.sort()  # NaN goes last
        start = values.searchsorted(-np.inf, "right") if self._finite else 0
        stop = values.searchsorted(np.inf, "left" if self._finite else "right")
        is_first_batch = not self.count
        self._levels[0].add_runs(
            values[start:stop].copy() if stop - start < len(values) else values
        )
        self.count += int(stop - start)
        if not is_first_batch:
            self.shrink()

    def merge(self, other: Self) -> None:
        for height, level in enumerate(other._levels):
            self._get_level(height).add_runs(*level.runs)
        self.count += other.count
        self.shrink()

    def shrink(self) -> None:
        if self.count <= MAX_EXACT_COUNT:
            return
        for height, level in enumerate(self._levels):  # also visits the levels that it appends
            if level.size > self._capacity + 2 * _TAIL_SIZE + 1:
                self._get_level(height + 1).add_runs(level.compact(offset=height % 2))

    def _get_level(self, height: int) -> _Level:
        if height == len(self._levels):
            self._levels.append(_Level())
        return self._levels[height]

    def compute_ranks(self) -> tuple[Array, Array]:
        """Return the stored values in order, and the cumulative weight at each."""
        runs = [level.sort_values() for level in self._levels]
        if len(runs) == 1:
            return runs[0], np.arange(1, self.count + 1)
        values = np.concatenate(runs)
        weights = np.repeat(2 ** np.arange(len(runs)), list(map(len, runs)))
        order = values.argsort(kind="stable")
        return values[order], weights[order].cumsum()

    def at(self, indices: Any) -> Array:
        """Return ``sorted(values)[indices]``."""
        if len(self._levels) == 1:
            return self._levels[0].sort_values()[indices]
        values, ranks = self.compute_ranks()
        indices = np.asarray(indices)
        return values[ranks.searchsorted(indices + self.count * (indices < 0), side="right")]
