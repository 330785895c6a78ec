"""One statistic per list position, for `elementwise=True`."""

import copy
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from skmltransform.columnar.column import Array, Column
from skmltransform.stats.base import Statistic
from skmltransform.stats.reductions import Reduction

MAX_POSITIONS = 100_000


def split_by_position(column: Column) -> Iterator[Array]:
    """Yield the indices of the values at position 0, then at position 1, and so on."""
    starts, lengths = column.bounds()[:-1], column.lengths()
    for position in range(lengths.max(initial=0)):
        if lengths.min() <= position:
            starts, lengths = starts[lengths > position], lengths[lengths > position]
        yield starts + position


def as_block(column: Column) -> Array | None:
    """Return the lists as the rows of a 2-D array, or None if they are empty or ragged."""
    width = int(column.lengths().max(initial=0))
    is_rectangular = width and len(column.values) == width * len(column)
    return column.values.reshape(-1, width) if is_rectangular else None


class PerPosition(Statistic):
    def __init__(self, create_statistic: Callable[[], Statistic]) -> None:
        self._empty = create_statistic()
        self.positions: list[Statistic] = []

    def _extend_positions(self, length: int) -> list[Statistic]:
        self.positions += [copy.deepcopy(self._empty) for _ in range(length - len(self.positions))]
        return self.positions

    def update(self, column: Column) -> None:
        if column.offsets is None:
            column = column.as_lists()
        lengths = column.lengths()
        max_length = int(lengths.max(initial=0))
        if max_length > MAX_POSITIONS:
            raise column.build_error(
                column.bounds()[np.argmax(lengths > MAX_POSITIONS)],
                "{step} learns at most {limit:,} positions with elementwise=True, but column "
                "{column} holds a longer list",
                "Use elementwise=False, or truncate the lists with Pad.",
                limit=MAX_POSITIONS,
            )
        statistics = self._extend_positions(max_length)
        if isinstance(self._empty, Reduction) and (block := as_block(column)) is not None:
            for statistic, part in zip(statistics, self._empty.from_tiles(block), strict=False):
                statistic.merge(part)
        else:
            for statistic, indices in zip(statistics, split_by_position(column), strict=False):
                statistic.update(Column(column.values[indices], column.kind))
        self.count = sum(statistic.count for statistic in statistics)

    def merge(self, other: Self) -> None:
        for statistic, other_statistic in zip(
            self._extend_positions(len(other.positions)), other.positions, strict=False
        ):
            statistic.merge(other_statistic)
        self.count += other.count

    def shrink(self) -> None:
        for statistic in self.positions:
            statistic.shrink()
