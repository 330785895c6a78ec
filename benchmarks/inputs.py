"""Seeded input generators, and converters to each container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc


def make_numbers(rng, n_rows, n_columns=4, missing=0.0):
    """Return uniform values that include 0 and 1, so that uniform bins have known edges."""
    values = rng.random((n_columns, n_rows))
    values[rng.random(values.shape, np.float32) < missing] = np.nan
    values[:, :2] = 0, 1
    return pa.table({f"x{n}": pa.array(row, from_pandas=True) for n, row in enumerate(values)})


def make_skewed(rng, n_rows, n_columns=4):
    return pa.table({f"x{n}": rng.lognormal(size=n_rows) for n in range(n_columns)})


def make_nested(rng, n_rows):
    return pa.table({"x": make_numbers(rng, n_rows).to_struct_array()})


def _make_words(rng, n_distinct, letters=4):
    stems = rng.integers(97, 123, (n_distinct, letters), np.uint8).view(f"S{letters}")
    stems = pa.array(stems.ravel())
    counter = pa.array(np.arange(n_distinct)).cast(pa.string())
    return pc.binary_join_element_wise(stems.cast(pa.string()), counter, "").cast(pa.large_string())


def make_categories(rng, n_rows, n_columns=2, n_distinct=1000, missing=0.0, letters=4):
    def make_column():
        mask = rng.random(n_rows) < missing if missing else None
        return _make_words(rng, n_distinct, letters).take(
            pa.array(rng.integers(n_distinct, size=n_rows), mask=mask)
        )

    return pa.table({f"c{n}": make_column() for n in range(n_columns)})


def _make_lists(rng, n_rows, mean_length, make_values):
    offsets = np.concatenate([[0], rng.integers(1, 2 * mean_length, n_rows).cumsum()])
    return pa.LargeListArray.from_arrays(offsets, make_values(offsets[-1]))


def make_number_lists(rng, n_rows, mean_length=4):
    return pa.table({"x": _make_lists(rng, n_rows, mean_length, rng.random)})


def make_token_lists(rng, n_rows, mean_length=4, n_distinct=1000):
    words = _make_words(rng, n_distinct)
    sample_words = lambda size: words.take(rng.integers(n_distinct, size=size))  # noqa: E731
    return pa.table({"x": _make_lists(rng, n_rows, mean_length, sample_words)})


def make_texts(rng, n_rows, mean_length=4, n_distinct=30_000):
    """Return texts of Zipf-distributed words, 10% capitalised and 10% followed by a comma."""
    words = _make_words(rng, n_distinct)
    comma, empty, space = (pa.scalar(text, pa.large_string()) for text in (",", "", " "))
    variants = [words, pc.utf8_capitalize(words), pc.binary_join_element_wise(words, comma, empty)]
    weights = 1 / np.arange(1, n_distinct + 1)

    def sample_words(size):
        word = rng.choice(n_distinct, size, p=weights / weights.sum())
        return pa.concat_arrays(variants).take(
            word + n_distinct * rng.choice(3, size, p=[0.8, 0.1, 0.1])
        )

    return pa.table(
        {"x": pc.binary_join(_make_lists(rng, n_rows, mean_length, sample_words), space)}
    )


def make_prices(rng, n_rows):
    """Return strings such as "$1,234.50", with at most 5,000 distinct values."""
    distinct = pa.array([f"${x:,.2f}" for x in rng.lognormal(5, 2, 5000)], pa.large_string())
    return pa.table({"x": distinct.take(rng.integers(len(distinct), size=n_rows))})


def make_datetimes(rng, n_rows):
    times = rng.integers(10**9, 2 * 10**9, n_rows).astype("M8[s]")
    return pa.table({"x": pa.array(np.datetime_as_string(times), pa.large_string())})


def make_mixed(rng, n_rows, n_distinct=20, n_numbers=8, n_categories=4):
    parts = (
        make_numbers(rng, n_rows, n_numbers),
        make_categories(rng, n_rows, n_categories, n_distinct),
    )
    return pa.table({name: part[name] for part in parts for name in part.column_names})


def _to_chunked(table):
    padded = pa.concat_tables([table.slice(0, 1), table]).combine_chunks().slice(1)
    return pa.Table.from_batches(padded.to_batches(max(1, len(table) // 16)))


CONTAINERS = {
    "pandas": pa.Table.to_pandas,
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
    "records": pa.Table.to_pylist,
    "columns": pa.Table.to_pydict,
    "C array": lambda table: np.ascontiguousarray(table.to_pandas()),
    "F array": lambda table: np.asfortranarray(table.to_pandas()),
    "chunked arrow": _to_chunked,
    "categorical": lambda table: table.to_pandas().astype(pd.CategoricalDtype()),
}

FLIGHT_COLUMNS = (
    "carrier flight tailnum origin dest distance sched_dep_time sched_arr_time time_hour"
)


def load_flights(args):
    """Return nycflights13's flights and delay labels, or a synthetic table of the same shape."""
    if args.flights:
        frame = pd.read_parquet(args.flights).dropna(subset="arr_delay").reset_index(drop=True)
        return frame[FLIGHT_COLUMNS.split()], (frame["arr_delay"] > 15).to_numpy()
    rng, n_rows = np.random.default_rng(args.seed), 327_346
    cardinalities = {"carrier": 16, "tailnum": 4037, "origin": 3, "dest": 104}
    frame = pd.DataFrame(
        {
            n: make_categories(rng, n_rows, 1, size)["c0"].to_pandas()
            for n, size in cardinalities.items()
        }
    )
    for name, upper_bound in (
        ("flight", 3800),
        ("distance", 5000),
        ("sched_dep_time", 2400),
        ("sched_arr_time", 2400),
    ):
        frame[name] = rng.integers(upper_bound, size=n_rows)
    hours = pd.to_datetime(
        1_357_000_000 // 3600 + np.sort(rng.integers(6922, size=n_rows)), unit="h"
    )
    return frame.assign(time_hour=hours.strftime("%Y-%m-%dT%H:%M:%SZ"))[
        FLIGHT_COLUMNS.split()
    ], rng.random(n_rows) < 0.24
