"""Batches, Dask and Beam."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks import checks, inputs
from benchmarks.timing import format_duration, format_ratio, print_table, time_functions
from skmltransform import ScaleTo01, Vocabulary, ZScore

# VmHWM covers only this process, whereas `ru_maxrss` is inherited from the parent.
PEAK_MEMORY_SOURCE = """
def get_peak_memory():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
BATCHES_SCRIPT = f"""{PEAK_MEMORY_SOURCE}
import json, sys, time
import pyarrow.dataset as ds
from skmltransform import Bucketize, MLTransform, Vocabulary, ZScore

start, data = time.perf_counter(), ds.dataset(sys.argv[1])
prep = MLTransform([Bucketize("x0", 10), ZScore(), Vocabulary()]).fit_batches(data)
n_rows = sum(len(batch) for batch in prep.transform_batches(data))
print(json.dumps([n_rows, time.perf_counter() - start, get_peak_memory()]))
"""


def _run_python(python, *args):
    process = subprocess.run([python, *map(str, args)], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


def run_batches(args):
    rng = np.random.default_rng(args.seed)
    group = inputs.make_numbers(rng, 1_000_000, 2).append_column(
        "c", inputs.make_categories(rng, 1_000_000)[0]
    )
    results = []
    for millions in 10, 100:
        with tempfile.TemporaryDirectory() as directory:
            with pq.ParquetWriter(Path(directory, "data.parquet"), group.schema) as writer:
                for _ in range(millions):
                    writer.write_table(group)
            results.append(_run_python(sys.executable, "-c", BATCHES_SCRIPT, directory))
    rows = [
        (f"{n:,}", format_duration(time), f"{peak / 2**20:.0f} MiB") for n, time, peak in results
    ]
    growth = [f"{large / small:.2f}x" for small, large in zip(*results, strict=True)]
    print_table(["Rows of Parquet", "Fit and transform", "Peak memory"], [*rows, growth])


def run_dask(args):
    import dask
    import dask.dataframe as dd
    from dask_ml import preprocessing as dask_ml_preprocessing

    rng = np.random.default_rng(args.seed)
    numbers, tokens = (
        dd.from_pandas(data.to_pandas(), npartitions=8).persist()
        for data in (
            inputs.make_numbers(rng, 4_000_000, 10),
            inputs.make_categories(rng, 4_000_000, 4),
        )
    )

    def fit_encoder():
        return dask_ml_preprocessing.OrdinalEncoder().fit(
            dask_ml_preprocessing.Categorizer().fit_transform(tokens)
        )

    # Each list has our fit, dask-ml's and plain Dask's, reduced to a comparable statistic.
    workloads = {
        "z-score, 4M x 10": [
            lambda: list(ZScore().fit(numbers).scale_.values()),
            lambda: dask_ml_preprocessing.StandardScaler().fit(numbers).scale_,
            lambda: dask.compute(numbers.mean(), numbers.std(ddof=0))[1],
        ],
        "min-max, 4M x 10": [
            lambda: list(ScaleTo01().fit(numbers).data_max_.values()),
            lambda: dask_ml_preprocessing.MinMaxScaler().fit(numbers).data_max_,
            lambda: dask.compute(numbers.min(), numbers.max())[1],
        ],
        "vocabulary, 4M x 4": [
            lambda: list(map(len, Vocabulary().fit(tokens).vocabulary_.values())),
            lambda: [len(dtype.categories) for dtype in fit_encoder().dtypes_.values()],
            lambda: list(
                map(len, dask.compute(*(tokens[c].value_counts() for c in tokens.columns)))
            ),
        ],
    }

    def generate_rows():
        for name, functions in workloads.items():
            for peer in functions[1:]:
                checks.assert_close(functions[0](), peer())
            our_time, *peer_times = time_functions(dict(enumerate(functions))).values()
            yield (
                name,
                format_duration(our_time),
                *(f"{format_duration(t)}, {format_ratio(t / our_time, 2)}" for t in peer_times),
            )

    print_table(["Fit", "Ours", "dask-ml", "Plain Dask"], generate_rows())


def run_beam(args):
    script = Path(__file__).with_name("beam_pipeline.py")
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(inputs.make_mixed(np.random.default_rng(args.seed), 200_000).to_pylist(), file)
        file.flush()
        our_result = _run_python(sys.executable, script, "ours", file.name)
        peer_result = _run_python(args.beam_python, script, "beam", file.name)
    np.testing.assert_allclose(our_result["sums"], peer_result["sums"], rtol=1e-4)
    our_time, peer_time = (
        result["total"] - result["baseline"] for result in (our_result, peer_result)
    )
    header = ["200K records, write mode", "Ours", "Beam with TFT", "Ratio"]
    print_table(
        header,
        [
            (
                "less the bare pipeline",
                format_duration(our_time),
                format_duration(peer_time),
                format_ratio(peer_time / our_time, 10),
            )
        ],
    )
