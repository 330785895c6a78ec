"""`DateParts`, `ToNumber`, `NormalizeText` and indicators."""

import datetime as dt
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer

import skmltransform as sk
from skmltransform import InputError, MLTransform
from tests.catalog import ALL_PARTS
from tests.helpers import fit_transform_column, run_python, to_rows

OSLO = zoneinfo.ZoneInfo("Europe/Oslo")
DATETIMES = st.one_of(
    st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)),
    st.datetimes(dt.datetime(2024, 3, 31), dt.datetime(2024, 3, 31, 4)),
    st.datetimes(dt.datetime(2024, 10, 27), dt.datetime(2024, 10, 27, 4)),
).map(lambda time: time.replace(microsecond=0, fold=0))


def get_date_parts(time):
    epoch = (time if time.tzinfo else time.replace(tzinfo=dt.UTC)).timestamp()
    calendar = time.year, time.month, time.day, time.weekday(), time.hour, time.minute
    return [*calendar, time.isocalendar().week, int(time.strftime("%j")), epoch]


def assert_date_parts(data, expected, **options):
    step = sk.DateParts("x", ALL_PARTS, **options)
    assert [list(row.values()) for row in to_rows(step.fit_transform(data))] == expected
    if isinstance(data, dict):
        assert [list(step.transform_one({"x": x}).values()) for x in data["x"]] == expected


@given(st.lists(DATETIMES, min_size=1, max_size=4))
def test_every_representation_of_a_naive_datetime(times):
    expected = [*map(get_date_parts, times), [None] * 9]
    cells = [*times, None]
    for data in [
        *({"x": np.array(cells, f"M8[{unit}]")} for unit in ("s", "ms", "ns")),
        *(
            {"x": cells},
            pd.DataFrame({"x": cells}),
            pl.DataFrame({"x": cells}),
            pa.table({"x": cells}),
        ),
        *({"x": [t and t.isoformat(sep) for t in cells]} for sep in "T "),
        {"x": [t and t.strftime("%d %B %Y, %I:%M:%S %p") for t in cells]},
    ]:
        assert_date_parts(data, expected)
    assert_date_parts(
        {"x": cells},
        [*(get_date_parts(t.replace(tzinfo=OSLO)) for t in times), [None] * 9],
        tz=OSLO.key,
    )
    days = [get_date_parts(dt.datetime.combine(time, dt.time())) for time in times]
    for container in dict, pa.table, pl.DataFrame:
        assert_date_parts(container({"x": [time.date() for time in times]}), days)


@given(st.lists(DATETIMES, min_size=1, max_size=4))
def test_every_representation_of_an_aware_datetime(times):
    utc = [time.replace(tzinfo=dt.UTC) for time in times]
    local = [time.astimezone(OSLO) for time in utc]
    utc_parts, oslo_parts = list(map(get_date_parts, utc)), list(map(get_date_parts, local))
    assert_date_parts({"x": local}, oslo_parts)
    assert_date_parts(pd.DataFrame({"x": pd.Series(utc).dt.tz_convert(OSLO.key)}), oslo_parts)
    texts = [time.isoformat() for time in local]
    assert_date_parts({"x": texts}, utc_parts)
    assert_date_parts({"x": texts}, oslo_parts, tz=OSLO.key)
    assert_date_parts({"x": [time.timestamp() for time in utc]}, utc_parts, unit="s")
    assert_date_parts(
        {"x": [int(time.timestamp()) * 1000 for time in utc]}, oslo_parts, unit="ms", tz=OSLO.key
    )


@pytest.mark.parametrize(
    "text",
    [
        "6/25/98",
        "25.06.1998",
        "1998/06/25",
        "25-Jun-98",
        "Thursday, June 25, 1998",
        "6/25/1998 12:00 AM",
    ],
)
def test_a_format_is_inferred_and_iso_is_still_parsed(text):
    step = sk.DateParts(parts=["year", "month", "day"]).fit({"x": [text, "?"]})
    for test_text in text, "1998-06-25":
        assert list(step.transform_one({"x": test_text}).values()) == [1998, 6, 25]


def test_ambiguous_day_month_order_requires_a_format():
    ambiguous, unambiguous = ["12/06/1998", "01/02/1999"], ["25/06/1998"]
    for step in sk.DateParts(), sk.ZScore("x"):
        with pytest.raises(InputError, match="%d/%m/%Y.*%m/%d/%Y.*format"):
            step.fit({"x": ambiguous})
    assert sk.DateParts("x", ["day"], "%m/%d/%Y").fit_transform({"x": ambiguous})[
        "x_day"
    ].tolist() == [6, 2]
    prep = MLTransform([sk.DateParts("x", ["day"]), sk.ScaleTo01()]).fit_batches(
        [{"x": ambiguous}, {"x": unambiguous}]
    )
    assert prep.transform_one({"x": "13/01/2000"}) == {"x_day": 0.5}
    with pytest.raises(InputError, match="format"):
        prep.fit_batches([{"x": unambiguous}, {"x": ["06/25/1998"]}, {"x": ambiguous}])
    with pytest.raises(InputError, match="row 20: '06/25/1998'"):
        sk.DateParts().fit({"x": [f"{day}/01/2000" for day in range(10, 30)] + ["06/25/1998"]})


def test_mixed_naive_and_aware_datetimes_require_tz():
    mixed_texts = ["2024-01-01T10:00", "2024-01-01T10:00Z"]
    for train_text, test_text in mixed_texts, mixed_texts[::-1]:
        with pytest.raises(InputError, match="Pass tz"):
            sk.DateParts().fit({"x": [train_text]}).transform_one({"x": test_text})
    with pytest.raises(InputError, match="Pass tz"):
        sk.DateParts().fit({"x": mixed_texts})
    assert sk.DateParts(tz=OSLO.key).fit_transform({"x": mixed_texts})["x_hour"].tolist() == [
        10,
        11,
    ]


def test_results_are_independent_of_the_system_time_zone():
    code = """from skmltransform import DateParts
step = DateParts("x", ["hour", "epoch"]).fit({"x": ["1970-01-01"]})
print(*step.transform_one({"x": "1970-01-01T01:00"}).values())"""
    assert run_python("-c", code, env={"TZ": "Asia/Tokyo"}) == "1.0 3600.0\n"


def test_cyclic_parts_epoch_seconds_and_invalid_datetimes():
    row = sk.DateParts("x", ["year", "hour"], cyclic=True).fit_transform(
        {"x": ["2024-01-01T06:00"]}
    )[0]
    assert row == {"x_year": 2024, "x_hour_sin": 1, "x_hour_cos": pytest.approx(0)}
    assert sk.ZScore("x").fit({"x": ["1970-01-01", "1970-01-03"]}).mean_ == {"x": 86_400}
    assert fit_transform_column(
        sk.ApplyBuckets("x", [60]), pd.to_timedelta([59, 60, None], unit="s")
    ) == [
        0,
        1,
        -1,
    ]
    for cells, options in (
        ([1_700_000_000], {}),
        ([1_700_000_000_000], {"unit": "s"}),
        (["soon"], {}),
    ):
        with pytest.raises(InputError, match=r"needs times.*\(row 0"):
            sk.DateParts("x", **options).fit({"x": cells})


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("$1,234.50", {"thousands": ","}, 1234.5),
        ("1.234,5 €", {"decimal": ",", "thousands": "."}, 1234.5),
        ("1\u202f234,5", {"decimal": ","}, 1234.5),
        ("12,34,567", {"thousands": ","}, 1234567),
        *((text, {}, -5) for text in ["(5)", "−5", "-$5", "5-", "-5 %"]),
        *((text, {"errors": "missing"}, None) for text in ["soon", "1,5", " "]),
        (2.5, {"decimal": ","}, 2.5),
    ],
)
def test_to_number(text, options, expected):
    step = sk.ToNumber("x", **options)
    assert (
        fit_transform_column(step, [text]) == [step.transform_one({"x": text})["x"]] == [expected]
    )


@pytest.mark.parametrize(
    ("text", "options"), [("1,234", {}), ("1,5", {"thousands": ","}), ("1.5", {"decimal": ","})]
)
def test_to_number_rejects_ambiguous_separators(text, options):
    with pytest.raises(InputError, match=f"row 1: '{text}'"):
        sk.ToNumber("x", **options).fit({"x": ["1", text]})


def test_normalize_text():
    assert fit_transform_column(sk.NormalizeText(), [" Ｎew\u00a0 YORK\n", "É"]) == [
        "new york",
        "é",
    ]
    assert fit_transform_column(sk.NormalizeText(None, False, True), ["Éa", "हिन्दी", "한글"]) == [
        "Ea",
        "हिन्दी",
        "한글",
    ]


def test_indicators_equal_simple_imputers():
    X = np.array([[1, 2, np.nan], [np.nan, 4, 1], [5, 6, 3]])
    step, expected = (
        sk.FillMissing(add_indicator=True),
        SimpleImputer(add_indicator=True).fit_transform(X),
    )
    np.testing.assert_array_equal(step.fit_transform(X), expected)
    prep = MLTransform([step, sk.ScaleTo01("x_missing")]).fit_batches([{"x": [1]}, {"x": [None]}])
    assert prep.transform_one({"x": None}) == {"x": 1, "x_missing": 1}


@pytest.mark.parametrize(
    ("options", "valid_text", "invalid_text"),
    [
        ({"format": "%d/%m/%Y"}, "25/04/2024", "today"),
        ({"format": "%d/%m/%Y %H:%M:%S"}, "25/04/2024 10:00:00", "25/04/2024 10:00:61"),
        ({"tz": "Europe/Oslo"}, "2024-04-25T10:00:00Z", "9999-12-31T23:59:59Z"),
        ({"tz": "America/New_York"}, "2024-04-25T10:00:00", "9999-12-31T23:59:59"),
    ],
)
def test_relative_and_out_of_range_datetimes_are_rejected(options, valid_text, invalid_text):
    fitted = sk.DateParts("t", **options).fit({"t": [valid_text]})
    with pytest.raises(sk.InputError, match="row 0"):
        fitted.transform_one({"t": invalid_text})
    with pytest.raises(sk.InputError, match="row 1"):
        fitted.transform({"t": [valid_text, invalid_text]})


@given(
    st.lists(st.text("0123456789" * 2 + ",.,.-+e$€ %(\n_'", min_size=1, max_size=9), max_size=60),
    st.sampled_from([(".", None), (".", ","), (",", "."), (",", " "), (".", "'"), (".", "_")]),
)
def test_to_number_parses_a_batch_and_a_record_equally(texts, separators):
    step = sk.ToNumber("x", *separators, "missing", dtype=np.float64).fit({"x": ["1"]})
    texts += ["1e999", "-1e-999", "9" * 400, "5\n", "-0", "٣", *map(str, range(40))]
    batch_result = step.transform({"x": texts})["x"]
    record_results = np.array([step.transform_one({"x": text})["x"] for text in texts], float)
    np.testing.assert_array_equal(batch_result, record_results)
    assert batch_result[-40:].tolist() == list(range(40))


@given(
    st.lists(
        st.from_regex(
            r"\A ?[-+]?(\d{1,25}\.?\d{0,25}|\.\d+)([eE][-+]?\d{1,3})?\Z",
            alphabet=" -+.eE0123456789",
        )
    )
)
def test_decimal_text_is_parsed_as_by_float(texts):
    texts += ["+1", "1e999", *map(str, range(40))]
    step = sk.MLTransform([sk.FillMissing("x", dtype=np.float64)]).fit({"x": [1.0]})
    result = step.transform(pa.table({"x": [*texts, "N/A", None]}))["x"]
    assert result.to_pylist() == [*map(float, texts), 1, 1]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *((text, {}) for text in ["1 2 3", "12 34", "2%5", "1$000", "0 125", "1. 5", "1 e3"]),
        *((text, {"thousands": ","}) for text in ["0,125", "1234,567", "123,45,678", "1,234 567"]),
    ],
)
def test_to_number_rejects_invalid_digit_groups(text, options):
    fitted = sk.ToNumber("x", **options).fit({"x": ["1"]})
    with pytest.raises(InputError, match="row 0"):
        fitted.transform_one({"x": text})
    with pytest.raises(InputError, match="row 40"):
        fitted.transform({"x": [*map(str, range(40)), text]})


@given(st.integers(0, 10**15), st.sampled_from([",", " ", "'", "_"]), st.sampled_from(["", "$ "]))
def test_to_number_parses_thousands_separators(number, separator, prefix):
    step = sk.ToNumber("x", thousands=separator, dtype=np.float64)
    assert fit_transform_column(step, [prefix + f"{number:,}".replace(",", separator) + ".5"]) == [
        number + 0.5
    ]


@pytest.mark.parametrize("row_count", [4, 28, 1000])
@pytest.mark.parametrize(
    "container", [pd.DataFrame, lambda data: pd.DataFrame(data).to_dict("records")]
)
def test_an_indicator_after_a_complete_column_is_scaled_as_an_indicator(row_count, container):
    data = {"a": [1.0, 2, 3, 4] * (row_count // 4), "b": [10, np.nan, 30, 50] * (row_count // 4)}
    prep = MLTransform([sk.FillMissing(add_indicator=True), sk.ZScore(), sk.ScaleTo01()])
    assert list(prep.fit_transform(container(data))["b_missing"]) == [0, 1, 0, 0] * (row_count // 4)
    assert prep.named_transforms_.scaleto01.data_max_["b_missing"] == pytest.approx(3**0.5)
