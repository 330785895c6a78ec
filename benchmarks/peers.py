"""Peers behind one interface: `fit`, `transform` and `fit_transform` on the user's container."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.utils import get_tags

from benchmarks.timing import time_functions

ENGINES = ["in-memory", "streaming"]  # either engine can be 2x faster, depending on the query
X = pl.all()


class Sklearn:
    """A scikit-learn estimator. `adapt` converts only the containers that it does not accept."""

    def __init__(self, estimator, one_column=False, name="scikit-learn"):
        self.estimator, self.one_column, self.name = estimator, one_column, name
        self.learns = get_tags(estimator).requires_fit

    def adapt(self, data):
        if not self.one_column:
            if self.name == "skrub" and isinstance(data, pa.Table):
                return data.to_pandas()
            return pd.DataFrame(data) if isinstance(data, list | dict) else data
        if isinstance(data, list):
            return [record["x"] for record in data]
        cells = data[:, 0] if isinstance(data, np.ndarray) else data["x"]
        if isinstance(cells, pa.ChunkedArray):
            return cells.to_pylist()
        return cells.to_list() if isinstance(cells, pd.Series | pl.Series) else cells

    def tune(self, data):
        return

    def fit(self, data, *y):
        self.estimator.fit(self.adapt(data), *y)

    def transform(self, data):
        return self.estimator.transform(self.adapt(data))

    def fit_transform(self, data, *y):
        return self.estimator.fit_transform(self.adapt(data), *y)


class Polars:
    """A Polars query. `learn` returns the fitted state, and `apply` builds expressions from it."""

    name = "Polars"

    def __init__(self, apply, learn=None, postprocess=lambda frame: frame):
        self.apply, self.learn, self.postprocess = apply, learn, postprocess
        self.learns, self.learned = learn is not None, None
        self.engines = dict.fromkeys(["fit", "transform"], ENGINES[0])

    def adapt(self, data):
        if isinstance(data, pl.DataFrame):
            return data
        return (
            pl.DataFrame(data.tolist(), orient="row")
            if _is_object_array(data)
            else pl.DataFrame(data)
        )

    def tune(self, data):
        """Select the faster engine for each phase on `data`."""
        frame = self.adapt(data)

        def run_phase(phase, engine):
            self.engines[phase] = engine
            getattr(self, phase)(frame)

        for phase in ["fit"] * self.learns + ["transform"]:
            times = time_functions(
                {engine: partial(run_phase, phase, engine) for engine in ENGINES}, budget=0.01
            )
            self.engines[phase] = min(times, key=times.get)

    def fit(self, data, *y):
        if self.learns:
            self.learned = self.learn(self.adapt(data), self.engines["fit"])

    def transform(self, data):
        query = self.adapt(data).lazy().select(self.apply(self.learned))
        return self.postprocess(query.collect(engine=self.engines["transform"]))

    def fit_transform(self, data, *y):
        frame = self.adapt(data)
        self.fit(frame)
        return self.transform(frame)


def _is_object_array(data):
    return isinstance(data, np.ndarray) and data.dtype == object


def make_query_peer(*expressions):
    """Return a stateless peer that evaluates `expressions`."""
    return Polars(lambda _: expressions)


def make_columnwise_peer(apply, *statistics):
    """Return a peer that calls `apply` with each column and its statistics."""

    def learn(frame, engine):
        expressions = (x.name.suffix(f"_{n}") for n, x in enumerate(statistics))
        row = frame.lazy().select(expressions).collect(engine=engine).row(0)
        return {name: row[index :: frame.width] for index, name in enumerate(frame.columns)}

    return Polars(
        lambda learned: [apply(pl.col(c), *x).alias(c) for c, x in learned.items()], learn
    )


def make_polars_z_score():
    return make_columnwise_peer(
        lambda x, mean, std: ((x - mean) / std).cast(pl.Float32), X.mean(), X.std(0)
    )


def make_polars_min_max(start=0, end=1):
    def apply(x, low, high):
        y = (x - low) * ((end - start) / (high - low))
        return (y + start if start else y).cast(pl.Float32)

    return make_columnwise_peer(apply, X.min(), X.max())


def make_polars_fill():
    return make_columnwise_peer(
        lambda x, mean: x.fill_null(mean).fill_nan(mean), X.fill_nan(None).mean()
    )


def bucketize(x, edges):
    return pl.lit(pl.Series(edges)).search_sorted(x, "right")


def make_polars_quantile_buckets(n_buckets):
    return make_columnwise_peer(bucketize, X.quantile([n / n_buckets for n in range(1, n_buckets)]))


def make_polars_fixed_buckets(edges):
    return make_query_peer(*(bucketize(pl.nth(n), edges).alias(f"x{n}") for n in range(4)))


def _build_enum(counts):
    token, count = counts.columns
    return pl.Enum(counts.drop_nulls().sort([count, token], descending=True)[token].cast(pl.String))


def make_polars_vocabulary():
    def learn(frame, engine):
        queries = [frame.lazy().group_by(name).len() for name in frame.columns]
        counts = pl.collect_all(queries, engine=engine)
        return dict(zip(frame.columns, map(_build_enum, counts), strict=True))

    return Polars(
        lambda enums: [
            pl.col(c).cast(enum, strict=False).to_physical() for c, enum in enums.items()
        ],
        learn,
    )


def make_polars_list_vocabulary():
    def learn(frame, engine):
        counts = frame.lazy().select(pl.col("x").explode().value_counts()).unnest("x")
        return _build_enum(counts.collect(engine=engine))

    return Polars(lambda enum: pl.col("x").cast(pl.List(enum), strict=False).to_physical(), learn)


def make_polars_list_z_score():
    return make_columnwise_peer(
        lambda x, mean, std: x.list.eval(((pl.element() - mean) / std).cast(pl.Float32)),
        X.explode().mean(),
        X.explode().std(0),
    )


def extract_month_and_hour(name, time_format, repeats=False):
    """Set `repeats` if the strings repeat: only then is Polars' parse cache faster."""
    time = pl.col(name).str.to_datetime(time_format, cache=repeats)
    return [time.dt.month().alias("month"), time.dt.hour().alias("hour")]


def make_polars_matrix(numbers, tokens, *expressions):
    """Return a peer that computes z-scores, ids and `expressions` as an array."""
    z_score, ids = make_polars_z_score(), make_polars_vocabulary()
    return Polars(
        lambda learned: [
            x.cast(pl.Float32)
            for x in (*z_score.apply(learned[0]), *ids.apply(learned[1]), *expressions)
        ],
        lambda frame, engine: (
            z_score.learn(frame[numbers], "in-memory"),  # the faster engine at every size
            ids.learn(frame[tokens], engine),
        ),
        pl.DataFrame.to_numpy,
    )
