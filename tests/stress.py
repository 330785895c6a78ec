"""Very large inputs, each in a subprocess with a memory limit and a timeout. Linux only.

python -m tests.stress [CASE]
"""

import contextlib
import re
import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import skmltransform as sk
from skmltransform.engines import dask_text
from tests.helpers import run_python

GIB = 2**30
TF_IDF = [sk.Tokenize(), sk.Vocabulary(), sk.TFIDF()]


def check_long_list():
    record = {"x": np.arange(10_000_000) % 1000}
    for step in sk.ZScore(), sk.Bucketize(None, 4), sk.Vocabulary("x"), sk.HashStrings("x", 9):
        assert len(step.fit_transform([record])[0]["x"]) == 10_000_000
    assert len(sk.DeduplicateTensorPerRow().fit([record]).transform_one(record)["x"]) == 1000
    assert sk.Pool(how="max").fit([record]).transform_one(record) == {"x": 999}
    with pytest.raises(sk.InputError, match="at most 100,000 positions"):
        sk.ZScore(elementwise=True).fit([record])


def check_long_string():
    record = {"x": "lorem café " * 9_000_000}
    assert sk.Vocabulary().fit([record]).transform_one(record) == {"x": 0}
    prep = sk.MLTransform(TF_IDF, output="dense")
    assert (
        prep.fit_transform([record]).tolist() == prep.transform_one(record).tolist() == [[0.5, 0.5]]
    )


def check_many_columns():
    numbers = pd.DataFrame(np.tile([[1.0], [3.0]], (50, 5000))).add_prefix("n")
    frame = numbers.join(pd.DataFrame([["a"] * 5000] * 100).add_prefix("c"))
    prep = sk.MLTransform([sk.FillMissing(), sk.ZScore(), sk.Vocabulary()], output="sparse")
    assert prep.fit_transform(frame)[1].sum() == 10_000
    assert prep.transform_one(frame.iloc[1].to_dict()).sum() == 10_000


def check_many_tokens():
    tokens = pa.table({"x": pa.array(np.arange(10_000_000)).cast(pa.string())})
    fitted = sk.Vocabulary()
    assert fitted.fit_transform(tokens)["x"][-1].as_py() == 0
    assert fitted.transform_one({"x": "0"}) == {"x": 9_999_999}


def check_extreme_parameters():
    data = {"x": [["a", "b"]] * 2000}
    for step, limit in [
        (sk.NGrams(ngram_range=(1, 10**9), ngrams_separator=" "), "high <= 64"),
        (sk.HashStrings(None, 2**40), "at most 2,147,483,647 columns"),
        (sk.Bucketize(None, 10**9), "to 1,000,000"),
        (sk.Pad(None, 10**9), "to 1,000,000"),
        (sk.Pad(None, 10**6), "at most 1,073,741,824 values"),
    ]:
        with pytest.raises(ValueError, match=limit):
            sk.MLTransform([step, sk.Vocabulary()], output="sparse").fit_transform(data)
    weights = sk.MLTransform([sk.HashStrings(None, 2**40), sk.TFIDF()]).fit_transform(data)
    assert weights[0]["x_tfidf_weight"].tolist() == [0.5, 0.5]


def check_nesting_limits():
    deep, cyclic = 1, []
    for _ in range(100_000):
        deep = {"a": deep}
    cyclic += [cyclic, cyclic, {"a": cyclic}]
    wide = [{"x": {f"key{n}": 1}} for n in range(1_000_000)]
    for records, limit in (
        ([{"x": deep}], "32 levels"),
        ([{"x": {"l": cyclic}}], "32 levels"),
        (wide, "10,000 paths"),
    ):
        with pytest.raises(sk.InputError, match=limit):
            sk.Flatten().fit(records)


def check_regex_backtracking():
    """A regular expression with quadratic backtracking would exceed the timeout on `texts`."""
    repetitions = [
        unit * (300_000 // len(unit)) for unit in ("1", "0", " ", ",111", "1,", "'", "USD ")
    ]
    texts = [
        f"{start}{repetition}{end}"
        for repetition in repetitions
        for start, end in ("1x", "(x", "[x", "0!", "11")
    ]
    texts += [
        "1." + repetitions[0] + "x",
        "1e" + repetitions[0] + "x",
        "e" + "\u0301\u0316" * 150_000,
    ]
    fitted_steps = [
        sk.ZScore().fit({"x": [1.5]}),
        sk.ToNumber("x", thousands=",").fit({"x": ["1"]}),
        sk.FillMissing(strategy="constant").fit({"x": [1]}),
        sk.DateParts().fit({"x": ["25/04/2024 10:00"]}),
        sk.DateParts("x", format="%H:%M:%S.%f %Z").fit({"x": ["10:00:00.5 UTC"]}),
        *(sk.Vocabulary("x").fit({"x": [cell]}) for cell in (7, 1.5, "1.50", "a", ["a"])),
    ]
    for text in texts:
        for fitted in fitted_steps:
            with contextlib.suppress(sk.InputError):
                fitted.transform_one({"x": text})
            with contextlib.suppress(sk.InputError):
                fitted.transform({"x": [text, "1"]})
        with contextlib.suppress(sk.InputError), warnings.catch_warnings(action="ignore"):
            sk.AutoEncode().fit({"x": [text, "1"]}, [text, "1"])
        assert not re.fullmatch(dask_text._CONTAINER_PATTERN, text, re.DOTALL)
    with pytest.raises(sk.InputError, match="holds text"):
        fitted_steps[0].transform_one({"x": repetitions[0] + "x"})
    assert fitted_steps[5].transform_one({"x": repetitions[1] + "7"}) == {"x": 0}


def check_absent_paths_and_unknown_keys():
    records = [{"x": {f"key{n}": 1.0 for n in range(2000)}}, {"x": {"key0": 2.0}}]
    fitted = sk.MLTransform([sk.Flatten()], output="dense").fit(records)
    request = {"x": {"key0": 3.0} | {f"unknown{n}": 0 for n in range(200_000)}}
    assert np.nansum(fitted.transform_one(request)) == 3
    assert np.nansum(fitted.transform(pd.DataFrame([request]))) == 3


def check_column_over_2_gb():
    chunk = pa.array(["x" * 5000 + " " + "y" * 5000, "z" * 10_000] * 5000)
    table = pa.table({"x": pa.chunked_array([chunk] * 23)})
    assert table.nbytes > 2**31
    assert sk.Vocabulary().fit_transform(table)["x"][-2:].to_pylist() == [1, 0]
    assert sk.MLTransform(TF_IDF, output="sparse").fit_transform(table).nnz == 23 * 15_000


CASES = {
    check_long_list: 3,
    check_long_string: 4,
    check_many_columns: 2,
    check_extreme_parameters: 2,
    check_nesting_limits: 2,
    check_regex_backtracking: 2,
    check_absent_paths_and_unknown_keys: 2,
}
LARGE_CASES = {check_many_tokens: 6, check_column_over_2_gb: 8}  # limits in GiB
MEMORY_LIMITS_GIB = {case.__name__: limit for case, limit in (CASES | LARGE_CASES).items()}


def run_case(name):
    return run_python("-m", "tests.stress", name, timeout=120)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(*map(run_case, MEMORY_LIMITS_GIB), sep="")
    else:
        name, start = sys.argv[1], time.perf_counter()
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMITS_GIB[name] * GIB,) * 2)
        globals()[name]()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / GIB
        print(f"{name}: {time.perf_counter() - start:.1f} s, {peak:.1f} GiB")
