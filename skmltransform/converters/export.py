"""Combines the ONNX models of the preprocessing and the scorer."""

from typing import Any

import numpy as np
import onnx

from skmltransform.columnar.column import Array
from skmltransform.converters.scorer import OnnxModelRunner
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Shape, Tensor


def build_pipeline_model(
    feature_model: Any,
    scorer: OnnxModelRunner,
    classes: Array | None,
    has_proba: bool,
    is_flat: bool,
) -> Any:
    fields = {info.name: info for info in feature_model.graph.input}
    builder = OnnxGraphBuilder(list(fields))
    inputs = [builder.add_input(name, builder.get_dtype(info)) for name, info in fields.items()]
    matrix = builder.embed_model(feature_model, *inputs)
    if scorer.weights is not None:
        matrix = builder.apply("MatMul", matrix.cast(scorer.dtype), scorer.weights)
    scores = builder.embed_model(onnx.load_from_string(scorer.graph), matrix)
    outputs: dict[str, tuple[Tensor, Shape]]
    if classes is not None:
        labels = np.array(classes.tolist())  # infers the dtype of an object array
        labels = labels.astype(object) if labels.dtype.kind == "U" else labels
        class_indices = builder.apply("ArgMax", scores, dtype=np.int64, axis=1, keepdims=0)
        outputs = {"prediction": (class_indices.index(labels), ["N"])}
        if has_proba:
            outputs["probabilities"] = scores, ["N", len(classes)]
    elif is_flat:
        outputs = {"prediction": (builder.apply("Reshape", scores, builder.tensor([-1])), ["N"])}
    else:
        outputs = {"prediction": (scores, ["N", None])}
    if conflicts := fields.keys() & outputs.keys():
        raise ValueError(f"Field {conflicts.pop()!r} has the name of an ONNX output. Rename it.")
    return builder.build_model("Predictor", outputs)
