"""Transforms that select columns without changing their values."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.errors import InputError
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, Step
from skmltransform.ir.protocol import Role
from skmltransform.ir.step_builder import StepBuilder
from skmltransform.schema import paths
from skmltransform.schema.spec import Spec


@dataclass(eq=False, repr=False)
class _ColumnSelector(ColumnTransform):
    columns: Any = None
    name: str | None = None

    accepts = produces = None


class Keep(_ColumnSelector):
    """Pass columns through unchanged under ``remainder="drop"``. A path becomes a column.

    Parameters
    ----------
    columns, name
        See `ColumnTransform`. `columns` is required.

    Examples
    --------
    >>> from skmltransform import MLTransform
    >>> MLTransform([Keep("a.id")], remainder="drop").fit_transform([{"a": {"id": 7}}]).to_list()
    [{'a.id': 7}]
    """

    invertible = True
    parameter_constraints = {"columns": params.NAMED_COLUMNS}

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        for name in names:
            builder.keep_column(name)

    def check_fit(self, graph: Graph, step: Step) -> list[str]:
        namespace = graph.namespace
        for label, name in product(namespace.labels, graph.selections[step.position]):
            if label == name or (label in namespace.paths and paths.is_within(label, name)):
                raise InputError(
                    f"Keep names column {name!r}, but {label!r} is the label of another step and "
                    "would leak into the features. Remove it from Keep, or pass the label as y."
                )
        return []


class Drop(_ColumnSelector):
    """Remove columns or paths. No later step can read them, and later data need not have them.

    A path is also removed from an object that passes through.

    Parameters
    ----------
    columns, name
        See `ColumnTransform`. `columns` is required.

    Examples
    --------
    >>> Drop("id").fit_transform({"id": [7], "x": [1]}).to_list()
    [{'x': 1}]
    """

    parameter_constraints = {"columns": params.NAMED_COLUMNS}

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        for name in names:
            builder.drop_column(name)


class Flatten(_ColumnSelector):
    """Replace each nested column by the paths that it contains at fit.

    Later steps can then select those by kind. A key that was not seen at fit is dropped.

    Parameters
    ----------
    columns, name
        See `ColumnTransform`. By default, every column of objects or of lists of objects.

    Examples
    --------
    >>> Flatten().fit_transform([{"user": {"city": "Oslo"}, "items": [{"n": 1}]}]).to_list()
    [{'user.city': 'Oslo', 'items[].n': [1]}]
    """

    def selects_column(self, spec: Spec) -> bool:
        return spec.kind is Kind.OBJECT

    def list_inputs(self) -> list[tuple[Name, Role]]:
        return [(name, Role.NESTED) for name, _ in super().list_inputs()]

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        leaves: dict[Name, list[Node]] = {
            name: [] for name in names if self.selects_column(builder.get_column(name).spec)
        }
        columns, fields = builder.columns, [x for x in builder.inputs.values() if x.spec.is_path]
        parents = {parent for field in fields for parent in paths.list_parent_paths(field.name)}
        for field in fields:
            # An object that was null or an empty list in one batch is not a leaf.
            is_leaf = field.name not in parents or field.spec.kind not in (Kind.EMPTY, Kind.OBJECT)
            parent = next((x for x in paths.list_parent_paths(field.name) if x in leaves), None)
            if parent and is_leaf and not field.spec.is_ignored and field.name not in columns:
                leaves[parent].append(field)
                if len(leaves[parent]) > paths.MAX_PATHS:
                    raise paths.build_path_limit_error(field.name)
        order = dict.fromkeys([*columns, *leaves])
        builder.set_columns(
            [x for name in order for x in (leaves[name] if name in leaves else [columns[name]])]
        )
