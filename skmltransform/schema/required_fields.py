"""Validation of the keys that records must have after a fit."""

import functools
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from skmltransform.errors import (
    ColumnValueError,
    InputError,
    format_value,
    normalize_name,
    suggest_name,
)
from skmltransform.schema.key_variants import KeyVariantFinder
from skmltransform.schema.paths import split_path, with_parent_paths


def _build_missing_key_error(row: int, suggestion: str) -> ColumnValueError:
    hint = "Pass None for a missing value, or fit MLTransform with on_absent='missing'."
    template = "{step} needs column {column}, but row {row_index} lacks it"
    return ColumnValueError(template, f"{suggestion} {hint}", row_index=row)


@dataclass
class RequiredFields:
    needed: Collection[Hashable]
    required: Collection[Hashable]  # the subset that every record must have
    known: Collection[Hashable] | None = None  # if set, variants of an absent key are errors
    rejects_unmatched_records: bool = False

    @functools.cached_property
    def top_level_keys(self) -> set[Hashable]:
        """The needed names and their parent paths."""
        return with_parent_paths(self.needed)

    @functools.cached_property
    def variant_finder(self) -> KeyVariantFinder | None:
        finder = KeyVariantFinder(self.needed)
        return finder if finder.parents and self.known is not None else None

    def check(self, name: Hashable, row: int, names: Collection[Hashable]) -> None:
        """Raise if the key `name`, absent in `row`, is required. `names` are the suggestions."""
        is_path = bool(split_path(name))  # `check_variants` handles those
        if name in self.required or (
            not is_path and normalize_name(name) in self._normalize_unknown_names(names)
        ):
            path_prefixes = with_parent_paths([name])
            candidates = [other for other in names if other not in path_prefixes]
            hints = (
                [suggest_name(name, candidates)] if candidates or len(path_prefixes) == 1 else []
            )
            hints += ["A null object has no fields."] if len(path_prefixes) > 1 else []
            raise _build_missing_key_error(row, " ".join(hints))

    def check_variants(self, variants: set[str], row: int) -> None:
        """Raise if any of the path `variants` was not seen in fit."""
        if unknown := self.select_unknown(variants):
            raise InputError(
                f"Row {row} has the key {min(unknown)!r}, which differs from one that the fit "
                "needs only in case, outer spaces or a byte order mark. Correct it, or fit "
                "MLTransform with on_absent='missing'."
            )

    def select_unknown(self, variants: set[str]) -> list[str]:
        return [] if self.known is None else [x for x in variants if x not in self.known]

    def accepts(self, names: Mapping[Hashable, Any]) -> bool:
        """Return whether a record with these keys is valid, assuming it has the required ones."""
        if self.variant_finder and self.select_unknown(self.variant_finder.find([names])):
            return False
        unknown_names = self._normalize_unknown_names(names)
        absent = (name for name in self.needed if name not in names and not split_path(name))
        if unknown_names and any(normalize_name(name) in unknown_names for name in absent):
            return False
        return not self.rejects_unmatched_records or not self.top_level_keys.isdisjoint(names)

    def _normalize_unknown_names(self, names: Collection[Hashable]) -> set[str]:
        return (
            set()
            if self.known is None
            else {normalize_name(n) for n in names if n not in self.known}
        )

    def build_unmatched_record_error(self, row: int, names: Collection[Hashable]) -> InputError:
        name = next(iter(self.needed))
        return InputError(
            f"The fit needs column {name!r} or another of {format_value(list(self.needed))}, but "
            f"row {row} has none of them. {suggest_name(name, names)} If it is wrapped in another "
            "object, pass the inner one; or fit with on_absent='missing'."
        )
