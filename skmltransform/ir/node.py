"""The nodes of a graph, and functions that traverse them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from skmltransform.adapters.table import Name
from skmltransform.ops.base import Op
from skmltransform.schema.spec import Spec


class Step(NamedTuple):
    """The step that added a node. Its `str` is for error messages."""

    position: int
    name: str
    class_name: str

    def __str__(self) -> str:
        is_default_name = self.name == self.class_name.lower()
        return self.class_name if is_default_name else f"{self.class_name} (step {self.name!r})"


@dataclass(slots=True, eq=False)
class Segment:
    """The nodes that a builder adds for one column, up to and including its next aggregate."""

    key: tuple[Name, int]  # the column, and the number of earlier segments
    node_count: int = 0


class Node(NamedTuple):
    """An op applied to other nodes. Nodes are immutable, and compare by identity.

    Attributes
    ----------
    op : Op
    inputs : tuple of Node
        If there are none, `op` reads the table or the record.
    spec : Spec
        The type of the result.
    name : str or int
        The name of the output column, or of the column that the node is computed from.
    sources : tuple
        The input fields that the result depends on.
    step : Step or None
        None for an input field.
    location : (Segment, int) or None
        The index in its segment, by which a fit finds the same node in the next build.
    pending_passes : int
        How many more passes over the data the fit needs before the node can be evaluated.
    """

    op: Op
    inputs: tuple[Node, ...]
    spec: Spec
    name: Name
    sources: tuple[Name, ...]
    step: Step | None = None
    location: tuple[Segment, int] | None = None
    pending_passes: int = 0

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__  # type: ignore[misc]

    def __repr__(self) -> str:
        return f"Node({self.op.format_label()}, name={self.name!r})"

    def apply_op(self, op: Op, step: Step | None = None) -> Node:
        """Return a node with this node's type and name that applies `op` to it."""
        return Node(op, (self,), self.spec, self.name, self.sources, step or self.step)


class Scope(NamedTuple):
    """An index of the nodes that one step added for one column, or for one group of columns."""

    step: Step
    name: Name
    inputs: Sequence[Node]
    outputs: Sequence[Node]
    learned: Mapping[str, Any]


def sort_topologically(outputs: Iterable[Node]) -> list[Node]:
    """Return `outputs` and every node that they depend on, each after its inputs."""
    return list(_visit_postorder(outputs, {}))


def _visit_postorder(nodes: Iterable[Node], visited: dict[Node, None]) -> dict[Node, None]:
    for node in nodes:
        if node not in visited:
            _visit_postorder(node.inputs, visited)[node] = None
    return visited


def map_nodes(outputs: Sequence[Node], replace: Callable[[Node], Node]) -> list[Node]:
    """Return a copy of a graph. `replace` gets each node after its inputs have been replaced."""
    replaced: dict[Node, Node] = {}
    for node in sort_topologically(outputs):
        inputs = tuple([replaced[source] for source in node.inputs])
        replaced[node] = replace(node if inputs == node.inputs else node._replace(inputs=inputs))
    return [replaced[node] for node in outputs]


def trace_first_inputs(node: Node, stop: Node | None = None) -> list[Node]:
    """Return the path from `node` along first inputs, excluding `stop` and any leaf node."""
    path = []
    while node is not stop and node.inputs:
        path.append(node)
        node = node.inputs[0]
    return path
