"""Comparisons of text and of large integers, and text lengths. A missing value gives NaN."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from skmltransform.columnar.column import Column, Kind
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.columnar.text import factorize, normalize_nfc, normalize_nfc_array
from skmltransform.ops.base import Op, broadcast_columns
from skmltransform.ops.onnx_builder import NoOnnxFormError, OnnxGraphBuilder, Tensor
from skmltransform.ops.onnx_text import OnnxText, StringTensor


@dataclass(frozen=True)
class IsIn(Op):
    tokens: frozenset[str]  # NFC-normalized
    by_value = True

    def array(self, column: Column) -> Column:
        codes, distinct = factorize(column.values)
        is_member = np.array([*map(self.cell, distinct.to_pylist()), math.nan])
        return column.with_values(is_member[codes], Kind.NUMBER)

    def cell(self, text: str | None) -> float:
        return math.nan if text is None else float(normalize_nfc(text) in self.tokens)

    def onnx(self, builder: OnnxGraphBuilder, text: OnnxText) -> Tensor:
        is_member = text.find_indices(sorted(self.tokens)) >= 0
        return text.is_missing().where(np.nan, is_member.cast(np.float64))


class TextEquals(Op):
    by_value = True

    def array(self, *columns: Column) -> Column:
        columns = tuple(broadcast_columns(columns))
        is_equal = pc.equal(
            *(normalize_nfc_array(dictionary_decode(column.values)) for column in columns)
        )
        return columns[0].with_values(is_equal.cast("float64").to_numpy(False), Kind.NUMBER)

    def cell(self, left: str | None, right: str | None) -> float:
        return (
            math.nan
            if left is None or right is None
            else float(normalize_nfc(left) == normalize_nfc(right))
        )

    def onnx(self, builder: OnnxGraphBuilder, left: OnnxText, right: OnnxText) -> Tensor:
        if not (isinstance(left, StringTensor) and isinstance(right, StringTensor)):
            raise NoOnnxFormError("it compares text computed by a step")
        is_equal = left.tensor.equals(right.tensor).cast(np.float64)
        return (left.is_missing() | right.is_missing()).where(np.nan, is_equal)


class CountCharacters(Op):
    by_value = True

    def array(self, column: Column) -> Column:
        lengths = pc.utf8_length(normalize_nfc_array(dictionary_decode(column.values)))
        return column.with_values(lengths.cast("float64").to_numpy(False), Kind.NUMBER)

    def cell(self, text: str | None) -> float:
        return math.nan if text is None else float(len(normalize_nfc(text)))


@dataclass(frozen=True)
class CompareExactly(Op):
    """The sign of the difference of two inputs, or of one and `constant`, without rounding."""

    constant: int | None = None

    by_value = True

    def array(self, *columns: Column) -> Column:
        columns = tuple(broadcast_columns(columns))
        left, right = columns[0].values, columns[-1].values
        if self.constant is not None:
            right = np.array(self.constant, object)  # Python's comparison is exact
        with np.errstate(invalid="ignore"):
            signs = (left > right).astype(np.float64) - (left < right)
        signs[columns[0].missing_values() | columns[-1].missing_values()] = np.nan
        return columns[0].with_values(signs, Kind.NUMBER)

    def cell(self, left: float, right: Any = None) -> float:
        right = self.constant if right is None else right
        return (
            float((left > right) - (left < right)) if left == left and right == right else math.nan
        )

    def onnx(self, builder: OnnxGraphBuilder, left: Tensor, right: Tensor) -> Tensor:
        signs = (left > right).cast(np.float64) - (left < right).cast(np.float64)
        return (left.is_nan() | right.is_nan()).where(np.nan, signs)

    def check_onnx_form(self) -> None:
        if self.constant is not None:
            raise NoOnnxFormError(f"a double cannot hold {self.constant}")
