"""Statistics as nodes of the graph, and the values that are learned from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.errors import ColumnValueError
from skmltransform.ops.base import Op
from skmltransform.stats.base import Statistic
from skmltransform.stats.elementwise import PerPosition
from skmltransform.stats.groups import PerKey

type Learned = dict[str, Any]
# The step's position, the column's name, and the index among that column's aggregates.
# Validations have negative indices, because a loaded plan does not build them.
type AggregateKey = tuple[int, Name, int]
type LearnFunction = Callable[[Any], Learned]


@dataclass(slots=True, eq=False)
class Aggregate(Op):
    """Reduces its inputs to a statistic, from which `learn` computes the values to store."""

    key: AggregateKey
    create_statistic: Callable[[], Statistic]
    learn: LearnFunction

    @property
    def is_validation(self) -> bool:
        return self.key[2] < 0


class PendingValueError(Exception):
    """A transform read a learned value before the pass that computes it."""


class LearnedValues(dict[str, Any]):
    """The result of `GraphBuilder.aggregate`: learned values by name, empty until fitted."""

    is_fitted = True
    is_elementwise = False

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(name) if self.is_fitted else PendingValueError(name)


def check_count(statistic: Statistic, location: str = "") -> Statistic:
    """Return `statistic`, or raise if it has seen no value."""
    if not statistic.count:
        raise ColumnValueError(
            "{step} needs values to learn from, but column {column} has none{location}: all are "
            "missing, empty or infinite",
            "Remove it from columns, or fill it with FillMissing(strategy='constant') first.",
            location=location,
        )
    return statistic


def learn_per_position(learn: LearnFunction, statistic: PerPosition) -> Learned:
    """Return each learned value as a list with an item for each list position."""
    rows = [
        learn(check_count(part, f" at position {position}"))
        for position, part in enumerate(statistic.positions)
    ]
    return {name: [row[name] for row in rows] for name in rows[0]}


def learn_per_key(learn: LearnFunction, statistic: PerKey) -> Learned:
    """Return the values for all rows, the keys as "groups", and an array "group_<name>" each."""
    overall, (keys, parts) = learn(statistic.overall), statistic.split()
    rows = list(map(learn, parts))
    by_key = {f"group_{name}": np.array([row[name] for row in rows]) for name in overall}
    return overall | {"groups": keys} | by_key
