"""Ops that map numbers to buckets."""

from bisect import bisect_right
from typing import Any

import numpy as np

from skmltransform.columnar import thresholds
from skmltransform.columnar.blocks import compute_ids_blockwise
from skmltransform.columnar.column import MISSING_ID, NARROW_FLOAT_DTYPES, Array, Column, Kind
from skmltransform.columnar.numbers import round_to_dtype
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.base import Op
from skmltransform.ops.expression import clip
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Tensor
from skmltransform.schema.spec import Spec


class SearchSorted(Op):
    """The number of sorted boundaries that are less than or equal to a value."""

    by_value = True

    def __init__(self, boundaries: Any) -> None:
        self.boundaries = np.array(boundaries, np.float64)
        self._boundary_list: list[float] = self.boundaries.tolist()

    def specialize(self, source: Spec) -> SearchSorted:
        if source.storage_type not in NARROW_FLOAT_DTYPES:
            return self
        # Round like the data, so that a float32 0.7 equals the boundary 0.7.
        return SearchSorted(round_to_dtype(self.boundaries, source.storage_type))

    def count(self, x: Array) -> Array:
        if len(self.boundaries) > thresholds.MAX_LINEAR_SEARCH_BOUNDARIES:
            return self.boundaries.searchsorted(x, side="right")
        counts = np.zeros(len(x), np.uint8)  # branchless, so faster than a binary search
        for boundary in self.boundaries:
            counts += (x >= boundary).view(np.uint8)
        return counts

    def array(self, column: Column) -> Column:
        def fill(block: slice, ids: Array) -> None:
            x = np.ascontiguousarray(column.values[block], np.float64)
            ids[:] = self.count(x)
            np.copyto(ids, MISSING_ID, where=np.isnan(x))

        return column.with_values(compute_ids_blockwise(fill, len(column.values)), Kind.ID)

    def cell(self, x: float) -> int:
        return bisect_right(self._boundary_list, x) if x == x else MISSING_ID

    def onnx(self, builder: OnnxGraphBuilder, x: Tensor) -> Tensor:
        is_at_or_above = (x.as_column() >= self.boundaries).cast(np.int64)
        count = builder.apply("ReduceSum", is_at_or_above, [1], keepdims=0)
        return x.is_nan().where(MISSING_ID, count)


class Interpolate(Arithmetic):
    """Maps sorted edges to equal steps from 0 to 1, interpolating linearly between them."""

    def __init__(self, edges: Array) -> None:
        self._buckets, self._n_steps = SearchSorted(edges), max(1, len(edges) - 1)
        self._low, self._high = float(edges[0]), float(edges[-1])
        # Start, width and step of each bucket. The outer two are infinitely wide, so constant.
        self._tables = (
            np.concatenate([edges[:1], edges]),
            np.concatenate([[np.inf], np.diff(edges), [np.inf]]),
            np.concatenate([[0.0], np.arange(len(edges) - 1), [self._n_steps]]),
        )
        super().__init__(self._interpolate)

    def _interpolate_in_bucket(self, clipped: Any, start: Any, width: Any, step: Any) -> Any:
        return (step + (clipped - start) / width) / self._n_steps

    def _interpolate(self, x: Any) -> Any:
        buckets = self._buckets
        bucket = buckets.cell(x) if isinstance(x, float) else buckets.count(x).astype(np.intp)
        return self._interpolate_in_bucket(
            clip(x, self._low, self._high), *(table[bucket] for table in self._tables)
        )

    def onnx(self, builder: OnnxGraphBuilder, *inputs: Tensor) -> Tensor:
        (x,) = inputs
        bucket = self._buckets.onnx(builder, x)
        return self._interpolate_in_bucket(
            x.clip(self._low, self._high), *map(bucket.index, self._tables)
        )
