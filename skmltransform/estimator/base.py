"""The scikit-learn interface that `MLTransform` and every transform share."""

import copy
import functools
import importlib
import inspect
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from skmltransform.adapters.dispatch import as_table, is_dask_collection
from skmltransform.artifact import manifest
from skmltransform.artifact.serialization import SerializableMixin
from skmltransform.backends.batch import BatchBackend
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.backends.inverse import inverse_transform
from skmltransform.backends.onnx import export_graph
from skmltransform.columnar.column import Array
from skmltransform.columnar.parallel import ThreadLimit
from skmltransform.engines import local
from skmltransform.engines.sources import read_batches
from skmltransform.errors import add_error_location
from skmltransform.ir.feature_names import get_feature_names
from skmltransform.planner.accumulator import PassAccumulator
from skmltransform.planner.checks import check_fitted_plan
from skmltransform.planner.expansion import expand_plan
from skmltransform.planner.plan import Plan
from skmltransform.planner.scheduler import advance_plan, fit_table

type Engine = Callable[[Plan], tuple[Plan, PassAccumulator]]


class _Checkpoint(NamedTuple):
    """The state that `partial_fit` continues from."""

    plan: Plan
    first_pass: PassAccumulator
    is_partial: bool  # `partial_fit` created it, so it is pickled


# scikit-learn's own `set_output` wrapper would rename columns by position, so it is turned off.
class Estimator(SerializableMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):
    """Fits a plan, and runs its graph. A subclass supplies the plan."""

    _n_jobs: int | None = None
    _verbose: bool = False
    _is_read_mode = False
    _plan: Plan | None = None
    _checkpoint: _Checkpoint | None = None
    _container: str | None = None

    if TYPE_CHECKING:

        def _create_plan(self) -> Plan:
            """Check the parameters, and return an unfitted plan with a copy of them."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from `X`. If that fails, the estimator is unchanged.

        Parameters
        ----------
        X : list of records, dict of columns, table, 2-D array, or Dask DataFrame or Bag
        y : array, optional
            The label, for `TargetEncode` and `AutoEncode`.
        """
        if is_dask_collection(X):
            self._fit(lambda plan: _import_dask_engine().fit(plan, X))
        else:
            self._fit(partial(_fit_in_memory, _create_evaluator(X, y)))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from `X` and transform it, reading each column once.

        The result is that of `transform`, except that a supervised step gives out-of-fold values.
        """
        if self._is_read_mode:
            return self.fit(X).transform(X)
        if is_dask_collection(X):
            if class_name := self._create_plan().find_supervised_step():
                raise ValueError(
                    f"On Dask, fit_transform would leak each row's label into its own {class_name} "
                    "value. Call fit on some rows, and transform on the others."
                )
            return self.fit(X).transform(X)
        evaluator = _create_evaluator(X, y)

        def transform(plan: Plan) -> Any:
            backend = BatchBackend(plan.graph, is_training=bool(plan.find_supervised_step()))
            return backend.transform(evaluator, self._get_container())

        return self._fit(partial(_fit_in_memory, evaluator), transform)

    def fit_batches(self, source: Any) -> Self:
        """Learn from data that does not fit in memory, in as few passes as the steps allow.

        Parameters
        ----------
        source : pyarrow.dataset.Dataset, list of batches, or function returning an iterator
            A plain iterator is accepted if one pass is enough.
        """
        self._fit(lambda plan: local.fit_batches(plan, source, self._verbose))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from one more batch, as if it had been part of one fit. This never writes."""
        if self._is_read_mode:
            self._get_plan()
            return self
        if self._checkpoint is None and self._plan is not None:
            raise ValueError(
                "partial_fit cannot go on from a loaded fit, which holds learned values but no "
                "statistics. Start from a clone, or pickle the estimator between partial_fit calls."
            )
        plan, total, _ = self._checkpoint or (self._create_plan(), PassAccumulator(), True)
        with ThreadLimit(self._n_jobs, bool(self._verbose)):
            local.add_batch(plan, total, X, type(self).__name__)
        # Learning is deferred until it is needed, so a call's cost depends only on its batch.
        self._plan, self._checkpoint = None, _Checkpoint(plan, total, True)
        return self

    def _fit(self, engine: Engine, on_fitted: Callable[[Plan], Any] | None = None) -> Any:
        unfitted = self._create_plan()
        write_artifact = self._prepare_write(unfitted)
        with ThreadLimit(self._n_jobs, bool(self._verbose)):
            plan, first_pass = engine(unfitted)
            finish_fit(plan)
            result = on_fitted(plan) if on_fitted else None
        if write_artifact:
            write_artifact(plan)
        self._plan, self._checkpoint = plan, _Checkpoint(unfitted, first_pass, False)
        return result

    def _prepare_write(self, plan: Plan) -> Callable[[Plan], None] | None:
        """Return the function that stores this fit, if it is to be stored."""
        return None

    def _get_plan(self) -> Plan:
        if self._plan is None and self._checkpoint is not None:
            plan = advance_plan(self._checkpoint.plan, self._checkpoint.first_pass)
            if not plan.is_fitted:
                raise ValueError("These steps need another pass over the data. Use fit_batches.")
            finish_fit(plan)
            self._plan = plan
        if self._plan is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first, or "
                "load an artifact with MLTransform(read_artifact_location=...)."
            )
        return self._plan

    def __sklearn_is_fitted__(self) -> bool:
        return self._plan is not None or self._checkpoint is not None or self._is_read_mode

    def transform(self, X: Any) -> Any:
        """Transform `X`, which may be in another container than at fit."""
        plan, container = self._plan or self._get_plan(), self._get_container()
        if type(X) is list and container == "default" and X and type(X[0]) is dict:
            result = plan.executor.try_row_backend(X)
            if result is not None:
                return result
        if is_dask_collection(X):
            return _import_dask_engine().transform(plan, X, container)
        return self._transform_batch(plan, X, container)

    def _transform_batch(self, plan: Plan, X: Any, container: str) -> Any:
        with ThreadLimit(self._n_jobs, bool(self._verbose)):
            return plan.executor.transform(as_table(X), container, type(self).__name__)

    def transform_batches(self, source: Any) -> Iterator[Any]:
        """Return an iterator of each batch's result. `source` is as in `fit_batches`."""
        plan, container = self._get_plan(), self._get_container()
        graph = plan.graph
        has_passthrough = not graph.layout and (
            graph.options.remainder == "passthrough" or len(graph.columns) > len(graph.outputs)
        )

        def transform_batch(location: str, batch: Any) -> Any:
            with add_error_location(location):
                return self._transform_batch(plan, batch, container)

        columns = None if has_passthrough else graph.required_fields.top_level_keys
        title = "Transform" if self._verbose else None
        return starmap(transform_batch, read_batches(source, columns, title))

    def transform_one(self, record: Any) -> Any:
        """Transform one dict, named tuple or dataclass, exactly as `transform` would.

        Returns
        -------
        dict or matrix
            A dict of built-in values with None for a missing number, or a matrix of one row.
        """
        return (self._plan or self._get_plan()).executor.transform_one(record)

    @available_if(lambda self: self.invertible)
    def inverse_transform(self, X: Any) -> Any:
        """Undo `transform`. Numbers come back as float64, and an id without a token as None."""
        return inverse_transform(self._get_plan().graph, X, type(self).__name__)

    def to_onnx(self) -> Any:
        """Return the fit as an `onnx.ModelProto`, for a service in another language.

        Each field is an input of shape [N], of doubles or of strings, where NaN and "" are
        missing. The output is the dense matrix.

        Raises
        ------
        ExportError
            Naming each step and list column that has no exact ONNX form.
        """
        return export_graph(self._get_plan().graph)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return "pandas" or "polars" frames, or "default" containers."""
        if transform not in (None, "default", "pandas", "polars"):
            raise ValueError(
                f"transform must be 'default', 'pandas' or 'polars', not {transform!r}."
            )
        if transform is not None:
            self._container = transform
        return self

    def _get_container(self) -> str:
        stored_container = self._plan and self._plan.container
        return self._container or stored_container or get_config()["transform_output"]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns, in order."""
        if input_features is not None:
            input_features = list(input_features)
            if list(getattr(self, "feature_names_in_", input_features)) != input_features:
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(input_features)}"
                )
        return np.array(get_feature_names(self._get_plan().graph, input_features), object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen at fit."""
        return len(self._get_plan().graph.input_names)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns seen at fit, if all are strings."""
        names = self._get_plan().graph.input_names
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ needs string names for all columns.")
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.dict = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_clone__(self) -> Self:
        cloned: Self = super().__sklearn_clone__()
        return cloned.set_output(transform=self._container)

    def _collect_attributes(self) -> dict[str, Any]:
        """Return the parameters, and whatever a user's subclass or scikit-learn has set."""
        excluded = ("_plan", "_checkpoint", "_container", *self.state_keys.values())
        return {name: value for name, value in vars(self).items() if name not in excluded}

    def _is_complete(self) -> bool:
        return self._plan is not None

    def _export_state(self) -> dict[str, Any]:
        params, plan, checkpoint = self.get_params(deep=False), self._plan, self._checkpoint
        return {
            "params": params,
            "container": self._container or (plan and plan.container),
            "state": {key: getattr(self, name) for key, name in self.state_keys.items()},
            "attributes": {k: v for k, v in self._collect_attributes().items() if k not in params},
            "checkpoint": checkpoint if checkpoint and checkpoint.is_partial else None,
            "model": plan and manifest.export_plan(plan),
        }

    def _restore_state(self, data: dict[str, Any]) -> None:
        type(self).__init__(self, **data["params"])  # a parameter added since gets its default
        self.__dict__.update(data["attributes"])
        self.__dict__.update({name: data["state"][key] for key, name in self.state_keys.items()})
        self.set_output(transform=data["container"])
        if data["checkpoint"]:
            self._checkpoint = data["checkpoint"]
        if data["model"]:
            self._plan = manifest.restore_plan(data["model"])


def copy_unfitted[T: Estimator](estimator: T) -> T:
    """Return an unfitted copy that, unlike a clone, has the attributes that a user has set."""
    cls: Any = type(estimator)
    result: T = cls(**{x: getattr(estimator, x) for x in _list_parameters(cls)})
    for name, value in estimator._collect_attributes().items():
        if name != "_parent_callback_ctx":  # set during a Pipeline's fit, and not storable
            is_mutable = isinstance(value, (list, set, dict, np.ndarray))
            setattr(result, name, copy.copy(value) if is_mutable else value)
    return result


@functools.cache
def _list_parameters(cls: Any) -> list[str]:
    return list(inspect.signature(cls).parameters)


def finish_fit(plan: Plan) -> None:
    """Check a fitted plan, and emit its warnings."""
    messages = check_fitted_plan(plan)
    _ = plan.graph.outputs  # raises if the columns do not fit into a matrix
    for message in messages:
        warnings.warn(message, stacklevel=4)


def _create_evaluator(X: Any, y: Any) -> BatchEvaluator:
    table = as_table(X)
    table.y = y
    return BatchEvaluator(table, is_fitting=True)


def _fit_in_memory(evaluator: BatchEvaluator, plan: Plan) -> tuple[Plan, PassAccumulator]:
    return fit_table(
        expand_plan(plan, evaluator.table) if plan.needs_expansion else plan, evaluator
    )


def _import_dask_engine() -> Any:
    return importlib.import_module("skmltransform.engines.dask")
