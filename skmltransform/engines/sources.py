"""Reads the batches of a source: a pyarrow Dataset, a list, an iterator, or a function."""

import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from skmltransform.adapters.table import Name


def is_dataset(source: Any) -> bool:
    return isinstance(source, getattr(sys.modules.get("pyarrow.dataset"), "Dataset", ()))


def read_batches(
    source: Any, columns: Collection[Name] | None = None, title: str | None = None
) -> Iterator[tuple[str, Any]]:
    """Return each batch after its location for error messages. `title` adds a progress bar."""
    batches: Iterable[tuple[str, Any]]
    if is_dataset(source):
        batches = _scan_dataset(source, columns)
    else:
        source = source() if callable(source) else source
        if not isinstance(source, list | tuple | Iterator):
            raise TypeError(
                "The source must be a pyarrow Dataset, a list or an iterator of batches, or a "
                f"function that returns one, not {type(source).__name__}."
            )
        batches = ((f"batch {index}", batch) for index, batch in enumerate(source))
    if title is None:
        return iter(batches)
    from tqdm.auto import tqdm

    batch_count = len(source) if isinstance(source, list | tuple) else None
    return iter(tqdm(batches, title, batch_count, unit=" batches"))


def _scan_dataset(dataset: Any, columns: Collection[Name] | None) -> Iterator[tuple[str, Any]]:
    import pyarrow.dataset as ds

    names = [name for name in dataset.schema.names if columns is None or name in columns]
    is_parquet = isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat)
    # Arrow's defaults read whole files ahead, so memory would grow with their size.
    with _disable_pre_buffer(dataset.format) if is_parquet else nullcontext():
        scanner = dataset.scanner(names, batch_readahead=1, fragment_readahead=1, use_threads=False)
        for index, (batch, fragment) in enumerate(scanner.scan_batches()):
            path = getattr(fragment, "path", None)
            yield f"batch {index}" + (f" (from {path})" if path else ""), batch


@contextmanager
def _disable_pre_buffer(file_format: Any) -> Iterator[None]:
    """Modify the scan options in place, because a copy would lose their decryption keys."""
    options = file_format.default_fragment_scan_options
    original, options.pre_buffer = options.pre_buffer, False
    try:
        yield
    finally:
        options.pre_buffer = original
