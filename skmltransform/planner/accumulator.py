"""The mergeable result of a pass over some batches."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.ir.aggregate import AggregateKey
from skmltransform.ir.node import Node, sort_topologically
from skmltransform.ops.readers import Reader
from skmltransform.planner.profile import TableProfile
from skmltransform.stats.base import Statistic

type Signature = tuple[Hashable, ...]  # None matches any item


@dataclass(slots=True)
class PartialAggregate:
    """A statistic, and how many rows it has seen."""

    statistic: Statistic
    row_count: int
    nonempty_row_count: int  # the rows of batches in which its first source had some value

    def merge(self, other: Self) -> Self:
        self.statistic.merge(other.statistic)
        self.row_count += other.row_count
        self.nonempty_row_count += other.nonempty_row_count
        return self


@dataclass
class PassAccumulator:
    """The statistics of some batches. After the first pass, `profile` describes the input.

    Each batch of the first pass is evaluated with the types that it shows. So a statistic is
    stored under a signature of the nodes that it was computed from, and is used only if the
    final types give the same signature.
    """

    profile: TableProfile = field(default_factory=TableProfile)
    aggregates: dict[AggregateKey, dict[Signature, PartialAggregate]] = field(default_factory=dict)
    checked_step_count: int = 0  # as in `Plan`

    def merge(self, other: Self) -> Self:
        """Add `other`, which is not modified, and return self."""
        self.profile.merge(other.profile)
        self.checked_step_count = max(self.checked_step_count, other.checked_step_count)
        for key, parts in other.aggregates.items():
            totals = self.aggregates.setdefault(key, {})
            for signature, part in parts.items():
                if signature in totals:
                    totals[signature].merge(part)
                else:
                    totals[signature] = copy.deepcopy(part)  # later merges modify it
        return self

    def shrink(self) -> Self:
        for parts in self.aggregates.values():
            for part in parts.values():
                part.statistic.shrink()
        return self

    def add(self, node: Node, statistic: Statistic) -> None:
        """Store an aggregate's statistic of the one batch that `profile` describes."""
        counts = self.profile.row_count, self.count_nonempty_rows(node.sources[0])
        op: Any = node.op
        self.aggregates[op.key] = {_compute_signature(node): PartialAggregate(statistic, *counts)}

    def find_parts(self, node: Node) -> list[PartialAggregate]:
        """Return the statistics of the batches whose types agree with an aggregate's."""
        op: Any = node.op
        expected, statistic_type = _compute_signature(node), type(op.create_statistic())
        return [
            part
            for signature, part in self.aggregates.get(op.key, {}).items()
            if type(part.statistic) is statistic_type and len(signature) == len(expected)
            if all(x in (None, y) for x, y in zip(signature, expected, strict=True))
        ]

    def count_nonempty_rows(self, name: Name) -> int:
        column = self.profile.columns.get(name)
        return column.nonempty_row_count if column else 0

    def get_statistic(self, node: Node, filling_steps: set[int]) -> Statistic | None:
        """Return an aggregate's statistic of all rows, or None if that needs another pass.

        `filling_steps` are the positions of the steps that turn missing values into values.
        """
        if node.pending_passes:
            return None
        parts = self.find_parts(node)
        if len(parts) == 1:
            part = parts[0]
        else:
            empty = PartialAggregate(node.op.create_statistic(), 0, 0)  # type: ignore[attr-defined]
            part = reduce(PartialAggregate.merge, parts, empty)
        if (unseen_row_count := self.profile.row_count - part.row_count) > 0:
            if not self.is_covered(node, part.nonempty_row_count, filling_steps):
                return None
            part.statistic.add_missing(unseen_row_count)
            part.row_count += unseen_row_count
        return part.statistic

    def is_covered(self, node: Node, nonempty_row_count: int, filling_steps: set[int]) -> bool:
        """Return whether an aggregate's input is missing in all the rows that it has not seen."""
        steps = {
            x.step.position
            for x in sort_topologically(node.inputs)
            if x.step and x.step != node.step
        }
        return (
            node.sources[0] in self.profile.columns
            and nonempty_row_count >= self.count_nonempty_rows(node.sources[0])
            and steps.isdisjoint(filling_steps)
        )


def _compute_signature(aggregate: Node) -> Signature:
    """Return, in picklable form, how an aggregate's fields are read and what each step returns."""
    readers: list[Hashable] = []
    results: dict[Hashable, None] = {}  # a set, because the number of nodes may vary by batch
    for node in sort_topologically(aggregate.inputs):
        if not (node.step and node.inputs):
            readers.append(node.name)
            continue
        source, spec, is_reader = node.inputs[0], node.spec, isinstance(node.op, Reader)
        item = node.step.position, spec.kind, spec.is_list, spec.storage_type == "bool"
        if is_reader and not source.step:
            readers.append(None if source.spec.kind is Kind.EMPTY else item)
        elif not (is_reader and node.step == aggregate.step):
            results[item] = None
    return *readers, *results
