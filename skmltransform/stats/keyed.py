"""Arrays indexed by distinct keys, which statistics can merge in linear time."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pyarrow as pa

from skmltransform.columnar.column import Array, Values
from skmltransform.columnar.text import factorize, normalize_nfc_array


class KeyedArray:
    """An array whose last axis is indexed by an Arrow array of distinct keys.

    Parameters
    ----------
    combine : callable
        Combines two arrays of entries that have the same keys.
    identity : array-like
        The identity element of `combine`.
    """

    def __init__(
        self, combine: Callable[[Array, Array], Array] = np.add, identity: Any = 0
    ) -> None:
        self._combine, self._identity = combine, np.asarray(identity)[..., None]
        self._parts: list[tuple[Values, Array]] = []
        self._key_count = 0

    def add(self, keys: Values, entries: Array) -> None:
        self._parts.append((keys, entries))
        self._key_count += len(keys)
        # Consolidating only when the size has doubled keeps many small merges linear.
        if self._key_count >= 2 * len(self._parts[0][0]):
            self.consolidate()

    def merge(self, other: Self) -> None:
        for keys, entries in other._parts:
            self.add(keys, entries)

    def consolidate(self) -> tuple[Values, Array]:
        """Return the distinct keys and their entries. Requires a prior call to `add`."""
        if len(self._parts) > 1:
            codes, keys = factorize(pa.concat_arrays([keys for keys, _ in self._parts]))
            first_entries = self._parts[0][1]
            combined = np.full(
                (*first_entries.shape[:-1], len(keys)), self._identity, first_entries.dtype
            )
            for part_keys, entries in self._parts:
                indices, codes = codes[: len(part_keys)], codes[len(part_keys) :]
                combined[..., indices] = self._combine(combined[..., indices], entries)
            self._parts, self._key_count = [(keys, combined)], len(keys)
        return self._parts[0]


def factorize_nfc(texts: Values) -> tuple[Array, Values]:
    """As `factorize`, but canonically equivalent texts get one code."""
    codes, distinct = factorize(texts)
    if (normalized := normalize_nfc_array(distinct)) is distinct:
        return codes, distinct
    merged_codes, distinct = factorize(normalized)
    return np.append(merged_codes, len(distinct))[codes], distinct
