"""The interface of a statistic."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from skmltransform.columnar.column import Column


class Statistic(ABC):
    """A summary of a column that is computed from batches, in any order. It starts empty.

    Attributes
    ----------
    count : int
        The number of valid values seen. `fit` raises an error if the final count is 0.
    """

    count: int = 0
    broadcasts_inputs: ClassVar[bool] = True  # align several inputs with `broadcast_columns`
    counts_finite_values: ClassVar[bool] = False  # `count` is the number of finite values

    @abstractmethod
    def update(self, column: Column) -> None:
        """Accumulate one batch. A multi-column transform passes all of its columns."""

    @abstractmethod
    def merge(self, other: Self) -> None:
        """Merge `other` into this statistic, without modifying `other`."""

    def add_missing(self, row_count: int) -> None:
        """Account for `row_count` rows from batches in which the column was absent."""
        return

    def shrink(self) -> None:
        """Release the state that grows with the row count, once the fit has used it."""
        return
