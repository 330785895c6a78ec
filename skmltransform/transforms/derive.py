"""New columns from formulas."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.node import Node
from skmltransform.ir.protocol import Role
from skmltransform.ir.step_builder import Outputs, StepBuilder
from skmltransform.ops import functions
from skmltransform.schema.spec import Spec
from skmltransform.transforms.formula import FormulaError, parse_formula
from skmltransform.transforms.formula_compiler import FormulaCompiler, create_op


def _is_formula_dict(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and len(value) > 0
        and all(isinstance(x, str) for pair in value.items() for x in pair)
    )


@dataclass(eq=False, repr=False)
class Derive(ColumnTransform):
    """Add a column of numbers for each formula. docs/features.md describes the syntax.

    A formula is parsed into ops, and never run as Python. A missing input, or a result that is
    not finite, gives a missing value.

    Parameters
    ----------
    formulas : dict
        The text of each formula, by the name of its column. A formula may use earlier outputs.
    name
        See `ColumnTransform`.
    dtype : {np.float32, np.float64}, default=np.float32

    Examples
    --------
    >>> Derive({"each": "paid / n"}).fit_transform({"paid": [9, 9], "n": [2, 0]})["each"]
    array([4.5, nan], dtype=float32)
    """

    formulas: Any = None
    name: str | None = None
    _: KW_ONLY
    dtype: Any = np.float32

    columns = ()
    accepts = None
    fills = True
    _has_typed_comparisons = True
    state_keys = {"has_typed_comparisons": "_has_typed_comparisons"}
    parameter_constraints = {
        "formulas": params.Constraint(_is_formula_dict, "a dict of names and formulas")
    }

    def check_params(self) -> None:
        super().check_params()
        for name, text in self.formulas.items():
            try:
                parse_formula(text)
            except FormulaError as error:
                raise error.to_value_error(name, text) from None

    def list_inputs(self) -> list[tuple[Name, Role]]:
        names = [
            name for text in self.formulas.values() for name in parse_formula(text).list_columns()
        ]
        return [(name, Role.FEATURE) for name in dict.fromkeys(names)]

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        for name, text in self.formulas.items():
            input_names = list(dict.fromkeys(parse_formula(text).list_columns()))
            builder.add_outputs(partial(self._build_formula, name, text), input_names, name)

    def _build_formula(
        self, name: str, text: str, builder: GraphBuilder, *columns: Node
    ) -> Outputs:
        compiler = FormulaCompiler(builder, columns, self._has_typed_comparisons)
        try:
            result = functions.mask_infinite(compiler.compile_term(parse_formula(text)))
        except FormulaError as error:
            raise error.to_value_error(name, text) from None
        op, inputs = create_op(result)
        spec = Spec(Kind.NUMBER, has_missing=True, dtype=np.dtype(self.dtype).name)
        if any(node.spec.is_list for node in inputs):
            lengths = {column.spec.length for column in columns if column.spec.is_list}
            spec = spec._replace(is_list=True, length=lengths.pop() if len(lengths) == 1 else None)
        return {"": builder.apply(op, *inputs, spec=spec)}
