"""The graph that a fit builds. Every backend and every report reads only this."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from skmltransform.adapters.table import Name
from skmltransform.errors import InputError
from skmltransform.ir.layout import MatrixLayout, OutputOptions, build_layout
from skmltransform.ir.namespace import ColumnNamespace
from skmltransform.ir.node import Node, Scope, Step
from skmltransform.schema.input_schema import InputSchema
from skmltransform.schema.paths import PathSegments
from skmltransform.schema.required_fields import RequiredFields


@dataclass(frozen=True, eq=False)
class Graph:
    """The nodes of all steps, from the input fields to the outputs. Threads may share it.

    Attributes
    ----------
    steps, selections : list
        Each step that is built, and the names of the columns that it selected.
    scopes : list of Scope
        For each step and column, in order, its input nodes, output nodes and learned values.
    """

    schema: InputSchema
    options: OutputOptions
    namespace: ColumnNamespace
    steps: Sequence[Step]
    selections: Sequence[list[Name]]
    scopes: Sequence[Scope]
    dropped_paths: Mapping[Name, Sequence[PathSegments]]
    metrics: Sequence[tuple[str, Node]]
    has_safe_names: bool  # feature names avoid the characters that LightGBM and XGBoost reject
    # What remains for a fit to do; `BuildState` describes the first three.
    unfitted: Sequence[Sequence[Node]]
    input_readers: Sequence[Node]
    errors: Sequence[tuple[ValueError, Collection[Name]]]
    is_complete: bool  # every step is built

    @cached_property
    def input_names(self) -> list[Name]:
        """The columns of the input, without paths."""
        return [name for name, spec in self.schema.fields.items() if not spec.is_path]

    @cached_property
    def columns(self) -> dict[Name, Node]:
        """The columns of the result. A matrix has no label, and no object that a path reads."""
        namespace, is_matrix = self.namespace, self.options.output != "auto"
        passes_through = self.options.remainder == "passthrough"
        for node in namespace.columns.values() if is_matrix and namespace.kept else ():
            if node in namespace.kept:
                namespace.check_no_excluded_path(node, self.options)
        return {
            name: node
            for name, node in namespace.columns.items()
            if node.step
            or node in namespace.kept
            or (passes_through and not (is_matrix and name in namespace.parents))
            if not (is_matrix and name in namespace.labels)
        }

    @cached_property
    def layout(self) -> MatrixLayout | None:
        if self.options.output == "auto":
            return None
        return build_layout(self.columns.values(), self.namespace.weighted, self.options)

    @cached_property
    def outputs(self) -> list[Node]:
        """The nodes that a backend evaluates: matrix blocks, or all but pass-through columns."""
        if self.layout:
            return self.layout.blocks
        return [node for node in self.columns.values() if node.step or node.spec.is_path]

    @cached_property
    def required_fields(self) -> RequiredFields:
        used_names = {name for node in self.outputs for name in node.sources}
        return self.schema.get_required_fields(used_names, self.options.on_absent)

    @cached_property
    def _kept_names(self) -> set[Name]:
        return {name for name, x in self.columns.items() if not (x.step or x.spec.is_path)}

    @cached_property
    def _replaced_names(self) -> set[Name]:
        """The input fields that do not pass through."""
        namespace = self.namespace
        unused_paths = namespace.paths - namespace.columns.keys()
        return namespace.inputs.keys() - self._kept_names - unused_paths

    def select_passthrough(self, names: Collection[Name]) -> list[Name]:
        """Return those of a batch's column `names` that the result contains unchanged."""
        if self.options.remainder != "passthrough":
            return [name for name in names if name in self._kept_names] if self._kept_names else []
        if self._replaced_names.issuperset(names):
            return []
        is_dropped = self.namespace.is_dropped_key
        selected = [x for x in names if x not in self._replaced_names and not is_dropped(x)]
        for name in selected:
            if (node := self.namespace.columns.get(name)) and node.step:
                raise InputError(
                    f"{node.step} writes column {name!r}, which the input already has. "
                    "Rename or remove that column."
                )
        return selected

    def add_passthrough(
        self,
        results: dict[Name, Any],
        names: Collection[Name],
        get_column: Callable[[Name, Sequence[PathSegments]], Any],
    ) -> dict[Name, Any]:
        """Add the pass-through columns to `results`: in the fit's order, and then new ones."""
        if not (selected := self.select_passthrough(names)):
            return results
        merged = results | {x: get_column(x, self.dropped_paths.get(x, ())) for x in selected}
        return {name: merged[name] for name in self.columns if name in merged} | merged
