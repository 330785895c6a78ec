"""Datetime parsing is independent of the other values in the batch."""

import datetime as dt

import dateutil.tz
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skmltransform as sk
from skmltransform import InputError
from tests.helpers import transform_on_all_backends

PARTS = ["year", "month", "day", "hour", "minute"]


def parse_on_all_backends(fitted, value):
    """Return the parts of `value`, asserting that a placeholder in the batch has no effect."""
    (single_row,) = transform_on_all_backends(fitted, [{"x": value}])
    assert transform_on_all_backends(fitted, [{"x": value}, {"x": ""}])[0] == single_row
    return list(single_row.values())


@pytest.mark.parametrize(
    ("text", "time_format", "expected"),
    [
        ("13.03.2024 09:30 UTC", "%d.%m.%Y %H:%M %Z", [2024, 3, 13, 9, 30]),
        ("13.03.2024 09:30 EST", "%d.%m.%Y %H:%M %Z", [2024, 3, 13, 14, 30]),
        ("Asia/Tokyo 13.03.2024 09:30", "%Z %d.%m.%Y %H:%M", [2024, 3, 13, 0, 30]),
        ("13.03.2024 09:30 +0100 CET", "%d.%m.%Y %H:%M %z %Z", [2024, 3, 13, 8, 30]),
        ("13.03.2024 09:30 +01:00:30", "%d.%m.%Y %H:%M %z", [2024, 3, 13, 8, 29]),
        ("13.03.2024 09:30:59.999999999", "%d.%m.%Y %H:%M:%S.%f", [2024, 3, 13, 9, 30]),
        ("13.03.2024 09:30:59.999999999", None, [2024, 3, 13, 9, 30]),
        ("Feb 29 10:00", "%b %d %H:%M", [2000, 2, 29, 10, 0]),
        ("366", "%j", [2000, 12, 31, 0, 0]),
        ("2024 week 10", "%Y week %W", [2024, 3, 4, 0, 0]),  # 1 January was a Monday
        ("2024 week 10", "%Y week %U", [2024, 3, 10, 0, 0]),
        ("Wed 10:00", "%a %H:%M", [2000, 1, 5, 10, 0]),
        ("10 Tue", "%W %a", [2000, 3, 7, 0, 0]),
        ("Wed Mar 2024", "%a %b %Y", [2024, 3, 1, 0, 0]),
        ("99-01-15", None, [1999, 1, 15, 0, 0]),
    ],
)
def test_datetime_text_parses_equally_on_all_backends(text, time_format, expected):
    fitted = sk.DateParts("x", PARTS, time_format).fit({"x": [text]})
    assert parse_on_all_backends(fitted, text) == expected


def test_an_unknown_zone_name_is_rejected():
    with pytest.raises(InputError, match="09:30 XYZ"):
        sk.DateParts("x", format="%H:%M %Z").fit({"x": ["09:30 XYZ"]})


@given(
    st.from_regex(
        r"(0000|0001|2024)-(02|13)-(28|30)([T ](09|24)(:(30|60)(:(00|60)(\.\d{1,10})?)?)?)?"
        r"(Z|\+01)?",
        fullmatch=True,
        alphabet="0123456789-:.TZ+ ",
    )
)
def test_a_batch_accepts_the_iso_texts_that_python_accepts(text):
    fitted = sk.DateParts("x", PARTS, tz="UTC").fit({"x": ["2024-01-01"]})
    try:
        time = dt.datetime.fromisoformat(text)
    except ValueError:
        with pytest.raises(InputError):
            fitted.transform({"x": [text]})
    else:
        time = time.astimezone(dt.UTC) if time.tzinfo else time
        assert parse_on_all_backends(fitted, text) == [getattr(time, part) for part in PARTS]


@pytest.mark.parametrize("texts", [["23-01-15", "24-11-30"], ["15/01/23"], ["15-Jan-23"]])
@pytest.mark.parametrize("step", [sk.DateParts(), sk.ZScore("x")], ids=str)
def test_a_date_with_an_ambiguous_year_requires_a_format(step, texts):
    with pytest.raises(InputError, match="'%y.*Pass format"):
        step.fit({"x": texts})


@pytest.mark.parametrize(
    ("zone", "hour"),
    [
        (dateutil.tz.tzutc(), 9),
        (dateutil.tz.tzoffset(None, 3600), 8),
        (dateutil.tz.gettz("Asia/Tokyo"), 9),
    ],
    ids=["utc", "offset", "named"],
)
def test_dateutil_time_zones_are_supported(zone, hour):
    time = dt.datetime(2024, 3, 1, 9, tzinfo=zone)
    fitted = sk.DateParts(parts=["hour"]).fit([{"x": time}])
    assert fitted.transform_one({"x": time}) == {"x_hour": hour}
    assert fitted.transform(pd.DataFrame({"x": [time]}))["x_hour"].tolist() == [hour]


@pytest.mark.parametrize(
    ("time_format", "text", "expected"),
    [("%m%d%Y", "01152023", [2023, 1, 15, 0, 0]), ("%H%M", "0130", [1900, 1, 1, 1, 30])],
)
def test_a_digit_only_format_accepts_numeric_values(time_format, text, expected):
    fitted = sk.DateParts("x", PARTS, time_format).fit({"x": [text]})
    for value in text, int(text), float(text), str(int(text)), str(float(text)):
        assert parse_on_all_backends(fitted, value) == expected


@pytest.mark.parametrize(
    "text", ["1710101012345", "2023-01-15-05:00", "2024-01-15T10:00:00." + "1" * 300], ids=len
)
def test_text_that_only_resembles_iso_8601_is_rejected(text):
    fitted = sk.DateParts().fit({"x": ["2024-01-01"]})
    with pytest.raises(InputError, match="needs times"):
        fitted.transform_one({"x": text})
    with pytest.raises(InputError, match="needs times"):
        fitted.transform({"x": [text]})
