"""Lets pickle resolve the internal classes that format 2 names after a `partial_fit`.

Format 2 stored those statistics beside the learned values, and the migration discards them.
"""

import sys
from types import ModuleType
from typing import Any

_RETIRED_CLASSES = {
    "columns.column": ["Kind"],
    "columns.meaning": ["Meaning"],
    "columns.profile": ["Profile"],
    "errors": ["Refusal"],
    "fitting.plan": ["Plan"],
    "fitting.survey": ["Survey", "Tally"],
    "graph.graph": ["Conventions"],
    "graph.layout": ["Options"],
    "graph.nodes": ["Step"],
    "stats.groups": ["PerGroup"],
    "stats.numbers": ["Extremes", "Moments"],
    "stats.positions": ["PerPosition"],
    "transforms.estimator": ["_Progress"],
    "transforms.gaussian": ["_Shape"],
    "transforms.vocabulary": ["_CountsAndRows"],
}


class _DiscardedObject:
    def __init__(self, *args: Any) -> None:
        pass


def register_retired_classes() -> None:
    """Call this once the package's own modules are imported."""
    for path, class_names in _RETIRED_CLASSES.items():
        name = f"skmltransform.{path}"
        module = sys.modules.setdefault(name, ModuleType(name))
        for class_name in class_names:
            vars(module).setdefault(class_name, _DiscardedObject)
