"""Each op's cell form gives what its array form gives."""

import importlib
import pkgutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import clone

import skmltransform as sk
from skmltransform.adapters.dicts import RowTable
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.cells import to_cells
from skmltransform.ir.aggregate import Aggregate
from skmltransform.ir.node import sort_topologically
from skmltransform.ir.stacking import Stack
from skmltransform.ops.arithmetic import FusedFormulas
from skmltransform.ops.codegen import FallbackRequired
from skmltransform.ops.elementwise import Elementwise
from skmltransform.ops.fill import Fill
from skmltransform.ops.lists import Reduce
from skmltransform.ops.lookup import Hash, RawLookup
from skmltransform.ops.matrix_blocks import MatrixBlock
from skmltransform.ops.output_cast import OutputCast
from skmltransform.ops.readers import Field, Label
from tests import catalog
from tests.catalog import draw_records
from tests.helpers import to_columns

EXAMPLES = catalog.EXAMPLES + catalog.RECORD_ONLY_EXAMPLES


def list_nodes(fitted):
    return sort_topologically(fitted._get_plan().graph.outputs)


def to_row_cells(value):
    """Return a column's cells as cell forms take them, or a tuple of them for several columns."""
    if isinstance(value, tuple):
        return list(zip(*map(to_row_cells, value), strict=True))
    missing = np.nan if value.kind is sk.Kind.NUMBER else None
    if value.offsets is None:
        return [missing if x is None else x for x in to_cells(value)]
    return [cell and [missing if x is None else x for x in cell] for cell in to_cells(value)]


def normalize_cell(cell):
    if isinstance(cell, list | tuple):
        return list(map(normalize_cell, cell))
    if isinstance(cell, int | float):
        is_exact = isinstance(cell, float) or float(cell) == cell
        return None if cell != cell else float(cell).hex() if is_exact else cell
    return cell


def apply_cell_form(node, cells):
    lists = [cell for cell, source in zip(cells, node.inputs, strict=True) if source.spec.is_list]
    if not (node.op.by_value and lists):
        return node.op.cell(*cells)
    if None in lists:
        return None
    arguments = (
        c if n.spec.is_list else [c] * len(lists[0])
        for c, n in zip(cells, node.inputs, strict=True)
    )
    return list(map(node.op.cell, *arguments))


def may_defer(node, cells):
    """Return whether a cell form may leave these cells to the array form."""
    values = [x for cell in cells for x in (cell if isinstance(cell, list) else [cell])]
    has_infinity = any(isinstance(x, float) and np.isinf(x) for x in values)
    return has_infinity and isinstance(node.op, Reduce | Elementwise)


def compare_forms(fitted, records):
    evaluator = BatchEvaluator(RowTable(records))
    for node in list_nodes(fitted):
        if isinstance(node.op, Field):
            continue
        inputs = zip(
            *(to_row_cells(evaluator.evaluate(source)) for source in node.inputs), strict=True
        )
        for cells, expected in zip(inputs, to_row_cells(evaluator.evaluate(node)), strict=True):
            try:
                actual = apply_cell_form(node, cells)
            except FallbackRequired:
                assert may_defer(node, cells), (node.op, cells)
            else:
                assert normalize_cell(actual) == normalize_cell(expected), (node.op, cells)


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@given(data=st.data())
def test_the_forms_of_each_op_agree(example, data):
    fitted = clone(example.transform).fit(draw_records(data, example))
    compare_forms(fitted, draw_records(data, example))


def raise_error(error):
    raise error


@pytest.mark.parametrize(
    "cell_form",
    [lambda *_: 3, lambda *_: raise_error(FallbackRequired), lambda *_: raise_error(TypeError)],
    ids=["constant", "defers", "raises"],
)
def test_a_broken_cell_form_is_detected(cell_form, monkeypatch):
    records = [{"x": "a"}, {"x": "b"}]
    fitted = sk.HashStrings("x", 1000).fit(records)
    compare_forms(fitted, records)
    monkeypatch.setattr(Hash, "cell", cell_form)
    with pytest.raises((AssertionError, TypeError)):
        compare_forms(fitted, records)


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_an_ordinary_record_takes_only_cell_forms(example):
    fitted = clone(example.transform).fit([example.record])
    assert all(node.op.has_cell_form() for node in list_nodes(fitted))
    (expected,) = fitted.transform(to_columns([example.record])).to_list()
    assert fitted._get_plan().executor.row_backend.transform_one(example.record) == expected


def test_the_examples_reach_every_op():
    def find_subclasses(cls):
        return {cls}.union(*map(find_subclasses, cls.__subclasses__()))

    for module in pkgutil.iter_modules(sk.ops.__path__):
        importlib.import_module(f"skmltransform.ops.{module.name}")
    fits = (clone(example.transform).fit([example.record]) for example in EXAMPLES)
    reached = {cls for fit in fits for node in list_nodes(fit) for cls in type(node.op).__mro__}
    built_in = {x for x in find_subclasses(sk.Op) if x.__module__.startswith("skmltransform.")}
    # tests/backends compares the backends on output ops, and tests/differential on rewritten ones.
    others = {x for x in built_in - reached if not issubclass(x, MatrixBlock | OutputCast | Stack)}
    assert others == {sk.Rows, Aggregate, Label, Fill, FusedFormulas, RawLookup}
