"""Ops that convert times and durations to numbers."""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar import parallel, thresholds, times
from skmltransform.columnar.cells import is_missing
from skmltransform.columnar.column import Array, Column, Kind, to_list
from skmltransform.columnar.convert import convert_values
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.columnar.numbers import as_numbers
from skmltransform.columnar.text import factorize
from skmltransform.columnar.times import Timestamps
from skmltransform.errors import ColumnValueError
from skmltransform.ops.base import Op
from skmltransform.ops.codegen import FallbackRequired
from skmltransform.ops.onnx_builder import NoOnnxFormError, OnnxGraphBuilder, Tensor
from skmltransform.ops.onnx_calendar import Calendar
from skmltransform.ops.readers import Reader
from skmltransform.schema.spec import Spec


class Part(NamedTuple):
    array: Callable[[Any], Any]  # of Arrow timestamps in local time
    cell: Callable[[dt.datetime], int]
    period: int = 0


PARTS = {
    "year": Part(pc.year, attrgetter("year")),
    "month": Part(pc.month, attrgetter("month"), 12),
    "day": Part(pc.day, attrgetter("day"), 31),
    "weekday": Part(pc.day_of_week, dt.datetime.weekday, 7),
    "hour": Part(pc.hour, attrgetter("hour"), 24),
    "minute": Part(pc.minute, attrgetter("minute"), 60),
    "week": Part(pc.iso_week, lambda time: time.isocalendar().week, 53),
    "dayofyear": Part(pc.day_of_year, lambda time: time.timetuple().tm_yday, 366),
}
_MIN_MICROS = times.to_epoch_micros(dt.datetime(1, 1, 2))
_MAX_MICROS = times.to_epoch_micros(dt.datetime(9999, 12, 31))
_INVALID_TIME = -(2**62)  # the sentinel for a value that failed to parse
_PARSE_ERRORS = (ValueError, TypeError, OverflowError)


def resolve_datetime_format(source: Spec) -> str | None:
    """Return the one format that parses a column's times, if they are not ISO."""
    formats = [time_format for time_format in source.datetime_formats if time_format]
    if len({time_format.replace("%B", "%b").replace("%A", "%a") for time_format in formats}) > 1:
        raise ColumnValueError(
            "{step} needs an unambiguous time format, but column {column} can be read as {formats}",
            "Pass format to DateParts.",
            formats=" or as ".join(map(repr, formats)),
        )
    return formats[0] if formats else None


@dataclass(eq=False)
class TimeParts(Op):
    """Outputs "epoch" seconds, a part such as "hour", or a part's "hour_sin" or "hour_cos"."""

    parts: tuple[str, ...]
    time_format: str | None = None
    tz: str | None = None  # if set, aware and naive times may be mixed
    unit: str | None = None
    fitted_zone: str | None = None
    has_lists: bool = False
    default_year: int = times.LEAP_YEAR
    is_strict: bool = True
    _zone: dt.tzinfo | None = field(init=False)

    def __post_init__(self) -> None:
        name = self.tz or self.fitted_zone or (self.unit and "UTC")
        self._zone = times.get_timezone(name) if name else None
        self._parse = partial(
            times.parse_datetime,
            time_format=self.time_format,
            unit=self.unit,
            default_year=self.default_year,
            is_strict=self.is_strict,
        )
        is_iso = not (self.time_format or self.unit)
        self._parse_fast = times.parse_iso if is_iso else self._parse
        self._part_getters = list(map(self._build_part_getter, self.parts))

    def specialize(self, source: Spec) -> TimeParts:
        time_format = self.time_format or resolve_datetime_format(source)
        zone = "UTC" if times.has_zone_directive(time_format or "") else source.timezone
        return replace(self, time_format=time_format, fitted_zone=zone, has_lists=source.is_list)

    def array(self, column: Column) -> Any:
        (micros, has_zone, missing), codes = self._parse_column(column)
        micros = np.where(missing, 0, micros) if (has_missing := missing.any()) else micros
        local = pa.array(
            self._convert_timezone(micros, has_zone & ~missing, to_local=True).view("M8[us]")
        )

        def compute(name: str) -> Column:
            if name == "epoch":
                values = self._convert_timezone(micros, ~has_zone & ~missing, to_local=False) / 1e6
            else:
                values = PARTS[name.partition("_")[0]].array(local).to_numpy()
                values = (
                    _build_cyclic_table(name)[values] if "_" in name else values.astype(np.float64)
                )
            if has_missing:
                values[missing] = np.nan
            return column.with_values(values if codes is None else values.take(codes), Kind.NUMBER)

        outputs = parallel.map_parallel(compute, self.parts, 8 * len(column.values))
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def cell(self, cell: Any) -> Any:
        if cell is None and self.has_lists:
            outputs: Any = [None] * len(self.parts)
        elif self.has_lists:
            rows = [self._extract_parts(value) for value in cell]
            outputs = [[float(row[index]) for row in rows] for index in range(len(self.parts))]
        else:
            outputs = self._extract_parts(cell)
        return outputs if len(outputs) > 1 else outputs[0]

    def invert(self, column: Column, *others: Column) -> Column:
        """Epoch seconds stay numbers."""
        return column if self.parts == ("epoch",) else super().invert(column)

    def onnx(self, builder: OnnxGraphBuilder, x: Any) -> Any:
        if not isinstance(x, Tensor):
            raise NoOnnxFormError("it reads text")
        micros = builder.apply("Round", x.cast(np.float64) * times.MICROS_PER_UNIT[self.unit or ""])
        is_valid = (micros >= _MIN_MICROS) & (micros <= _MAX_MICROS)
        calendar = Calendar(is_valid.where(micros, 0).cast(np.int64))

        def compute(name: str) -> Tensor:
            if name == "epoch":
                return micros / 1e6
            part = getattr(calendar, name.partition("_")[0])
            return part.index(_build_cyclic_table(name)) if "_" in name else part.cast(np.float64)

        outputs = [is_valid.where(compute(name), np.nan) for name in self.parts]
        return outputs if len(outputs) > 1 else outputs[0]

    def check_onnx_form(self) -> None:
        if not self.unit or self._zone is not dt.UTC:
            raise NoOnnxFormError("only UTC parts of epoch numbers are supported")

    def _extract_parts(self, value: Any) -> list[Any]:
        try:
            time = self._parse_fast(value)
        except ValueError, TypeError:
            try:
                time = self._parse(value)
            except ValueError:
                raise FallbackRequired from None
        if time is None:
            return [math.nan] * len(self.parts)
        if time.tzinfo is not self._zone:
            if not self.tz and (time.tzinfo is None or self._zone is None):
                raise FallbackRequired
            if time.year in (dt.MINYEAR, dt.MAXYEAR):
                raise FallbackRequired
            time = time.astimezone(self._zone) if time.tzinfo else time.replace(tzinfo=self._zone)
        return [part(time) for part in self._part_getters]

    @staticmethod
    def _build_part_getter(name: str) -> Callable[[dt.datetime], float]:
        if name == "epoch":
            return lambda time: float(times.to_epoch_micros(time)) / 1e6
        part = PARTS[name.partition("_")[0]].cell
        table = _build_cyclic_table(name).tolist() if "_" in name else None
        return part if table is None else lambda time: table[part(time)]

    def _parse_column(self, column: Column) -> tuple[Timestamps, Array | None]:
        """Return (timestamps, None), or for repetitive text (distinct timestamps, codes)."""
        values, codes = column.values, None
        is_text = column.kind is Kind.TEXT and not isinstance(values, np.ndarray)
        if is_text and (
            isinstance(values, pa.DictionaryArray)
            or self.time_format
            or len(values[:1000].unique()) < thresholds.MAX_DISTINCT_TIMES_IN_PREFIX
        ):
            codes, distinct = factorize(values)
            values = pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])
        timestamps = self._parse_vectorized(column.with_values(values))
        timestamps = timestamps or self._parse_elementwise(values)

        def raise_if_any(is_invalid: Array, template: str, hint: str, **fields: str) -> None:
            if (
                is_invalid.any()
                and (is_invalid := is_invalid if codes is None else is_invalid[codes]).any()
            ):
                raise column.build_error(int(is_invalid.argmax()), template, hint, **fields)

        raise_if_any(
            timestamps.micros == _INVALID_TIME,
            "{step} needs times, typed or in {formats}, but column {column} holds an invalid time",
            "Pass format to DateParts for other text, and the correct unit for numbers.",
            formats=f"ISO 8601 or as {self.time_format!r}" if self.time_format else "ISO 8601",
        )
        if self._zone not in (None, dt.UTC):
            is_out_of_range = (timestamps.micros < _MIN_MICROS) | (timestamps.micros > _MAX_MICROS)
            raise_if_any(
                is_out_of_range & ~timestamps.missing,
                "{step} converts between time zones, but column {column} holds a time at the "
                "limit of the years 1 to 9999",
                "If it is a sentinel, replace it with a missing value.",
            )
        if not self.tz:
            raise_if_any(
                (timestamps.has_zone != (self._zone is not None)) & ~timestamps.missing,
                "{step} was fitted on times {expected} a zone, but column {column} holds a time "
                "{actual} one",
                "Pass tz to DateParts.",
                expected="with" if self._zone else "without",
                actual="without" if self._zone else "with",
            )
        return timestamps, codes

    def _parse_vectorized(self, column: Column) -> Timestamps | None:
        if self.unit and column.kind is Kind.NUMBER:
            rounded = np.rint(
                as_numbers(column).values.astype("f8") * times.MICROS_PER_UNIT[self.unit]
            )
            missing = np.isnan(rounded)
            is_valid = (rounded >= _MIN_MICROS) & (rounded <= _MAX_MICROS)
            micros = np.where(is_valid, rounded, np.where(missing, 0, _INVALID_TIME))
            return Timestamps(micros.astype(np.int64), ~missing, missing)
        has_own_parser = column.kind is Kind.TEXT and (self.unit or self.time_format)
        if isinstance(column.values, np.ndarray) or has_own_parser:
            return None
        return times.cast_to_timestamps(column.values)

    def _parse_elementwise(self, values: Any) -> Timestamps:
        def parse_value(value: Any) -> tuple[int, bool, bool]:
            try:
                time = self._parse(value)
            except _PARSE_ERRORS:
                return _INVALID_TIME, False, True
            return (
                (times.to_epoch_micros(time), bool(time.tzinfo), False)
                if time
                else (0, False, True)
            )

        fields = np.fromiter(
            map(parse_value, to_list(dictionary_decode(values))), "i8,?,?", len(values)
        )
        return Timestamps(*(fields[name].copy() for name in ("f0", "f1", "f2")))

    def _convert_timezone(self, micros: Array, mask: Array, to_local: bool) -> Array:
        """Convert the times selected by `mask` between UTC and local time."""
        if self._zone in (None, dt.UTC) or not mask.any():
            return micros
        selected, result = pd.DatetimeIndex(micros[mask].view("M8[us]")), micros.copy()
        if to_local:
            converted = selected.tz_localize("UTC").tz_convert(self._zone).tz_localize(None)
        else:
            converted = selected.tz_localize(self._zone, ambiguous="NaT", nonexistent="NaT")
        converted_micros = converted.as_unit("us").asi8.copy()
        for index in np.flatnonzero(converted.isna()):  # at a DST transition, follow `datetime`
            converted_micros[index] = times.to_epoch_micros(
                selected[index].to_pydatetime().replace(tzinfo=self._zone)
            )
        result[mask] = converted_micros
        return result


def _build_cyclic_table(name: str) -> Array:
    """Return the sine or the cosine for each value that a part can have."""
    part, _, function = name.partition("_")
    period = PARTS[part].period
    return getattr(np, function)(2 * np.pi * np.arange(period + 1) / period)


class DurationToSeconds(Reader):
    """Durations in seconds."""

    def array(self, column: Column) -> Column:
        values = column.values
        if not isinstance(values, np.ndarray) and pa.types.is_duration(values.type):
            seconds = np.where(column.missing_values(), np.nan, times.arrow_to_micros(values) / 1e6)
        else:
            seconds = np.array(convert_values(column, self.cell, Kind.TIME), np.float64)
        return column.with_values(seconds, Kind.NUMBER)

    def cell(self, value: Any) -> float:
        if is_missing(value):
            return math.nan
        if not isinstance(value, times.DURATION_TYPES):
            raise TypeError(value)
        return float(pd.Timedelta(value) // pd.Timedelta(1, "us")) / 1e6
