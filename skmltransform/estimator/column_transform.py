"""The base classes of transforms. docs/custom.md describes how to write one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.estimator import params
from skmltransform.estimator.base import Estimator, copy_unfitted
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, Step
from skmltransform.ir.protocol import Role
from skmltransform.ir.step_builder import Outputs, StepBuilder
from skmltransform.ops.base import Op
from skmltransform.planner.plan import Plan
from skmltransform.schema.spec import Spec, combine_specs, create_output_spec
from skmltransform.stats.base import Statistic

_SHARED_CONSTRAINTS = {
    "columns": params.COLUMNS,
    "name": params.STRING.or_none(),
    "suffix": params.STRING.or_none(),
    "dtype": params.DTYPE,
    "elementwise": params.BOOLEAN,
}
_INTEGER_CATEGORIES = Spec(Kind.NUMBER, is_token=True)


class ColumnTransform(Estimator):
    """Subclass this to write a transform. It treats each of its columns alone.

    Define `kernel`; to learn from the data, also `statistic` and `learn`. For anything more,
    override `build`. Containers, lists, missing values, column names, threads, engines and
    artifacts need no code.

    Parameters
    ----------
    columns : str, list or None, default=None
        Names or positions. None takes every column of the kind in `accepts`.
    name : str, optional
        The step's name inside `MLTransform`.
    suffix : str, optional
        Write to a new column with this suffix, and keep the input.

    Examples
    --------
    >>> from skmltransform import Arithmetic
    >>> from skmltransform.stats import Moments
    >>> class Center(ColumnTransform):
    ...     def statistic(self):
    ...         return Moments()
    ...
    ...     def learn(self, moments):
    ...         return {"mean": moments.mean}
    ...
    ...     def kernel(self, mean):
    ...         return Arithmetic(lambda x: x - mean)
    >>> Center().fit_transform({"x": [1, 5]}).to_list()
    [{'x': -2.0}, {'x': 2.0}]
    """

    accepts: Kind | None = Kind.NUMBER  # the kind that its input is read as; None keeps the kind
    produces: Kind | None = Kind.NUMBER  # None is the kind of its input
    invertible: ClassVar[bool] = False
    fills: ClassVar[bool] = False  # whether a missing value or an empty list can give a value
    parameter_constraints: ClassVar[Mapping[str, params.Constraint]] = {}

    # The defaults of the shared parameters, for a subclass that omits some.
    columns: Any = None
    name: str | None = None
    suffix: str | None = None
    dtype: Any = np.float32
    elementwise: bool = False

    def __init__(
        self, columns: Any = None, name: str | None = None, *, suffix: str | None = None
    ) -> None:
        self.columns = columns
        self.name = name
        self.suffix = suffix

    def check_params(self) -> None:
        """Raise ValueError for an invalid parameter. Runs before any data is read."""
        params.check_constraints(self, {**_SHARED_CONSTRAINTS, **self.parameter_constraints})

    def statistic(self) -> Statistic | None:
        """Return an empty statistic, or None if there is nothing to learn."""
        return None

    def learn(self, statistic: Any) -> Learned:
        """Return the arguments of `kernel` by name: numbers, text, lists and arrays."""
        raise NotImplementedError(
            f"{type(self).__name__} has a statistic, so it must define learn."
        )

    def kernel(self, /, *args: Any, **learned: Any) -> Op:
        """Return the op for the values that `learn` returned."""
        raise NotImplementedError(f"{type(self).__name__} must define kernel.")

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        """Return the type of each output, by the suffix that it adds to the input's name.

        `learned` is empty until the step is fitted.
        """
        return {"": self.output_like(source)}

    def output_like(self, source: Spec) -> Spec:
        """Return the type of an output with one value for each of the input's."""
        return create_output_spec(source, self.produces or source.kind, self.dtype)

    def build(self, builder: GraphBuilder, /, *columns: Any) -> Outputs:
        """Add the nodes for one column, and return each output by its name's suffix.

        The key "" replaces the column, and ``"": None`` removes it. By default, this reads the
        column as `accepts` says, and calls `apply_kernel`.
        """
        inputs = [builder.read(column, self.accepts) for column in columns]
        return self.apply_kernel(builder, combine_specs([x.spec for x in columns]), *inputs)

    def apply_kernel(self, builder: GraphBuilder, source: Spec, *inputs: Node) -> dict[str, Node]:
        """Return the outputs that `statistic`, `learn`, `kernel` and `describe` define."""
        learned = self.aggregate_statistic(builder, *inputs)
        specs = self.describe(source, learned)
        nodes = builder.apply_multiple(
            self.kernel, *inputs, learned=learned, specs=[*specs.values()]
        )
        return dict(zip(specs, nodes, strict=True))

    def aggregate_statistic(self, builder: GraphBuilder, *inputs: Node) -> Learned:
        """Return what `learn` makes of the `statistic` of `inputs`; empty until it is known."""
        if self.statistic() is None:
            return {}
        statistic: Any = self.statistic
        return builder.aggregate(statistic, *inputs, learn=self.learn, elementwise=self.elementwise)

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        """Add the nodes for all selected columns. By default, call `build` for each."""
        for name in names:
            builder.add_outputs(self.build, [name], name, self.suffix)

    def selects_column(self, spec: Spec, /) -> bool:
        """Return whether ``columns=None`` includes a column of this type."""
        if self.accepts is None:
            return spec.kind not in (Kind.OTHER, Kind.TIME, Kind.OBJECT)
        if spec.is_token:
            return self.accepts is Kind.TEXT and self.produces is Kind.ID
        # A mixed column is selected, so that a "39" among numbers is reported and not skipped.
        return spec.kind is self.accepts or spec.kind is Kind.MIXED

    def list_inputs(self) -> list[tuple[Name, Role]]:
        """Return each column that the step names, with its role.

        The name None stands for the columns that `selects_column` accepts, or as a label for `y`.
        """
        takes_categories = self.accepts is Kind.TEXT and self.selects_column(_INTEGER_CATEGORIES)
        role = Role.CATEGORY if takes_categories and not self.suffix else Role.FEATURE
        return [(name, role) for name in params.as_name_list(self.columns)]

    def check_fit(self, graph: Graph, step: Step) -> list[str]:
        """Raise if the fitted graph cannot be what the user meant, and return any warnings."""
        return []

    def get_text_files(self, learned: Learned) -> dict[str, Iterable[str]]:
        """Return the lines of each file to write next to the artifact, by its name's prefix."""
        return {}

    def _create_plan(self) -> Plan:
        self.check_params()
        return Plan([(self.name or type(self).__name__.lower(), copy_unfitted(self))])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = self.accepts in (Kind.TEXT, Kind.ID)
        tags.target_tags.required = (None, Role.LABEL) in self.list_inputs()
        if self.produces is Kind.NUMBER and self.accepts is Kind.NUMBER:
            tags.transformer_tags.preserves_dtype = [np.dtype(self.dtype).name]
        return tags


class JointTransform(ColumnTransform):
    """Subclass this for a transform that reads its columns together, and adds one.

    The kernel and the statistic get the columns in the order of `columns`, which is required.

    Examples
    --------
    >>> from skmltransform import Arithmetic
    >>> class Minus(JointTransform):
    ...     def kernel(self):
    ...         return Arithmetic(lambda a, b: a - b)
    >>> Minus(["paid", "due"]).fit_transform({"paid": [5], "due": [3]}).to_list()
    [{'paid': 5, 'due': 3, 'paid_minus_due': 2.0}]
    """

    n_columns: int | None = None  # how many it takes; by default any number from two on

    def output_name(self, columns: Sequence[Name]) -> str:
        """Return the name of the new column."""
        return f"_{type(self).__name__.lower()}_".join(map(str, columns))

    def check_params(self) -> None:
        super().check_params()
        column_count = len(self.columns) if params.is_sequence(self.columns) else 0
        if column_count != (self.n_columns or max(column_count, 2)):
            expected = f"a list of {self.n_columns or 'two or more'} names or positions"
            raise params.build_error(self, "columns", expected)
        if self.elementwise:
            raise params.build_error(
                self, "elementwise", "False, for columns that are read together"
            )

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        if names:
            builder.add_outputs(self.build, names, self.output_name(names), self.suffix, False)


def learned_value(key: str) -> Any:
    """Return a property that shows one of the learned values, as a dict by column."""
    return property(
        lambda self: self._get_plan().get_learned_values(key), doc=f"The learned {key}, by column."
    )
