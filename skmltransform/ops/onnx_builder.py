"""Builds ONNX graphs. The first axis of every non-constant tensor is the row."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmltransform.errors import import_optional

type Shape = Sequence[int | str | None]

OPSETS = {"": 21, "ai.onnx.ml": 4}
IR_VERSION = 10
_ARITHMETIC_OPS = {"Add", "Sub", "Mul", "Div"}
_PREDICATE_OPS = {"Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual"}


class NoOnnxFormError(Exception):
    """An op has no exact ONNX equivalent for these inputs."""


def wrap_operator(name: str) -> Callable[..., Tensor]:
    return lambda *operands: operands[0].builder.apply(name, *operands)


@dataclass(frozen=True, eq=False)
class Tensor:
    builder: OnnxGraphBuilder
    name: str
    dtype: np.dtype[Any]

    __add__, __sub__, __mul__, __neg__ = map(wrap_operator, ("Add", "Sub", "Mul", "Neg"))
    __lt__, __le__, __gt__ = map(wrap_operator, ("Less", "LessOrEqual", "Greater"))
    __ge__, __and__, __or__, __invert__ = map(wrap_operator, ("GreaterOrEqual", "And", "Or", "Not"))
    __truediv__ = __floordiv__ = wrap_operator("Div")  # `//` requires non-negative integers
    __mod__ = wrap_operator("Mod")
    equals, is_nan, is_infinite = map(wrap_operator, ("Equal", "IsNaN", "IsInf"))

    def cast(self, dtype: Any) -> Tensor:
        if self.dtype == dtype:
            return self
        return self.builder.apply("Cast", self, dtype=dtype, to=self.builder.get_type_code(dtype))

    def where(self, if_true: Any, if_false: Any) -> Tensor:
        dtype = (if_true if isinstance(if_true, Tensor) else if_false).dtype
        branches = (self.builder.tensor(branch, dtype) for branch in (if_true, if_false))
        return self.builder.apply("Where", self, *branches, dtype=dtype)

    def clip(self, low: Any, high: Any) -> Tensor:
        """Clip to [low, high] and preserve NaN, which ONNX's Clip does not guarantee."""
        return (self <= low).where(low, (self >= high).where(high, self))

    def index(self, table: Any) -> Tensor:
        """Return `table[self]`. As in Python, a negative index counts from the end."""
        table = self.builder.tensor(table)
        return self.builder.apply("Gather", table, self)

    def as_column(self) -> Tensor:
        return self.builder.apply("Unsqueeze", self, self.builder.tensor([1]))

    def translate(self, mapping: Mapping[Any, int], default: int) -> Tensor:
        """Return `mapping.get(x, default)` for each value."""
        if not mapping:  # LabelEncoder rejects an empty mapping
            return self.translate({"" if self.dtype == object else 0: default}, default)
        from_array = self.builder.onnx.numpy_helper.from_array
        return self.builder.apply(
            "LabelEncoder",
            self,
            dtype=np.int64,
            domain="ai.onnx.ml",
            keys_tensor=from_array(np.array(list(mapping), self.dtype)),
            values_tensor=from_array(np.array(list(mapping.values()), np.int64)),
            default_tensor=from_array(np.array([default], np.int64)),
        )

    def is_missing(self) -> Tensor:
        return self < 0 if self.dtype == np.int64 else self.is_nan()


def reduce_or(conditions: Sequence[Tensor]) -> Tensor:
    return functools.reduce(lambda a, b: a | b, conditions)


class OnnxGraphBuilder:
    def __init__(self, reserved_names: Sequence[str]) -> None:
        self.onnx = import_optional("onnx", "onnx", "to_onnx")
        self._inputs: dict[str, Any] = {}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._near_identities: set[str] = set()  # constants that float32 rounds to 0 or 1
        self._prefix = "t"
        while any(name.startswith(self._prefix) for name in reserved_names):
            self._prefix = "_" + self._prefix

    def get_type_code(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def get_dtype(self, value_info: Any) -> np.dtype[Any]:
        return self.onnx.helper.tensor_dtype_to_np_dtype(value_info.type.tensor_type.elem_type)

    def add_input(self, name: str, dtype: Any, shape: Shape = ("N",)) -> Tensor:
        self._inputs[name] = self._build_value_info(name, dtype, shape)
        return Tensor(self, name, np.dtype(dtype))

    def tensor(self, value: Any, dtype: Any = None) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array, name = np.asarray(value, dtype), f"{self._prefix}c{len(self._constants)}"
        self._constants.append(self.onnx.numpy_helper.from_array(array, name))
        if array.size == 1 and array.dtype == np.float64:
            number = array.item()
            if 0 < abs(number) < 1e-37 or 0 < abs(number - 1) < 1e-6:
                self._near_identities.add(name)
        return Tensor(self, name, array.dtype)

    def apply(
        self, op: str, first: Tensor, *others: Any, dtype: Any = None, **attributes: Any
    ) -> Tensor:
        """Add an ONNX operator. Operands that are not tensors get the dtype of `first`."""
        operands = [self.tensor(x, first.dtype) for x in (first, *others)]
        if op in _ARITHMETIC_OPS:
            operands = [self._protect_constant(*operands), self._protect_constant(*operands[::-1])]
        names = [operand.name for operand in operands]
        name = f"{self._prefix}{len(self._nodes)}"
        self._nodes.append(self.onnx.helper.make_node(op, names, [name], name, **attributes))
        return Tensor(
            self, name, np.dtype(dtype or (bool if op in _PREDICATE_OPS else first.dtype))
        )

    def _protect_constant(self, operand: Tensor, other: Tensor) -> Tensor:
        """Broadcast a near-identity constant, or ONNX Runtime removes `x / 1.00000001`."""
        if operand.name not in self._near_identities:
            return operand
        return self.apply("Expand", operand, self.apply("Shape", other, dtype=np.int64))

    def embed_model(self, model: Any, *inputs: Tensor) -> Tensor:
        """Add the nodes of an `onnx.ModelProto`, applied to `inputs`; return its last output."""
        prefix = f"{self._prefix}{len(self._nodes)}/"
        graph = self.onnx.compose.add_prefix_graph(model.graph, prefix)
        for tensor, info in zip(inputs, graph.input, strict=True):
            self._add_alias(tensor.cast(self.get_dtype(info)), info.name)
        self._nodes += graph.node
        self._constants += graph.initializer
        return Tensor(self, graph.output[-1].name, self.get_dtype(graph.output[-1]))

    def build_matrix_model(self, matrix: Tensor, name: str, width: int) -> Any:
        return self.build_model("MLTransform", {name: (matrix, ["N", width])})

    def build_model(self, graph_name: str, outputs: Mapping[str, tuple[Tensor, Shape]]) -> Any:
        """Return the `onnx.ModelProto`. `outputs` maps each output name to its tensor and shape."""
        helper, output_infos = self.onnx.helper, []
        for name, (tensor, shape) in outputs.items():
            self._add_alias(tensor, name)
            output_infos.append(self._build_value_info(name, tensor.dtype, shape))
        graph = helper.make_graph(
            self._nodes, graph_name, list(self._inputs.values()), output_infos, self._constants
        )
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="skmltransform"
        )

    def _add_alias(self, tensor: Tensor, name: str) -> None:
        self._nodes.append(self.onnx.helper.make_node("Identity", [tensor.name], [name]))

    def _build_value_info(self, name: str, dtype: Any, shape: Shape) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.get_type_code(dtype), shape)
