"""Finds the values whose last bits differ in ONNX, and the steps that would magnify that."""

from collections.abc import Sequence

from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.buckets import SearchSorted
from skmltransform.ops.expression import Argument, Call, Expression
from skmltransform.ops.functions import COMPARISONS
from skmltransform.ops.onnx_builder import NoOnnxFormError
from skmltransform.ops.readers import Text

_INEXACT_FUNCTIONS = {"log", "log1p", "exp", "sin", "cos", "power"}
_INTEGER_FUNCTIONS = {"floor", "ceil", "rint", "floor_divide", "and", "or", "is_nan", *COMPARISONS}


class ExactnessChecker:
    """Tracks which nodes are inexact. Call `check_node` in topological order."""

    def __init__(self, graph: Graph) -> None:
        self._learning_steps = {scope.step for scope in graph.scopes if scope.learned}
        self._inexact_nodes: set[Node] = set()

    def check_node(self, node: Node) -> None:
        """Refuse to match an inexact value with tokens or boundaries that are training values."""
        op, are_inexact = node.op, [x in self._inexact_nodes for x in node.inputs]
        has_buckets = isinstance(op, SearchSorted)
        if any(are_inexact) and (
            isinstance(op, Text) or (has_buckets and node.step in self._learning_steps)
        ):
            raise NoOnnxFormError(
                "log, exp, sin, cos and ** differ in their last bits, which can change an id; "
                "round the result first"
            )
        if isinstance(op, Arithmetic) and op.expression:
            is_inexact = _is_inexact(op.expression, are_inexact + [False] * len(op.constants))
        else:
            is_inexact = any(are_inexact) and not has_buckets
        if is_inexact:
            self._inexact_nodes.add(node)


def _is_inexact(expression: Expression, are_inexact: Sequence[bool]) -> bool:
    if isinstance(expression, Argument):
        return are_inexact[expression.index]
    if not isinstance(expression, Call) or expression.function.name in _INTEGER_FUNCTIONS:
        return False
    if expression.function.name in _INEXACT_FUNCTIONS:  # `round` scales by a constant power
        return _has_argument(expression)
    return any(_is_inexact(arg, are_inexact) for arg in expression.args)


def _has_argument(expression: Expression) -> bool:
    if isinstance(expression, Call):
        return any(map(_has_argument, expression.args))
    return isinstance(expression, Argument)
