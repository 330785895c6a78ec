"""A statistic for each value of a key column."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar.arrow import TEXT
from skmltransform.columnar.column import Array, Column, Values, take
from skmltransform.stats.base import Statistic
from skmltransform.stats.keyed import KeyedArray, factorize_nfc
from skmltransform.stats.reductions import Reduction


class PerKey(Statistic):
    """A statistic of all values, and one for each key. The last input of `update` has the keys.

    Its memory grows with the number of keys. A `Reduction` is computed for all keys at once.
    """

    def __init__(self, create_statistic: Callable[[], Statistic]) -> None:
        self.overall, self._empty = create_statistic(), create_statistic()
        self._statistics: dict[str, Statistic] = {}
        self._states = KeyedArray(
            partial(_merge_states, self._empty), getattr(self._empty, "state", 0)
        )
        self._has_states = False

    def update(self, *columns: Column) -> None:
        *inputs, key_column = columns
        self.overall.update(*inputs)
        self.count = self.overall.count
        codes, keys = factorize_nfc(key_column.values)
        if isinstance(self._empty, Reduction):
            values = inputs[0].values.astype(np.float64, copy=False)
            is_valid = np.isfinite(values) & (codes < len(keys))
            states = self._empty.reduce_by_code(
                values[is_valid], codes[is_valid].astype(np.intp), len(keys)
            )
            self._states.add(keys.filter(states[0] > 0), states[:, states[0] > 0])
            self._has_states = True
            return
        groups = np.split(
            codes.argsort(kind="stable"), np.bincount(codes, minlength=len(keys)).cumsum()
        )
        for key, indices in zip(keys.to_pylist(), groups, strict=False):
            self._get_statistic(key).update(
                *(Column(take(x.values, indices), x.kind) for x in inputs)
            )

    def _get_statistic(self, key: str) -> Statistic:
        if key not in self._statistics:
            self._statistics[key] = copy.deepcopy(self._empty)
        return self._statistics[key]

    def merge(self, other: Self) -> None:
        self.overall.merge(other.overall)
        self.count = self.overall.count
        self._states.merge(other._states)
        self._has_states |= other._has_states
        for key, statistic in other._statistics.items():
            self._get_statistic(key).merge(statistic)

    def shrink(self) -> None:
        for statistic in self.overall, *self._statistics.values():
            statistic.shrink()

    def split(self) -> tuple[Values, list[Any]]:
        """Return the keys that have some value, in ascending order, and their statistics."""
        if self._has_states and isinstance(self._empty, Reduction):
            keys, states = self._states.consolidate()
            order = pc.array_sort_indices(keys).to_numpy()
            return keys.take(order), self._empty.from_states(states[:, order])
        keys = sorted(key for key, statistic in self._statistics.items() if statistic.count)
        return pa.array(keys, TEXT), [self._statistics[key] for key in keys]


def _merge_states(reduction: Any, first: Array, second: Array) -> Array:
    return reduction.merge_states(np.array([first, second]))
