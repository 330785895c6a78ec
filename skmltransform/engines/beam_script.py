"""Ships the transforms that a script defines to Beam's workers, which do not run the script.

Beam serializes a stage's function with cloudpickle, which stores such a class by value. Elements
and artifacts are plain pickles, which only name it, so the worker's `__main__` must define it.
"""

import sys
from collections.abc import Callable
from typing import Any

from skmltransform.stats.base import Statistic


class ScriptClasses:
    """Unpickling this adds the script's transforms and statistics to `__main__`."""

    def __init__(self) -> None:
        self.classes = {
            cls.__name__: cls
            for cls in vars(sys.modules["__main__"]).values()
            if isinstance(cls, type) and cls.__module__ == "__main__"
            if issubclass(cls, Statistic) or hasattr(cls, "build_step")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(sys.modules["__main__"]).update(self.classes)


def bundle_script_classes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a wrapper of `function` whose pickle contains the script's classes."""

    def wrapper(element: Any, *args: Any) -> Any:
        return function(element, *args)

    wrapper.__name__ = function.__name__  # Beam labels the stage with it
    vars(wrapper)["script_classes"] = ScriptClasses()
    return wrapper
