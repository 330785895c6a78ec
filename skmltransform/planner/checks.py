"""The errors and warnings of a fit that depend on the profile of the input."""

from collections.abc import Iterator
from contextlib import contextmanager

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.errors import InputError, format_value
from skmltransform.ir.node import Step, sort_topologically
from skmltransform.ir.protocol import list_feature_names
from skmltransform.ops.readers import Label
from skmltransform.planner.plan import Plan
from skmltransform.planner.profile import TableProfile
from skmltransform.planner.selection import collect_input_names
from skmltransform.schema.spec import Spec


def check_not_empty(profile: TableProfile) -> None:
    if not profile.row_count:
        raise InputError("Cannot fit on empty data: found 0 sample(s). Pass at least one row.")
    if not profile.columns:
        raise InputError(
            f"Found 0 feature(s) (shape=({profile.row_count}, 0)) while a minimum of 1 is required."
        )


@contextmanager
def add_csv_warnings(profile: TableProfile) -> Iterator[None]:
    """Append to an `InputError` the signs that the table was parsed incorrectly."""
    try:
        yield
    except InputError as error:
        raise InputError(" ".join([str(error), *profile.csv_warnings])) from None


def _find_selector(plan: Plan, profile: TableProfile, name: Name) -> object:
    """Return the first step or option that routes a column by its type, unless a step names it."""
    order, named = list(profile.columns), collect_input_names(plan.steps)
    positions = (x for x in named if isinstance(x, int) and -len(order) <= x < len(order))
    if name in named or any(order[x] == name for x in positions if x not in profile.columns):
        return None
    is_list = getattr(profile.columns[name], "is_list", False)
    specs = Spec(Kind.NUMBER, is_list), Spec(Kind.TEXT, is_list)
    for position, (step_name, transform) in enumerate(plan.steps):
        if list_feature_names(transform) == [None] and any(map(transform.selects_column, specs)):
            return Step(position, step_name, type(transform).__name__)
    return plan.options if plan.options.reads_remainder else None


def check_types_are_unambiguous(plan: Plan, profile: TableProfile) -> None:
    for name, column in profile.columns.items():
        error = column and column.inferred_type.error
        if error and (selector := _find_selector(plan, profile, name)):
            raise error.to_input_error(selector, name)


def check_fitted_plan(plan: Plan) -> list[str]:
    """Raise if a finished fit cannot be what the user meant, and return its warnings."""
    graph, profile = plan.graph, plan.profile
    assert profile is not None
    for node in sort_topologically(graph.columns.values()) if plan.find_supervised_step() else ():
        if isinstance(node.op, Label):
            raise ValueError(
                f"An output of {node.step} depends on the label, which later data lacks. Use the "
                "label only in aggregate, and in the training node of cross_fit."
            )
    step_warnings = [
        message
        for step, (_, transform) in zip(graph.steps, plan.steps, strict=True)
        for message in transform.check_fit(graph, step)
    ]
    ignored_names = [name for name, spec in graph.schema.fields.items() if spec.is_ignored]
    if plan.steps and not (graph.scopes or plan.has_selected_columns):
        kinds = format_value({name: str(spec.kind) for name, spec in graph.schema.fields.items()})
        with add_csv_warnings(profile):
            raise InputError(
                f"{graph.steps[0]} found no column of the kind that it takes; they hold {kinds}. "
                "Name its columns, or convert them with DateParts, ToNumber or Flatten."
            )
    messages = list(profile.csv_warnings)
    if integer_texts := {
        name: str(column.kind)
        for name, column in profile.columns.items()
        if column and column.inferred_type.is_integer_text and _find_selector(plan, profile, name)
    }:
        messages.append(
            "Whole numbers as text may be codes or amounts, and were read as "
            f"{format_value(integer_texts)}. To choose, name such a column in Vocabulary or in "
            "ToNumber."
        )
    if infinite_names := [
        name
        for name, node in (graph.columns.items() if profile.infinite_names else ())
        if node.spec.kind is Kind.NUMBER and not node.spec.is_weight
        if len(node.sources) == 1 and node.sources[0] in profile.infinite_names
    ]:
        messages.append(
            f"Infinite values in {format_value(infinite_names)} will reach the matrix, and most "
            "models reject those. Make them missing first, or use Bucketize."
        )
    if ignored_names:
        messages.append(
            f"The fit saw no value in {format_value(ignored_names)}. Such a column adds nothing to "
            "the result, and later values in it are ignored."
        )
    return messages + step_warnings
