"""Allowed parameter values. Each estimator declares them in a table."""

import math
import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skmltransform.errors import format_value


class Constraint(NamedTuple):
    test: Callable[[Any], Any]
    description: str

    def or_none(self) -> Constraint:
        return Constraint(
            lambda value: value is None or self.test(value), f"{self.description}, or None"
        )


def is_integer(value: object) -> bool:
    return isinstance(value, (int, Integral)) and not isinstance(value, bool)


def is_sequence(value: object) -> bool:
    return (
        isinstance(value, (list, tuple, range, np.ndarray, pd.Index))
        and getattr(value, "ndim", 1) == 1
    )


def integer_between(low: int, high: int = 2**63 - 1) -> Constraint:
    bounds = f"of at least {low:,}" if high == 2**63 - 1 else f"from {low:,} to {high:,}"
    return Constraint(
        lambda value: is_integer(value) and low <= value <= high, f"an integer {bounds}"
    )


def one_of(*choices: str | None) -> Constraint:
    return Constraint(
        lambda value: (
            value in choices if isinstance(value, str) else value is None and None in choices
        ),
        "one of " + ", ".join(map(repr, choices)),
    )


def _is_name(value: object) -> bool:
    return isinstance(value, str | tuple) or is_integer(value)


def _is_column_selection(value: Any) -> bool:
    if not is_sequence(value):
        return _is_name(value)
    return len(value) > 0 and all(map(_is_name, value))


BOOLEAN = Constraint(lambda value: isinstance(value, (bool, np.bool_)), "True or False")
STRING = Constraint(lambda value: isinstance(value, str), "a string")
FINITE = Constraint(
    lambda value: isinstance(value, (float, int, Real)) and math.isfinite(value), "a finite number"
)
FILL_VALUE = Constraint(
    lambda value: isinstance(value, Real | str), "a number or a string"
).or_none()
NAMED_COLUMNS = Constraint(
    _is_column_selection, "a name, or a list of one or more names or positions"
)
COLUMNS = NAMED_COLUMNS.or_none()
DTYPE = Constraint(
    lambda value: (
        value is np.float32
        or any(
            value is float_type
            or (isinstance(value, str | np.dtype) and np.dtype(float_type) == value)
            for float_type in (np.float32, np.float64, float)
        )
    ),
    "np.float32 or np.float64",
)
LOCATION = Constraint(
    lambda value: isinstance(value, str | os.PathLike) and os.fspath(value), "a directory's path"
).or_none()


def check_constraints(estimator: object, table: Mapping[str, Constraint]) -> None:
    """Raise ValueError if a parameter of `estimator` violates its constraint in `table`."""
    for name, value in vars(estimator).items():
        if name in table and not table[name].test(value):
            raise build_error(estimator, name, table[name].description)


def build_error(estimator: object, name: str, description: str) -> ValueError:
    return ValueError(
        f"The {name!r} parameter of {type(estimator).__name__} must be {description}. "
        f"Got {format_value(getattr(estimator, name))} instead."
    )


def as_name_list(columns: Any) -> list[Any]:
    """Return a `columns` parameter as a list of names, with NumPy scalars as Python scalars."""
    if columns is None:
        return [None]
    names = columns if is_sequence(columns) else [columns]
    return [name.item() if hasattr(name, "item") else name for name in names]
