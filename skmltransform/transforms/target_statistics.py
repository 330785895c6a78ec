"""Statistics of a label, and of the label by category."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar.arrow import TEXT
from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.columnar.numbers import DECIMAL, as_numbers
from skmltransform.columnar.placeholders import is_placeholder
from skmltransform.columnar.text import as_text, as_tokens, factorize, to_token
from skmltransform.errors import ColumnValueError, InputError
from skmltransform.stats.base import Statistic
from skmltransform.stats.keyed import KeyedArray, factorize_nfc
from skmltransform.stats.reductions import Moments

MAX_INTEGER_CLASSES = 50  # a label with more distinct integers is continuous
MAX_CLASSES = 1000


def parse_numeric_label(label: Column) -> Column | None:
    """Return a label as numbers, with NaN for a placeholder, or None if it is not numeric."""
    if label.kind is Kind.NUMBER:
        return as_numbers(label)
    text = as_tokens(label)
    distinct = (value.as_py() for value in text.values.unique().dictionary_decode().drop_null())
    values = (value.strip() for value in distinct if not is_placeholder(value))
    return as_numbers(text) if all(map(DECIMAL.fullmatch, values)) else None


class LabelProfile(Statistic):
    """Infers whether a label is continuous, and otherwise collects its classes."""

    def __init__(self) -> None:
        self.moments = Moments()
        self._numbers: set[float] = set()
        self._tokens: set[str] = set()  # the classes, if any batch has non-numeric text
        self._has_text = False
        self._placeholders: set[str] = set()

    def update(self, column: Column) -> None:
        if (numbers := parse_numeric_label(column)) is None:
            self._has_text = True
        else:
            if column.kind is not Kind.NUMBER and (is_missing := np.isnan(numbers.values)).any():
                self._placeholders.update(as_text(column).values.filter(is_missing)[:1].to_pylist())
                numbers = Column(numbers.values[~is_missing], Kind.NUMBER)
            self.moments.update(numbers)
            # A prefix usually shows that a label is continuous, which avoids a full scan.
            distinct = np.unique(numbers.values[:1000])
            if len(distinct) <= MAX_INTEGER_CLASSES:
                distinct = pa.array(numbers.values).unique().to_numpy(False)
            self._numbers.update(distinct[: MAX_INTEGER_CLASSES + 1].astype(np.float64).tolist())
        if len(self._tokens) <= MAX_CLASSES:
            values = as_text(
                Column(distinct[: MAX_CLASSES + 1], Kind.NUMBER)
                if column.kind is Kind.NUMBER
                else column
            ).values
            self._tokens.update(values.unique()[: MAX_CLASSES + 1].to_pylist())
        self.count += len(column)

    def merge(self, other: Self) -> None:
        self.moments.merge(other.moments)
        self._numbers |= other._numbers
        if len(self._tokens) <= MAX_CLASSES:
            self._tokens |= other._tokens
        self._has_text |= other._has_text
        self._placeholders |= other._placeholders
        self.count += other.count

    def learn(self) -> dict[str, Any]:
        """Return the fields of `LabelEncoding`."""
        if self._placeholders and self._numbers and not self._has_text:
            raise InputError(
                "TargetEncode needs one label for each row, but the label holds "
                f"{min(self._placeholders)!r} among numbers. Remove those rows."
            )
        classes: list[Any] = sorted(self._tokens)
        if self._numbers and not self._has_text:
            classes = sorted(self._numbers)
            if len(classes) > MAX_INTEGER_CLASSES or any(x % 1 for x in classes):
                return {"classes": None, "origin": self.moments.mean}
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"TargetEncode takes at most {MAX_CLASSES:,} classes, but the label has more. "
                "If it is continuous, pass it as numbers."
            )
        return {"classes": classes, "origin": 0.0}


class LabelEncoding(NamedTuple):
    """Converts a label to the numeric columns whose means are learned."""

    classes: list[Any] | None  # None for a continuous label
    origin: float  # subtracted from the label, to keep precision when its mean is large

    def list_suffixes(self) -> list[str]:
        classes = self.classes or ()
        return [f"_{to_token(x)}" for x in classes] if len(classes) > 2 else [""]

    def encode(self, label: Column) -> Column | tuple[Column, ...]:
        if self.classes is None:
            return Column(as_numbers(label).values.astype(np.float64) - self.origin, Kind.NUMBER)
        classes = self.classes if len(self.classes) > 2 else self.classes[-1:]
        if isinstance(classes[-1], str):
            codes, distinct = factorize(as_text(label).values)
            masks = [np.asarray(pc.equal(distinct, pa.scalar(x, TEXT)))[codes] for x in classes]
        else:
            masks = [as_numbers(label).values == x for x in classes]
        columns = [Column(mask.astype(np.float64), Kind.NUMBER) for mask in masks]
        return tuple(columns) if len(columns) > 1 else columns[0]


def check_label(label: Column) -> Column:
    """Return the label, or raise if a row has a list, or a missing, blank or infinite value."""
    is_invalid = np.ones(len(label), bool) if label.offsets is not None else label.missing_values()
    if label.kind in (Kind.TEXT, Kind.MIXED) and not is_invalid.any():
        label = as_tokens(label)
        codes, distinct = factorize(label.values)
        is_invalid = np.asarray(pc.equal(pc.utf8_trim_whitespace(distinct), ""))[codes]
    if not is_invalid.any() and (numbers := parse_numeric_label(label)):
        is_invalid = np.isinf(numbers.values)
    if is_invalid.any():
        raise ColumnValueError(
            "{step} needs one label for each row, but column {column} lacks one",
            "Remove those rows.",
            row=int(is_invalid.argmax()),
        )
    return label


def sum_by_code(codes: Array, size: int, labels: Array) -> Array:
    """Return the count, sum and sum of squares by code, with shape (3, len(labels), size)."""
    counts = np.bincount(codes, minlength=size)
    return np.array(
        [
            [counts] * len(labels),
            *([np.bincount(codes, y, size) for y in x] for x in (labels, labels**2)),
        ]
    )


class LabelSums(Statistic):
    """The result of `sum_by_code` for each token, for missing tokens, and for all rows."""

    broadcasts_inputs = False

    def __init__(self) -> None:
        self.by_token = KeyedArray()
        self.missing: Any = 0
        self.overall: Any = 0

    def update(self, tokens: Column, *labels: Column) -> None:
        codes, distinct = factorize_nfc(tokens.values)
        y = np.array([label.values for label in labels])
        sums = sum_by_code(
            codes, len(distinct) + 1, y if tokens.offsets is None else y[:, tokens.rows()]
        )
        self.by_token.add(distinct, sums[..., :-1])
        self.missing = self.missing + sums[..., -1:]
        overall = [np.full(len(y), len(tokens)), y.sum(1), np.einsum("ij,ij->i", y, y)]
        self.overall = self.overall + np.array(overall)[..., None]
        self.count += len(codes) - tokens.values.null_count

    def merge(self, other: Self) -> None:
        self.by_token.merge(other.by_token)
        self.missing, self.overall = self.missing + other.missing, self.overall + other.overall
        self.count += other.count
