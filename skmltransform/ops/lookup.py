"""Tokens to ids, by a vocabulary or by a hash."""

import itertools
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from farmhash import Fingerprint64
from siphashc import siphash

from skmltransform.columnar.blocks import compute_ids_blockwise
from skmltransform.columnar.column import MISSING_ID, Array, Column, Kind, Values
from skmltransform.columnar.numbers import as_numbers
from skmltransform.columnar.text import factorize, normalize_nfc, normalize_nfc_array
from skmltransform.ops.base import Op, Rows
from skmltransform.ops.codegen import FallbackRequired, FunctionBuilder
from skmltransform.ops.onnx_builder import NoOnnxFormError, OnnxGraphBuilder, Tensor
from skmltransform.ops.onnx_text import OnnxText
from skmltransform.schema.spec import Spec


class Encoder(Op):
    """Maps tokens to ids, encoding each distinct token once."""

    by_value = True
    produces, cell_type = Kind.ID, int
    missing_id = MISSING_ID
    id_space: Hashable  # equal for two encoders that map each token to the same id

    def encode_distinct(self, tokens: Values) -> Array:
        raise NotImplementedError

    def array(self, column: Column) -> Column:
        codes, distinct = factorize(column.values)
        if len(codes) < len(distinct) // 4:  # a few rows of a large categorical
            codes, distinct = factorize(column.values.dictionary_decode())
        table = np.append(self.encode_distinct(distinct), self.missing_id)

        def write_ids(block: slice, ids: Array) -> None:
            table.take(codes[block].astype(np.intp), out=ids, mode="clip")

        return column.with_values(compute_ids_blockwise(write_ids, len(codes)), Kind.ID)

    def encode_cells(self, cells: list[Any], read: Callable[[Any], Any]) -> Sequence[int]:
        """Return the ids of raw Python values. `read` converts a raw value to a token."""
        return list(map(self.cell, map(read, cells)))


class Hash(Encoder):
    """Beam's hash of a token into buckets: FarmHash Fingerprint64, or SipHash-2-4 with a key."""

    def __init__(self, n_buckets: int, key: Sequence[int] | None = None) -> None:
        self._bucket_count = int(n_buckets)
        self.id_space = self._bucket_count, None if key is None else tuple(key)
        self._digest: Callable[[str], int] = (
            Fingerprint64 if key is None else partial(siphash, struct.pack("<QQ", *key))
        )

    def encode_distinct(self, tokens: Values) -> Array:
        digests = np.fromiter(map(self._digest, tokens.to_pylist()), np.uint64, len(tokens))
        return (digests % np.uint64(self._bucket_count)).astype(np.int64)

    def cell(self, token: str | None) -> int:
        if token is None:
            return MISSING_ID
        token.encode()  # raises on a lone surrogate, on which the hash library would crash
        return self._digest(token) % self._bucket_count


@dataclass(eq=False)
class Lookup(Encoder):
    """Maps a token to its index in the vocabulary `tokens`, plus `first_id`."""

    tokens: Values
    missing_id: int = MISSING_ID  # also for unknown tokens, unless there are buckets
    buckets: Hash | None = None
    is_strict: bool = False  # an unknown token raises an error
    skips_nfc: bool = False
    first_id: int = 0  # if above 0, unknown tokens get `first_id - 1`
    _table: dict[Any, int] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.id_space = id(self.tokens)

    def specialize(self, source: Spec) -> Lookup:
        return replace(self, skips_nfc=True) if source.skips_nfc else self

    @property
    def _unknown_id(self) -> int:
        return self.first_id - 1 if self.first_id else self.missing_id

    @property
    def _first_bucket_id(self) -> int:
        return self.first_id + len(self.tokens)

    @property
    def table(self) -> dict[Any, int]:
        # Built on first use, to keep loading fast. Racing threads build equal tables, and
        # there is no lock for a fork to inherit.
        if self._table is None:
            self._table = dict(zip(self.tokens.to_pylist(), itertools.count(self.first_id)))
        return self._table

    def find_indices(self, tokens: Values) -> Array:
        """Return each token's index in the vocabulary, or -1."""
        tokens = tokens if self.skips_nfc else normalize_nfc_array(tokens)
        # `index_in` hashes the whole vocabulary on each call, so a dict is faster for few tokens.
        if len(tokens) * 8 < len(self.tokens):
            ids = map(self.table.get, tokens.to_pylist(), itertools.repeat(self.first_id - 1))
            return np.fromiter(ids, np.int64, len(tokens)) - self.first_id
        indices = pc.index_in(tokens, value_set=self.tokens)
        return np.array(indices.fill_null(MISSING_ID) if indices.null_count else indices, np.int64)

    def mask_unseen(self, column: Column) -> Array:
        """Return a mask of the values that are neither known nor missing."""
        codes, distinct = factorize(column.values)
        return np.append(self.find_indices(distinct) == MISSING_ID, False)[codes]

    def encode_distinct(self, tokens: Values) -> Array:
        ids = self.find_indices(tokens)
        unknown_indices = (ids == MISSING_ID).nonzero()[0]
        ids += self.first_id
        if len(unknown_indices) and self.buckets:
            ids[unknown_indices] = self._first_bucket_id + self.buckets.encode_distinct(
                tokens.take(unknown_indices)
            )
        else:
            ids[unknown_indices] = self._unknown_id
        return ids

    def array(self, column: Column) -> Column:
        if self.is_strict and (is_unseen := self.mask_unseen(column)).any():
            raise column.build_error(
                int(is_unseen.argmax()),
                "{step} has on_unknown='error', but column {column} holds a token outside the "
                "vocabulary",
                "Fit on data that contains the token, or use on_unknown='default'.",
            )
        return super().array(column)

    def cell(self, token: str | None) -> int:
        if token is None:
            return self.missing_id
        normalized = (
            token if self.skips_nfc or token.isascii() else normalize_nfc(token.encode().decode())
        )
        if (token_id := self.table.get(normalized)) is not None:
            return token_id
        if self.is_strict:
            raise FallbackRequired
        return (
            self._first_bucket_id + self.buckets.cell(token) if self.buckets else self._unknown_id
        )

    def inline(
        self, code: FunctionBuilder, x: str, read: Callable[[Any], Any] | None = None
    ) -> str:
        """With `read`, `x` is a raw value, which is converted only if it is not in `table`."""
        index, lookup = code.new_variable(), code.call(self.table.get, x)
        fallback = code.call(self.cell, code.call(read, x) if read else x)
        return f"{index} if ({index} := {lookup}) is not None else {fallback}"

    def encode_cells(self, cells: list[Any], read: Callable[[Any], Any]) -> Sequence[int]:
        try:
            return itemgetter(*cells)(self._table or self.table)
        except KeyError:
            pairs = zip(map(self.table.get, cells), cells, strict=True)
            return [self.cell(read(x)) if token_id is None else token_id for token_id, x in pairs]

    def onnx(self, builder: OnnxGraphBuilder, text: OnnxText) -> Tensor:
        indices = text.find_indices(self.tokens.to_pylist(), self.skips_nfc)
        ids = (indices < 0).where(self._unknown_id, indices + self.first_id)
        return text.is_missing().where(self.missing_id, ids)

    def check_onnx_form(self) -> None:
        if self.buckets:
            raise NoOnnxFormError("it hashes unknown tokens")
        if self.is_strict:
            raise NoOnnxFormError("an ONNX graph cannot raise an error for unknown tokens")

    def invert(self, column: Column, *others: Column) -> Column:
        ids = np.rint(as_numbers(column).values.astype(np.float64)) - self.first_id
        is_known = (ids >= 0) & (ids < len(self.tokens))
        indices = pa.array(np.where(is_known, ids, 0).astype(np.int64), mask=~is_known)
        return column.with_values(self.tokens.take(indices), Kind.TEXT)

    def format_label(self) -> str:
        return f"Lookup({len(self.tokens):,} tokens)"


@dataclass(frozen=True)
class RawLookup(Op):
    """A `Lookup` of an unconverted value, which `reader` converts only if it is not a token."""

    lookup: Lookup
    reader: Op
    by_value = True
    cell_type = int

    def cell(self, value: Any) -> int:
        return self.lookup.cell(self.reader.cell(value))

    def inline(self, code: FunctionBuilder, x: str) -> str:
        return self.lookup.inline(code, x, self.reader.cell)


def create_unseen_metric(tokens: Values, spec: Spec) -> Op:
    """Return an op that outputs 1 for a value not in `tokens`, NaN if missing, and otherwise 0."""

    def compute(column: Column) -> Column:
        is_unseen = Lookup(tokens).specialize(spec).mask_unseen(column)
        return column.with_values(np.where(column.missing_values(), np.nan, is_unseen), Kind.NUMBER)

    return Rows(compute)
