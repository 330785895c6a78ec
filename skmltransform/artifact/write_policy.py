"""Decides which fits write an artifact, from the calling thread's stack.

scikit-learn does not tell an estimator whether it is fitted on all rows. This is the only module
that inspects frames, and it never modifies one.
"""

import sys
import traceback
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from enum import IntEnum
from types import FrameType

from skmltransform.artifact.location import Location, format_location, normalize_location


class FitScope(IntEnum):
    """The rows that a fit receives. The value is stored under the state key `data_share`."""

    ALL_ROWS = 0
    FOLD = 1  # a subset of the rows; a refit on all rows may follow
    ENSEMBLE_MEMBER = 2  # one of several fits, none of which is final


# The scikit-learn code that passes all its input rows to the nested estimator.
_ALL_ROWS_CALLERS = (
    *("sklearn.base", "sklearn.callback", "sklearn.compose", "sklearn.frozen", "sklearn.pipeline"),
    *("sklearn.utils", "sklearn.ensemble._stacking", "sklearn.ensemble._voting"),
    "sklearn.ensemble._base._fit_single_estimator",  # Stacking and Voting, before any fold
)
_COMPOSITE_MODULES = ("sklearn.compose", "sklearn.ensemble", "sklearn.pipeline")
# The functions in which joblib's backends and process pools pickle a task or its result.
_TASK_PICKLERS = (
    *("loky.backend.reduction.dumps", "multiprocessing.reduction.dumps"),
    *("joblib.pool.send", "distributed.protocol.pickle.dumps"),
)
_SKIP_REASONS = {
    FitScope.FOLD: "each fit receives only a subset of the rows. Fit it on all rows afterwards",
    FitScope.ENSEMBLE_MEMBER: "this meta-estimator fits several clones of it. Put it before the "
    "meta-estimator in a Pipeline",
}
# The identity of the last scikit-learn call that warned, and the locations that it warned about.
_last_warned_call = ContextVar[tuple[object, tuple[str, ...]]]("last_warned_call")


def _walk_stack() -> Iterator[tuple[str, FrameType]]:
    """Yield (module name, frame), from the caller to the outermost frame."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        yield str(frame.f_globals.get("__name__")), frame


def is_pickling_for_worker() -> bool:
    """Return whether the current pickle is sent to or from a worker process, and never stored."""
    return any(
        f"{module}.{frame.f_code.co_name}".endswith(_TASK_PICKLERS)
        for module, frame in _walk_stack()
    )


def infer_fit_scope(location: Location, scope_at_clone: int) -> FitScope:
    """Return the scope of the current fit, and warn if the outermost call will never write.

    The stack of a joblib task lacks the task's callers. There `scope_at_clone`, the result of this
    function when those callers cloned the estimator, is a lower bound.
    """
    scope = skipped_scope = FitScope.ALL_ROWS
    outermost_frame, is_task = sys._getframe(), False
    for module, frame in _walk_stack():
        if not module.startswith("sklearn."):
            continue
        function = frame.f_code.co_qualname
        outermost_frame, is_task = frame, module == "sklearn.utils.parallel"
        if is_task:
            scope = max(scope, FitScope(scope_at_clone))
            if skipped_scope is FitScope.FOLD:  # Stacking cross-validates after a fit on all rows
                skipped_scope = FitScope.ALL_ROWS
        elif module.startswith("sklearn.model_selection"):
            # A search refits in its own `fit`, and fits folds in helper functions.
            is_search = function.endswith((".fit", "._fit"))
            if is_search and getattr(frame.f_locals["self"], "refit", True):
                continue
            scope = max(scope, FitScope.FOLD)
            if is_search or not ("." in function or function.startswith("_")):
                skipped_scope = max(skipped_scope, FitScope.FOLD)  # refit=False, cross_val_score
        elif not f"{module}.{frame.f_code.co_name}".startswith(_ALL_ROWS_CALLERS):
            scope = skipped_scope = FitScope.ENSEMBLE_MEMBER
    # joblib's callback thread resumes the task generator after the calling thread has warned.
    has_caller_warned = is_task and (scope_at_clone or outermost_frame.f_generator)
    if skipped_scope and not has_caller_warned:
        _warn_once_per_call(outermost_frame, location, _SKIP_REASONS[skipped_scope])
    return scope


def _warn_once_per_call(call_frame: FrameType, location: Location, reason: str) -> None:
    # A frame's id is reused, and a reference to the frame would keep X and y alive. The `kwargs`
    # dict of scikit-learn's decorators is new in each call, so it identifies the call instead.
    call = call_frame.f_locals.get("kwargs", call_frame)
    last_call, locations = _last_warned_call.get((None, ()))
    warned_locations = locations if call is last_call else ()
    if format_location(location) not in warned_locations:
        _last_warned_call.set((call, (*warned_locations, format_location(location))))
        depth = [frame for _, frame in _walk_stack()].index(call_frame)
        warn_write_skipped(location, reason, stacklevel=depth + 2)


def warn_write_skipped(location: Location, reason: str, stacklevel: int) -> None:
    message = f"MLTransform writes nothing to {format_location(location)}, since {reason}."
    warnings.warn(message, stacklevel=stacklevel + 1)


def check_unique_location(location: Location, scope_at_clone: int) -> None:
    """Raise ValueError if a composite that is being fitted has two steps that write `location`."""
    for module, frame in _walk_stack():
        # The qualified name also matches a task generator in `fit`, which runs in any thread.
        is_fit = module.startswith(_COMPOSITE_MODULES) and ".fit" in frame.f_code.co_qualname
        if not (is_fit and "self" in frame.f_locals):
            continue
        # `get_params` omits the parameters inside a FrozenEstimator, which never writes.
        locations = [
            normalize_location(value)
            for name, value in frame.f_locals["self"].get_params().items()
            if name.endswith("__write_artifact_location") and value
        ]
        is_duplicate = locations.count(normalize_location(location)) > 1
        if is_duplicate and infer_fit_scope(location, scope_at_clone) is FitScope.ALL_ROWS:
            raise ValueError(
                f"Two steps of this fit write to {format_location(location)}, so one would "
                "overwrite the other. Set a different write_artifact_location on each MLTransform."
            )
