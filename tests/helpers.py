"""Containers, comparisons and Beam's recorded cases, shared by the tests."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import skmltransform
from skmltransform import Records

ROOT = Path(__file__).parent.parent
NAN, INF = math.nan, math.inf

# Recorded from apache-beam 2.79.0 with tensorflow-transform 1.21.0.
CASES = json.loads((ROOT / "tests/beam_cases.json").read_text(encoding="utf-8"))
# One case differs by design. Beam gives "é" and "e\u0301" the ids 4 and 7. Here they are one token
# that occurs twice, so it gets id 0, and the ids 0 to 3 increase by one.
_TIES_CASE = next(case for case in CASES if case["name"] == "vocab_non_ascii_ties")
for _row in _TIES_CASE["fit_out"] + _TIES_CASE["read_out"]:
    _row["x"] = [0 if id_ in (4, 7) else id_ + (0 <= id_ < 4) for id_ in _row["x"]]


def build_steps(case, module=skmltransform):
    return [getattr(module, step["class"])(**step["params"]) for step in case["transforms"]]


def assert_cell_matches(case, actual, expected):
    if case["compare"] == "row_set":
        assert sorted(actual) == sorted(expected)
    elif case["compare"] == "exact":
        assert list(actual) == expected
    else:
        assert len(actual) == len(expected)
        tolerance = {"rtol": case.get("rtol", 1e-5), "atol": case.get("atol", 1e-6)}
        np.testing.assert_allclose(actual, expected, **tolerance)


def to_columns(records):
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _to_chunked_table(records):
    table = pa.table(to_columns([*records[-1:], *records]))
    return pa.concat_tables([table.slice(1, 1), table.slice(2)])


CONTAINERS = {
    "records": list,
    "columns": to_columns,
    "Records": lambda records: Records(to_columns(records)),
    "pandas": lambda records: pd.DataFrame(records, index=[7] * len(records)),
    "pandas-arrow": lambda records: pa.table(to_columns(records)).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "pandas-parquet": lambda records: pa.table(to_columns(records)).to_pandas(),
    "polars": lambda records: pl.from_arrow(pa.table(to_columns(records))),
    "arrow": _to_chunked_table,
}


def to_rows(result):
    """Return any container's rows as plain dicts, with None for missing."""
    if isinstance(result, Records):
        return result.to_list()
    if isinstance(result, pd.DataFrame):
        return [_to_builtin(row) for row in result.to_dict("records")]
    return _to_builtin(
        result.to_dicts() if isinstance(result, pl.DataFrame) else result.to_pylist()
    )


def _to_builtin(value):
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _to_builtin(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_builtin(item) for item in value]
    return None if pd.isna(value) else value


def assert_close(actual, expected):
    """Compare nested results, with float32 tolerance for floats."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        assert_close([actual[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_close(actual_item, expected_item)
    elif isinstance(expected, float):
        assert math.isclose(actual, expected, rel_tol=1e-6, abs_tol=1e-7), (actual, expected)
    else:
        assert actual == expected


def fit_transform_column(transform, cells, test_cells=None):
    """Fit on the cells of a column "x", and transform `test_cells` (default: `cells`)."""
    transform.fit({"x": cells})
    return [
        row["x"]
        for row in transform.transform({"x": cells if test_cells is None else test_cells}).to_list()
    ]


def transform_on_all_backends(fitted, records):
    """Assert that one record, a large list and a dict of columns agree, and return the rows."""
    rows = list(map(fitted.transform_one, records))
    assert fitted.transform(to_columns(records)).to_list() == rows
    assert fitted.transform(records * 200).to_list() == rows * 200
    return rows


def run_python(*args, **options):
    """Run a new interpreter, and return its stdout."""
    env = os.environ | {
        "PYTHONPATH": str(ROOT),
        "PYTHONWARNINGS": "error::DeprecationWarning,error::FutureWarning",
        **options.pop("env", {}),
    }
    process = subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, env=env, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
