"""`MLTransform`: steps in order, with a write mode and a read mode."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import pandas as pd
from sklearn.utils import Bunch

from skmltransform.adapters.dispatch import as_table
from skmltransform.artifact import store
from skmltransform.artifact.location import Location
from skmltransform.artifact.sidecar_files import build_sidecar_files
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.estimator import params, steps
from skmltransform.estimator.base import Estimator, copy_unfitted
from skmltransform.estimator.modes import ArtifactEstimator, check_mode, loaded_property
from skmltransform.inspection.drift import build_drift_report
from skmltransform.inspection.plot import plot_columns
from skmltransform.inspection.summary import format_graph, summarize_plan
from skmltransform.ir.graph import Graph
from skmltransform.ir.layout import OutputOptions
from skmltransform.planner.plan import Plan

_CONSTRAINTS = {
    "write_artifact_location": params.LOCATION,
    "read_artifact_location": params.LOCATION,
    "output": params.one_of("auto", "dense", "sparse"),
    "one_hot": params.BOOLEAN,
    "remainder": params.one_of("passthrough", "drop"),
    "on_absent": params.one_of("auto", "missing", "error"),
    "n_jobs": params.Constraint(lambda n: params.is_integer(n) and n, "an integer but 0").or_none(),
    "verbose": params.Constraint(lambda value: isinstance(value, int), "True or False"),
}
PARAMETERS = {"transforms", *_CONSTRAINTS}


class MLTransform(ArtifactEstimator, auto_wrap_output_keys=None):
    """Apply transforms in order, each fitted on the output of those before it.

    Parameters
    ----------
    transforms : list, optional
        Transforms, or ``(name, transform)`` pairs. ``"passthrough"`` skips a step.
    write_artifact_location : str or Path, optional
        Write mode: a fit on all the data stores itself in this directory or fsspec URL.
    read_artifact_location : str or Path, optional
        Read mode: the fit comes from this directory, with the next four parameters, and `fit`
        only loads it.
    output : {"auto", "dense", "sparse"}, default="auto"
        A container of the input's type, a 2-D array, or a CSR matrix.
    one_hot : bool, default=True
        In a matrix, whether an id becomes indicators or stays one column.
    remainder : {"passthrough", "drop"}, default="passthrough"
        What becomes of the columns that no step wrote.
    on_absent : {"auto", "missing", "error"}, default="auto"
        What a key that a record lacks means after the fit. With "auto" it is missing if the
        column had missing values at fit, and otherwise an error.
    n_jobs : int, optional
        The most threads to use on large inputs; all cores by default.
    verbose : bool, default=False
        Show a progress bar for each pass over batches, and while texts are embedded.

    Attributes
    ----------
    named_transforms_ : Bunch
        Fitted copies of the steps, by name.

    Examples
    --------
    >>> from skmltransform import Vocabulary, ZScore
    >>> prep = MLTransform([ZScore(["age"]), Vocabulary(["tags"])])
    >>> prep.fit_transform([{"age": 20, "tags": ["a", "b"]}, {"age": 40, "tags": ["a"]}])
    Records(2 rows, 2 columns)
      {'age': -1.0, 'tags': [0, 1]}
      {'age': 1.0, 'tags': [0]}
    """

    def __init__(
        self,
        transforms: Sequence[Any] | None = None,
        *,
        write_artifact_location: Location | None = None,
        read_artifact_location: Location | None = None,
        output: str = "auto",
        one_hot: bool = True,
        remainder: str = "passthrough",
        on_absent: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.transforms = transforms
        self.write_artifact_location = write_artifact_location
        self.read_artifact_location = read_artifact_location
        self.output = output
        self.one_hot = one_hot
        self.remainder = remainder
        self.on_absent = on_absent
        self.n_jobs = n_jobs
        self.verbose = verbose

    _n_jobs = property(lambda self: self.n_jobs)
    _verbose = property(lambda self: self.verbose)

    def with_transform(self, transform: Any) -> Self:
        """Append a step and return self."""
        steps.check_step_type(transform[1] if steps.is_named_step(transform) else transform)
        return self.set_params(transforms=[*(self.transforms or ()), transform])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, also each step and its own, by the step's name."""
        result: dict[str, Any] = super().get_params(deep=False)
        for name, step in steps.name_steps(self.transforms) if deep else ():
            result.setdefault(name, step)
            if isinstance(step, Estimator):
                result |= {f"{name}__{key}": value for key, value in step.get_params().items()}
        return result

    def set_params(self, **changes: Any) -> Self:
        """Set the list of steps, then steps by name, then all other parameters."""
        self.transforms = changes.pop("transforms", self.transforms)
        pairs = steps.name_steps(self.transforms)
        if any(name in changes for name, _ in pairs):
            self.transforms = [(name, changes.pop(name, step)) for name, step in pairs]
        location = self.read_artifact_location
        super().set_params(**changes)
        if str(self.read_artifact_location) != str(location):
            self.__dict__.pop("_plan", None)
            self.__dict__.pop("_checkpoint", None)
        return self

    def _check_params(self) -> None:
        params.check_constraints(self, _CONSTRAINTS)
        check_mode(self.write_artifact_location, self.read_artifact_location, self.transforms)

    def _get_options(self) -> OutputOptions:
        return OutputOptions(self.output, bool(self.one_hot), self.remainder, self.on_absent)

    def _create_plan(self) -> Plan:
        self._check_params()
        return Plan(steps.validate_steps(self.transforms, PARAMETERS), self._get_options())

    @property
    def invertible(self) -> bool:
        """Whether every step has an inverse. True in read mode until the artifact is loaded."""
        if self.read_artifact_location and self._plan is None:
            return True  # `hasattr` must not read a file
        pairs = self._plan.steps if self._plan else steps.name_steps(self.transforms)
        return all(getattr(step, "invertible", True) for _, step in pairs)

    @loaded_property
    def named_transforms_(self) -> Bunch:
        """Fitted copies of the steps, by name."""
        plan, fitted = self._get_plan(), Bunch()
        for position, (name, transform) in enumerate(plan.steps):
            assert isinstance(transform, Estimator)
            fitted[name] = copy_unfitted(transform)
            fitted[name]._plan = plan.extract_step(position)
        return fitted

    def summary(self) -> Any:
        """Return a DataFrame of what each step learned about each of its columns."""
        return pd.DataFrame(summarize_plan(self._get_plan()))

    def check(self, X: Any) -> Any:
        """Compare new data with the training data.

        Returns
        -------
        DataFrame
            By input column, the shares of values that are `missing`, `unseen` by a vocabulary
            and `out_of_range` for a min-max scaler, and the `mean_shift` in the deviations of a
            z-score. NaN where no step learned what the measure needs.
        """
        return build_drift_report(*self._prepare_inspection(X))

    def plot(self, X: Any, columns: Sequence[Any] | None = None) -> Any:
        """Draw each column before and after, or its most frequent tokens; return the Figure."""
        names = None if columns is None else params.as_name_list(columns)
        return plot_columns(*self._prepare_inspection(X), names)

    def show_graph(self) -> None:
        """Print the fitted graph: a line for each op, and one for each column that it gives."""
        print(format_graph(self._get_plan().graph))

    def _prepare_inspection(self, X: Any) -> tuple[Graph, BatchEvaluator]:
        plan = self._get_plan()  # an absent key is reported as missing, so keys are not checked
        evaluator = plan.executor.create_evaluator(as_table(X), type(self).__name__, False)
        evaluator.is_fitting = True  # metrics share nodes
        return plan.build_graph(with_metrics=True), evaluator

    def _create_writer(self, plan: Plan, location: Location) -> Callable[[Plan], None]:
        check_writable(plan, location)
        return lambda fitted_plan: write_artifact(fitted_plan, location, self._container)

    def save(self, location: Location) -> None:
        """Store the fit in a directory, replacing any artifact there."""
        plan = self._get_plan()
        write_artifact(plan, location, self._container or plan.container)

    @classmethod
    def load(cls, location: Location) -> MLTransform:
        """Return the fitted `MLTransform` stored in a directory, running no code from the file.

        Raises
        ------
        FileNotFoundError
            If the directory holds no artifact.
        ArtifactError
            If the file is damaged, is something else, or needs a newer release.
        """
        return store.read_estimator(MLTransform, location)

    def _load_plan(self, location: Location) -> Plan:
        self._check_params()
        loaded = MLTransform.load(location)
        for name, value in self._get_options()._asdict().items():
            if value not in (OutputOptions._field_defaults[name], stored := getattr(loaded, name)):
                message = f"Read mode takes {name}={stored!r} from the artifact, not {value!r}."
                warnings.warn(message, stacklevel=2)
        plan = loaded._get_plan()
        return replace(plan, container=loaded._container) if loaded._container else plan


def check_writable(plan: Plan, location: Location) -> None:
    store.check_writable(MLTransform([transform for _, transform in plan.steps]), location)


def wrap_plan(plan: Plan, container: str | None = "default") -> MLTransform:
    """Return a fitted estimator that has no location, and no parameter changed since the fit."""
    estimator = MLTransform(plan.given_steps, **plan.options._asdict())
    estimator.set_output(transform=container)._plan = plan
    return estimator


def write_artifact(plan: Plan, location: Location, container: str | None = None) -> None:
    previous_files = {}
    with suppress(OSError, ValueError, ImportError):  # an unreadable artifact can be replaced too
        previous_files = build_sidecar_files(MLTransform.load(location)._get_plan())
    store.write_estimator(
        wrap_plan(plan, container), location, build_sidecar_files(plan), previous_files
    )
