"""Numeric features from dates and times."""

import datetime
import zoneinfo
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from skmltransform.columnar.column import Kind
from skmltransform.columnar.times import LEAP_YEAR, get_timezone
from skmltransform.errors import ColumnValueError
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, Step
from skmltransform.ir.step_builder import Outputs
from skmltransform.ops.base import Op
from skmltransform.ops.time import PARTS, TimeParts
from skmltransform.schema.spec import Spec


def _is_part_list(value: Any) -> bool:
    parts = params.as_name_list(value)
    return 0 < len(parts) == len({*PARTS, "epoch"}.intersection(map(str, parts)))


def _is_timezone(value: Any) -> bool:
    try:
        return isinstance(value, str) and isinstance(get_timezone(value), datetime.tzinfo)
    except ValueError, OSError, zoneinfo.ZoneInfoNotFoundError:
        return False


@dataclass(eq=False, repr=False)
class DateParts(ColumnTransform):
    """Replace a time by the numbers ``<column>_<part>``. A missing time gives missing parts.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`. By default, every column of times, typed or as text.
    parts : list of str, default=("year", "month", "day", "weekday", "hour")
        Also "minute", "week" (by ISO 8601), "dayofyear" and "epoch" (seconds, as float64).
        Monday is weekday 0.
    format : str, optional
        A `strptime` format. By default it is learned at fit. ISO 8601 is always read. A date
        without a year is in 2000, a leap year.
    tz : str, optional
        The time zone of the parts, such as "Europe/Oslo". A naive time is assumed to be in it.
        By default, the column's time zone at fit, or UTC for text with offsets.
    unit : {"s", "ms"}, optional
        Read numbers as Unix timestamps in this unit.
    cyclic : bool, default=False
        Return ``_sin`` and ``_cos`` of ``2 * pi * part / period`` for each periodic part.
    dtype : {np.float32, np.float64}, default=np.float32

    Examples
    --------
    >>> DateParts(parts=["weekday", "hour"]).fit_transform({"at": ["2024-03-10T09:30Z"]}).to_list()
    [{'at_weekday': 6.0, 'at_hour': 9.0}]
    """

    columns: Any = None
    parts: Sequence[str] = ("year", "month", "day", "weekday", "hour")
    format: str | None = None
    tz: str | None = None
    unit: str | None = None
    cyclic: bool = False
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None
    dtype: Any = np.float32

    accepts = Kind.TIME
    _default_year = LEAP_YEAR
    _has_strict_parser = True
    state_keys = {"default_year": "_default_year", "has_strict_parser": "_has_strict_parser"}
    parameter_constraints = {
        "parts": params.Constraint(_is_part_list, f"a subset of {', '.join(PARTS)} and epoch"),
        "format": params.STRING.or_none(),
        "tz": params.Constraint(_is_timezone, "a time zone, such as 'Europe/Oslo'").or_none(),
        "unit": params.one_of(None, "s", "ms"),
        "cyclic": params.BOOLEAN,
    }

    def _list_output_parts(self) -> tuple[str, ...]:
        cyclic_parts = {name for name, part in PARTS.items() if self.cyclic and part.period}
        return tuple(
            part + suffix
            for part in params.as_name_list(self.parts)
            for suffix in (("_sin", "_cos") if part in cyclic_parts else ("",))
        )

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        if source.storage_type == "duration":
            raise ColumnValueError(
                "{step} needs times, but column {column} holds durations",
                "Pass it to a scaler, which reads durations as seconds.",
            )
        spec = self.output_like(source)
        epoch_spec = spec._replace(dtype="float64")  # float32 would be off by a minute
        return {
            f"_{name}": epoch_spec if name == "epoch" else spec
            for name in self._list_output_parts()
        }

    def kernel(self) -> Op:
        return TimeParts(
            self._list_output_parts(),
            self.format,
            self.tz,
            self.unit,
            default_year=self._default_year,
            is_strict=self._has_strict_parser,
        )

    def selects_column(self, spec: Spec) -> bool:
        return spec.kind is Kind.TIME and spec.storage_type != "duration"

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        return {**self.apply_kernel(builder, column.spec, column), "": None}

    def check_fit(self, graph: Graph, step: Step) -> list[str]:
        if graph.selections[step.position]:
            return []
        return [f"{step} found no times. For numeric timestamps, pass columns and unit."]
