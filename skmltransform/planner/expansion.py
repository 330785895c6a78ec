"""Expands each step that has a `choose_steps` method into the steps that it chooses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from skmltransform.adapters.table import Table
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.ir.graph import Graph
from skmltransform.ir.protocol import NamedTransform, Transform
from skmltransform.planner.plan import Plan
from skmltransform.planner.scheduler import fit_table


@dataclass(frozen=True)
class Sample:
    """The argument of `choose_steps`: some of the training rows, and the earlier steps."""

    table: Table
    earlier_steps: Sequence[NamedTransform]
    step_name: str

    def fit(self, *steps: NamedTransform) -> tuple[Graph, BatchEvaluator]:
        """Fit the earlier steps and `steps` on the sample."""
        evaluator = BatchEvaluator(self.table, is_fitting=True)
        return fit_table(Plan([*self.earlier_steps, *steps]), evaluator)[0].graph, evaluator


class Expansion(NamedTuple):
    """The result of `choose_steps`. The output becomes a matrix of only the steps' columns."""

    transform: Transform  # replaces the choosing step, and may record its choice
    steps: Sequence[Transform]
    output: str  # "dense" or "sparse", unless the user has chosen


def expand_plan(plan: Plan, table: Table) -> Plan:
    steps: list[NamedTransform] = []
    options = plan.options
    transform: Any
    for name, transform in plan.steps:
        if not hasattr(transform, "choose_steps"):
            steps.append((name, transform))
            continue
        transform, chosen, output = transform.choose_steps(Sample(table, tuple(steps), name))
        names = [f"{name}/{i}-{type(x).__name__.lower()}" for i, x in enumerate(chosen, 1)]
        steps += [(name, transform), *zip(names, chosen, strict=True)]
        # "drop" also excludes the keys that the sample lacked.
        output = output if options.output == "auto" else options.output
        options = options._replace(output=output, remainder="drop")
    return Plan(steps, options, is_expanded=True)
