"""Casts a step's output to the dtype that is returned to users."""

import functools
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from skmltransform.columnar.column import MAX_EXACT_INTEGER, Column, Kind, Values
from skmltransform.columnar.numbers import as_exact_numbers, as_integers, as_numbers
from skmltransform.ops.arithmetic import Arithmetic, apply_formulas, clip_overflow
from skmltransform.ops.base import Op
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Tensor
from skmltransform.schema.spec import Spec

_IDENTITY = Arithmetic(lambda x: x)


@dataclass(frozen=True)
class OutputCast(Op):
    dtype: str | None
    is_exact: bool  # never round an integer, even if that requires another dtype
    is_cheap = True

    @functools.cached_property
    def preserves_floats(self) -> bool:  # type: ignore[override]
        return self.dtype in ("float32", "float64") and not self.is_exact

    @classmethod
    def from_spec(cls, spec: Spec) -> OutputCast:
        if spec.is_category:
            return CategoryCast(None, False, spec.labels)
        return _get_shared_cast(spec.dtype, spec.storage_type == "int64")

    def array(self, column: Column) -> Column:
        input_dtype = getattr(column.values, "dtype", None)
        if column.kind is Kind.ID:
            return (
                column
                if input_dtype == np.int64
                else column.with_values(column.values.astype("i8"))
            )
        is_object_array = (
            input_dtype == np.dtype(object) and column.kind is Kind.NUMBER and not self.dtype
        )
        if (self.is_exact and self.dtype) or is_object_array:
            return as_integers(as_exact_numbers(column), self.is_exact and self.dtype != "float64")
        if self.dtype is None or input_dtype == self.dtype:
            return column
        return apply_formulas([_IDENTITY], [as_numbers(column)], self.dtype)

    def cell(self, cell: Any) -> Any:
        if cell is None:
            return None
        values = cell if type(cell) is list else [cell]
        if self.dtype == "float32":
            packer = _get_float32_struct(len(values))
            values = list(packer.unpack(packer.pack(*values)))
        elif self.dtype == "int64":
            values = [int(x) if x % 1 == 0 and abs(x) < MAX_EXACT_INTEGER else x for x in values]
        return values if type(cell) is list else values[0]

    def onnx(self, builder: OnnxGraphBuilder, x: Tensor) -> Tensor:
        return clip_overflow(x, [x], np.float32) if self.dtype == "float32" else x


@dataclass(frozen=True, eq=False)
class CategoryCast(OutputCast):
    """Converts ids to categories. Lists become text, as no estimator accepts category lists."""

    labels: Values

    def array(self, column: Column) -> Column:
        codes = pa.array(column.values.astype(np.int32), mask=column.missing_values())
        values = pa.DictionaryArray.from_arrays(codes, self.labels, safe=False)
        return column.with_values(values, Kind.CATEGORY if column.offsets is None else Kind.TEXT)

    def cell(self, cell: Any) -> Any:
        if type(cell) is list:
            return list(map(self.cell, cell))
        return None if cell is None or cell < 0 else self.labels[cell].as_py()


_get_shared_cast = functools.cache(OutputCast)


@functools.lru_cache(1024)
def _get_float32_struct(size: int) -> struct.Struct:
    return struct.Struct(f"={size}f")
