"""`Predictor`: a fitted pipeline, stored in one file that loads without executing code."""

import importlib
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from skmltransform.artifact import store
from skmltransform.artifact.location import Location
from skmltransform.artifact.serialization import SerializableMixin
from skmltransform.columnar.column import Array, Kind
from skmltransform.compose import MLTransform, wrap_plan
from skmltransform.converters.decision_rule import check_decision_rule
from skmltransform.converters.scorer import OnnxModelRunner, import_onnxruntime
from skmltransform.errors import import_optional
from skmltransform.estimator.base import Estimator
from skmltransform.ops.codegen import FallbackRequired
from skmltransform.planner.plan import Plan
from skmltransform.schema.spec import UNKNOWN_SPEC


class Predictor(SerializableMixin):
    """Predicts as a fitted pipeline does, with microsecond latency. It is thread-safe.

    Create one with `from_pipeline` or `load`.

    Attributes
    ----------
    classes_ : array
        A classifier's labels, with their original dtype.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from skmltransform import AutoEncode
    >>> people = [{"age": 20.5}, {"age": 40.5}]
    >>> model = make_pipeline(AutoEncode(), LogisticRegression()).fit(people, ["stays", "leaves"])
    >>> Predictor.from_pipeline(model, sample=people).predict_one({"age": 45})
    'leaves'
    """

    def __init__(
        self,
        prep: MLTransform,
        scorer: OnnxModelRunner,
        classes: Array | None,
        has_proba: bool,
        is_flat: bool,
    ) -> None:
        self._prep, self._executor, self._scorer = prep, prep._get_plan().executor, scorer
        self._classes, self._has_proba, self._is_flat = classes, has_proba, is_flat
        self._labels = [] if classes is None else classes.tolist()
        is_sparse = self._executor.graph.options.output == "sparse"
        self._scores_sparse_rows = is_sparse and scorer.weights is not None

    @classmethod
    def from_pipeline(cls, pipeline: Any, sample: Any) -> Predictor:
        """Convert the steps after the first to ONNX, and check the result against the pipeline.

        Parameters
        ----------
        pipeline : fitted Pipeline, or a search over one
            It starts with an `MLTransform` or a transform, and ends in a classifier or regressor.
        sample : records or table
            Rows to compare on, such as the training data.

        Raises
        ------
        ValueError
            If a step has no ONNX form, or the outputs differ by more than 1e-5 of their scale.
        """
        check_decision_rule(pipeline)
        steps = _extract_steps(pipeline)
        parity_check, convert = _import_converter("parity_check"), _import_converter("convert")
        stages = parity_check.build_stages(steps, sample)
        prep, model = wrap_plan(_with_matrix_output(steps[0][1]._get_plan())), steps[-1][1]
        scorer = convert.build_scorer(stages)
        parity_check.check_parity(steps, prep, scorer, sample)
        classes = np.array(model.classes_) if is_classifier(model) else None
        is_flat = model.predict(stages[-1].X[:1]).ndim == 1
        return cls(prep, scorer, classes, hasattr(model, "predict_proba"), is_flat)

    @property
    def classes_(self) -> Array:
        if self._classes is None:
            raise AttributeError("A regressor has no classes_.")
        return self._classes

    def predict(self, X: Any) -> Array:
        """Return each row's label or value. `X` is any container that `transform` takes."""
        scores = self._score_batch(X)
        if self._classes is not None:
            return self._classes[scores.argmax(1)]
        return scores[:, 0] if self._is_flat else scores

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probabilities, in the order of `classes_`."""
        if not self._has_proba:
            raise AttributeError(_NO_PROBA_MESSAGE)
        return self._score_batch(X)

    def predict_one(self, record: Any) -> Any:
        """Return one record's label or value, as a built-in type."""
        scores = self._score_record(record)
        if self._labels:
            return self._labels[scores.index(max(scores))]
        return scores[0] if self._is_flat else scores

    def predict_proba_one(self, record: Any) -> dict[Any, float]:
        """Return one record's probabilities by class."""
        if not self._has_proba:
            raise AttributeError(_NO_PROBA_MESSAGE)
        scores = self._score_record(record)
        return dict(zip(self._labels, scores))  # noqa: B905 (the keyword is slow)

    def check(self, X: Any) -> Any:
        """Compare `X` with the training data, as `MLTransform.check` does."""
        return self._prep.check(X)

    def to_onnx(self) -> Any:
        """Return the whole pipeline as an `onnx.ModelProto`.

        Its inputs are those of `MLTransform.to_onnx`. Its outputs are "prediction" and, if the
        model has them, "probabilities".
        """
        return _import_converter("export").build_pipeline_model(
            self._prep.to_onnx(), self._scorer, self._classes, self._has_proba, self._is_flat
        )

    def save(self, location: Location) -> None:
        """Write predictor.joblib to a directory or fsspec URL, replacing an existing file."""
        store.write_estimator(self, location, {}, {})

    @classmethod
    def load(cls, location: Location) -> Predictor:
        """Return the predictor stored in a directory, executing no code from the file.

        Raises
        ------
        FileNotFoundError
            If the directory contains no predictor.
        ArtifactError
            If the file is corrupt, is not a predictor, or requires a newer release.
        """
        import_onnxruntime()  # outside `read`, which reports any error as a corrupt file
        return store.read_estimator(Predictor, location)

    def _score_batch(self, X: Any) -> Array:
        return self._scorer.score_matrix(self._prep.transform(X))

    def _score_record(self, record: Any) -> list[float]:
        if self._scores_sparse_rows and type(record) is dict:
            try:
                return self._scorer.score_sparse_row(
                    *self._executor.row_backend.transform_one(record, True)
                )
            except FallbackRequired:
                pass
        return self._scorer.score_row(self._executor.transform_one(record))

    def _is_complete(self) -> bool:
        return hasattr(self, "_scorer")

    def _export_state(self) -> dict[str, Any]:
        scorer, classes = self._scorer, self._classes
        return {
            "prep": self._prep,
            "scorer": {
                "graph": scorer.graph,
                "weights": scorer.weights,
                "refuses": scorer.rejected_values,
            },
            "classes": None if classes is None else [self._labels, classes.dtype.str],
            "has_proba": self._has_proba,
            "is_flat": self._is_flat,
        }

    def _restore_state(self, data: dict[str, Any]) -> None:
        scorer = OnnxModelRunner(*(data["scorer"][key] for key in ("graph", "weights", "refuses")))
        classes = data["classes"] and np.array(*data["classes"])
        Predictor.__init__(self, data["prep"], scorer, classes, data["has_proba"], data["is_flat"])


_NO_PROBA_MESSAGE = "This model does not predict probabilities. Call predict or predict_one."


def _import_converter(module: str) -> Any:
    """Import a converter module, which requires onnx and skl2onnx, unlike serving."""
    with warnings.catch_warnings():
        # skl2onnx imports a module that scikit-learn 1.10 no longer needs.
        warnings.filterwarnings("ignore", ".*import enable_iterative_imputer", UserWarning)
        import_optional("skl2onnx", "skl2onnx onnxruntime", "Converting a model")
    return importlib.import_module(f"skmltransform.converters.{module}")


def _extract_steps(pipeline: Any) -> list[tuple[str, Any]]:
    steps = _flatten_steps("model", getattr(pipeline, "best_estimator_", pipeline))
    first, last = steps[0][1], steps[-1][1]
    if not (isinstance(first, Estimator) and (is_classifier(last) or is_regressor(last))):
        raise TypeError(
            "Predictor needs a fitted Pipeline, or a refitted search over one, that starts with "
            "an MLTransform and ends in a classifier or a regressor, but the steps are "
            f"{[type(step).__name__ for _, step in steps]}."
        )
    if later_names := [name for name, step in steps[1:] if isinstance(step, Estimator)]:
        raise ValueError(
            f"Predictor needs all transforms in the first step, but {later_names[0]!r} is a later "
            "step. Put them in one MLTransform([...])."
        )
    return steps


def _flatten_steps(name: str, step: Any) -> list[tuple[str, Any]]:
    if isinstance(step, Pipeline):
        return [pair for inner in step.steps for pair in _flatten_steps(*inner)]
    return [] if step is None or isinstance(step, str) else [(name, step)]


def _with_matrix_output(plan: Plan) -> Plan:
    """Return a plan that outputs the same columns as `plan`, as a matrix."""
    graph = plan.graph
    if graph.layout:
        return plan
    # The fit infers no type for passthrough columns, but the next step read them as numbers.
    untyped_names = [
        name for name, x in graph.columns.items() if x.spec.kind is Kind.EMPTY and not x.step
    ]
    fields = {
        **graph.schema.fields,
        **dict.fromkeys(untyped_names, UNKNOWN_SPEC._replace(kind=Kind.NUMBER)),
    }
    options = plan.options._replace(output="dense", one_hot=False)
    return replace(plan, options=options, schema=graph.schema._replace(fields=fields))
