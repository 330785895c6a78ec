"""Write mode and read mode: saving an artifact after `fit`, and loading one instead of fitting."""

import multiprocessing
import os
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from skmltransform.artifact import write_policy
from skmltransform.artifact.location import Location, has_secret, redact_location, resolve_location
from skmltransform.estimator.base import Engine, Estimator
from skmltransform.planner.plan import Plan


def check_mode(
    write_location: Location | None, read_location: Location | None, transforms: Any
) -> None:
    if read_location and write_location:
        raise ValueError(
            "Only one of read_artifact_location or write_artifact_location can be specified."
        )
    if read_location and transforms:
        raise ValueError("Transforms should not be passed in read mode: the artifact defines them.")


def loaded_property(getter: Callable[[Any], Any]) -> Any:
    """Return a property that raises AttributeError if read mode cannot load the artifact."""

    def get_attribute(self: Estimator) -> Any:
        try:
            self._get_plan()
        except (OSError, ValueError, ImportError) as error:
            if not self._is_read_mode:
                raise
            raise AttributeError(str(error)) from error
        return getter(self)

    return property(get_attribute, doc=getter.__doc__)


class _SecretURL(str):
    """A URL whose password and query are redacted in its repr and in stored pickles."""

    def __repr__(self) -> str:
        return repr(redact_location(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self) if write_policy.is_pickling_for_worker() else redact_location(self),)

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class _FitDescriptor:
    """Returns the inherited `fit`, after checking for a duplicate write location.

    FeatureUnion does not clone its steps. `hasattr(step, "fit")` is the only hook that it runs in
    the calling thread before it dispatches them to workers, whose stacks lack the union.
    """

    def __get__(self, estimator: ArtifactEstimator | None, owner: type[ArtifactEstimator]) -> Any:
        if estimator is None:
            return super(ArtifactEstimator, owner).fit
        if location := getattr(estimator, "write_artifact_location", None):
            write_policy.check_unique_location(location, estimator._scope_at_clone)
        return super(ArtifactEstimator, estimator).fit


class ArtifactEstimator(Estimator, auto_wrap_output_keys=None):
    """An estimator with an artifact location. A subclass writes and loads the artifact."""

    write_artifact_location: Location | None
    read_artifact_location: Location | None
    _scope_at_clone = 0  # a FitScope value
    _cache_key = ""
    # In a pickle for a worker, the first item is the working directory of the parent process.
    _sender: tuple[str, ...] | None = None
    state_keys = {"data_share": "_scope_at_clone", "cache_key": "_cache_key", "sender": "_sender"}

    n_features_in_ = loaded_property(vars(Estimator)["n_features_in_"].fget)
    feature_names_in_ = loaded_property(vars(Estimator)["feature_names_in_"].fget)
    if not TYPE_CHECKING:
        fit = _FitDescriptor()

    def _create_writer(self, plan: Plan, location: Location) -> Callable[[Plan], None]:
        raise NotImplementedError

    def _load_plan(self, location: Location) -> Plan:
        raise NotImplementedError

    def __setattr__(self, name: str, value: Any) -> None:
        is_location = name.endswith("_location") and isinstance(value, str | os.PathLike)
        # `clone` requires the constructor to keep the identity of each parameter.
        if is_location and not isinstance(value, _SecretURL) and has_secret(value):
            value = _SecretURL(value)
        super().__setattr__(name, value)

    def __sklearn_clone__(self) -> Self:
        cloned = super().__sklearn_clone__()
        if self._sender:
            cloned._sender = self._sender
        if scope := self._check_fit_scope():
            cloned._scope_at_clone = int(scope)
        elif self.write_artifact_location or self.read_artifact_location:
            # Pipeline(memory=...) skips the fit on a cache hit, but this fit must write or read.
            cloned._cache_key = secrets.token_hex(8)
        return cloned

    def _export_state(self) -> dict[str, Any]:
        data = super()._export_state()
        has_location = self.write_artifact_location or self.read_artifact_location
        is_sent = has_location and write_policy.is_pickling_for_worker()
        data["state"]["sender"] = (self._get_base_directory() or os.getcwd(),) if is_sent else None
        return data

    def _get_base_directory(self) -> str:
        """Return the parent's working directory in a worker, which keeps its own; otherwise ""."""
        return self._sender[0] if self._sender and multiprocessing.parent_process() else ""

    def _check_fit_scope(self) -> write_policy.FitScope | None:
        """Return the scope in write mode, or None. Raise if another step has the same location."""
        if not self.write_artifact_location:
            return None
        write_policy.check_unique_location(self.write_artifact_location, self._scope_at_clone)
        return write_policy.infer_fit_scope(self.write_artifact_location, self._scope_at_clone)

    def _prepare_write(self, plan: Plan) -> Callable[[Plan], None] | None:
        location = self.write_artifact_location
        if location is None or self._check_fit_scope():
            return None
        return self._create_writer(plan, resolve_location(location, self._get_base_directory()))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Update the fit with one more batch, without writing an artifact."""
        if self.write_artifact_location and not (self._checkpoint and self._checkpoint.is_partial):
            reason = "partial_fit cannot detect the last batch. Call save after the last batch"
            write_policy.warn_write_skipped(self.write_artifact_location, reason, stacklevel=2)
        return super().partial_fit(X, y)

    @property
    def _is_read_mode(self) -> bool:  # type: ignore[override]
        return self.read_artifact_location is not None

    def _read_plan(self) -> Plan:
        assert self.read_artifact_location is not None
        return self._load_plan(
            resolve_location(self.read_artifact_location, self._get_base_directory())
        )

    def _fit(self, engine: Engine, on_fitted: Callable[[Plan], Any] | None = None) -> Any:
        if not self._is_read_mode:
            return super()._fit(engine, on_fitted)
        self._plan = self._read_plan()
        return None

    def _get_plan(self) -> Plan:
        if self._plan is None and self._is_read_mode:
            # `setdefault` is atomic, so concurrent threads all use the first plan loaded.
            self.__dict__.setdefault("_plan", self._read_plan())
        return super()._get_plan()
