"""The mutable state that the builders of one graph share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from skmltransform.adapters.table import Name
from skmltransform.ir.aggregate import AggregateKey, Learned
from skmltransform.ir.namespace import ColumnNamespace
from skmltransform.ir.node import Node, Scope, Step


@dataclass(slots=True)
class BuildState:
    """What the steps so far have added. `Graph` is its immutable result.

    A provisional build has the types of one batch, which later batches may change. It collects
    `errors` and does not raise them. Other builds collect only the type errors of empty fields.
    """

    namespace: ColumnNamespace
    get_learned: Callable[[list[Node]], Learned | None]  # of aggregates that share one statistic
    is_fitting: bool = False
    is_provisional: bool = False
    empty_names: Collection[Name] = ()  # input fields whose type the data does not show
    similar_paths: Collection[Name] = ()  # to suggest for a column that does not exist
    metrics: list[tuple[str, Node]] | None = None
    scopes: list[Scope] = field(default_factory=list)
    input_readers: list[Node] = field(default_factory=list)  # the nodes that read an input field
    unfitted: list[list[Node]] = field(default_factory=list)  # groups of aggregates
    errors: list[tuple[ValueError, Collection[Name]]] = field(default_factory=list)  # and sources
    learned: dict[tuple[int, Name], dict[str, Any]] = field(default_factory=dict)  # by scope
    _aggregate_counts: dict[tuple[int, Name, bool], int] = field(default_factory=dict)

    def create_key(self, step: Step, name: Name, is_validation: bool) -> AggregateKey:
        counter = step.position, name, is_validation
        self._aggregate_counts[counter] = count = self._aggregate_counts.get(counter, 0) + 1
        return step.position, name, -count if is_validation else count - 1

    def resolve(self, aggregates: list[Node]) -> Learned | None:
        if (values := self.get_learned(aggregates)) is None:
            self.unfitted.append(aggregates)
            return None
        for node in aggregates:
            scope_key = node.op.key[:2]  # type: ignore[attr-defined]
            earlier = self.learned.get(scope_key)
            self.learned[scope_key] = earlier | values if earlier else values
        return values
