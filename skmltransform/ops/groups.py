"""Values that were learned for each group of rows."""

from dataclasses import dataclass

from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.ops.base import Op
from skmltransform.ops.codegen import FunctionBuilder
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Tensor


@dataclass(frozen=True, eq=False)
class Gather(Op):
    """Indexes `numbers` by group id. The last entry is for id -1, an unknown or missing group."""

    numbers: Array
    by_value = is_cheap = True
    produces = Kind.NUMBER

    def array(self, group_ids: Column) -> Column:
        return group_ids.with_values(self.numbers.take(group_ids.values), Kind.NUMBER)

    def cell(self, group_id: int) -> float:
        return self.numbers.item(group_id)

    def inline(self, code: FunctionBuilder, group_id: str) -> str:
        return code.call(self.numbers.item, group_id)

    def onnx(self, builder: OnnxGraphBuilder, group_ids: Tensor) -> Tensor:
        return group_ids.index(self.numbers)
