"""Finds keys that differ from those of a path only in case, outer spaces or a byte order mark."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import Any

from skmltransform.columnar.cells import get_fields, is_list, is_record
from skmltransform.errors import normalize_name
from skmltransform.schema.paths import list_parent_paths, split_path


class KeyVariantFinder:
    """Searches for the variants of all paths in one traversal. Every list index counts as "[]"."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        paths = [
            "".join("[]" if segment[0] == "[" else segment for segment in segments)[1:]
            for segments in filter(None, map(split_path, names))
        ]
        self.parents = set(chain.from_iterable(map(list_parent_paths, paths)))
        self._expected = self.parents.union(paths)
        self._by_normalized_path: dict[str, list[str]] = defaultdict(list)
        for path in self._expected:
            self._by_normalized_path[normalize_name(path)].append(path)

    def find(self, cells: Sequence[Any], prefix: str = "") -> set[str]:
        """Return the path of each variant, in the objects that lack the expected key.

        `prefix` is the path of `cells`, and is empty for whole records.
        """
        variants = set()
        if f"{prefix}[]" in self.parents:
            variants = self.find(list(chain.from_iterable(filter(is_list, cells))), f"{prefix}[]")
        objects = [
            x if type(x) is dict else get_fields(x)
            for x in cells
            if type(x) is dict or is_record(x)
        ]
        prefix = prefix and f"{prefix}."
        for key in set().union(*objects):
            if (path := f"{prefix}{key}") in self.parents:
                variants |= self.find([fields[key] for fields in objects if key in fields], path)
            elif path not in self._expected:
                for expected in self._by_normalized_path.get(normalize_name(path), ()):
                    expected_key = expected.removeprefix(prefix)
                    if any(key in fields and expected_key not in fields for fields in objects):
                        variants.add(path)
        return variants
