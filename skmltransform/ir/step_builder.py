"""The public interface through which a transform reads and changes the set of columns."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.errors import ColumnValueError, InputError, suggest_name
from skmltransform.ir.aggregate import LearnedValues, LearnFunction, PendingValueError
from skmltransform.ir.builder import GraphBuilder, StatisticFactory
from skmltransform.ir.namespace import create_input_node
from skmltransform.ir.node import Node, Scope
from skmltransform.ops.base import Identity, Op
from skmltransform.schema.spec import UNKNOWN_SPEC

type Outputs = Mapping[str, Node | None]


class ColumnExistsError(InputError):
    """An output has the name of another column. Which outputs exist may depend on later batches."""


class StepBuilder(GraphBuilder):
    """A `GraphBuilder` for a whole step. `ColumnTransform.build_step` gets an instance.

    Attributes
    ----------
    is_complete : bool
        False if some output of the step depends on a value that is not learned yet.
    """

    is_complete = True

    @property
    def columns(self) -> Mapping[Name, Node]:
        """The current columns by name, in output order."""
        return MappingProxyType(self._state.namespace.columns)

    @property
    def inputs(self) -> Mapping[Name, Node]:
        """The input fields by name, paths included."""
        return MappingProxyType(self._state.namespace.inputs)

    def _get_column_name(self) -> Name:
        return None  # what the step itself learns belongs to no column

    def get_column(self, name: Name) -> Node:
        """Return the current column `name`, or the input field at that path."""
        if (node := self._state.namespace.columns.get(name)) is not None:
            return node
        self._state.namespace.check_not_dropped(name, self._step)
        return self._get_input(name)

    def _get_input(self, name: Name) -> Node:
        state, namespace = self._state, self._state.namespace
        if name not in namespace.inputs:
            hint = suggest_name(name, [*namespace.columns, *state.similar_paths])
            self._report(InputError(f"{self._step} cannot find column {name!r}. {hint}"), [name])
            node = create_input_node(name, UNKNOWN_SPEC)  # another batch may have it
            namespace.columns[name] = namespace.inputs[name] = node
        return namespace.inputs[name]

    def _report(
        self, error: ValueError, sources: Sequence[Name], is_deferred: bool = False
    ) -> None:
        if not (is_deferred or self._state.is_provisional):
            raise error from None
        self._state.errors.append((error, sources))

    def add_outputs(
        self,
        build: Callable[..., Outputs],
        input_names: Sequence[Name],
        name: Name,
        suffix: str | None = None,
        replaces_inputs: bool = True,
    ) -> None:
        """Call ``build(builder, *columns)``, and add the nodes that it returns as columns.

        Parameters
        ----------
        build : callable
            As `ColumnTransform.build`.
        input_names : list
            The columns to pass to `build`.
        name, suffix : str
            An output is called `name`, then `suffix`, then its key in the result of `build`.
        replaces_inputs : bool, default=True
            Whether an output may have the name of an input.
        """
        state, step, namespace = self._state, self._step, self._state.namespace
        inputs = [self.get_column(input_name) for input_name in input_names]
        builder = GraphBuilder(state, step, self._transform, name, self._pending_passes)
        outputs = []
        try:
            for column in inputs:
                namespace.check_no_excluded_path(column, step)
            if inputs[0].step:
                _check_kind(self._transform.accepts, inputs[0])
            for key, node in build(builder, *inputs).items():
                output_name = f"{name}{suffix or ''}{key}" if suffix or key else name
                existing = namespace.columns.get(output_name)
                if node is None:
                    namespace.columns.pop(output_name if not suffix else None, None)
                    continue
                if existing and not (replaces_inputs and existing in inputs):
                    raise ColumnExistsError(
                        f"{step} would write column {output_name!r}, which already exists. "
                        "Choose another suffix, or rename that column."
                    )
                if node.name != output_name or node.step is not step:
                    node = builder._add_node(Identity(), (node,), node.spec, output_name)
                namespace.columns[output_name] = node
                outputs.append(node)
        except PendingValueError:
            self.is_complete = False
        except (ColumnValueError, ValueError) as error:
            outputs = [self._handle_error(error, inputs, name)]
        scope = Scope(step, name, inputs, outputs, state.learned.get((step.position, name), {}))
        state.scopes.append(scope)
        if outputs and outputs[-1].spec.is_weight:
            namespace.weighted |= dict.fromkeys(outputs, scope)

    def _handle_error(self, error: Exception, inputs: list[Node], name: Name) -> Node:
        """Raise `error`, or if it can be deferred, return a column that cannot be evaluated."""
        is_deferred = False
        if isinstance(error, ColumnValueError):
            is_deferred = all(x in self._state.empty_names for x in inputs[0].sources)
            column = tuple(x.name for x in inputs) if len(inputs) > 1 else inputs[0].name
            error = error.to_input_error(self._step, column)
        assert isinstance(error, ValueError)
        builder = GraphBuilder(self._state, self._step, self._transform, name, pending=1)
        node = builder._add_node(Op(), tuple(inputs), UNKNOWN_SPEC, name)
        self._report(error, inputs[0].sources if is_deferred else node.sources, is_deferred)
        self._state.namespace.columns[name] = node
        return node

    def aggregate_union(
        self,
        statistic: StatisticFactory,
        inputs: Mapping[Name, Sequence[Node]],
        learn: LearnFunction,
    ) -> LearnedValues:
        """As `aggregate`, for one statistic of several columns. `inputs` has each one's nodes."""
        return self._resolve(
            [self._add_aggregate(name, statistic, tuple(x), learn) for name, x in inputs.items()]
        )

    def keep_column(self, name: Name) -> None:
        """Return a column or a path as it is, even under ``remainder="drop"``."""
        self._state.namespace.columns[name] = node = self.get_column(name)
        self._state.namespace.kept.add(node)

    def drop_column(self, name: Name) -> None:
        """Remove a column or a path from the output and from all later steps."""
        if name not in self._state.namespace.columns:
            self._get_input(name)
        self._state.namespace.drop(name, self._step)

    def set_columns(self, columns: Sequence[Node]) -> None:
        """Replace the current columns by some of `columns` and `inputs`, in this order."""
        self._state.namespace.columns = {node.name: node for node in columns}


def _check_kind(accepts: Kind | None, column: Node) -> None:
    """Raise if an earlier step returned a kind that cannot be converted to `accepts`."""
    if column.spec.kind is Kind.TEXT and accepts in (Kind.NUMBER, Kind.ID):
        hint = "Put Vocabulary or HashStrings between the two steps."
    elif column.spec.dtype and accepts is Kind.ID:
        hint = "Put Bucketize or ApplyBuckets between the two steps."
    else:
        return
    raise ColumnValueError(
        "{step} needs {expected}, but column {column} holds {actual} from {earlier_step}",
        hint,
        expected=accepts,
        actual=column.spec.kind,
        earlier_step=column.step,
    )
