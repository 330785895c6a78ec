"""`AutoEncode`, `TargetEncode`, and an end-to-end workload."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import skrub
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler, TargetEncoder

import skmltransform as sk
from benchmarks import checks, inputs, peers
from benchmarks.serving import bind_map
from benchmarks.timing import compare_functions, print_table


def _generate_rows(args):
    X, y = inputs.load_flights(args)
    estimator = sk.AutoEncode(model="trees")
    for name, options in (
        ("skrub", {}),
        ("skrub, target encoding", {"high_cardinality": TargetEncoder()}),
    ):
        vectorizer = skrub.TableVectorizer(**options)
        yield compare_functions(
            "AutoEncode, the flights",
            lambda: estimator.fit_transform(X, y),
            name,
            lambda t=vectorizer: t.fit_transform(X, y),
            10,
            checks.assert_same_row_count,
        )
    sample_records = X[:5].to_dict("records")
    calls = (
        bind_map(estimator.transform_one, sample_records),
        bind_map(lambda record: vectorizer.transform(pd.DataFrame([record])), sample_records),
    )
    yield compare_functions(
        "AutoEncode, one request",
        calls[0],
        "skrub",
        calls[1],
        1000,
        checks.assert_same_row_count,
        len(sample_records),
    )
    pair, our_encoder, peer_encoder = X[["tailnum", "dest"]], sk.TargetEncode(), TargetEncoder()
    yield compare_functions(
        "TargetEncode, 327K x 2",
        lambda: our_encoder.fit_transform(pair, y),
        "scikit-learn",
        lambda: peer_encoder.fit_transform(pair, y),
        4,
        lambda *_: checks.assert_close(our_encoder.transform(pair), peer_encoder.transform(pair)),
    )
    yield from _compare_end_to_end(X)


def _compare_end_to_end(X):
    """The same steps in each library: z-scores, ids, and the month and hour."""
    numbers = ["flight", "distance", "sched_dep_time", "sched_arr_time"]
    names, time_format = ["carrier", "tailnum", "origin", "dest"], "%Y-%m-%dT%H:%M:%SZ"
    X = X[[*numbers, *names, "time_hour"]]
    steps = [sk.ZScore(numbers), sk.Vocabulary(names), sk.DateParts(None, ["month", "hour"])]
    estimator = sk.MLTransform(steps, output="dense", one_hot=False)

    def extract_date_parts(frame):
        time = pd.to_datetime(frame["time_hour"], format=time_format).dt
        return np.column_stack([time.month, time.hour])

    sklearn = make_column_transformer(
        (StandardScaler(), numbers),
        (OrdinalEncoder(), names),
        (FunctionTransformer(extract_date_parts), ["time_hour"]),
    )
    polars = peers.make_polars_matrix(
        numbers, names, *peers.extract_month_and_hour("time_hour", time_format, True)
    )
    polars.tune(frame := pl.from_pandas(X))
    for name, peer, data, goal in (
        ("scikit-learn", sklearn.fit_transform, X, 10),
        ("Polars", polars.fit_transform, frame, 2),
    ):
        our_call, peer_call = partial(estimator.fit_transform, data), partial(peer, data)
        yield compare_functions(
            "The flights to a matrix", our_call, name, peer_call, goal, checks.assert_same_groups
        )


def run_features(args):
    print_table(["Work", "Ours", "Peer", "Its time", "Ratio", "Goal"], _generate_rows(args))
