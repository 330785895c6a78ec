"""Parses a formula into a syntax tree with Python's `ast` module. Nothing is evaluated."""

import ast
import functools
import re
import warnings
from typing import Any, NamedTuple

from skmltransform.errors import format_value, suggest_name

MAX_CHARACTERS, MAX_DEPTH = 2000, 50
# The minimum and maximum argument count of each function.
FUNCTION_ARITIES = {
    **dict.fromkeys(["log", "log1p", "exp", "sqrt", "abs", "floor", "ceil", "sin", "cos"], (1, 1)),
    **dict.fromkeys(["isnull", "len", "sum", "mean"], (1, 1)),
    **{"round": (1, 2), "min": (1, 99), "max": (1, 99), "clip": (3, 3)},
}
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.USub: "negative", ast.UAdd: "positive", ast.Not: "not"},
    **{ast.And: "and", ast.Or: "or", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le"},
    **{ast.Gt: "gt", ast.GtE: "ge", ast.In: "in", ast.NotIn: "not in"},
}
# Group 1 matches outside string literals only: "[]", a forbidden character or a line break.
_STRING_OR_SPECIAL_PATTERN = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(\[\]|[#\0\ud800-\udfff]|[\n\r\f])"""
)
_PATH_PATTERN = re.compile(
    r"[^\d\s.\[\](),'\"-][^\s\[\](),'\".]*(\.[^\s\[\](),'\".]+|\[(-?\d+)?\])*"
)


class Term(NamedTuple):
    """A syntax tree node: a "column", "number" or "text" leaf, an operator or a function."""

    name: str
    args: tuple[Any, ...]
    offset: int  # in characters, from the start of the formula

    def list_columns(self) -> list[Any]:
        if self.name == "column":
            return list(self.args)
        return [name for arg in self.args if isinstance(arg, Term) for name in arg.list_columns()]


class FormulaError(Exception):
    """An invalid formula. The arguments are a description and a character offset."""

    def to_value_error(self, name: str, text: str) -> ValueError:
        problem, offset = self.args
        start = max(0, offset - 40)
        excerpt = re.sub(r"[\s\0\ud800-\udfff]", " ", text[start : offset + 40])
        return ValueError(
            f"The formula of Derive for {name!r} {problem}, at character {offset + 1}:\n"
            f"  {excerpt}\n  {' ' * (offset - start)}^"
        )


@functools.lru_cache(256)
def parse_formula(text: str) -> Term:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"is longer than {MAX_CHARACTERS:,} characters", MAX_CHARACTERS)

    def replace_special(match: re.Match[str]) -> str:  # keeps the length, and so the offsets
        if match[1] and match[1] != "[]" and not match[1].isspace():
            raise FormulaError(f"contains the unsupported character {match[1]!r}", match.start())
        return "()" if match[1] == "[]" else " " if match[1] else match[0]

    source = _STRING_OR_SPECIAL_PATTERN.sub(replace_special, text)
    indent = len(source) - len(source.lstrip())
    try:
        with warnings.catch_warnings(action="error"):
            tree = ast.parse(source[indent:], mode="eval").body
    except SyntaxError as error:
        offset = min(indent + max(0, (error.offset or len(text) + 1) - 1), len(text))
        raise FormulaError(
            'has invalid syntax (write a name that is not an identifier as col("unit price"))',
            offset,
        ) from None
    except RecursionError, MemoryError, ValueError:
        raise FormulaError(
            f"has invalid syntax, or over {MAX_DEPTH} levels of nesting", 0
        ) from None
    term = _TermBuilder(text[indent:], indent).build_term(tree, 0)
    if not term.list_columns():
        raise FormulaError("reads no column", 0)
    return term


class _TermBuilder:
    def __init__(self, text: str, indent: int) -> None:
        self._bytes, self._indent = text.encode(), indent  # the parser counts bytes

    def _get_offset(self, node: Any) -> int:
        return self._indent + len(self._bytes[: node.col_offset].decode(errors="ignore"))

    def _get_source(self, node: Any) -> str:
        return self._bytes[node.col_offset : node.end_col_offset].decode(errors="ignore")

    def build_term(self, node: Any, depth: int) -> Term:
        offset = self._get_offset(node)
        if depth > MAX_DEPTH:
            raise FormulaError(f"has over {MAX_DEPTH} levels of nesting", offset)

        def build_call(name: str, *args: Any) -> Term:
            return Term(name, tuple(self.build_term(arg, depth + 1) for arg in args), offset)

        operator = _OPERATORS.get(type(getattr(node, "op", None)))
        match node:
            case ast.Constant(value=str() as value):
                return Term("text", (value,), offset)
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
                return Term("number", (value,), offset)
            case ast.BinOp() if operator:
                return build_call(operator, node.left, node.right)
            case ast.UnaryOp() if operator:
                return build_call(operator, node.operand)
            case ast.BoolOp() if operator:
                return build_call(operator, *node.values)
            case ast.IfExp():
                return build_call("if", node.test, node.body, node.orelse)
            case ast.Compare() if all(type(op) in _OPERATORS for op in node.ops):
                comparisons = []
                for left, op, right in zip(
                    [node.left, *node.comparators], node.ops, node.comparators, strict=False
                ):
                    elements = right.elts if isinstance(right, ast.Tuple | ast.List) else []
                    operands = elements if isinstance(op, ast.In | ast.NotIn) else [right]
                    if not operands:
                        raise FormulaError(
                            "needs constants in parentheses after 'in'", self._get_offset(right)
                        )
                    comparisons.append(build_call(_OPERATORS[type(op)], left, *operands))
                return (
                    Term("and", tuple(comparisons), offset) if len(node.ops) > 1 else comparisons[0]
                )
            case ast.Call(
                func=ast.Name(id="col"),
                args=[ast.Constant(value=str() | int() as name)],
                keywords=[],
            ):
                return Term("column", (name,), offset)
            case ast.Call(func=ast.Name(id=name), keywords=[]) if (
                not self._get_source(node).endswith("[]")  # a list path, which was parsed as a call
            ):
                if name not in FUNCTION_ARITIES:
                    hint = suggest_name(name, FUNCTION_ARITIES).replace("columns", "functions")
                    raise FormulaError(
                        f"calls the unknown function {format_value(name)} ({hint})", offset
                    )
                if not FUNCTION_ARITIES[name][0] <= len(node.args) <= FUNCTION_ARITIES[name][1]:
                    raise FormulaError(f"calls {name} with the wrong number of arguments", offset)
                return build_call(name, *node.args)
        path = re.sub(r"\s", "", self._get_source(node))
        may_be_path = isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
        if may_be_path and _PATH_PATTERN.fullmatch(path):
            return Term("column", (path,), offset)
        syntax = type(getattr(node, "op", node)).__name__
        raise FormulaError(f"contains unsupported syntax: {syntax}", offset)
