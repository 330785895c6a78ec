"""Dates as text, and nested records."""

import numpy as np
import pandas as pd
import polars as pl
import skrub
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import skmltransform as sk
from benchmarks import checks, inputs, peers
from benchmarks.serving import bind_map
from benchmarks.timing import compare_functions, print_table

PARTS = ["year", "month", "day", "hour", "weekday"]
ISO_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def _extract_skrub_parts(frame):
    encoder = skrub.DatetimeEncoder(add_weekday=True, add_total_seconds=False)
    return (
        make_pipeline(skrub.ToDatetime(), encoder)
        .fit_transform(frame["at"])
        .eval("at_weekday = at_weekday - 1")
    )


def _make_polars_extractor(frame):
    """Enable Polars' parse cache only if the strings repeat, since it is slower otherwise."""
    repeats = 2 * frame["at"].n_unique() < len(frame)
    at = pl.col("at").str.to_datetime(ISO_FORMAT, cache=repeats).dt
    parts = at.year(), at.month(), at.day(), at.hour(), at.weekday() - 1
    peer = peers.make_query_peer(
        *(p.cast(pl.Float32).alias(n) for n, p in zip(PARTS, parts, strict=True))
    )
    peer.tune(frame)
    return peer.transform


def _compare_dates(args):
    rng = np.random.default_rng(args.seed)
    seconds = 1_357_000_000 + rng.choice(31_000_000, 327_346, replace=False)
    distinct = pd.to_datetime(seconds, unit="s").strftime(ISO_FORMAT)
    our_function = sk.DateParts(parts=PARTS).fit_transform
    for name, texts, goal in (
        ("the flights' hours", inputs.load_flights(args)[0]["time_hour"], 4),
        ("distinct times", distinct, 1),
    ):
        frame = pd.DataFrame({"at": texts})
        for peer, peer_function, data in (
            ("skrub", _extract_skrub_parts, frame),
            ("Polars", _make_polars_extractor(pl.DataFrame(frame)), pl.DataFrame(frame)),
        ):
            yield compare_functions(
                f"parts of {name}",
                lambda d=data: our_function(d),
                peer,
                lambda d=data, f=peer_function: f(d),
                goal,
                checks.assert_close,
            )


def _flatten_records(records):
    frame = pd.json_normalize(records)
    at = pd.to_datetime(frame["at"], format="ISO8601")
    return frame.assign(weekday=at.dt.weekday, hour=at.dt.hour)


def _compare_nested(args):
    rng = np.random.default_rng(args.seed)
    seconds = 1_700_000_000 + rng.integers(10**7, size=100_000)
    times = pd.to_datetime(seconds, unit="s").strftime(ISO_FORMAT)
    records = [
        {
            "at": at,
            "user": {
                "age": row["x0"],
                "plan": row["c0"],
                "geo": {"city": row["c1"], "lat": row["x1"]},
            },
            "order": {"total": row["x2"], "weight": row["x3"]},
        }
        for at, row in zip(times, inputs.make_mixed(rng, len(times)).to_pylist(), strict=True)
    ]
    numbers, tokens = (
        ["user.age", "user.geo.lat", "order.total", "order.weight"],
        ["user.plan", "user.geo.city"],
    )
    steps = [sk.DateParts("at", ["weekday", "hour"]), sk.ZScore(numbers), sk.Vocabulary(tokens)]
    estimator = sk.MLTransform(steps, output="dense")
    parts = (
        ("passthrough", ["weekday", "hour"]),
        (StandardScaler(), numbers),
        (OneHotEncoder(sparse_output=False), tokens),
    )
    peer_pipeline, peer = (
        make_pipeline(FunctionTransformer(_flatten_records), make_column_transformer(*parts)),
        "json_normalize, ColumnTransformer",
    )
    yield compare_functions(
        "100K nested dicts to a matrix",
        lambda: estimator.fit_transform(records),
        peer,
        lambda: peer_pipeline.fit_transform(records),
        5,
        checks.assert_same_columns,
    )
    sample_records = records[:20]
    calls = (
        bind_map(estimator.transform_one, sample_records),
        bind_map(lambda record: peer_pipeline.transform([record]), sample_records),
    )
    yield compare_functions(
        "one nested request",
        calls[0],
        peer,
        calls[1],
        1000,
        checks.assert_same_stacked,
        len(sample_records),
    )


def run_raw(args):
    print_table(
        ["Work", "Ours", "Peer", "Its time", "Ratio", "Goal"],
        (row for compare_group in (_compare_dates, _compare_nested) for row in compare_group(args)),
    )
