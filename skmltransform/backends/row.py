"""The row backend: one straight-line function, generated from the ops' cell forms.

The function accepts only well-formed records, and raises `FallbackRequired` on any other.
"""

import math
import struct
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from skmltransform.adapters.dicts import RowTable
from skmltransform.adapters.path_removal import remove_from_cell
from skmltransform.adapters.records import Records
from skmltransform.columnar.cells import from_cells, to_builtin, to_cells
from skmltransform.columnar.column import Column, Kind
from skmltransform.errors import ColumnValueError
from skmltransform.ir import rewrites
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.codegen import FallbackRequired, FunctionBuilder
from skmltransform.ops.matrix import DenseMatrix, SparseMatrix
from skmltransform.ops.output_cast import OutputCast
from skmltransform.ops.readers import Ids, Numbers, Reader
from skmltransform.schema.spec import Spec

type Record = dict[Any, Any]
_TYPE_CODES = {"float32": "f", "float64": "d", None: "q"}  # for struct and NumPy; None is an id


class RowBackend:
    """Runs a graph on dict records. It is immutable, so threads share it without a lock."""

    def __init__(self, graph: Graph) -> None:
        self._graph, required_fields = graph, graph.required_fields
        optional = {name for name in required_fields.needed if name not in required_fields.required}
        self._code = code = FunctionBuilder(optional)
        self._has_optional_fields = bool(optional)
        self._variables: dict[Node, str] = {}
        self._formula_results: dict[str, None] = {}
        self._packed_dtype: np.dtype[Any] | None = None  # set if every output is a plain scalar
        self.has_all_cell_forms = True
        self.calls_numpy = False  # for each value, which takes microseconds
        outputs = rewrites.optimize(graph.outputs, rewrites.ROW_REWRITES)
        if graph.layout:
            # Casts come after the test for infinity, and round all scalars in one call.
            inputs = [[self._emit(_skip_cast(x)) for x in node.inputs] for node in outputs]
            self._emit_checks()
            self._emit_matrix_row(graph.layout.matrix, dict(zip(outputs, inputs, strict=True)))
        else:
            variables = {node: self._emit(node) for node in outputs}
            self._emit_checks()
            self._emit_dict(variables)
        self.transform_one, self.source = code.build()

    def transform_many(self, records: list[Record]) -> Any:
        graph, packed_rows = self._graph, map(self.transform_one, records, repeat(True))
        if graph.layout:
            graph.layout.matrix.check_size(len(records))
            return graph.layout.matrix.from_rows(list(packed_rows))
        if self._packed_dtype is None:
            raise FallbackRequired
        rows = np.frombuffer(bytearray().join(packed_rows), self._packed_dtype)
        results = {name: Column(rows[field], kind) for name, field, kind in self._packed_columns}
        if self._has_optional_fields or self._key_count * len(records) != sum(map(len, records)):
            table = RowTable(records)
            results = graph.add_passthrough(results, table.names, table.export_column)
        return Records.from_result(results, len(records), self._column_names)

    def _emit(self, node: Node) -> str:
        """Return the variable that holds a node's cell, and generate its code if it is new."""
        if node not in self._variables:
            self._variables[node] = variable = self._code.assign(self._build_expression(node))
            if isinstance(node.op, Arithmetic):
                self.calls_numpy |= node.op.expression is None
                self._formula_results[f"*({variable} or ())" if node.spec.is_list else variable] = (
                    None
                )
        return self._variables[node]

    def _build_expression(self, node: Node) -> str:
        op, code = node.op, self._code
        if not op.has_cell_form():
            return self._build_batch_call(node)
        variables = list(map(self._emit, node.inputs))
        pairs = zip(variables, node.inputs, strict=True)
        items = {variable: code.new_variable() for variable, x in pairs if x.spec.is_list}
        if not (op.by_value and items):
            return op.inline(code, *variables)
        expression = op.inline(code, *(items.get(variable, variable) for variable in variables))
        iterable = next(iter(items)) if len(items) == 1 else code.call(_zip_lists, *items)
        is_missing = " or ".join(f"{variable} is None" for variable in items)
        targets = ", ".join(items.values())
        return f"None if {is_missing} else [{expression} for {targets} in {iterable}]"

    def _build_batch_call(self, node: Node) -> str:
        """Call the array form of an op that has no cell form, on columns of one row."""
        self.has_all_cell_forms = False
        sources, readers = zip(*map(_split_reader, node.inputs), strict=True)
        are_lists = [source.spec.is_list for source in sources]

        def apply(*cells: Any) -> Any:
            try:
                result = node.op.array(*map(_to_column, cells, are_lists, readers))
            except ColumnValueError as error:
                raise FallbackRequired from error
            return tuple(map(_to_cell, result)) if isinstance(result, tuple) else _to_cell(result)

        return self._code.call(apply, *map(self._emit, sources))

    def _emit_checks(self) -> None:
        code = self._code
        is_accepted = code.call(self._graph.required_fields.accepts, "record")
        code.lines.append(
            f"if not (complete or {is_accepted}): raise {code.bind(FallbackRequired)}"
        )
        if self._formula_results:  # their sum is finite unless one is NaN or infinite
            total = code.assign(code.call(sum, f"({', '.join(self._formula_results)},)"))
            check = code.call(_check_no_infinity, *self._formula_results)
            code.lines.append(f"if has_nan := {total} - {total}: {check}")

    def _emit_casts(self, variables: dict[Node, str], may_pack: bool = False) -> dict[Node, str]:
        """Convert cells to the types that users get. Scalars are rounded in one call."""
        code, results = self._code, {}
        if scalars := [node for node in variables if _is_plain_scalar(node.spec)]:
            type_codes = [_TYPE_CODES[node.spec.dtype] for node in scalars]
            packer = struct.Struct("=" + "".join(type_codes))
            packed = code.assign(code.call(packer.pack, *map(variables.__getitem__, scalars)))
            if may_pack and len(scalars) == len(variables):
                self._packed_dtype = np.dtype([(f"f{i}", x) for i, x in enumerate(type_codes)])
                self._packed_columns = [
                    (x.name, f"f{i}", x.spec.kind) for i, x in enumerate(scalars)
                ]
                code.lines.append(f"if packed: return {packed}")
            results = {node: code.new_variable() for node in scalars}
            code.lines.append(
                f"{', '.join(results.values())}, = {code.call(packer.unpack, packed)}"
            )
        for node, variable in variables.items():
            needs_cast = node.spec.dtype not in (None, "float64") or node.spec.is_category
            if needs_cast and node not in results:
                results[node] = code.assign(OutputCast.from_spec(node.spec).inline(code, variable))
        return variables | results

    def _emit_matrix_row(
        self, matrix: DenseMatrix | SparseMatrix, inputs: dict[Node, list[str]]
    ) -> None:
        code = self._code
        narrow = {node: x[-1] for node, x in inputs.items() if node.spec.dtype == "float32"}
        if matrix.dtype == np.float32:  # it rounds, but a sparse row must omit what rounds to 0
            is_sparse = isinstance(matrix, SparseMatrix)
            narrow = {
                node: x for node, x in narrow.items() if is_sparse and not node.spec.has_sorted_ids
            }
        rounded = self._emit_casts(narrow)
        cells = [
            code.assign(node.op.inline(code, *others, rounded.get(node, last)))
            for node, (*others, last) in inputs.items()
        ]
        row = code.assign(matrix.emit_row(code, cells))
        code.lines.append(f"return {row} if packed else {matrix.wrap_row(code, row)}")

    def _emit_dict(self, variables: dict[Node, str]) -> None:
        code, graph, items = self._code, self._graph, []
        for node, x in self._emit_casts(variables, may_pack=True).items():
            if not node.step:
                x = code.call(to_builtin, x)
            elif node.spec.is_list:
                item = "y if y == y else None" if node.spec.kind is Kind.NUMBER else "y"
                x = f"None if {x} is None else [{item} for y in {x}]"
            elif node.spec.kind is Kind.NUMBER and variables[node] not in self._formula_results:
                x = f"{x} if {x} == {x} else None"
            items.append(f"{code.bind(node.name)}: {x}")
        result = code.assign(f"{{{', '.join(items)}}}")
        if self._formula_results:
            code.lines.append(f"if has_nan: {result} = {code.call(_replace_nan_by_none, result)}")
        # The size of a complete record that has no pass-through key, or -1 if it cannot exist.
        needed = graph.required_fields.needed
        is_flat = not graph.select_passthrough(
            needed
        ) and graph.required_fields.top_level_keys == set(needed)
        self._key_count, self._column_names = len(needed) if is_flat else -1, list(graph.columns)
        code.lines.append(f"if complete and len(record) == {self._key_count:d}: return {result}")
        code.lines.append(f"return {code.call(self._add_passthrough, result, 'record')}")

    def _add_passthrough(self, result: Record, record: Record) -> Record:
        return self._graph.add_passthrough(
            result, record, lambda name, paths: to_builtin(remove_from_cell(record[name], paths))
        )


def _skip_cast(node: Node) -> Node:
    return node.inputs[0] if isinstance(node.op, OutputCast) else node


def _split_reader(node: Node) -> tuple[Node, Reader | None]:
    """Return the node whose cell to convert, and the reader that gives a batch's dtype."""
    if isinstance(node.op, Reader):
        return node.inputs[0], node.op
    return node, Numbers() if isinstance(node.op, Arithmetic) else None


def _is_plain_scalar(spec: Spec) -> bool:
    is_float = spec.kind is Kind.NUMBER and spec.dtype is not None and spec.storage_type != "int64"
    return not (spec.is_list or spec.is_category) and (is_float or spec.kind is Kind.ID)


def _check_no_infinity(*numbers: float) -> None:
    if math.inf in numbers or -math.inf in numbers:
        raise FallbackRequired  # the batch backend clips an overflow


def _replace_nan_by_none(record: Record) -> Record:
    return {name: None if type(x) is float and x != x else x for name, x in record.items()}


def _zip_lists(*lists: Sequence[Any]) -> Any:
    if len(set(map(len, lists))) > 1:
        raise FallbackRequired
    return zip(*lists, strict=True)


def _to_column(cell: Any, is_list: bool, reader: Reader | None) -> Column:
    column = from_cells([cell])
    if column.offsets is not None and not is_list:
        raise FallbackRequired
    column = column.as_lists() if is_list else column
    if reader and reader.reads_ids:
        column = Ids().array(column)
    return reader.array(column) if reader else column


def _to_cell(column: Column) -> Any:
    (cell,) = to_cells(column)
    if column.kind is not Kind.NUMBER or (column.offsets is not None and cell is None):
        return cell
    if column.offsets is None:
        return math.nan if cell is None else cell
    return [math.nan if x is None else x for x in cell]
