"""Peak memory excluding the input, and its growth at 10x the rows. Each run is a subprocess."""

import ctypes
import gc
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.inputs import CONTAINERS
from benchmarks.timing import print_table, time_functions
from benchmarks.workloads import HEADLINES

SELECTED_HEADLINES = [
    ("z-score, 2M x 20", "pandas"),
    ("z-score, 2M x 20", "C array"),
    ("min-max, 2M x 20", "pandas"),
    ("z-score, 10K x 2,000", "pandas"),
    ("vocabulary, 2M x 5", "pandas"),
    ("tf-idf, 200K texts", "pandas"),
    ("200K records to a matrix", "records"),
]


def _read_status_bytes(field):
    return 1024 * int(Path("/proc/self/status").read_text().split(field)[1].split()[0])


def _get_byte_count(result):
    if hasattr(result, "indptr"):
        return result.data.nbytes + result.indices.nbytes + result.indptr.nbytes
    return result.nbytes if isinstance(result, np.ndarray) else int(result.memory_usage().sum())


def _measure(name, container, library, scale, seed):
    _, workload, n_rows, *_ = next(h for h in HEADLINES if (h[0], h[3]) == (name, container))
    estimator, rng = (
        workload.make_estimator() if library == "ours" else workload.peers[0],
        np.random.default_rng(seed),
    )
    estimator.fit_transform(CONTAINERS[container](workload.make_input(rng, 100)))  # warm-up
    data = CONTAINERS[container](workload.make_input(rng, int(n_rows * scale)))
    # Release freed memory, whose reuse would not raise the RSS. Then reset VmHWM.
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    baseline_rss = _read_status_bytes("VmRSS:")
    output_bytes = _get_byte_count(estimator.fit_transform(data))
    peak = _read_status_bytes("VmHWM:") - baseline_rss
    return (
        output_bytes,
        peak,
        time_functions({0: lambda: estimator.fit_transform(data)})[0] if library == "ours" else 0,
    )


def run_memory(args):
    def measure_in_subprocess(*arguments):
        command = [sys.executable, "-m", __name__, json.dumps([*arguments, args.seed])]
        return json.loads(subprocess.check_output(command))

    def generate_rows():
        for name, container in (pair for pair in SELECTED_HEADLINES if args.only in pair[0]):
            output_bytes, peak, time = measure_in_subprocess(name, container, "ours", 1)
            _, scaled_peak, scaled_time = measure_in_subprocess(name, container, "ours", 10)
            peer_peak = measure_in_subprocess(name, container, "theirs", 1)[1]
            sizes = (f"{size / 2**20:,.0f} MiB" for size in (peak, peer_peak))
            growth = f"{scaled_time / time:.1f}x", f"{scaled_peak / peak:.1f}x"
            yield name, container, *sizes, f"{peak / output_bytes:.2f}", *growth

    header = ["Work", "Container", "Our peak", "scikit-learn's", "Ours / output"]
    print_table([*header, "Time at 10x rows", "Peak at 10x rows"], generate_rows())


if __name__ == "__main__":
    print(json.dumps(_measure(*json.loads(sys.argv[1]))))
