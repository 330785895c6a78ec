"""Parsing of times, typed or as text, and inference of their `strptime` format."""

import datetime as dt
import functools
import itertools
import re
import zoneinfo
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from skmltransform.columnar.blocks import map_blocks
from skmltransform.columnar.cells import is_missing
from skmltransform.columnar.column import Array, Column, Kind, Values, get_null_mask
from skmltransform.columnar.numbers import as_float
from skmltransform.columnar.placeholders import is_placeholder

EPOCH, MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
UTC_EPOCH = EPOCH.replace(tzinfo=dt.UTC)
MICROS_PER_UNIT = {"s": 10**6, "ms": 10**3, "us": 1}
DURATION_TYPES = (dt.timedelta, np.timedelta64)
LEAP_YEAR = 2000  # the default for a date without a year, so that February 29 exists
MAX_LENGTH = 200  # of a time as text
_MIN_MICROS = (dt.datetime.min - EPOCH) // MICROSECOND
# `fromisoformat` accepts any character after the date, so it would read 1710101012345 as a time.
_ISO_DATE = re.compile(r"\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d?)(?:[Tt _]|$)")
_INTEGER = re.compile(r"([0-9]+)(?:\.0*)?")
_SUBMICROSECONDS = re.compile(r"(?<=\d[.,:]\d{6})\d{1,3}(?!\d)")  # which %f does not parse
_ZONE_NAMES = re.compile(r"[A-Za-z][\w/+-]*"), re.compile(r"[A-Za-z]+")  # "Etc/GMT+1", "UTC+0100"

_TIME_OF_DAY = re.compile(
    r"(?i)\d\d?:\d\d(:\d\d(\.\d{1,9})?)?( ?[ap]m)?(?:( ?)(z|[-+]\d\d:?\d\d)\b)?"
)
_NAMES_BY_DIRECTIVE = {
    "%b": "jan feb mar apr may jun jul aug sep oct nov dec",
    "%a": "mon tue wed thu fri sat sun",
}
_TOKEN = re.compile(rf"{_TIME_OF_DAY.pattern}|[a-z]+|\d+|.")


class Timestamps(NamedTuple):
    """Microseconds since 1970: in UTC for aware times, and in wall-clock time for naive ones."""

    micros: Array
    has_zone: Array
    missing: Array


@functools.cache
def get_timezone(name: str) -> dt.tzinfo:
    """Return the zone for "UTC", an offset such as "+01:00", or an IANA name."""
    if name == "UTC":
        return dt.UTC
    offset = dt.datetime.strptime(name, "%z").tzinfo if name[:1] in ("+", "-") else None
    return offset or zoneinfo.ZoneInfo(name)


def parse_datetime(
    value: Any,
    time_format: str | None = None,
    unit: str | None = None,
    default_year: int = LEAP_YEAR,
    is_strict: bool = True,
) -> dt.datetime | None:
    """Parse one time. Raise ValueError, TypeError or OverflowError if `value` is invalid.

    Unless `is_strict`, digits are not padded, a week or a weekday is ignored without the other,
    any character may follow an ISO date, and pandas parses its own formats, such as "mixed".
    """
    if is_missing(value) or is_placeholder(value):
        return None
    if isinstance(value, np.datetime64):
        return parse_datetime(value.astype("M8[us]").item())
    if isinstance(value, dt.datetime):
        return value.to_pydatetime(warn=False) if isinstance(value, pd.Timestamp) else value
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.time):
        return dt.datetime.combine(dt.date(1900, 1, 1), value)  # `strptime`'s default date
    if unit:
        with suppress(TypeError):
            return UTC_EPOCH + MICROSECOND * round(as_float(value) * MICROS_PER_UNIT[unit])
    if time_format and type(value) in (int, float):  # such as 20240310
        value = str(value)
    if len(text := str.strip(value)) > MAX_LENGTH:
        raise ValueError(f"A time has at most {MAX_LENGTH} characters.")
    if time_format:
        with suppress(ValueError, re.PatternError):  # the latter for a repeated directive
            if not is_strict:
                return _parse_with_format(text, time_format, default_year)
            text_prefix, full_format = _add_week_defaults(time_format)
            padded = _pad_digits(text, time_format)
            return _parse_with_format(text_prefix + padded, full_format, default_year)
        if not (is_strict or re.search("^(now|today)$|:6[01]", text)):  # which pandas would guess
            with suppress(ValueError, re.PatternError):
                return parse_datetime(pd.to_datetime(text, format=time_format))
    text = text + "-01" if re.fullmatch(r"\d{4}-\d\d", text) else _normalize_utc_suffix(text)
    return parse_iso(text) if is_strict else dt.datetime.fromisoformat(text)


def parse_iso(text: str) -> dt.datetime:
    if len(text) > MAX_LENGTH or not _ISO_DATE.match(text):
        raise ValueError("The text is not in ISO 8601.")
    return dt.datetime.fromisoformat(text)


def _pad_digits(text: str, time_format: str) -> str:
    """Restore the zeros that a number has dropped: for "%H%M", 130 and 130.0 are "0130"."""
    width = _compute_digit_width(time_format)
    number = _INTEGER.fullmatch(text) if width else None
    return number[1].zfill(width) if number else text


@functools.lru_cache(256)
def _compute_digit_width(time_format: str) -> int:
    """Return the length of a format that has only digits, and 0 for any other."""
    is_compact = re.fullmatch("(?:%[YymdHMSj])+", time_format)
    return len(EPOCH.strftime(time_format)) if is_compact else 0


@functools.lru_cache(256)
def _add_week_defaults(time_format: str) -> tuple[str, str]:
    """Return a text prefix and a format that has both week and weekday, as `strptime` needs."""
    directives = _find_directives(time_format)
    has_week, has_weekday = not directives.isdisjoint("UW"), not directives.isdisjoint("aAuw")
    if directives.isdisjoint("dejVcxDF"):
        if has_week and not has_weekday:  # a %W week starts on Monday, and a %U week on Sunday
            return "1 " if "W" in directives else "0 ", f"%w {time_format}"
        if has_weekday and not has_week and directives.isdisjoint("mbB"):
            return "1 ", f"%W {time_format}"
    return "", time_format


def _parse_with_format(text: str, time_format: str, default_year: int) -> dt.datetime:
    directives = _find_directives(time_format)
    if "f" in directives:
        text = _SUBMICROSECONDS.sub("", text)
    if directives.isdisjoint("YyGcxDF") and not directives.isdisjoint("dembBjUW"):
        text, time_format = f"{default_year} {text}", f"%Y {time_format}"
    if "Z" not in directives:
        return dt.datetime.strptime(
            _normalize_utc_suffix(text) if "z" in directives else text, time_format
        )
    # `strptime` discards a zone's name, and accepts only UTC, GMT and the local zone.
    for word in (word for pattern in _ZONE_NAMES for word in pattern.findall(text)):
        if name := _list_zone_names().get(word.lower()):
            with suppress(ValueError):
                time = dt.datetime.strptime(text, time_format.replace("%Z", word))
                return time if time.tzinfo else time.replace(tzinfo=get_timezone(name))
    raise ValueError(f"{text!r} does not match {time_format!r}.")


@functools.lru_cache(256)
def _find_directives(time_format: str) -> frozenset[str]:
    return frozenset(re.findall("%[-:]?(.)", time_format))


def has_zone_directive(time_format: str) -> bool:
    return not _find_directives(time_format).isdisjoint("zZ")


@functools.cache
def _list_zone_names() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}


def get_zone_name(time: Any) -> str:
    """Return "" for no zone. An offset changes with the season, so it counts as UTC."""
    if (zone := getattr(time, "tzinfo", None)) is None:
        return ""
    name = getattr(zone, "key", None)
    if name is None and not isinstance(zone, dt.timezone):
        with suppress(pa.ArrowException):  # Arrow recognizes the zones of pytz and dateutil
            name = _list_zone_names().get(pa.scalar(time).type.tz.lower())
    return name or "UTC"


def _normalize_utc_suffix(text: str) -> str:
    return re.sub(r"(?<=\d) ?(UTC|GMT|z)$", "Z", text)


def to_epoch_micros(time: dt.datetime) -> int:
    return (time - (UTC_EPOCH if time.tzinfo else EPOCH)) // MICROSECOND


def arrow_to_micros(values: Values) -> Array:
    """Return an Arrow array of timestamps or durations as microseconds, with 0 for a null."""
    counts = values.view(pa.int64())
    counts = (counts.fill_null(0) if counts.null_count else counts).to_numpy()
    unit = values.type.unit
    return (
        counts // 1000
        if unit == "ns"
        else counts
        if unit == "us"
        else counts * MICROS_PER_UNIT[unit]
    )


def cast_to_timestamps(values: Values) -> Timestamps | None:
    """Cast an Arrow array of typed times or uniform ISO 8601 text. Otherwise return None."""
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    if is_text := pa.types.is_large_string(values.type):
        values = _cast_iso(values)
    if values is None or not pa.types.is_timestamp(values.type):
        return None
    micros = arrow_to_micros(values)
    if is_text and micros.min(initial=0) < _MIN_MICROS + 86_400 * MICROS_PER_UNIT["s"]:
        return None  # Arrow accepts the year 0, and Python does not
    return Timestamps(micros, np.full(len(values), bool(values.type.tz)), get_null_mask(values))


def _cast_iso(texts: Values) -> Values | None:
    first = texts.drop_null()[:1] if texts.null_count else texts[:1]
    for timezone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            first.cast(pa.timestamp("us", timezone))  # fail early: Arrow continues after an error
            return map_blocks(
                functools.partial(_cast_block, timezone), Column(texts, Kind.TIME), 4
            ).values
    return None


def _cast_block(zone: str | None, texts: Column) -> Column:
    return texts.with_values(texts.values.cast(pa.timestamp("us", zone)))


def infer_datetime_formats(text: str) -> set[str]:
    """Return the `strptime` formats that parse `text`. Day and month may come in either order."""
    if len(text.strip()) > MAX_LENGTH:
        return set()
    alternatives: list[list[str]] = []
    number_indices: list[int] = []
    for match in _TOKEN.finditer(_normalize_utc_suffix(text.strip())):
        token, (seconds, fraction, am_pm, zone_separator, zone) = match[0], match.groups()
        if _TIME_OF_DAY.fullmatch(token):
            clock_format = (
                ("%I:%M" if am_pm else "%H:%M") + ":%S" * bool(seconds) + ".%f" * bool(fraction)
            )
            alternatives.append(
                [
                    clock_format
                    + (am_pm[:-2] + "%p" if am_pm else "")
                    + (zone_separator + "%z" if zone else "")
                ]
            )
        elif token.isdigit():
            number_indices.append(len(alternatives))
            alternatives.append(["%Y"] if len(token) == 4 else ["%d", "%m", "%y"])
        else:
            directives = [
                directive
                for directive, names in _NAMES_BY_DIRECTIVE.items()
                if token[:3].lower() in names.split()
            ]
            alternatives.append(
                [*directives, *map(str.upper, directives)] or [token.replace("%", "%%")]
            )
    combinations = (
        itertools.product(*alternatives)
        if len(number_indices) <= 3 and len(alternatives) < 20
        else ()
    )
    return {
        fmt
        for fmt in map("".join, combinations)
        if _has_common_field_order(fmt) and matches_format(fmt, text)
    }


def _has_common_field_order(time_format: str) -> bool:
    order = "".join(re.findall("%([dmbByY])", time_format)).replace("B", "m").replace("b", "m")
    return order in ("", "dmY", "mdY", "Ymd", "dmy", "mdy", "ymd", "mY")


def matches_format(time_format: str | None, text: str) -> bool:
    try:
        parse_datetime(text, time_format)
    except ValueError:
        return False
    return True
