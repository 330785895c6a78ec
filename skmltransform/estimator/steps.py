"""Names and validates the steps of `MLTransform`."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from skmltransform.errors import format_value
from skmltransform.estimator.base import copy_unfitted
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.ir.protocol import NamedTransform


def is_named_step(item: object) -> bool:
    return isinstance(item, (tuple, list)) and len(item) == 2 and isinstance(item[0], str)


def name_steps(transforms: Any) -> list[tuple[str, Any]]:
    """Return (name, step) pairs. This never raises: `get_params` must accept invalid parameters."""
    if not isinstance(transforms, (list, tuple)):
        return []
    pairs = [x if is_named_step(x) else (getattr(x, "name", None), x) for x in transforms]
    names, unnamed_indices = [name for name, _ in pairs], defaultdict(list)
    for index, (name, step) in enumerate(pairs):
        if not name:
            unnamed_indices[type(step).__name__.lower()].append(index)
    for stem, indices in unnamed_indices.items():
        for number, index in enumerate(indices, 1):
            names[index] = f"{stem}-{number}" if len(indices) > 1 else stem
    return [(str(name), step) for name, (_, step) in zip(names, pairs, strict=True)]


def validate_steps(transforms: Any, reserved_names: Collection[str]) -> list[NamedTransform]:
    """Return a named, unfitted copy of each step that is not skipped."""
    if not (pairs := name_steps(transforms)):
        raise ValueError(
            f"MLTransform needs a list of one or more transforms, not {format_value(transforms)}. "
            "To use a stored fit, pass read_artifact_location."
        )
    steps: list[NamedTransform] = []
    used_names = {*reserved_names}
    for name, step in pairs:
        if "__" in name or name in used_names:
            raise ValueError(
                f"Rename step {name!r}: a name must be unique, free of '__', and not that of "
                "a parameter of MLTransform."
            )
        used_names.add(name)
        if not (step is None or (isinstance(step, str) and step == "passthrough")):
            check_step_type(step)
            step.check_params()
            steps.append((name, copy_unfitted(step)))
    return steps


def check_step_type(step: object) -> None:
    if not isinstance(step, ColumnTransform):
        raise TypeError(
            f"A step must be an instance of ColumnTransform, not {format_value(step)}. "
            "Put other estimators next to MLTransform in a Pipeline."
        )
