"""Compares a predictor with its pipeline, on a sample and on perturbed copies of it."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.svm import SVC, NuSVC

from skmltransform.adapters.dispatch import as_table
from skmltransform.backends.executor import Executor
from skmltransform.columnar.cells import ABSENT, is_list
from skmltransform.columnar.column import Array
from skmltransform.converters.convert import Stage, build_transformer_scorer
from skmltransform.converters.scorer import OnnxModelRunner, to_dense
from skmltransform.errors import InputError

TOLERANCE = 1e-5
_MAX_PERTURBED_ROWS = 100


def build_stages(steps: Sequence[tuple[str, Any]], X: Any) -> list[Stage]:
    """Return a `Stage` for each step after the first, with its input computed from `X`."""
    stages, previous = [], steps[0][1]
    for name, step in steps[1:]:
        X, previous = previous.transform(X), step
        stages.append(Stage(name, step, X))
    return stages


def check_parity(
    steps: Sequence[tuple[str, Any]], prep: Any, scorer: OnnxModelRunner, sample: Any
) -> None:
    """Raise ValueError unless `prep` and `scorer` match `steps` in both outputs and errors."""
    stages = build_stages(steps, sample)
    last, executor = stages[-1], prep._get_plan().executor
    if is_classifier(last.step) and last.step.predict(last.X[:1]).size > 1:
        raise last.build_error("it predicts several labels for a row")
    if isinstance(last.step, SVC | NuSVC) and hasattr(last.step, "predict_proba"):
        raise last.build_error("it does not always predict the most probable class")  # on rare rows
    _check_scores(
        stages,
        _compute_expected_scores(last),
        scorer.score_matrix(executor.transform(as_table(sample))),
        "",
    )
    if getattr(last.step, "is_categorical_", None) is not None:  # even if the sample matches
        raise last.build_error("its categorical splits have no ONNX form")
    for perturbation, perturbed in _iter_perturbed_samples(executor, sample):
        try:
            scores = scorer.score_matrix(executor.transform(as_table(perturbed)))
        except InputError:
            scores = None
        try:
            with warnings.catch_warnings(action="ignore"):
                stages = build_stages(steps, perturbed)
                expected = _compute_expected_scores(stages[-1])
        except ValueError as error:
            if scores is not None:
                raise last.build_error(
                    f"it would return a prediction{perturbation}, but the pipeline raises"
                ) from error
            continue
        if scores is None:
            raise last.build_error(
                f"it would raise{perturbation}, but the pipeline returns a prediction"
            )
        _check_scores(stages, expected, scores, perturbation)


def _compute_expected_scores(last: Stage) -> Array:
    model = last.step
    if not is_classifier(model):
        return model.predict(last.X)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(last.X)
    margins = model.decision_function(last.X)
    return margins if margins.ndim == 2 else np.column_stack([np.zeros(len(margins)), margins])


def _compute_excess_error(expected: Any, actual: Array) -> float:
    """Return the maximum absolute difference if it exceeds the tolerance, otherwise 0."""
    expected = to_dense(expected).astype(float).reshape(len(actual), -1)
    if expected.shape != actual.shape:
        return math.inf
    differs = (expected != actual) & ~(np.isnan(expected) & np.isnan(actual))
    difference = np.nan_to_num(abs(expected[differs] - actual[differs]), nan=math.inf).max(
        initial=0
    )
    return (
        difference
        if difference > TOLERANCE * abs(expected[np.isfinite(expected)]).max(initial=0)
        else 0
    )


def _check_scores(
    stages: Sequence[Stage], expected: Array, scores: Array, perturbation: str
) -> None:
    last, context = stages[-1], f"on the sample{perturbation}"
    if difference := _compute_excess_error(expected, scores):
        raise _find_mismatched_stage(stages).build_error(
            f"in ONNX the pipeline's output differs by {difference:.2g} {context}, which "
            f"exceeds {TOLERANCE:g} of its scale"
        )
    if is_classifier(last.step):
        is_predicted = np.ravel(last.step.predict(last.X))[:, None] == last.step.classes_
        if _compute_excess_error(scores.max(1), scores[is_predicted][:, None]):
            raise last.build_error(f"{context}, it does not always predict the most probable class")


def _find_mismatched_stage(stages: Sequence[Stage]) -> Stage:
    for stage, next_stage in zip(stages, stages[1:], strict=False):
        if _compute_excess_error(
            next_stage.X, build_transformer_scorer(stage).score_matrix(to_dense(stage.X))
        ):
            return stage
    return stages[-1]


def _iter_perturbed_samples(executor: Executor, sample: Any) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield (description, rows) with each field missing, then unseen. A path is one column."""
    table, graph = executor.create_evaluator(as_table(sample)).table, executor.graph
    rows = range(0, table.row_count, math.ceil(table.row_count / _MAX_PERTURBED_ROWS))
    required_names = graph.required_fields.needed
    names = graph.input_names if graph.schema.is_positional else required_names
    columns = {name: _take_cells(table.get_native_values(name), rows) for name in names}
    for name in required_names:
        unseen = list(map(_create_unseen_value, columns[name]))
        for state, cells in ("missing", [math.nan] * len(rows)), ("unseen", unseen):
            yield f" with {name!r} {state}", pd.DataFrame(columns | {name: cells})


def _take_cells(column: Any, rows: range) -> list[Any]:
    cells = (getattr(column, "iloc", column)[row] for row in rows)
    return [None if x is ABSENT else x.as_py() if hasattr(x, "as_py") else x for x in cells]


def _create_unseen_value(cell: Any) -> Any:
    if isinstance(cell, str):
        return "neverseenatfit"
    if is_list(cell):
        return list(map(_create_unseen_value, cell))
    if isinstance(cell, dict):
        return {"neverseenatfit": 1.0}
    is_number = isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
    return 2 * float(cell) + 1001 if is_number else cell
