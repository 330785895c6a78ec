"""The public interface through which a transform adds nodes to the graph."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.ir.aggregate import (
    Aggregate,
    Learned,
    LearnedValues,
    LearnFunction,
    learn_per_key,
    learn_per_position,
)
from skmltransform.ir.node import Node, Segment, Step
from skmltransform.ir.protocol import Role, Transform
from skmltransform.ir.state import BuildState
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.base import CrossFitted, Op, Rows, SelectOutput
from skmltransform.ops.elementwise import Elementwise
from skmltransform.ops.groups import Gather
from skmltransform.ops.lookup import Lookup
from skmltransform.ops.readers import Ids, Label, Numbers, Reader, choose_reader, get_reader
from skmltransform.ops.time import DurationToSeconds, TimeParts
from skmltransform.schema.spec import Spec, combine_specs, create_output_spec
from skmltransform.stats.base import Statistic
from skmltransform.stats.elementwise import PerPosition
from skmltransform.stats.groups import PerKey

type OpFactory = Op | Callable[..., Op]
type StatisticFactory = Callable[[], Statistic]

_PENDING = Op()


class GraphBuilder:
    """Adds one step's nodes for one column. `ColumnTransform.build` gets an instance.

    A fit calls `build` again after each pass over the data, so `build` must have no side effect.
    docs/custom.md has examples.
    """

    __slots__ = ("_state", "_step", "_transform", "_name", "_segment", "_pending_passes")

    def __init__(
        self, state: BuildState, step: Step, transform: Transform, name: Hashable, pending: int = 0
    ) -> None:
        self._state, self._step, self._transform, self._name = state, step, transform, name
        self._segment, self._pending_passes = Segment((name, 0)), pending

    def _add_node(self, op: Op, inputs: tuple[Node, ...], spec: Spec, name: Name = None) -> Node:
        first = inputs[0]
        sources, pending_passes = first.sources, first.pending_passes
        if len(inputs) > 1:
            sources = tuple(dict.fromkeys(source for x in inputs for source in x.sources))
            pending_passes = max(x.pending_passes for x in inputs)
        if self._pending_passes > pending_passes and type(op) is not Aggregate:
            pending_passes = self._pending_passes  # the op may depend on an unfitted value
        if first.spec.skips_nfc:
            spec = spec._replace(skips_nfc=True)
        name, segment = first.name if name is None else name, self._segment
        location = segment, segment.node_count
        node = Node(op, inputs, spec, name, sources, self._step, location, pending_passes)
        segment.node_count += 1
        if type(op) is Aggregate:
            self._segment = Segment((self._name, segment.key[1] + 1))
        elif first.step is None:
            self._state.input_readers.append(node)
        return node

    def read(self, column: Node, kind: Kind | type[Reader] | None) -> Node:
        """Return a column as numbers or as text, converted as it was at fit.

        Parameters
        ----------
        column : Node
        kind : Kind or None
            `Kind.NUMBER` or `Kind.TEXT`; None keeps the column's own kind. A subclass of `Reader`
            chooses the conversion exactly.
        """
        spec, reader_type = column.spec, choose_reader(kind, column.spec)
        op: Op = get_reader(reader_type, spec)
        if reader_type is Numbers and spec.kind is Kind.TIME:
            op = DurationToSeconds() if spec.storage_type == "duration" else TimeParts(("epoch",))
            op = op.specialize(spec)
        elif reader_type is Numbers and type(column.op) is Arithmetic:
            return column
        if reader_type.produces not in (None, spec.kind):
            spec = spec._replace(kind=reader_type.produces)
        return self._add_node(op, (column,), spec)

    def apply(
        self, op: OpFactory, *inputs: Node, learned: Learned | None = None, spec: Spec | None = None
    ) -> Node:
        """Return the node for an op on `inputs`.

        Parameters
        ----------
        op : Op or callable
            A callable returns the op. It is called only once the fit has learned the values, and
            gets `learned` as keyword arguments.
        *inputs : Node
        learned : dict, optional
            A result of `aggregate`.
        spec : Spec, optional
            The type of the result. By default it has the shape of the inputs, and the kind that
            the op or else the transform `produces`.
        """
        spec = spec or self._infer_spec(op, inputs)
        if self._pending_passes:
            op = _PENDING
        elif not isinstance(op, Op):
            is_elementwise = getattr(learned, "is_elementwise", False)
            op = Elementwise.from_factory(op, learned) if is_elementwise else op(**learned or {})
        node = self._add_node(op.specialize(inputs[0].spec), inputs, spec)
        if spec.kind is Kind.ID and isinstance(op, (Arithmetic, Rows)):  # which may return floats
            return self._add_node(Ids(), (node,), node.spec)
        return node

    def _infer_spec(self, op: OpFactory, inputs: Sequence[Node]) -> Spec:
        source = combine_specs([node.spec for node in inputs])
        kind = getattr(op, "produces", None) or self._transform.produces or source.kind
        spec = create_output_spec(source, kind, self._transform.dtype)
        if (is_list := getattr(op, "makes_lists", None)) is None:
            return spec
        return spec._replace(is_list=is_list, length=None, padded=False)

    def apply_multiple(
        self, op: OpFactory, *inputs: Node, specs: Sequence[Spec], learned: Learned | None = None
    ) -> list[Node]:
        """Return a node for each of `specs`. With several, the op returns a tuple of columns."""
        if len(specs) == 1:
            return [self.apply(op, *inputs, learned=learned, spec=specs[0])]
        node = self.apply(op, *inputs, learned=learned, spec=Spec(Kind.OTHER))
        return [self.apply(SelectOutput(i), node, spec=spec) for i, spec in enumerate(specs)]

    def aggregate(
        self,
        statistic: StatisticFactory,
        *inputs: Node,
        learn: LearnFunction,
        by: Node | None = None,
        elementwise: bool = False,
    ) -> LearnedValues:
        """Request a statistic of `inputs` over all the data, and return what is learned from it.

        Parameters
        ----------
        statistic : callable
            Returns an empty `Statistic`, as the class `Moments` does.
        *inputs : Node
        learn : callable
            Turns the finished statistic into a dict of values, which the artifact stores.
        by : Node, optional
            A column of text. Also learn for each of its values; see `lookup`.
        elementwise : bool, default=False
            Learn for each list position. `apply` then creates an op for each.

        Returns
        -------
        dict
            Empty until the pass has run. Reading a key before that postpones the rest of this
            step, and all later steps, to the next pass; `apply` avoids that.
        """
        if by is not None:
            statistic, learn = partial(PerKey, statistic), partial(learn_per_key, learn)
            inputs = (*inputs, by)
        elif elementwise:
            statistic, learn = partial(PerPosition, statistic), partial(learn_per_position, learn)
        learned = self._resolve(
            [self._add_aggregate(self._get_column_name(), statistic, inputs, learn)]
        )
        if elementwise:
            learned.is_elementwise = True
        return learned

    def _get_column_name(self) -> Name:
        return self._name

    def _add_aggregate(
        self,
        name: Name,
        statistic: StatisticFactory,
        inputs: tuple[Node, ...],
        learn: LearnFunction,
        is_validation: bool = False,
    ) -> Node:
        op = Aggregate(self._state.create_key(self._step, name, is_validation), statistic, learn)
        return self._add_node(op, inputs, inputs[0].spec)

    def _resolve(self, aggregates: list[Node]) -> LearnedValues:
        values = self._state.resolve(aggregates)
        learned = LearnedValues(values or ())
        if values is None:
            learned.is_fitted = False
            passes = 1 + max([node.pending_passes for node in aggregates])
            self._pending_passes = max(passes, self._pending_passes)
        return learned

    def lookup(self, learned: Learned, key: Node, *names: str) -> list[Node]:
        """Return, for each of `names`, the number that was learned for each row's `key`.

        `learned` comes from ``aggregate(by=...)``. An unseen or missing key gets the number that
        was learned from all rows.
        """

        def create_gather(name: str) -> Op:
            return Gather(np.append(learned[f"group_{name}"], learned[name]).astype(np.float64))

        id_spec, spec = (
            create_output_spec(key.spec, x, np.float32) for x in (Kind.ID, Kind.NUMBER)
        )
        index = self.apply(lambda: Lookup(learned["groups"]), key, spec=id_spec)
        return [self.apply(partial(create_gather, name), index, spec=spec) for name in names]

    def get_label(self, name: Name = None) -> Node:
        """Return the label: the input column `name`, or `y`. Only a fit can evaluate it."""
        if (name, Role.LABEL) not in self._transform.list_inputs():
            raise ValueError(f"{self._step} must return ({name!r}, Role.LABEL) from list_inputs.")
        spec = Spec(Kind.MIXED)
        return Node(Label(name), (), spec, "y" if name is None else name, (name,), self._step)

    def cross_fit(self, node: Node, training_node: Node) -> Node:
        """Return a node that is `training_node` in `fit_transform`, and `node` everywhere else."""
        return self._add_node(CrossFitted(training_node), (node,), node.spec)

    def validate(
        self, statistic: StatisticFactory, *inputs: Node, check: Callable[[Any], Any]
    ) -> None:
        """Call `check` with a statistic of the training data. It may raise; nothing is stored."""

        def learn(result: Statistic) -> Learned:
            check(result)
            return {}

        if self._state.is_fitting:
            node = self._add_aggregate(self._get_column_name(), statistic, inputs, learn, True)
            self._state.resolve([node])

    @property
    def is_fitting(self) -> bool:
        """False if the graph is being built from an artifact, which must stay loadable."""
        return self._state.is_fitting

    @property
    def needs_metrics(self) -> bool:
        """Whether the graph is being built for `check` or `plot`, which use `add_metric`."""
        return self._state.metrics is not None

    def add_metric(self, name: str, node: Node) -> None:
        """Make `check` report the mean of a node's values, without NaN, for its first input."""
        if self._state.metrics is not None:
            self._state.metrics.append((name, node))
