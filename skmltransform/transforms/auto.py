"""Automatic selection of preprocessing steps."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from skmltransform.adapters.table import Name, Table
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.column import Kind
from skmltransform.errors import ColumnValueError, InputError, format_value
from skmltransform.estimator import params
from skmltransform.estimator.base import copy_unfitted
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.inspection.summary import summarize_plan
from skmltransform.ir.node import Node, Step
from skmltransform.ir.step_builder import StepBuilder
from skmltransform.planner.expansion import Expansion, Sample
from skmltransform.schema.paths import list_parent_paths
from skmltransform.schema.spec import Spec
from skmltransform.transforms import auto_rules
from skmltransform.transforms.selection import Drop, Flatten
from skmltransform.transforms.target_statistics import LabelEncoding, LabelProfile, check_label


@dataclass(eq=False, repr=False)
class AutoEncode(ColumnTransform):
    """Choose built-in transforms from the data, and return a numeric matrix.

    docs/auto.md has the rules. A key that was never missing at fit is required later.

    Parameters
    ----------
    columns, name
        See `ColumnTransform`. By default, every column.
    model : {"linear", "trees"}, default="linear"
        The type of the downstream model. For "linear", the matrix is finite and scaled.

    Attributes
    ----------
    steps_ : list
        The chosen steps, unfitted. Their repr is valid Python code.

    Examples
    --------
    >>> AutoEncode(model="trees").fit({"age": [20, 40], "city": ["Oslo", "Lima"]}).steps_
    [Vocabulary(['city']), Keep(['age'])]
    """

    columns: Any = None
    model: str = "linear"
    name: str | None = None

    accepts = produces = None
    parameter_constraints = {"model": params.one_of("linear", "trees")}
    state_keys = {"steps": "_steps", "reasons": "reasons"}
    _steps = ()  # type: Any
    reasons = ()  # type: Any  # pairs of a column's name and its role, for `summary`

    @property
    def steps_(self) -> list[ColumnTransform]:
        transform: Any = self._get_plan().steps[0][1]
        return _StepList(map(copy_unfitted, transform._steps))

    def summary(self) -> Any:
        """Return a DataFrame of each column's role, and of what each chosen step learned."""
        return pd.DataFrame(summarize_plan(self._get_plan()))

    def selects_column(self, spec: Spec) -> bool:
        return True

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        for name in names:  # the chosen steps add the nodes
            builder.get_column(name)

    def choose_steps(self, sample: Sample) -> Expansion:
        nodes, nested_names, evaluator, step = self._inspect_columns(sample)
        specs, table = {node.name: node.spec for node in nodes}, sample.table
        roles = {
            x.name: auto_rules.infer_role(x.name, x.spec, evaluator.evaluate(x, step))
            for x in nodes
        }
        is_supervised = table.y is not None and "many categories" in roles.values()
        suffixes = _list_target_suffixes(table) if is_supervised else []
        steps = auto_rules.choose_steps(roles, specs, self.model, suffixes, table.row_count)
        if all(isinstance(x, Drop) for x in steps) and "encoded already" not in roles.values():
            raise InputError(
                f"{step} found no column to learn from. The roles are {format_value(roles)}."
            )
        parent_paths = {
            x for step in steps for name, _ in step.list_inputs() for x in list_parent_paths(name)
        }
        if unused_names := [name for name in nested_names if name not in parent_paths]:
            steps.append(Drop(unused_names))
        expanded = copy_unfitted(self)
        expanded._steps, expanded.reasons = steps, list(roles.items())
        has_tokens = not {"free text", "list of tokens", "weights"}.isdisjoint(roles.values())
        is_sparse = (
            self.model == "linear"
            and has_tokens
            and table.row_count >= auto_rules.MIN_LARGE_TABLE_ROWS
        )
        return Expansion(expanded, steps, "sparse" if is_sparse else "dense")

    def _inspect_columns(
        self, sample: Sample
    ) -> tuple[list[Node], list[Name], BatchEvaluator, Step]:
        """Return (flattened input nodes, names of the nested columns, evaluator, step)."""
        graph, evaluator = sample.fit((sample.step_name, self))
        namespace, step = graph.namespace, graph.steps[-1]
        names = [name for name in graph.selections[-1] if name not in namespace.labels]
        nested_names = [
            node.name
            for node in (namespace.columns.get(name) or namespace.inputs[name] for name in names)
            if node.spec.kind is Kind.OBJECT
            if node.spec.storage_type != "weights"
            or namespace.find_excluded_path(node.name)
            or not auto_rules.has_varying_keys(evaluator.evaluate(node, step))
        ]
        if nested_names:
            graph, evaluator = sample.fit(
                ("flatten", Flatten(nested_names)), (sample.step_name, self)
            )
            namespace = graph.namespace
        names = [name for name in names if name not in nested_names]
        names += [
            name
            for name, node in namespace.columns.items()
            if node.spec.is_path and name not in namespace.labels
            if not set(nested_names).isdisjoint(list_parent_paths(name))
        ]
        names += [
            x for x, spec in graph.schema.fields.items() if spec.is_ignored and self.columns is None
        ]
        nodes = [
            namespace.columns.get(name) or namespace.inputs[name] for name in dict.fromkeys(names)
        ]
        return nodes, nested_names, evaluator, step


def _list_target_suffixes(table: Table) -> list[str]:
    profile = LabelProfile()
    try:
        profile.update(check_label(table.read_label()))
    except ColumnValueError as error:
        raise error.to_input_error("TargetEncode", "y") from None
    return LabelEncoding(**profile.learn()).list_suffixes()


class _StepList(list[ColumnTransform]):
    """A list whose repr is valid code. scikit-learn's repr truncates lists and prints `nan`."""

    def __repr__(self) -> str:
        return "[" + (", " if len(self) < 3 else ",\n ").join(map(_format_step, self)) + "]"


def _format_step(step: ColumnTransform) -> str:
    defaults = type(step)().get_params()
    arguments = [
        f"{key}={value!r}".replace("=nan", "=float('nan')")
        for key, value in step.get_params().items()
        if key != "columns" and value != defaults[key]
    ]
    return f"{type(step).__name__}({', '.join([repr(step.columns), *arguments])})"
