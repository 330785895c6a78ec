"""Converts a tree model to one ONNX node whose splits match the model's library exactly.

The standard converters round thresholds to float32, and some drop the branch direction for NaN.
"""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import numpy_helper
from scipy.special import logit
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType
from skl2onnx.operator_converters import random_forest
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree

from skmltransform.ops.onnx_builder import OPSETS, Tensor

SKL2ONNX_OPSETS = OPSETS | {"ai.onnx.ml": 3}  # its operators are unchanged in version 4
_FORESTS = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor, BaseDecisionTree),
)
_HIST_GRADIENT_BOOSTING = (
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
)
_LOG_LINK_LOSSES = {"poisson", "gamma", "tweedie"}
_NODE_FIELDS = (
    "treeids nodeids featureids truenodeids falsenodeids missing_value_tracks_true values"
)
_LEAF_FIELDS = "treeids nodeids ids weights"


@dataclass
class TreeEnsemble:
    dtype: Any  # the dtype in which the library compares features with thresholds
    link: str  # maps the aggregated leaf values to the prediction
    base_score: Any = 0.0
    is_mean: bool = False
    missing_value: float = math.nan  # a feature value that is treated as NaN
    # Tuples of _NODE_FIELDS and _LEAF_FIELDS.
    nodes: list[tuple[Any, ...]] = field(default_factory=list)  # left branch if x <= value
    leaves: list[tuple[Any, ...]] = field(default_factory=list)

    @property
    def output_count(self) -> int:
        return 1 + int(max(target for _, _, target, _ in self.leaves))

    def apply_to(self, features: Tensor) -> Tensor:
        """Add a TreeEnsembleRegressor node, and return its raw scores."""
        features = features.cast(self.dtype)
        if not math.isnan(self.missing_value):
            features = features.equals(self.missing_value).where(math.nan, features)
        attributes: dict[str, Any] = {}
        for prefix, keys, rows in (
            ("nodes", _NODE_FIELDS, self.nodes),
            ("target", _LEAF_FIELDS, self.leaves),
        ):
            for key, column in zip(keys.split(), zip(*rows, strict=True), strict=True):
                is_float = key in ("values", "weights")
                attributes[f"{prefix}_{key}"] = np.array(column, float if is_float else int)
        exact = attributes["nodes_values"]
        rounded = exact.astype(self.dtype)  # rounding down preserves each `x <= threshold`
        attributes["nodes_values"] = np.where(
            rounded > exact, np.nextafter(rounded, -np.inf), rounded
        )
        attributes["base_values"] = np.broadcast_to(self.base_score, self.output_count)
        for key in "nodes_values", "target_weights", "base_values":
            if self.dtype is np.float64:
                attributes[f"{key}_as_tensor"] = numpy_helper.from_array(
                    attributes.pop(key).astype(float)
                )
        return features.builder.apply(
            "TreeEnsembleRegressor",
            features,
            dtype=np.float32,
            domain="ai.onnx.ml",
            n_targets=self.output_count,
            aggregate_function="AVERAGE" if self.is_mean else "SUM",
            nodes_modes=[
                "BRANCH_LEQ" if x > 0 else "LEAF" for x in attributes["nodes_truenodeids"]
            ],
            **{
                key: x.tolist() if isinstance(x, np.ndarray) else x for key, x in attributes.items()
            },
        )

    def add_leaf(self, tree: int, node: int, values: Any, first_target: int = 0) -> None:
        self.nodes.append((tree, node, 0, 0, 0, 0, 0.0))
        self.leaves += [(tree, node, *entry) for entry in enumerate(values, first_target)]


def extract_trees(model: Any, is_sparse: bool) -> TreeEnsemble | None:
    library = type(model).__module__.partition(".")[0]
    if library == "lightgbm":
        return _extract_lightgbm(model)
    if library == "xgboost":
        return _extract_xgboost(model, is_sparse)
    if isinstance(model, _HIST_GRADIENT_BOOSTING):
        return _extract_hist_gradient_boosting(model)
    return _extract_forest(model) if isinstance(model, _FORESTS) else None


def _get_link(model: Any, loss: str) -> str:
    return "softmax" if is_classifier(model) else "exp" if loss in _LOG_LINK_LOSSES else "identity"


def _extract_forest(model: Any) -> TreeEnsemble:
    trees = TreeEnsemble(np.float32, "identity", is_mean=True)
    for tree_index, estimator in enumerate(getattr(model, "estimators_", [model])):
        tree = estimator.tree_
        columns = tree.feature, tree.children_left, tree.children_right, tree.missing_go_to_left
        values = tree.value.reshape(tree.node_count, -1).tolist()
        for node, split in enumerate(zip(*columns, tree.threshold, strict=True)):
            if split[1] < 0:
                trees.add_leaf(tree_index, node, values[node])
            else:
                trees.nodes.append((tree_index, node, *split))
    return trees


class _TreesCaptured(Exception):
    """Aborts a skl2onnx conversion after the tree attributes are captured."""


def _extract_hist_gradient_boosting(model: Any) -> TreeEnsemble:
    """Capture the trees, which are private in scikit-learn, before skl2onnx rounds them."""
    attributes: dict[str, Any] = {}
    prefix = "class" if is_classifier(model) else "target"
    converter: Callable[..., None] = (
        random_forest.convert_sklearn_random_forest_classifier
        if is_classifier(model)
        else random_forest.convert_sklearn_random_forest_regressor_converter
    )

    def capture_node(*_: Any, **node_attributes: Any) -> None:
        attributes.update(node_attributes)
        raise _TreesCaptured

    def convert_model(scope: Any, operator: Any, container: Any) -> None:
        container.add_node = capture_node
        converter(scope, operator, container, op_version=3)  # older versions are float32 only

    with suppress(_TreesCaptured):
        convert_sklearn(
            model,
            initial_types=[("x", DoubleTensorType([None, model.n_features_in_]))],
            target_opset=SKL2ONNX_OPSETS,
            custom_conversion_functions={type(model): convert_model},
        )
    trees = TreeEnsemble(np.float64, _get_link(model, model.loss), attributes["base_values"])
    trees.nodes += zip(*(attributes[f"nodes_{key}"] for key in _NODE_FIELDS.split()), strict=True)
    trees.leaves += zip(
        *(attributes[f"{prefix}_{key}"] for key in _LEAF_FIELDS.split()), strict=True
    )
    return trees


def _extract_lightgbm(model: Any) -> TreeEnsemble:
    dump = model.booster_.dump_model()
    loss, *settings = dump.get("objective", "custom").split()
    trees, output_count = (
        TreeEnsemble(np.float64, _get_link(model, loss)),
        dump["num_tree_per_iteration"],
    )
    scale = next((float(s.removeprefix("sigmoid:")) for s in settings if "sigmoid:" in s), 1.0)
    scale /= len(dump["tree_info"]) / output_count if dump["average_output"] else 1
    for tree_index, tree in enumerate(dump["tree_info"]):
        queue = [tree["tree_structure"]]
        for node_index, node in enumerate(queue):
            if "leaf_value" in node:
                trees.add_leaf(
                    tree_index, node_index, [scale * node["leaf_value"]], tree_index % output_count
                )
                continue
            if node["decision_type"] != "<=":
                raise NotImplementedError("it has categorical splits")
            threshold, missing_type = node["threshold"], node["missing_type"]
            trees.missing_value = 0.0 if missing_type == "Zero" else trees.missing_value
            # With the missing type "None", LightGBM treats NaN as 0.
            nan_is_left = threshold >= 0 if missing_type == "None" else node["default_left"]
            children = len(queue), len(queue) + 1
            trees.nodes.append(
                (tree_index, node_index, node["split_feature"], *children, nan_is_left, threshold)
            )
            queue += node["left_child"], node["right_child"]
    return trees


def _extract_xgboost(model: Any, is_sparse: bool) -> TreeEnsemble:
    booster = model.get_booster()
    if hasattr(model, "best_iteration"):
        booster = booster[: model.best_iteration + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    if learner["gradient_booster"]["name"] != "gbtree":
        raise NotImplementedError("its booster is not gbtree")
    loss, dump = (
        learner["objective"]["name"].partition(":")[2],
        learner["gradient_booster"]["model"],
    )
    link = _get_link(model, loss)
    base = np.ravel(json.loads(learner["learner_model_param"]["base_score"]))
    base = logit(base) if loss == "logistic" else np.log(base) if link == "exp" else base
    if is_sparse and model.missing != 0 and not math.isnan(model.missing):
        raise NotImplementedError("on a sparse matrix, its `missing` must be NaN or 0")
    # XGBoost treats the implicit zeros of a sparse matrix as missing.
    trees = TreeEnsemble(np.float32, link, base, missing_value=0.0 if is_sparse else model.missing)
    for tree_index, (tree, target) in enumerate(zip(dump["trees"], dump["tree_info"], strict=True)):
        if any(tree["split_type"]):
            raise NotImplementedError("it has categorical splits")
        values, queue = np.array(tree["split_conditions"], np.float32), [0]
        thresholds = np.nextafter(values, -np.inf)  # XGBoost branches left if x < value
        for node in queue:  # traverse from the root, since the lists include pruned nodes
            children = tree["left_children"][node], tree["right_children"][node]
            if children[0] < 0:
                trees.add_leaf(tree_index, node, [values[node]], target)
                continue
            feature, nan_is_left = tree["split_indices"][node], tree["default_left"][node]
            trees.nodes.append(
                (tree_index, node, feature, *children, nan_is_left, thresholds[node])
            )
            queue += children
    return trees
