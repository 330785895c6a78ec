"""Runs the converted steps on a feature matrix with ONNX Runtime."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from skmltransform.columnar import parallel
from skmltransform.columnar.column import Array
from skmltransform.converters.onnx_validation import check_no_file_access
from skmltransform.errors import InputError, import_optional
from skmltransform.ops.codegen import FallbackRequired

INPUT_NAME, OUTPUT_NAME = "model_input", "model_output"
_OUTPUT_NAMES = [OUTPUT_NAME]
_MAX_BLOCK_ROWS, _MAX_BLOCK_ELEMENTS = 2048, 2**22
_NON_FINITE_TESTS = {"nan": np.isnan, "inf": np.isinf}


def import_onnxruntime() -> Any:
    return import_optional("onnxruntime", "onnxruntime", "Predictor")


class OnnxModelRunner:
    """Maps each row of features to a row of scores. It is immutable and thread-safe.

    The features are multiplied by `weights`, unless it is None, and then passed to `graph`. The
    product is outside the graph, since ONNX would require a dense copy of a sparse matrix.
    """

    def __init__(
        self, graph: bytes, weights: Array | None, rejected_values: Sequence[str] = ()
    ) -> None:
        check_no_file_access(graph)
        self.graph, self.weights, self.rejected_values = graph, weights, list(rejected_values)
        options = import_onnxruntime().SessionOptions()
        options.intra_op_num_threads = 1  # a session's thread pool is not fork-safe
        options.log_severity_level = 3
        options.add_session_config_entry(
            "session.load_model_format", "ONNX"
        )  # the format that was checked above
        session = import_onnxruntime().InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.dtype = np.dtype("f4" if session.get_inputs()[0].type == "tensor(float)" else "f8")
        self._run_session = session.run

    def score_row(self, row: Any) -> list[float]:
        if type(row) is not np.ndarray:
            return self.score_matrix(row)[0].tolist()
        if self.rejected_values:
            self._check_finite(row, row)
        row = row if self.weights is None else row.dot(self.weights)
        return self._run_session(_OUTPUT_NAMES, {INPUT_NAME: row.astype(self.dtype, copy=False)})[
            0
        ].tolist()[0]

    def score_sparse_row(self, indices: list[int], values: list[float]) -> list[float]:
        """Score a sparse row with `weights`, without the cost of building a sparse matrix."""
        if self.weights is None or not math.isfinite(sum(values)):
            raise FallbackRequired
        row = np.array([values], self.dtype).dot(self.weights.take(indices, 0))
        return self._run_session(_OUTPUT_NAMES, {INPUT_NAME: row})[0].tolist()[0]

    def score_matrix(self, matrix: Any) -> Array:
        if self.rejected_values:
            self._check_finite(
                matrix, matrix.ravel("K") if type(matrix) is np.ndarray else matrix.data
            )
        if self.weights is not None:
            return self._score_block(matrix @ self.weights)
        n_rows, width = matrix.shape
        rows_per_block = max(1, min(_MAX_BLOCK_ROWS, _MAX_BLOCK_ELEMENTS // width))
        if n_rows <= rows_per_block:
            return self._score_block(matrix)
        # The cost factor of 100 is the approximate number of model operations per value.
        blocks, cost = parallel.split_range(n_rows, rows_per_block), 100 * n_rows * width
        return np.concatenate(
            parallel.map_parallel(lambda rows: self._score_block(matrix[rows]), blocks, cost)
        )

    def _score_block(self, matrix: Any) -> Array:
        dense = np.ascontiguousarray(to_dense(matrix), self.dtype)
        return self._run_session(_OUTPUT_NAMES, {INPUT_NAME: dense})[0].astype(
            np.float64, copy=False
        )

    def _check_finite(self, matrix: Any, values: Array) -> None:
        if math.isfinite(np.vdot(values, values)):
            return
        for name in self.rejected_values:
            is_rejected = _NON_FINITE_TESTS[name]
            if is_rejected(values).any():
                index = next(i for i, row in enumerate(matrix) if is_rejected(to_dense(row)).any())
                raise InputError(
                    f"The model does not accept {name}, but the features of row {index} contain "
                    "it. Pass a finite number for each field, or impute with FillMissing."
                )


def to_dense(matrix: Any) -> Array:
    return matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
