"""`Spec`, the type and metadata of a column."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skmltransform.columnar.column import MISSING_ID, NARROW_FLOAT_DTYPES, Kind
from skmltransform.errors import ColumnValueError


class Spec(NamedTuple):
    """The type of a column at fit. It fixes the column's offset and width in a matrix."""

    kind: Kind
    is_list: bool = False
    has_missing: bool = False
    length: int | None = None  # of every list, if all have the same length
    padded: bool = False  # `length` is guaranteed for any input, so positions are features
    size: int | None = None  # the exclusive upper bound of the ids
    labels: Any = None  # an Arrow array with the names of the first ids
    dtype: str | None = None  # of numbers that a step computed
    is_weight: bool = False  # these are the weights of the ids in the step's previous output
    storage_type: str | None = None  # how later values are read: see docs/artifacts.md
    skips_nfc: bool = False  # canonically equivalent strings remain distinct tokens
    is_ignored: bool = False  # it was empty at fit, and so produces no output
    is_path: bool = False  # it was nested in another column
    is_token: bool = False  # its numbers are labels, so scalers skip them
    datetime_formats: tuple[str, ...] = ()  # the formats of its datetimes, unless ISO 8601
    timezone: str | None = None  # of its datetimes
    has_sorted_ids: bool = False  # each list's ids are known to be valid and ascending
    missing_id: int = MISSING_ID  # pads its lists of ids
    is_category: bool = False  # its ids are output as their labels
    # How an input is read as tokens. docs/meaning.md has the rules.
    placeholder_tokens: tuple[str, ...] | None = None  # kept as tokens; None keeps all placeholders
    numeric_text: str | None = None  # how numeric strings are normalized: "decimals" or "digits"
    decimal_places: int = 0  # the minimum number of decimals in a non-integer's token
    pads_integers: bool = False  # integers are padded to `decimal_places` too

    def as_output(self) -> Spec:
        """Return the type without the fields that apply only to the source column."""
        storage_type = None if self.storage_type in ("duration", "weights") else self.storage_type
        return Spec(
            *self[:8],
            storage_type=storage_type,
            is_token=self.is_token,
            missing_id=self.missing_id,
            numeric_text=self.numeric_text,
        )

    def as_ragged(self) -> Spec:
        return self._replace(is_list=True, length=None, padded=False)

    def with_fill_dtype(self, dtype: Any, fill_value: Any) -> Spec:
        """Return the type of these numbers after a step that only inserts `fill_value`."""
        if dtype is not None or self.storage_type not in (
            None,
            "int64",
            "float64",
            *NARROW_FLOAT_DTYPES,
        ):
            return self._replace(dtype=np.dtype(dtype).name, storage_type=None)
        output_dtype = self.dtype or {"float16": "float32", None: "float64"}.get(
            self.storage_type, self.storage_type
        )
        if output_dtype == "int64" and not float(fill_value or 0).is_integer():
            output_dtype = "float64"
        return self._replace(dtype=output_dtype)

    def get_readable_kind(self) -> Kind:
        """Return the kind to read the column as, for a transform that accepts any kind."""
        return self.kind if self.kind in (Kind.NUMBER, Kind.ID, Kind.EMPTY) else Kind.TEXT

    def get_filled_kind(self, value: float | str | None, parameter: str) -> Kind:
        """Return the kind of the column after `value`, from `parameter`, is inserted."""
        value_kind = Kind.of(value)
        if self.kind not in (Kind.NUMBER, Kind.TEXT, Kind.ID):
            return value_kind or (Kind.NUMBER if self.kind is Kind.EMPTY else Kind.TEXT)
        if value_kind and (value_kind is Kind.TEXT) != (self.kind is Kind.TEXT):
            raise ColumnValueError(
                "{step} has {parameter}={fill_value!r}, but column {column} holds {kind}",
                "Pass a value of the column's kind, or convert the column.",
                parameter=parameter,
                fill_value=value,
                kind=self.kind,
            )
        return self.kind


UNKNOWN_SPEC = Spec(Kind.EMPTY, has_missing=True)
_create_shared_spec = functools.lru_cache(256)(Spec)  # the columns of a wide table share specs


def create_output_spec(source: Spec, kind: Kind, dtype: Any) -> Spec:
    """Return the type of a column with one value of `kind` for each value of `source`."""
    dtype_name = (
        None
        if kind is not Kind.NUMBER
        else "float32"
        if dtype is np.float32
        else np.dtype(dtype).name
    )
    return _create_shared_spec(
        kind,
        source.is_list,
        source.has_missing,
        source.length,
        source.padded,
        None,
        None,
        dtype_name,
    )


def combine_specs(specs: Sequence[Spec]) -> Spec:
    """Return the type of columns combined item by item: that of the first with lists."""
    if len(specs) == 1:
        return specs[0]
    has_missing = any(spec.has_missing for spec in specs)
    return max(specs, key=lambda spec: spec.is_list)._replace(has_missing=has_missing)
