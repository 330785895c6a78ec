"""Threads for large inputs. NumPy and Arrow release the GIL while they work."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import joblib

from skmltransform.columnar import thresholds

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_verbose = ContextVar("verbose", default=False)
is_verbose = _verbose.get


class ThreadLimit:
    """A context that uses at most `n_jobs` threads; None is all cores, and -2 all but one.

    With `verbose`, a slow op may show its progress, on whichever thread it runs.
    """

    def __init__(self, n_jobs: int | None, verbose: bool = False) -> None:
        self._n_jobs, self._verbose = n_jobs, verbose

    def __enter__(self) -> None:
        self._reset_tokens = _n_jobs.set(self._n_jobs), _verbose.set(self._verbose)

    def __exit__(self, *_: object) -> None:
        _n_jobs.reset(self._reset_tokens[0])
        _verbose.reset(self._reset_tokens[1])


_get_cpu_count = functools.cache(joblib.cpu_count)  # cached, as it reads cgroup files


def get_thread_count() -> int:
    n_jobs, cpu_count = _n_jobs.get(), _get_cpu_count()
    if n_jobs is not None:
        cpu_count = n_jobs if n_jobs > 0 else max(1, cpu_count + 1 + n_jobs)
    # joblib and Dask set this variable in a worker process to its share of the cores.
    omp_limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count, max(1, int(omp_limit))) if omp_limit.isdigit() else cpu_count


@functools.cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Cache one pool per process: threads are slow to start, and do not survive a fork."""
    return ThreadPoolExecutor(_get_cpu_count(), "skmltransform")


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], size: int
) -> list[Result]:
    """Map `function` over `items`, in order. `size` is their total number of values."""
    if (
        size < thresholds.MIN_PARALLEL_SIZE
        or len(items) < 2
        or (thread_count := get_thread_count()) == 1
    ):
        return list(map(function, items))
    if thread_count < len(items) < 4 * thread_count and (remainder := len(items) % thread_count):
        # The remainder would leave threads idle, so run it separately with nested parallelism.
        return map_parallel(function, items[:-remainder], size) + map_parallel(
            function, items[-remainder:], size
        )
    worker_count, indices, verbose = min(thread_count, len(items)), itertools.count(), is_verbose()
    results: list[Any] = [None] * len(items)
    errors: dict[int, Exception] = {}

    def run_worker() -> None:
        with ThreadLimit(thread_count // worker_count, verbose):  # the budget for nested calls
            while not errors and (index := next(indices)) < len(items):
                try:
                    results[index] = function(items[index])
                except Exception as error:
                    errors[index] = error

    futures = [_get_thread_pool(os.getpid()).submit(run_worker) for _ in range(worker_count - 1)]
    try:
        run_worker()
    finally:
        for future in futures:
            if not future.cancel():  # waiting for a queued task could deadlock a nested call
                future.result()
    if errors:
        raise errors[min(errors)]
    return results


def split_range(length: int, step: int | None = None) -> list[slice]:
    """Split a range into slices, independently of the thread count so results are reproducible."""
    step = step or thresholds.BLOCK_SIZE
    if 0 < length <= step:
        return [slice(0, length)]
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
