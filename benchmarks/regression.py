"""The ratio of our time to an earlier commit's, for each batch and serving table cell."""

import importlib
import io
import statistics
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import skmltransform
from benchmarks import serving
from benchmarks.inputs import CONTAINERS
from benchmarks.timing import format_duration, print_table, time_functions
from benchmarks.workloads import HEADLINES, WORKLOADS

MAX_SLOWDOWN = 1.15


def import_revision(revision, directory):
    """Import a commit's package under another name, so that both run in one process."""
    archive = subprocess.check_output(["git", "archive", revision, "skmltransform"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            path = Path(directory, member.name.replace("skmltransform", "earlier_release"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                files.extractfile(member).read().replace(b"skmltransform", b"earlier_release")
            )
    sys.path.insert(0, directory)
    return importlib.import_module("earlier_release")


def _rebuild_estimator(package, workload):
    steps = []
    for step in workload.steps:
        params = {
            k: v for k, v in step.get_params().items() if v is not type(step)().get_params()[k]
        }
        steps.append(getattr(package, type(step).__name__)(**params))
    return package.MLTransform(steps, **workload.options)


def _generate_batch_cells(packages, args):
    cells = [
        (f"{name}, {rows:,} rows", w, rows, c)
        for rows in args.rows
        for name, w in WORKLOADS.items()
        for c in args.containers
    ]
    cells += [headline[:4] for headline in HEADLINES if max(args.rows) >= 10**6]
    cached_input = None
    for name, workload, n_rows, container in cells:
        is_in_both = all(
            hasattr(p, type(step).__name__) for p in packages for step in workload.steps
        )
        if args.only in name and is_in_both:
            if not cached_input or cached_input[0] != (workload.make_input, n_rows):
                cached_input = (
                    (workload.make_input, n_rows),
                    workload.make_input(np.random.default_rng(args.seed), n_rows),
                )
            if workload.supports_container(container, cached_input[1]):
                data, y = (
                    CONTAINERS[container](cached_input[1]),
                    workload.make_labels(n_rows, args.seed),
                )
                yield (
                    f"{name}, {container}",
                    [
                        partial(_rebuild_estimator(p, workload).fit_transform, data, *y)
                        for p in packages
                    ],
                )


def _generate_serving_cells(packages, args):
    for n_tokens in (20, 1_000_000) if args.only in "serving" else ():
        frame = serving.make_training_data(args.seed, n_tokens)
        records = frame[: max(serving.SIZES)].to_dict("records")
        for output in "dense", "auto":
            fits = [
                p.MLTransform([p.ZScore(), p.Vocabulary()], output=output, one_hot=False).fit(frame)
                for p in packages
            ]
            name = f"serving, {n_tokens:,} tokens, {output}"
            yield f"{name}, one", [partial(fit.transform_one, records[0]) for fit in fits]
            for n in serving.SIZES:
                yield f"{name}, {n:,}", [partial(fit.transform, records[:n]) for fit in fits]


def run_regression(args):
    ratios = []

    def generate_rows(packages):
        for generate_cells in _generate_serving_cells, _generate_batch_cells:
            for name, calls in generate_cells(packages, args):
                current_time, baseline_time = time_functions(dict(enumerate(calls))).values()
                if (
                    current_time > MAX_SLOWDOWN * baseline_time
                ):  # repeat both measurements to confirm a regression
                    current_time, baseline_time = np.min(
                        [list(time_functions(dict(enumerate(calls))).values()) for _ in range(3)], 0
                    )
                ratios.append(current_time / baseline_time)
                emphasis = "**" * bool(current_time > MAX_SLOWDOWN * baseline_time)
                yield (
                    name,
                    format_duration(current_time),
                    format_duration(baseline_time),
                    f"{emphasis}{current_time / baseline_time:.2f}{emphasis}",
                )

    with tempfile.TemporaryDirectory() as directory:
        packages = skmltransform, import_revision(args.against, directory)
        print_table(["Work", "Now", args.against, "Now / then"], generate_rows(packages))
    regression_count = sum(ratio > MAX_SLOWDOWN for ratio in ratios)
    print(
        f"\nMedian {statistics.median(ratios):.2f}; "
        f"{regression_count} of {len(ratios)} pass {MAX_SLOWDOWN}."
    )
