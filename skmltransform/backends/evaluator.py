"""Evaluates nodes on one batch, with their ops' array forms."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from skmltransform.adapters.dicts import RowTable
from skmltransform.adapters.table import Name, Table
from skmltransform.columnar import parallel
from skmltransform.errors import ColumnValueError
from skmltransform.ir.node import Node, sort_topologically
from skmltransform.ir.stacking import Stack
from skmltransform.ops.readers import Numbers


class BatchEvaluator:
    """Computes the values of nodes on one table, on demand.

    While `is_fitting`, it caches each value for later passes and for `fit_transform`. Each pass
    builds a new graph, so the cache is keyed by the structure of a node.
    """

    def __init__(self, table: Table, is_fitting: bool = False) -> None:
        self.table = table
        self.is_fitting = is_fitting
        self._cache: dict[Node, Any] = {}
        self._canonical_nodes: dict[Hashable, Node] = {}  # by node, and by structure
        self._shared_nodes: set[Node] = set()

    def evaluate(self, node: Node, reader: object = "MLTransform") -> Any:
        """Return a node's column or columns. An error in an input field names `reader`."""
        key = None if _is_recomputed(node) else self._get_canonical_node(node)
        is_cached = key is not None and (self.is_fitting or node in self._shared_nodes)
        value = key and (self._cache.get(key) if is_cached else self._cache.pop(key, None))
        if value is None:
            step = node.step or reader
            try:
                inputs = [self.evaluate(source, step) for source in node.inputs] or [self.table]
                value = node.op.array(*inputs)
            except ColumnValueError as error:
                raise error.to_input_error(step, (node.inputs or (node,))[0].name) from None
            if key and is_cached:
                self._cache[key] = value
        return value

    def _get_canonical_node(self, node: Node) -> Node:
        if (canonical := self._canonical_nodes.get(node)) is None:
            inputs = map(self._get_canonical_node, node.inputs)
            location: Hashable = node.sources
            if node.location:  # indices are comparable only between segments of equal length
                segment, index = node.location
                location = segment.key, segment.node_count, index
            structure: Any = type(node.op), node.step, location, node.name, *inputs
            canonical = self._canonical_nodes.setdefault(structure, node)
            self._canonical_nodes[node] = canonical
        return canonical

    def evaluate_stacks(self, outputs: Sequence[Node]) -> tuple[dict[Stack, Any], list[Node]]:
        """Return the value of each stacked output, and the nodes that remain to be evaluated."""
        values, remaining = {}, []
        for node in outputs:
            if not isinstance(node.op, Stack):
                remaining.append(node)
            elif (value := node.op.array(self.table)) is None:
                remaining += node.op.members
            else:
                values[node.op] = value
        if remaining:
            self._prepare(remaining)
        return values, remaining

    def _prepare(self, outputs: Sequence[Node]) -> None:
        """Find the nodes that several others read, and convert the fields of dict records."""
        nodes, read_counts = sort_topologically(outputs), Counter(outputs)
        for node in reversed(nodes):
            for source in node.inputs:
                read_counts[source] += read_counts[node] if _is_recomputed(node) else 1
        self._shared_nodes = {node for node, count in read_counts.items() if count > 1}
        if isinstance(self.table, RowTable):
            exact_names = {
                x.name
                for node in nodes
                if type(node.op) is not Numbers
                for x in node.inputs
                if not x.step
            }
            self.table.prefetch([node.name for node in nodes if not node.step], exact_names)

    def map_by_source[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], sources: Sequence[Name]
    ) -> list[Result]:
        """Map `function` over `items`, with a task for each distinct input field in `sources`."""
        indices_by_source: dict[Name, list[int]] = defaultdict(list)
        for index, source in enumerate(sources):
            indices_by_source[source].append(index)
        results: list[Any] = [None] * len(items)

        def run_task(indices: list[int]) -> None:
            for index in indices:
                results[index] = function(items[index])

        cost = sum(map(self.table.estimate_cost, indices_by_source))
        parallel.map_parallel(run_task, list(indices_by_source.values()), cost)
        return results

    def map_nodes[Result](
        self, function: Callable[[Node], Result], nodes: Sequence[Node]
    ) -> list[Result]:
        return self.map_by_source(function, nodes, [x.sources[0] for x in nodes]) if nodes else []


def _is_recomputed(node: Node) -> bool:
    """A cheap node with several inputs is cached, or a chain of them takes exponential time."""
    return node.op.is_cheap and len(node.inputs) < 2
