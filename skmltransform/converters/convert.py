"""Converts the fitted steps after the preprocessing to a `OnnxModelRunner`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import skl2onnx
from sklearn import linear_model, svm
from sklearn.base import is_classifier
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from skmltransform.columnar.column import Array
from skmltransform.converters.scorer import INPUT_NAME, OUTPUT_NAME, OnnxModelRunner, to_dense
from skmltransform.converters.trees import SKL2ONNX_OPSETS, extract_trees
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Tensor

# On a sparse matrix, each of these is equivalent to a matrix multiplication.
_LINEAR_TRANSFORMERS = MaxAbsScaler, StandardScaler, TruncatedSVD, SelectorMixin


class Stage(NamedTuple):
    """A fitted step, and its input `X` when the pipeline runs on the sample."""

    name: str
    step: Any
    X: Any

    @property
    def dtype(self) -> Any:
        is_float32 = to_dense(self.X[:1]).dtype == np.float32
        casts_to_float32 = isinstance(
            self.step, GradientBoostingClassifier | GradientBoostingRegressor
        )
        return np.float32 if is_float32 or casts_to_float32 else np.float64

    def build_error(self, reason: str) -> ValueError:
        return ValueError(
            f"Predictor cannot serve step {self.name!r} ({type(self.step).__name__}): {reason}. "
            "Use a linear model, a forest, HistGradientBoosting, LightGBM or XGBoost, with its "
            "default loss, without categorical features, and directly after the MLTransform; or "
            "serve the Pipeline itself."
        )


def build_scorer(stages: Sequence[Stage]) -> OnnxModelRunner:
    """Convert `stages`, of which the last is a classifier or a regressor."""
    first, (*transformers, last) = stages[0], stages
    model, weights, is_linear = last.step, None, _is_linear(last.step)
    if is_linear:
        coefficients = np.atleast_2d(to_dense(model.coef_)).T
        weights, transformers = _fold_sparse_stages(first, transformers)
        if is_folded := not transformers:
            weights = coefficients if weights is None else weights @ coefficients
    if weights is None:
        tensor = _create_input(first.dtype, first.X.shape[1])
    else:
        weights = np.ascontiguousarray(weights, np.result_type(weights, first.dtype))
        tensor = _create_input(weights.dtype, weights.shape[1])
    for stage in transformers:
        tensor = _apply_skl2onnx(tensor, stage)
    with _wrap_conversion_errors(last):
        trees = extract_trees(model, scipy.sparse.issparse(last.X))
    if is_linear:
        if not is_folded:
            tensor = tensor.builder.apply("MatMul", tensor.cast(np.float64), coefficients)
        link = _get_linear_link(model)
        tensor = _apply_link(tensor, link, coefficients.shape[1], model.intercept_)
    elif trees:
        tensor = _apply_link(trees.apply_to(tensor), trees.link, trees.output_count)
    else:
        tensor = _apply_skl2onnx(tensor, last)
    with _wrap_conversion_errors(last):
        return OnnxModelRunner(_serialize_graph(tensor), weights, _find_rejected_values(stages))


def build_transformer_scorer(stage: Stage) -> OnnxModelRunner:
    output = _apply_skl2onnx(_create_input(stage.dtype, stage.X.shape[1]), stage)
    return OnnxModelRunner(_serialize_graph(output), None)


def _create_input(dtype: Any, width: int) -> Tensor:
    return OnnxGraphBuilder([INPUT_NAME, OUTPUT_NAME]).add_input(INPUT_NAME, dtype, ["N", width])


def _serialize_graph(output: Tensor) -> bytes:
    model = output.builder.build_model("OnnxModelRunner", {OUTPUT_NAME: (output, ["N", None])})
    return model.SerializeToString()


@contextmanager
def _wrap_conversion_errors(stage: Stage) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the converters and ONNX Runtime have no narrower common base
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise stage.build_error(f"it has no ONNX form ({cause})") from error


def _apply_skl2onnx(tensor: Tensor, stage: Stage) -> Tensor:
    example = np.zeros((1, stage.X.shape[1]), stage.dtype)
    options = {"zipmap": False} if is_classifier(stage.step) else None
    with _wrap_conversion_errors(stage):
        model = skl2onnx.to_onnx(stage.step, example, options=options, target_opset=SKL2ONNX_OPSETS)
        return tensor.builder.embed_model(model, tensor)


def _is_linear(model: Any) -> bool:
    is_linear_model = type(model).__module__.startswith("sklearn.linear_model.")
    return hasattr(model, "coef_") and (
        is_linear_model or isinstance(model, svm.LinearSVC | svm.LinearSVR)
    )


def _fold_sparse_stages(first: Stage, transformers: list[Stage]) -> tuple[Any, list[Stage]]:
    """Return (the stages with sparse input as one matrix, or None; the remaining stages)."""
    sparse_stages = [stage for stage in transformers if scipy.sparse.issparse(stage.X)]
    if not (sparse_stages and scipy.sparse.issparse(first.X)):
        return None, transformers
    product = scipy.sparse.identity(first.X.shape[1], format="csr")
    for stage in sparse_stages:
        if not isinstance(stage.step, _LINEAR_TRANSFORMERS):
            raise stage.build_error(
                "in ONNX it would convert a linear model's sparse input to dense"
            )
        product = stage.step.transform(product)
    return product, transformers[len(sparse_stages) :]


def _get_linear_link(model: Any) -> str:
    if not is_classifier(model):
        if isinstance(model, linear_model.TweedieRegressor):
            is_log = model.link == "log" or (model.link == "auto" and model.power > 0)
        else:
            is_log = isinstance(model, linear_model.PoissonRegressor | linear_model.GammaRegressor)
        return "exp" if is_log else "identity"
    if not hasattr(model, "predict_proba"):
        return "margins"
    is_one_vs_rest = isinstance(model, linear_model.SGDClassifier) and len(model.classes_) > 2
    return "sigmoids" if is_one_vs_rest else "softmax"


def _apply_link(scores: Tensor, link: str, width: int, offset: Any = 0.0) -> Tensor:
    """Convert a model's raw scores to one column per class or target."""
    apply = scores.builder.apply
    if link in ("softmax", "margins") and width == 1:  # binary classification has one score
        signs = np.array([1, -1] if link == "softmax" else [0, 1])
        scores = apply("Gemm", scores, [signs], signs * offset)
        return _apply_negated_sigmoid(scores) if link == "softmax" else scores
    if np.any(offset):
        scores += offset
    if link == "sigmoids":
        scores = scores.cast(np.float64)
        probabilities = apply("LpNormalization", _apply_negated_sigmoid(-scores), p=1)
        # The sigmoid saturates at 1 for large margins. A small softmax term preserves their order.
        return probabilities + apply("Softmax", scores) * 1e-12
    return apply(link.title(), scores) if link in ("softmax", "exp") else scores


def _apply_negated_sigmoid(scores: Tensor) -> Tensor:
    """Return sigmoid(-scores). ONNX Runtime's Sigmoid is imprecise in float32, slow in float64."""
    return scores.builder.apply("Reciprocal", scores.builder.apply("Exp", scores) + 1)


def _find_rejected_values(stages: Sequence[Stage]) -> list[str]:
    """Return which of "nan" and "inf" the stages reject. The ONNX graph accepts both."""
    sample, rejected_values = stages[0].X, []
    for name in "nan", "inf":
        row: Array = np.full((1, sample.shape[1]), float(name), stages[0].dtype)
        X = scipy.sparse.csr_matrix(row) if scipy.sparse.issparse(sample) else row
        if hasattr(sample, "columns"):
            X = pd.DataFrame(row, columns=list(sample.columns))
        try:
            with warnings.catch_warnings(action="ignore"):
                for stage in stages[:-1]:
                    X = stage.step.transform(X)
                stages[-1].step.predict(X)
        except ValueError:
            rejected_values.append(name)
    return rejected_values
