"""Text that represents a missing value, such as "" or "N/A"."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar.column import Values

# The empty string, "?", "-", and the default `na_values` of `pandas.read_csv`.
_PLACEHOLDERS = frozenset(
    ("", "?", "-", "#n/a", "#n/a n/a", "#na", "-1.#ind", "-1.#qnan", "-nan", "1.#ind", "1.#qnan")
    + ("<na>", "n/a", "na", "null", "nan", "none")
)
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # what `str.strip` removes


def is_placeholder(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in _PLACEHOLDERS


def _collect_edge_characters(index: int) -> frozenset[str]:
    characters = "".join(text[index] for text in _PLACEHOLDERS if text)
    return frozenset(characters + characters.upper() + _WHITESPACE)


def _build_byte_table(index: int) -> Any:
    table = np.zeros(256, bool)
    table[[character.encode()[index] for character in _collect_edge_characters(index)]] = True
    return table


# A fast prefilter: text with any other first or last character is not a placeholder.
FIRST_CHARACTERS = _collect_edge_characters(0)
_IS_FIRST_BYTE, _IS_LAST_BYTE = _build_byte_table(0), _build_byte_table(-1)


def build_placeholder_pattern() -> str:
    """Return `is_placeholder` as an RE2 pattern, for a full match in ONNX."""
    spaces = "[" + "".join(rf"\x{{{ord(character):x}}}" for character in _WHITESPACE) + "]*"
    return f"{spaces}(?i:{'|'.join(map(re.escape, sorted(_PLACEHOLDERS)))}){spaces}"


def find_placeholders(texts: Values) -> set[str]:
    """Return the distinct placeholders in an Arrow array of large strings or large binaries."""
    _, offset_buffer, data_buffer = texts.buffers()
    if len(texts) == texts.null_count:
        return set()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, 8 * texts.offset)
    starts, stops = offsets[:-1], offsets[1:]
    candidates = (starts == stops).nonzero()[0]
    if data_buffer:
        data = np.frombuffer(data_buffer, np.uint8)
        indices = _IS_FIRST_BYTE.take(data.take(starts, mode="clip")).nonzero()[0]
        indices = indices[_IS_LAST_BYTE.take(data.take(stops[indices] - 1, mode="clip"))]
        candidates = np.concatenate([candidates, indices])
    return select_placeholders(
        texts.take(candidates).unique().to_pylist() if len(candidates) else ()
    )


def select_placeholders(values: Collection[Any]) -> set[str]:
    texts = (x.decode(errors="replace") if isinstance(x, bytes) else x for x in values)
    return set(filter(is_placeholder, texts))


def mask_placeholders(texts: Values, tokens: Collection[str]) -> Values:
    """Replace each placeholder that is not in `tokens` by null. `texts` may be a dictionary."""
    is_encoded = isinstance(texts, pa.DictionaryArray)
    distinct = texts.dictionary if is_encoded else texts
    if not (missing := find_placeholders(distinct).difference(tokens)):
        return texts
    is_missing = pc.is_in(distinct, pa.array(missing, distinct.type))
    if not is_encoded:
        return pc.if_else(is_missing, None, texts)
    indices = pc.if_else(is_missing.take(texts.indices), None, texts.indices)
    return pa.DictionaryArray.from_arrays(indices, distinct, safe=False)
