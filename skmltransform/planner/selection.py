"""Resolves each step's `columns` parameter to column names."""

from collections.abc import Sequence

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.ir.namespace import ColumnNamespace
from skmltransform.ir.protocol import NamedTransform, Role, Transform, list_feature_names


def select_columns(
    steps: Sequence[NamedTransform], position: int, namespace: ColumnNamespace
) -> list[Name]:
    """Return the names of the columns that ``steps[position]`` takes from `namespace`."""
    transform, columns = steps[position][1], namespace.columns
    if (names := list_feature_names(transform)) != [None]:
        return _resolve_positions(transform, names, list(columns))
    candidates = {
        name: node
        for name, node in columns.items()
        if name not in namespace.labels and node not in namespace.weighted
    }
    is_numeric_step = transform.accepts is transform.produces is Kind.NUMBER
    categories = _find_categories(steps[position + 1 :]) if is_numeric_step else ()
    names = [
        name
        for name, node in candidates.items()
        if transform.selects_column(node.spec)
        and not (name in categories and not node.step)
        and not (name in namespace.parents and node.spec.kind is Kind.OBJECT and transform.accepts)
    ]
    # The only step on a table of numbers takes all columns, so that it can follow an array.
    kinds = (node.spec.kind for node in columns.values())
    if not names and len(steps) == 1 and {Kind.NUMBER, Kind.MIXED}.issuperset(kinds):
        return list(candidates)
    return names


def _resolve_positions(transform: Transform, names: list[Name], order: list[Name]) -> list[Name]:
    known = set(order)
    resolved = [
        order[x] if isinstance(x, int) and x not in known and -len(order) <= x < len(order) else x
        for x in names
    ]
    if len(set(resolved)) < len(resolved):
        raise ValueError(
            f"The 'columns' parameter of {type(transform).__name__} must be free of repeats. "
            f"Got {names!r} instead."
        )
    return resolved


def _find_categories(steps: Sequence[NamedTransform]) -> set[Name]:
    """Return the columns that the first of `steps` to name them reads as categories."""
    first_roles = {name: role for _, x in reversed(steps) for name, role in x.list_inputs()}
    return {name for name, role in first_roles.items() if role in (Role.CATEGORY, Role.KEY)}


def collect_input_names(steps: Sequence[NamedTransform], *roles: Role) -> set[Name]:
    """Return the names that `steps` list in some roles, or in any. None means selection by type."""
    return {
        name
        for _, transform in steps
        for name, role in transform.list_inputs()
        if (not roles or role in roles) and (name, role) != (None, Role.LABEL)
    }


def are_explicit(names: set[Name]) -> bool:
    """Return whether `names` identify columns before any data is seen."""
    return not any(name is None or isinstance(name, int) for name in names)
