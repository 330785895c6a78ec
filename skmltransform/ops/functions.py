"""The functions that a formula may use. Each gives NaN for NaN, and never raises."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from skmltransform.ops.expression import Function
from skmltransform.ops.onnx_builder import Tensor, wrap_operator


def _wrap_ufunc(
    ufunc: Any, is_in_domain: Callable[..., bool], onnx: Callable[..., Tensor]
) -> Function:
    """Use `ufunc` for scalars too, as `math` may differ from it in the last bit."""
    silent_ufunc: Any = np.errstate(all="ignore")(lambda *x: ufunc(*x))
    return Function(
        ufunc.__name__,
        ufunc,
        lambda *x: float(ufunc(*x) if is_in_domain(*x) else silent_ufunc(*x)),
        onnx,
    )


def _propagate_nan(a: Tensor, b: Tensor, result: Tensor) -> Tensor:
    return (a.is_nan() | b.is_nan()).where(np.nan, result)


def _divmod(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """ONNX's remainder of floats has the sign of `a`, and NumPy's that of `b`."""
    fmod_result = a.builder.apply("Mod", a, b, fmod=1)
    quotient = wrap_operator("Round")((a - fmod_result) / b)
    signs_differ = ((fmod_result < 0) & (b > 0)) | ((fmod_result > 0) & (b < 0))
    floored = signs_differ.where(quotient - 1, quotient)
    return b.equals(0).where(a / b, floored), signs_differ.where(fmod_result + b, fmod_result)


def _log1p(x: Tensor) -> Tensor:
    """ONNX has no Log1p. The ratio corrects the rounding error of ``x + 1``."""
    x_plus_one = x + 1
    return (x_plus_one.equals(1) | (x > 1e300)).where(
        (x > 1).where(wrap_operator("Log")(x), x),
        wrap_operator("Log")(x_plus_one) * (x / (x_plus_one - 1)),
    )


def _wrap_predicate(name: str, predicate: Callable[[Any, Any], Any], onnx: Any = None) -> Function:
    """Wrap a predicate of arrays or floats in a function that returns 1, 0 or NaN."""
    return Function(
        name,
        lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, predicate(a, b)),
        lambda a, b: float(predicate(a, b)) if a == a and b == b else math.nan,
        lambda a, b: _propagate_nan(a, b, (onnx or predicate)(a, b).cast(np.float64)),
    )


def _mask_infinite(x: Any) -> Any:
    return x * 0.0 + x  # infinity becomes NaN


# NumPy uses these for a scalar exponent only, and their last bit may differ from that of `pow`.
_POWER_SPECIAL_CASES: dict[float, Any] = {
    2: np.square,
    0.5: np.sqrt,
    -1: np.reciprocal,
    1: np.positive,
}


@np.errstate(all="ignore")
def _power(base: Any, exponent: Any) -> Any:
    if np.ndim(exponent):
        result = np.power(base, exponent)
        for value, special_case in _POWER_SPECIAL_CASES.items():
            special_case(base, out=result, where=exponent == value)
    else:
        special_case = _POWER_SPECIAL_CASES.get(float(exponent))
        result = special_case(base) if special_case else np.power(base, exponent)
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, result)


_divide = _wrap_ufunc(np.divide, lambda a, b: False, operator.truediv)
true_divide = Function(
    "divide", np.divide, lambda a, b: a / b if b else _divide.cell(a, b), operator.truediv
)
floor_divide = _wrap_ufunc(np.floor_divide, lambda a, b: False, lambda a, b: _divmod(a, b)[0])
remainder = _wrap_ufunc(np.remainder, lambda a, b: False, lambda a, b: _divmod(a, b)[1])
power = Function(
    "power",
    _power,
    lambda a, b: float(_power(a, b)),
    lambda a, b: _propagate_nan(a, b, wrap_operator("Pow")(a, b)),
)
negative = Function("negative", np.negative, operator.neg, operator.neg, "(-{0})")
mask_infinite = Function("finite", _mask_infinite, _mask_infinite, _mask_infinite)
where = Function(
    "where",
    lambda condition, a, b: np.where(np.isnan(condition), np.nan, np.where(condition != 0, a, b)),
    lambda condition, a, b: (a if condition else b) if condition == condition else math.nan,
    lambda condition, a, b: condition.is_nan().where(np.nan, condition.equals(0).where(b, a)),
)
is_nan = Function(
    "is_nan",
    lambda x: np.isnan(x).astype(np.float64),
    lambda x: float(x != x),
    lambda x: x.is_nan().cast(np.float64),
)
logical_and = _wrap_predicate(
    "and", lambda a, b: (a != 0) & (b != 0), lambda a, b: ~(a.equals(0) | b.equals(0))
)
logical_or = _wrap_predicate(
    "or", lambda a, b: (a != 0) | (b != 0), lambda a, b: ~(a.equals(0) & b.equals(0))
)
COMPARISONS = {
    "eq": _wrap_predicate("eq", operator.eq, Tensor.equals),
    "ne": _wrap_predicate("ne", operator.ne, lambda a, b: ~a.equals(b)),
    **{name: _wrap_predicate(name, getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
}
minimum = Function(
    "minimum",
    lambda a, b: np.where((a <= b) | np.isnan(a), a, b),
    lambda a, b: a if a <= b or a != a else b,
    lambda a, b: ((a <= b) | a.is_nan()).where(a, b),
)
maximum = Function(
    "maximum",
    lambda a, b: np.where((a >= b) | np.isnan(a), a, b),
    lambda a, b: a if a >= b or a != a else b,
    lambda a, b: ((a >= b) | a.is_nan()).where(a, b),
)
UNARY_FUNCTIONS = {
    "log": _wrap_ufunc(np.log, lambda x: x > 0, wrap_operator("Log")),
    "log1p": _wrap_ufunc(np.log1p, lambda x: x > -1, _log1p),
    "exp": _wrap_ufunc(np.exp, lambda x: -700 < x < 700, wrap_operator("Exp")),
    "sqrt": Function(
        "sqrt", np.sqrt, lambda x: math.sqrt(x) if x >= 0 else math.nan, wrap_operator("Sqrt")
    ),
    "abs": Function("abs", np.abs, abs, wrap_operator("Abs")),
    "floor": _wrap_ufunc(np.floor, math.isfinite, wrap_operator("Floor")),
    "ceil": _wrap_ufunc(np.ceil, math.isfinite, wrap_operator("Ceil")),
    "round": _wrap_ufunc(np.rint, math.isfinite, wrap_operator("Round")),
    "sin": _wrap_ufunc(np.sin, math.isfinite, wrap_operator("Sin")),
    "cos": _wrap_ufunc(np.cos, math.isfinite, wrap_operator("Cos")),
}
