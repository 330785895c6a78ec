"""Exceptions, and helpers for their messages."""

import difflib
import importlib
import reprlib
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_NO_BUILD_FOR_3_15 = {"apache-beam", "onnxruntime"}


class InputError(ValueError, TypeError):
    """The data cannot be fitted or transformed as it is. The message names the cause."""


class ArtifactError(ValueError):
    """A file is damaged, is not an artifact, or needs a newer release."""


class ExportError(ValueError):
    """A step has no ONNX form that gives the same result. The message names it."""


class ColumnValueError(Exception):
    """An invalid column, raised by code that knows neither the column's name nor the step.

    Parameters
    ----------
    template : str
        A sentence without its full stop, with the fields ``{step}`` and ``{column}``.
    hint : str
        How to correct the data or the step.
    row, value, item_index : optional
        The first invalid cell, and the index of the invalid item if the cell is a list.
    **fields
        The values of the template's other fields.
    """

    def __init__(
        self,
        template: str,
        hint: str,
        *,
        row: int | None = None,
        value: object = None,
        item_index: int | None = None,
        **fields: object,
    ) -> None:
        super().__init__(template, hint)
        self.template, self.hint, self.fields = template, hint, fields
        self.row, self.value, self.item_index = row, value, item_index

    def to_input_error(self, step: object, column: Hashable) -> InputError:
        """Return the error for users, which names `step` and `column`."""
        message = self.template.format(step=step, column=repr(column), **self.fields)
        if self.row is not None:
            has_item_path = self.item_index is not None and str(column).count("[]") == 1
            item_path = f", {column}".replace("[]", f"[{self.item_index}]") * has_item_path
            message += f" (row {self.row}{item_path}: {format_value(self.value)})"
        return InputError(f"{message}. {self.hint}")


format_value = reprlib.Repr(maxstring=60, maxother=60, maxlist=12).repr


def normalize_name(name: Hashable) -> str:
    """Remove each key's case, outer spaces and byte order mark, after which `csv` keeps quotes."""
    keys = str(name).split(".")
    keys = [key.removeprefix("\ufeff").removeprefix("ï»¿") for key in keys]  # also as Latin-1
    return ".".join(key.strip().strip('"') for key in keys).casefold()


def suggest_name(name: Hashable, candidates: Iterable[Hashable]) -> str:
    """Return a sentence with the closest match to `name`, or else with all candidates."""
    by_normalized_name = {normalize_name(other): other for other in candidates}
    for match in difflib.get_close_matches(normalize_name(name), by_normalized_name, n=1):
        return f"Did you mean {by_normalized_name[match]!r}?"
    return f"The columns are {format_value(list(by_normalized_name.values()))}."


@contextmanager
def add_error_location(location: str) -> Iterator[None]:
    """Prefix an `InputError` with the batch or partition that its row index refers to."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {location}: {error}") from None


def import_optional(module: str, packages: str, purpose: str) -> Any:
    """Import an optional dependency. `packages` are the arguments for pip that provide it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise build_dependency_error(packages, purpose) from error


def build_dependency_error(packages: str, purpose: str) -> ImportError:
    instruction = "Run"
    if sys.version_info >= (3, 15) and (names := _NO_BUILD_FOR_3_15.intersection(packages.split())):
        instruction = f"{min(names)} had no build for Python 3.15 at this release. On 3.14, run"
    return ImportError(
        f"{purpose} needs {' and '.join(packages.split())}. {instruction}: pip install {packages}"
    )
