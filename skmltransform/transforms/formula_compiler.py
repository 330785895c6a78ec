"""Compiles a parsed formula to graph nodes."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.columnar import times
from skmltransform.columnar.column import NARROW_FLOAT_DTYPES, Kind
from skmltransform.columnar.numbers import is_large_integer, round_to_dtype
from skmltransform.columnar.text import normalize_nfc, to_token
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.node import Node
from skmltransform.ops import expression, functions
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.base import Identity, Op
from skmltransform.ops.comparison import CompareExactly, CountCharacters, IsIn, TextEquals
from skmltransform.ops.expression import Argument, Call, Constant, Expression
from skmltransform.ops.fill import IsMissing
from skmltransform.ops.functions import COMPARISONS, UNARY_FUNCTIONS
from skmltransform.ops.lists import Length, Reduce
from skmltransform.ops.lookup import Encoder
from skmltransform.ops.readers import ExactNumbers, Text, get_reader
from skmltransform.transforms.formula import FormulaError, Term

_REDUCIBLE_FUNCTIONS = {
    **{"+": expression.add, "-": expression.subtract, "*": expression.multiply},
    **{"/": functions.true_divide, "//": functions.floor_divide, "%": functions.remainder},
    **{"**": functions.power, "and": functions.logical_and, "or": functions.logical_or},
    **{"min": functions.minimum, "max": functions.maximum},
}
_EQUALITY_OPERATORS = ("eq", "ne", "in", "not in")
_ZERO = Constant(0.0)


@dataclass(frozen=True)
class _NodeValue(Expression):
    """A node's value, in an expression that is still being built."""

    node: Node


def create_op(tree: Expression) -> tuple[Op, list[Node]]:
    """Return one op for an expression, and the nodes that are its arguments."""
    arguments: dict[Node, Argument] = {}

    def replace_nodes(subtree: Expression) -> Expression:
        if isinstance(subtree, _NodeValue):
            return arguments.setdefault(subtree.node, Argument(len(arguments)))
        if isinstance(subtree, Call):
            return Call(subtree.function, tuple(map(replace_nodes, subtree.args)))
        return subtree

    return Arithmetic(expression.as_formula(replace_nodes(tree))), list(arguments)


class FormulaCompiler:
    """Compiles a formula's terms to nodes. Arithmetic is fused into one expression and one op."""

    def __init__(
        self, builder: GraphBuilder, columns: Sequence[Node], has_typed_comparisons: bool
    ) -> None:
        self._builder, self._has_typed_comparisons = builder, has_typed_comparisons
        self._columns = {column.name: column for column in columns}
        self._read_cache: dict[tuple[Name, Kind | None], Node] = {}

    def _get_column(self, term: Term) -> Node | None:
        return self._columns[term.args[0]] if term.name == "column" else None

    def _list_column_operands(self, term: Term) -> list[Node]:
        return [column for column in map(self._get_column, term.args) if column]

    def _get_kind(self, term: Term) -> Kind:
        column = self._get_column(term)
        return column.spec.kind if column else Kind.TEXT if term.name == "text" else Kind.NUMBER

    def _read_column(self, term: Term, kind: Kind | None) -> Node:
        """Return a column as numbers, as text, or unconverted if `kind` is None."""
        if (column := self._get_column(term)) is None:
            raise FormulaError("compares text with something other than a column", term.offset)
        if (key := (column.name, kind)) not in self._read_cache:
            self._read_cache[key] = self._builder.read(column, kind) if kind else column
        return self._read_cache[key]

    def _apply(self, op: Op, *nodes: Node) -> Expression:
        return _NodeValue(self._builder.apply(op, *nodes))

    def _to_node(self, tree: Expression) -> Node:
        if isinstance(tree, _NodeValue):
            return tree.node
        op, inputs = create_op(tree)
        return self._builder.apply(op, *inputs)

    def compile_term(self, term: Term) -> Expression:
        name, args = term.name, term.args
        if name == "column":
            return _NodeValue(self._read_column(term, Kind.NUMBER))
        if name == "number":
            return Constant(float(args[0]))
        if name == "text":
            raise FormulaError("has text where a number is needed", term.offset)
        if name in COMPARISONS or name in ("in", "not in"):
            return self._compile_comparison(term)
        if name in ("isnull", "len") or (name in ("sum", "mean", "min", "max") and len(args) == 1):
            return self._compile_cell_function(term)
        if name == "-" and all(self._get_kind(arg) is Kind.TIME for arg in args):
            self._check_timezones(term)
        operands = list(map(self.compile_term, args))
        if name in _REDUCIBLE_FUNCTIONS:
            return functools.reduce(_REDUCIBLE_FUNCTIONS[name], operands)
        if name == "round" and len(operands) == 2:
            scale = functions.power(Constant(10.0), operands[1])
            return functions.true_divide(UNARY_FUNCTIONS[name](operands[0] * scale), scale)
        if name == "clip":
            return functions.minimum(functions.maximum(operands[0], operands[1]), operands[2])
        if name == "not":
            return COMPARISONS["eq"](operands[0], _ZERO)
        operators = {"if": functions.where, "negative": functions.negative, "positive": lambda x: x}
        return (operators.get(name) or UNARY_FUNCTIONS[name])(*operands)  # type: ignore[operator]

    def _compile_cell_function(self, term: Term) -> Expression:
        name, (arg,) = term.name, term.args
        column = self._get_column(arg)
        if not arg.list_columns():
            raise FormulaError(f"calls {name} without a column", term.offset)
        if column and name in ("isnull", "len"):
            op = IsMissing() if name == "isnull" else Length()
            if column.spec.is_list or column.spec.kind is Kind.OBJECT:
                return self._apply(op, self._read_column(arg, None))
            if column.spec.kind in (Kind.TEXT, Kind.EMPTY):
                return self._apply(
                    op if name == "isnull" else CountCharacters(), self._read_column(arg, Kind.TEXT)
                )
        if name == "isnull":
            return functions.is_nan(functions.mask_infinite(self.compile_term(arg)))
        return self._apply(
            Length() if name == "len" else Reduce(name), self._to_node(self.compile_term(arg))
        )

    def _compile_comparison(self, term: Term) -> Expression:
        name, (left, *others) = term.name, term.args
        kinds = set(map(self._get_kind, term.args))
        if Kind.TIME in kinds:
            self._check_timezones(term)
        if self._has_typed_comparisons:
            self._check_comparable(term)
        if Kind.TIME in kinds or Kind.TEXT not in kinds or name not in _EQUALITY_OPERATORS:
            timezone = next(
                (column.spec.timezone for column in self._list_column_operands(term)), None
            )
            values = [
                self._compile_time_literal(arg, timezone)
                if arg.name == "text" and Kind.TIME in kinds
                else self.compile_term(arg)
                for arg in term.args
            ]
            if name in COMPARISONS:
                return self._compare_numbers(name, term.args, values)
            if len(others) > 1 and left.name != "column" and left.list_columns():
                values[0] = _NodeValue(self._to_node(values[0]))  # so that it is computed once
            is_match = _reduce_or(
                [
                    self._compare_numbers("eq", (left, other), (values[0], value))
                    for other, value in zip(others, values[1:], strict=True)
                ]
            )
        else:
            if left.name == "text" and name in COMPARISONS:
                left, others = others[0], [left]
            if all(other.name in ("text", "number") for other in others):
                text = self._read_column(left, Kind.TEXT)
                is_match = self._apply(IsIn(self._build_tokens(left, others)), text)
            else:
                texts = [self._read_column(arg, Kind.TEXT) for arg in (left, *others)]
                is_match = _reduce_or(
                    [self._apply(TextEquals(), texts[0], other) for other in texts[1:]]
                )
        return is_match if name in ("eq", "in") else COMPARISONS["eq"](is_match, _ZERO)

    def _compare_numbers(
        self, name: str, terms: Sequence[Term], values: Sequence[Expression]
    ) -> Expression:
        """Compare two terms in the type of their columns. `values` are the terms in float64."""
        columns, operands = list(map(self._get_column, terms)), list(values)
        for index in (0, 1) if self._has_typed_comparisons else ():
            column, other, sign = columns[index], terms[1 - index], None
            if (
                column
                and column.spec.storage_type in NARROW_FLOAT_DTYPES
                and not other.list_columns()
            ):
                with np.errstate(all="ignore"):
                    constant = round_to_dtype(
                        values[1 - index].compute([]), column.spec.storage_type
                    )
                operands[1 - index] = Constant(float(constant))
            elif column and column.spec.storage_type == "int64":
                if columns[1 - index]:
                    inputs = self._read_exactly(terms[index]), self._read_exactly(other)
                    sign = self._apply(CompareExactly(), *inputs)
                elif is_large_integer(literal := _get_literal(other)):
                    sign = self._apply(CompareExactly(literal), self._read_exactly(terms[index]))
            if sign:
                return COMPARISONS[name](*((_ZERO, sign) if index else (sign, _ZERO)))
        return COMPARISONS[name](*operands)

    def _read_exactly(self, term: Term) -> Node:
        column = self._columns[term.args[0]]
        if column.spec.storage_type != "int64":
            return self._read_column(term, Kind.NUMBER)
        return self._builder.read(column, ExactNumbers)

    def _build_tokens(self, column: Term, constants: Sequence[Term]) -> frozenset[str]:
        """Convert `constants` with the column's reader: for a numeric column, "1.0" is "1"."""
        spec = self._columns[column.args[0]].spec
        read = get_reader(Text, spec).cell if self._has_typed_comparisons else to_token
        tokens = (read(term.args[0]) for term in constants)
        return frozenset(normalize_nfc(text) for text in tokens if text is not None)

    def _check_comparable(self, term: Term) -> None:
        columns = self._list_column_operands(term)
        has_text = Kind.TEXT in map(self._get_kind, term.args)
        is_numeric_equality = term.name in _EQUALITY_OPERATORS and any(
            arg.name == "number" for arg in term.args
        )
        for column in columns:
            if has_text and column.step and column.spec.kind in (Kind.ID, Kind.NUMBER):
                raise FormulaError(
                    f"compares text with column {column.name!r}, which holds "
                    f"{column.spec.kind} from {column.step} (put Derive before that step)",
                    term.offset,
                )
            if column.spec.storage_type == "codes" and is_numeric_equality:
                raise FormulaError(
                    f"compares a number with column {column.name!r}, which holds codes with "
                    "leading zeros (write the code as text)",
                    term.offset,
                )
        # Id spaces are compared by identity, which a loaded artifact does not preserve.
        if self._builder.is_fitting and len(set(map(_get_id_space, columns)) - {None}) > 1:
            raise FormulaError(
                f"compares the ids of different vocabularies in {[x.name for x in columns]} "
                "(put Derive before Vocabulary, or use shared=True)",
                term.offset,
            )

    def _compile_time_literal(self, term: Term, timezone: str | None) -> Expression:
        if not times.matches_format(None, term.args[0]) or not (
            time := times.parse_datetime(term.args[0])
        ):
            raise FormulaError("compares a time with text that is not in ISO 8601", term.offset)
        time = (
            time.replace(tzinfo=times.get_timezone(timezone))
            if timezone and not time.tzinfo
            else time
        )
        return Constant(times.to_epoch_micros(time) / 1e6)

    def _check_timezones(self, term: Term) -> None:
        specs = [
            x.spec for x in self._list_column_operands(term) if x.spec.storage_type != "duration"
        ]
        if len({spec.timezone is None for spec in specs if spec.kind is Kind.TIME}) > 1:
            raise FormulaError("mixes timezone-aware and naive times", term.offset)


def _get_id_space(column: Node) -> Hashable:
    """Return a key that is equal for columns with the same id mapping, or None without ids."""
    while isinstance(column.op, Identity):
        column = column.inputs[0]
    return column.op.id_space if isinstance(column.op, Encoder) else None


def _get_literal(term: Term) -> Any:
    """Return the value of an optionally signed numeric literal, or None for any other term."""
    if term.name in ("negative", "positive") and (value := _get_literal(term.args[0])) is not None:
        return -value if term.name == "negative" else value
    return term.args[0] if term.name == "number" else None


def _reduce_or(conditions: list[Expression]) -> Expression:
    """Combine `conditions` as a balanced tree, which limits the recursion depth."""
    middle = len(conditions) // 2
    return (
        functions.logical_or(_reduce_or(conditions[:middle]), _reduce_or(conditions[middle:]))
        if middle
        else conditions[0]
    )
