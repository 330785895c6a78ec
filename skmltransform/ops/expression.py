"""Expression trees, so that one formula runs on arrays, on scalars and as generated code."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmltransform.ops.codegen import FunctionBuilder
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Tensor


@dataclass(frozen=True)
class Function:
    """A numeric function, implemented per backend. Calling it on expressions builds a `Call`."""

    name: str
    array: Callable[..., Any]
    cell: Callable[..., float]
    onnx: Callable[..., Tensor]
    template: str | None = None  # inline source that avoids the call to `cell`

    def __call__(self, *args: Any) -> Any:
        if any(isinstance(arg, Expression) for arg in args):
            return Call(self, args)
        return (self.cell if all(isinstance(arg, float) for arg in args) else self.array)(*args)


add = Function("add", np.add, operator.add, operator.add, "({0} + {1})")
subtract = Function("subtract", np.subtract, operator.sub, operator.sub, "({0} - {1})")
multiply = Function("multiply", np.multiply, operator.mul, operator.mul, "({0} * {1})")
divide = Function("divide", np.divide, operator.truediv, operator.truediv, "({0} / {1})")
clip = Function(  # with `np.clip`, the sign of a zero depends on the CPU
    "clip",
    lambda x, low, high: np.where(x <= low, low, np.where(x >= high, high, x)),
    lambda x, low, high: low if x <= low else high if x >= high else x,
    Tensor.clip,
)
fill = Function(
    "fill",
    lambda x, value: np.where(np.isnan(x), value, x),
    lambda x, value: x if x == x else value,
    lambda x, value: x.is_nan().where(value, x),
    "({0} if {0} == {0} else {1})",
)


class Expression:
    def __add__(self, other: Expression) -> Expression:
        return add(self, other)

    def __sub__(self, other: Expression) -> Expression:
        return subtract(self, other)

    def __mul__(self, other: Expression) -> Expression:
        return multiply(self, other)

    def __truediv__(self, other: Expression) -> Expression:
        return divide(self, other)

    def compute(self, args: Sequence[Any]) -> Any:
        """Evaluate on float64 arrays."""
        raise NotImplementedError

    def inline(self, code: FunctionBuilder, names: Sequence[str]) -> str:
        raise NotImplementedError

    def onnx(self, builder: OnnxGraphBuilder, args: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class Argument(Expression):
    index: int

    def compute(self, args: Sequence[Any]) -> Any:
        return args[self.index]

    def inline(self, code: FunctionBuilder, names: Sequence[str]) -> str:
        return names[self.index]

    def onnx(self, builder: OnnxGraphBuilder, args: Sequence[Tensor]) -> Tensor:
        return args[self.index]


@dataclass(frozen=True)
class Constant(Expression):
    value: float

    def compute(self, args: Sequence[Any]) -> Any:
        return np.float64(self.value)

    def inline(self, code: FunctionBuilder, names: Sequence[str]) -> str:
        return code.bind(self.value)

    def onnx(self, builder: OnnxGraphBuilder, args: Sequence[Tensor]) -> Tensor:
        return builder.tensor(self.value, np.float64)


@dataclass(frozen=True)
class Call(Expression):
    function: Function
    args: tuple[Expression, ...]

    def compute(self, args: Sequence[Any]) -> Any:
        values = [args[a.index] if type(a) is Argument else a.compute(args) for a in self.args]
        function = self.function.array
        # Nothing else reads the result of a nested call, so it can be overwritten.
        if (
            type(self.args[0]) is Call
            and type(values[0]) is np.ndarray
            and values[0].ndim
            and type(function) is np.ufunc
        ):
            return function(*values, out=values[0])
        return function(*values)

    def inline(self, code: FunctionBuilder, names: Sequence[str]) -> str:
        args, template = [arg.inline(code, names) for arg in self.args], self.function.template
        return template.format(*args) if template else code.call(self.function.cell, *args)

    def onnx(self, builder: OnnxGraphBuilder, args: Sequence[Tensor]) -> Tensor:
        return self.function.onnx(*(arg.onnx(builder, args) for arg in self.args))


def trace_formula(formula: Any) -> Any:
    """Trace `formula` into an expression tree, so that backends can rewrite it."""
    formula.expression = formula(*map(Argument, range(formula.__code__.co_argcount)))
    return formula


def as_formula(expression: Expression) -> Any:
    """Wrap `expression` in a function like those that `trace_formula` returns."""

    def formula(*args: Any) -> Any:
        return expression.compute(args)

    vars(formula)["expression"] = expression
    return formula
