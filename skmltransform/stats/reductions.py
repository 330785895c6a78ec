"""Moments and extremes of the finite values, for one column or for many at once."""

import math
from abc import abstractmethod
from collections.abc import Callable
from itertools import product
from typing import Any, Self

import numpy as np

from skmltransform.columnar import parallel
from skmltransform.columnar.blocks import ColumnStack, as_floats, split_into_tiles
from skmltransform.columnar.column import Array, Column
from skmltransform.stats.base import Statistic

# BLAS is faster than einsum. On vectors this short it starts no threads, which would change the
# rounding, and a block has enough of them for NumPy to release the GIL.
_DOT_LENGTH = 256
_OVERFLOW_SCALE = 2.0**64  # values are divided by this if their sums overflow float64


class Reduction(Statistic):
    """A statistic whose state is a few floats, of which the first is the count.

    It is computed for many columns at once, since a wide or row-major array is slow to read
    column by column.
    """

    state: list[float]
    counts_finite_values = True

    @staticmethod
    @abstractmethod
    def reduce_tile(block: Array) -> Array:
        """Reduce floats of shape (rows, columns) to states of shape (fields, columns)."""

    @staticmethod
    @abstractmethod
    def merge_states(parts: Array) -> Array:
        """Merge states of shape (parts, fields, columns) into (fields, columns)."""

    @staticmethod
    @abstractmethod
    def reduce_by_code(values: Array, codes: Array, size: int) -> Array:
        """Reduce finite `values`, grouped by `codes` below `size`, to shape (fields, size)."""

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.state[0])

    @classmethod
    def from_states(cls, states: Array) -> list[Self]:
        statistics = [cls() for _ in range(states.shape[1])]
        for statistic, state in zip(statistics, states.T.tolist(), strict=True):
            statistic.state = state
        return statistics

    @classmethod
    def from_tiles(
        cls, block: Any, prepare: Callable[[Any, slice], Array] | None = None
    ) -> list[Self]:
        """Return the statistic of each column of a non-empty 2-D array or `ColumnStack`.

        `prepare` maps a tile, and the slice of its columns, to the floats to reduce.
        """

        def reduce_one_tile(tile: tuple[slice, slice]) -> Array:
            floats = prepare(block[tile], tile[1]) if prepare else as_floats(block[tile])
            with np.errstate(all="ignore"):
                return cls.reduce_tile(floats)

        row_slices, column_slices = split_into_tiles(block)
        parts = parallel.map_parallel(
            reduce_one_tile, [*product(row_slices, column_slices)], block.size
        )
        if len(parts) == 1:
            return cls.from_states(parts[0])
        row_states = [
            np.hstack(parts[x]) for x in parallel.split_range(len(parts), len(column_slices))
        ]
        return cls.from_states(
            cls.merge_states(np.array(row_states)) if len(row_states) > 1 else row_states[0]
        )

    def update(self, column: Column) -> None:
        if len(column.values):
            self.merge(*self.from_tiles(ColumnStack([column.values])))

    def merge(self, other: Self) -> None:
        if not self.count:
            self.state = other.state
        elif other.count:
            states = np.array([self.state, other.state])[..., None]
            self.state = self.merge_states(states)[:, 0].tolist()


class Extremes(Reduction):
    """The `min` and `max` of the finite values."""

    def __init__(self) -> None:
        self.state = [0, np.inf, -np.inf]

    @property
    def min(self) -> float:
        return self.state[1]

    @property
    def max(self) -> float:
        return self.state[2]

    @staticmethod
    def reduce_tile(block: Array) -> Array:
        state = np.empty((3, block.shape[1]))
        state[0], state[1], state[2] = len(block), block.min(0), block.max(0)
        if not _are_finite(state[1:].ravel()):
            is_finite = np.isfinite(block)
            block = np.where(is_finite, block, np.nan) if np.isinf(block).any() else block
            state[0] = is_finite.sum(0, np.int32)
            state[1] = np.fmin.reduce(block, 0, initial=np.inf)
            state[2] = np.fmax.reduce(block, 0, initial=-np.inf)
        return state

    @staticmethod
    def reduce_by_code(values: Array, codes: Array, size: int) -> Array:
        low, high = np.full(size, np.inf), np.full(size, -np.inf)
        np.minimum.at(low, codes, values)
        np.maximum.at(high, codes, values)
        return np.array([np.bincount(codes, minlength=size), low, high])

    @staticmethod
    def merge_states(parts: Array) -> Array:
        return np.array([parts[:, 0].sum(0), parts[:, 1].min(0), parts[:, 2].max(0)])


class Moments(Reduction):
    """The `mean` and `std` (ddof 0) of the finite values.

    Uses the shifted data algorithm: the mean is stored as one of the values (the origin) plus an
    offset. So a constant column has a `std` of exactly 0, and a large mean causes no cancellation.
    """

    def __init__(self) -> None:
        self.state = [0, 0.0, 0.0, 0.0]  # count, origin, offset, std

    @property
    def mean(self) -> float:
        return self.state[1] + self.state[2]

    @property
    def std(self) -> float:
        return self.state[3]

    @staticmethod
    def reduce_tile(block: Array) -> Array:
        state = Moments._compute_shifted_moments(block)
        if not _are_finite(state[3]):
            overflowed = ~np.isfinite(state).all(0)
            state[:, overflowed] = (
                _undo_overflow_scale(
                    Moments._compute_shifted_moments(block[:, overflowed] / _OVERFLOW_SCALE)
                )
                if overflowed.any()
                else 0
            )
        return state

    @staticmethod
    @np.errstate(all="ignore")
    def merge_states(parts: Array) -> Array:
        state = Moments._merge_shifted_moments(parts)
        if not np.isfinite(state).all():
            overflowed = ~np.isfinite(state).all(0)
            scaled_parts = parts[..., overflowed] / [
                [1],
                [_OVERFLOW_SCALE],
                [_OVERFLOW_SCALE],
                [_OVERFLOW_SCALE],
            ]
            state[:, overflowed] = _undo_overflow_scale(
                Moments._merge_shifted_moments(scaled_parts)
            )
        return state

    @staticmethod
    @np.errstate(all="ignore")
    def reduce_by_code(values: Array, codes: Array, size: int) -> Array:
        count, origin, high = Extremes.reduce_by_code(values, codes, size)
        scale = np.ldexp(0.5, np.frexp(high - origin)[1])  # squares may overflow or underflow
        deviations = (values - origin[codes]) / scale[codes]
        offset = np.bincount(codes, deviations, size) / count
        variance = np.bincount(codes, (deviations - offset[codes]) ** 2, size) / count
        return np.array([count, origin, offset * scale, np.sqrt(variance) * scale])

    @staticmethod
    def _compute_shifted_moments(block: Array, is_finite: Array | None = None) -> Array:
        if is_finite is None and np.isnan(block[:256]).any():
            is_finite = np.isfinite(block)  # NaN in the first rows: skip the unmasked attempt
        state = np.empty((4, block.shape[1]))
        count, origin, offset, std = state
        count[:], origin[:] = len(block), block[0]
        if is_finite is not None:
            count[:] = is_finite.sum(0, np.int32) if len(count) > 1 else np.count_nonzero(is_finite)
            origin[:] = np.where(count, block[is_finite.argmax(0), np.arange(len(count))], 0)
        deviations = block - origin
        if is_finite is not None:
            bits = deviations.view(np.int64)
            bits *= is_finite  # zeroes non-finite values, five times as fast as a masked write
        total = np.einsum("ij->j", deviations)
        if is_finite is None and not _are_finite(total):
            return Moments._compute_shifted_moments(block, np.isfinite(block))
        divisor = np.maximum(count, 1)
        offset[:] = total / divisor
        scale: Array | float = 1.0
        sum_of_squares = _sum_squares(deviations)
        if (
            not 1e-280 < sum_of_squares.min() <= sum_of_squares.max() < 1e280
        ):  # squares may overflow or underflow
            scale = np.ldexp(0.5, np.frexp(np.abs(deviations).max(0))[1])
            deviations /= scale
            sum_of_squares = _sum_squares(deviations)
        std[:] = np.sqrt(np.maximum(sum_of_squares / divisor - (offset / scale) ** 2, 0)) * scale
        return state

    @staticmethod
    def _merge_shifted_moments(parts: Array) -> Array:
        counts, origins, offsets, stds = parts.transpose(1, 0, 2)
        count = counts.sum(0)
        weights = counts / np.maximum(count, 1)
        origin = origins[counts.argmax(0), np.arange(len(count))]
        means = np.where(counts, origins - origin + offsets, 0)
        offset = (weights * means).sum(0)
        std = np.hypot.reduce(np.sqrt(weights) * np.hypot(stds, means - offset), 0)
        return np.array([count, origin, offset, std])


def _are_finite(numbers: Array) -> bool:
    return math.isfinite(numbers.sum())  # also False if the sum overflows


def _undo_overflow_scale(state: Array) -> Array:
    count, origin, offset, std = state
    return np.array([count, (origin + offset) * _OVERFLOW_SCALE, 0 * offset, std * _OVERFLOW_SCALE])


def _sum_squares(block: Array) -> Any:
    if len(block) % _DOT_LENGTH or not block.flags.f_contiguous:
        return np.einsum("ij,ij->j", block, block)
    segments = block.T.reshape(block.shape[1], -1, _DOT_LENGTH)
    return np.vecdot(segments, segments).sum(1)
