"""Feature crosses of categorical columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.adapters.table import Name
from skmltransform.columnar import thresholds
from skmltransform.columnar.arrow import TEXT
from skmltransform.columnar.column import MISSING_ID, Column, Kind, Values
from skmltransform.columnar.dictionary import dictionary_encode
from skmltransform.estimator.column_transform import JointTransform
from skmltransform.ops.base import Op, broadcast_columns
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Tensor, reduce_or
from skmltransform.ops.onnx_text import OnnxText

_SEPARATOR = pa.scalar("|", TEXT)


def _escape_token(token: str) -> str:
    return token.replace("\\", "\\\\").replace("|", "\\|")


def _escape_tokens(tokens: Values) -> Values:
    return pc.replace_substring(pc.replace_substring(tokens, "\\", "\\\\"), "|", "\\|")


def _split_token(joined: str) -> list[str]:
    escaped = re.findall(r"((?:[^|\\]|\\.)*)\|", joined + "|", re.DOTALL)
    return [re.sub(r"\\(.)", r"\1", part, flags=re.DOTALL) for part in escaped]


@dataclass
class _JoinedText(OnnxText):
    texts: Sequence[OnnxText]

    def is_missing(self) -> Tensor:
        return reduce_or([text.is_missing() for text in self.texts])

    def find_indices(self, tokens: Sequence[str], verbatim: bool = False) -> Tensor:
        """Walk a trie of `tokens`, with one level for each input column."""
        index_by_parts = {
            parts: index
            for index, parts in enumerate(map(tuple, map(_split_token, tokens)))
            if len(parts) == len(self.texts)
        }
        parent_ids: dict[tuple[str, ...], int] = {(): 0}
        node_id: Any = 0
        for level, text in enumerate(self.texts):
            distinct_parts = list(dict.fromkeys(parts[level] for parts in index_by_parts))
            part_ids = {part: index for index, part in enumerate(distinct_parts, 1)}  # 0: unknown
            stride = len(part_ids) + 1
            prefix_ids = {parts[: level + 1]: index for parts, index in index_by_parts.items()}
            transitions = {
                parent_ids[prefix[:-1]] * stride + part_ids[prefix[-1]]: prefix_id
                for prefix, prefix_id in prefix_ids.items()
            }
            edge = text.find_indices(distinct_parts, verbatim) + 1 + node_id * stride
            node_id, parent_ids = edge.translate(transitions, MISSING_ID), prefix_ids
        return node_id


def _encode_pairs(left: Values, left_size: int, right: Values, right_size: int) -> Values:
    """Dictionary-encode index pairs. With few possible pairs, enumerating beats hashing."""
    is_dense = len(left) // max(1, left_size * right_size) > thresholds.MIN_ROWS_PER_TOKEN_PAIR
    stride = pa.scalar(right_size, pa.int32() if is_dense else pa.int64())
    pairs = pc.add(pc.multiply(left, stride), right)
    if is_dense:
        return pa.DictionaryArray.from_arrays(pairs, np.arange(left_size * right_size), safe=False)
    return dictionary_encode(pairs)


class JoinTokens(Op):
    """Joins tokens with "|", which is escaped inside a token so that results are unique."""

    by_value = True

    def array(self, *columns: Column) -> Column:
        first, *others = broadcast_columns(columns)
        tokens = dictionary_encode(first.values)
        indices, joined = tokens.indices, _escape_tokens(tokens.dictionary)
        for tokens in (dictionary_encode(column.values) for column in others):
            size = len(tokens.dictionary)
            pairs = _encode_pairs(indices, len(joined), tokens.indices, size)
            left, right = np.divmod(pairs.dictionary.to_numpy(), size)
            parts = joined.take(left), _escape_tokens(tokens.dictionary).take(right)
            indices, joined = pairs.indices, pc.binary_join_element_wise(*parts, _SEPARATOR)
        return first.with_values(
            pa.DictionaryArray.from_arrays(indices, joined, safe=False), Kind.TEXT
        )

    def cell(self, *tokens: Any) -> str | None:
        return None if None in tokens else "|".join(map(_escape_token, tokens))

    def onnx(self, builder: OnnxGraphBuilder, *texts: OnnxText) -> OnnxText:
        return _JoinedText(texts)


@dataclass(eq=False, repr=False)
class Cross(JointTransform):
    """Add the text column ``<a>_x_<b>``, with a token for each combination of values.

    If one of the values is missing, so is the token. Lists are combined elementwise.

    Parameters
    ----------
    columns : list
        Two or more names or positions. Required.
    name, suffix
        See `ColumnTransform`.

    Examples
    --------
    >>> Cross(["city", "floor"]).fit_transform({"city": ["Oslo"], "floor": [3]}).to_list()
    [{'city': 'Oslo', 'floor': 3, 'city_x_floor': 'Oslo|3'}]
    """

    columns: Any = None
    name: str | None = None
    suffix: str | None = None

    accepts = produces = Kind.TEXT

    def output_name(self, columns: Sequence[Name]) -> str:
        return "_x_".join(map(str, columns))

    def kernel(self) -> Op:
        return JoinTokens()
