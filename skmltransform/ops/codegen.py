"""Code generation for the function that transforms one record.

Every name, token and constant is bound to a variable. The source contains only literals from
this package, so nothing from data or from an artifact can become code.
"""

import itertools
import struct
from collections.abc import Callable, Collection, Hashable
from typing import Any


class FallbackRequired(Exception):
    """A fast path cannot handle the input. The batch backend computes the result or the error."""


# The exceptions that `Op.cell` can raise for a value of the wrong type or magnitude.
CELL_ERRORS = (KeyError, TypeError, ArithmeticError, UnicodeError, struct.error)


def require_fallback() -> None:
    raise FallbackRequired


class FunctionBuilder:
    """Builds a function of a `record`, which may lack the `optional` keys.

    If `packed`, the function returns a row's raw buffers, for a caller that concatenates rows.
    """

    def __init__(self, optional: Collection[Hashable] = ()) -> None:
        self.lines: list[str] = []
        self._optional = optional
        self._bindings: dict[str, Any] = {}
        self._variable_ids = itertools.count()

    def bind(self, value: Any) -> str:
        """Return the name of a variable bound to `value`."""
        name = f"c{len(self._bindings)}"
        self._bindings[name] = value
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.bind(function)}({', '.join(arguments)})"

    def new_variable(self) -> str:
        return f"v{next(self._variable_ids)}"

    def assign(self, expression: str) -> str:
        """Emit an assignment of `expression`, and return the name of the variable."""
        if expression.isidentifier():
            return expression
        name = self.new_variable()
        self.lines.append(f"{name} = {expression}")
        return name

    def field(self, name: Hashable) -> str:
        """Return the expression for a field. An absent one sets `complete` to None."""
        key = self.bind(name)
        if name not in self._optional:
            return f"record[{key}]"
        return f"record[{key}] if {key} in record else {self.absent(name)}"

    def absent(self, name: Hashable) -> str:
        """Return the expression for a field that the record lacks."""
        return "(complete := None)" if name in self._optional else self.call(require_fallback)

    def build(self) -> tuple[Callable[..., Any], str]:
        """Return the function and its source."""
        body = "".join(f"        {line}\n" for line in self.lines)
        source = (
            f"def apply(record, packed=False):\n    complete = True\n    try:\n{body}"
            f"    except {self.bind(CELL_ERRORS)} as error:\n"
            f"        raise {self.bind(FallbackRequired)} from error\n"
        )
        scope = dict(self._bindings)
        exec(compile(source, "<record backend>", "exec"), scope)
        return scope["apply"], source
