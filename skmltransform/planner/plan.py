"""The state of a fit between passes, and the graph that follows from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.backends.executor import Executor
from skmltransform.errors import ColumnValueError
from skmltransform.ir.aggregate import AggregateKey, Learned, PendingValueError
from skmltransform.ir.graph import Graph
from skmltransform.ir.layout import OutputOptions
from skmltransform.ir.namespace import ColumnNamespace
from skmltransform.ir.node import Node, Step
from skmltransform.ir.protocol import NamedTransform, Role
from skmltransform.ir.state import BuildState
from skmltransform.ir.step_builder import StepBuilder
from skmltransform.planner.profile import TableProfile
from skmltransform.planner.selection import collect_input_names, select_columns
from skmltransform.schema.input_schema import InputSchema


@dataclass(frozen=True, eq=False)
class Plan:
    """The steps, and what they have learned so far. A fitted plan is what an artifact stores.

    Attributes
    ----------
    steps : list of (str, transform)
        The name of a step that another one chose is ``<name of that step>/<own name>``.
    schema : InputSchema or None
        None until the first pass has ended.
    selections : list of lists of names
        The columns of each step that has been built with the final schema.
    profile : TableProfile or None
        The result of the first pass. A loaded plan has none.
    checked_step_count : int
        How many steps have had their input checked by a pass.
    container : str or None
        The choice of `set_output`, if it came with an artifact.
    """

    steps: Sequence[NamedTransform]
    options: OutputOptions = OutputOptions()
    schema: InputSchema | None = None
    selections: Sequence[list[Name]] = ()
    learned: Mapping[AggregateKey, Learned] = field(default_factory=dict)
    row_count: int = 0
    has_safe_names: bool = True  # as in `Graph`
    drop_is_final: bool = True  # as in `ColumnNamespace`
    profile: TableProfile | None = None
    pass_count: int = 0
    checked_step_count: int = 0
    has_selected_columns: bool = False  # counting those that were then ignored
    is_expanded: bool = False  # each step with `choose_steps` has chosen
    container: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {x.name: getattr(self, x.name) for x in fields(self)}  # a graph holds closures

    @cached_property
    def graph(self) -> Graph:
        return self.build_graph()

    @cached_property
    def executor(self) -> Executor:
        return Executor(self.graph)

    @property
    def is_fitted(self) -> bool:
        return self.schema is not None and not self.graph.unfitted

    @property
    def needs_expansion(self) -> bool:
        return not self.is_expanded and any(hasattr(x, "choose_steps") for _, x in self.steps)

    @property
    def given_steps(self) -> list[NamedTransform]:
        """The steps without those that another step chose."""
        prefixes = tuple(f"{name}/" for name, x in self.steps if hasattr(x, "choose_steps"))
        return [step for step in self.steps if not step[0].startswith(prefixes)]

    def find_supervised_step(self) -> str | None:
        """Return the class name of the first step that reads a label."""
        supervised = (x for _, x in self.steps for _, role in x.list_inputs() if role is Role.LABEL)
        return next((type(transform).__name__ for transform in supervised), None)

    def build_graph(
        self,
        provisional_schema: InputSchema | None = None,
        learn: Callable[[list[Node]], Learned | None] | None = None,
        with_metrics: bool = False,
    ) -> Graph:
        """Let each step add its nodes, up to one whose outputs depend on an unfitted value.

        Parameters
        ----------
        provisional_schema : InputSchema, optional
            The types that one batch shows, for the first pass.
        learn : callable, optional
            Returns the values of aggregates that are not in `learned`, or None.
        """
        schema = provisional_schema or self.schema
        assert schema is not None

        def get_learned(aggregates: list[Any]) -> Learned | None:
            values = self.learned.get(aggregates[0].op.key)
            return learn(aggregates) if values is None and learn else values

        labels = collect_input_names(self.steps, Role.LABEL)
        namespace = ColumnNamespace(schema.fields, labels, self.drop_is_final)
        state = BuildState(
            namespace,
            get_learned,
            is_fitting=bool(provisional_schema or self.profile),
            is_provisional=provisional_schema is not None,
            empty_names=set(self.profile.list_empty_columns()) if learn and self.profile else (),
            similar_paths=self.profile.similar_paths if self.profile else (),
            metrics=[] if with_metrics else None,
        )
        steps, selections, is_complete = [], [], True
        for position, (name, transform) in enumerate(self.steps):
            is_fixed = position < len(self.selections)
            names = (
                self.selections[position]
                if is_fixed
                else select_columns(self.steps, position, namespace)
            )
            step = Step(position, name, type(transform).__name__)
            steps.append(step)
            selections.append(names)
            builder = StepBuilder(state, step, transform, tuple(names))
            try:
                transform.build_step(builder, names)
            except PendingValueError:
                builder.is_complete = False
            except ColumnValueError as error:
                raise error.to_input_error(step, names[0]) from None
            if not (is_complete := builder.is_complete):
                break
            namespace.remove_dropped_paths()
        return Graph(
            schema,
            self.options,
            namespace,
            steps,
            selections,
            state.scopes,
            {} if state.errors else namespace.group_dropped_paths(),
            state.metrics or (),
            self.has_safe_names,
            state.unfitted,
            state.input_readers,
            state.errors,
            is_complete,
        )

    def get_learned_values(self, key: str) -> dict[Name, Any]:
        """Return one learned value by column. Arrow arrays become lists, and lists NumPy arrays."""
        cache = vars(self).setdefault("_learned_values", {})
        if key not in cache:
            scopes = [scope for scope in self.graph.scopes if key in scope.learned]
            cache[key] = {scope.name: _to_user_value(scope.learned[key]) for scope in scopes}
        return cache[key]

    def extract_step(self, position: int) -> Plan:
        """Return the plan of one step and any that it chose, on the output of earlier steps."""
        graph, (name, transform), stop = self.graph, self.steps[position], position + 1
        is_composite = hasattr(transform, "choose_steps")
        while (
            is_composite and stop < len(self.steps) and self.steps[stop][0].startswith(f"{name}/")
        ):
            stop += 1
        earlier = [
            x for scope in graph.scopes if scope.step.position < position for x in scope.outputs
        ]
        specs = {**graph.schema.fields, **{node.name: node.spec for node in earlier}}
        return replace(
            self,
            steps=self.steps[position:stop],
            options=self.options
            if is_composite
            else OutputOptions(on_absent=self.options.on_absent),
            schema=graph.schema._replace(fields=specs, allows_unmatched_records=True),
            selections=self.selections[position:stop],
            learned={
                (key[0] - position, key[1], key[2]): x
                for key, x in self.learned.items()
                if position <= key[0] < stop
            },
            profile=None,
            container=None,
        )


def _to_user_value(value: Any) -> Any:
    if hasattr(value, "to_pylist"):
        return value.to_pylist()
    return np.array(value) if isinstance(value, list | np.ndarray) else value
