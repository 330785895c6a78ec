"""Rejects a model with a custom decision rule, which the parity check may not detect."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

_KNOWN_LIBRARIES = "sklearn", "imblearn", "lightgbm", "xgboost"


def check_decision_rule(model: Any) -> None:
    """Raise ValueError if `model` or a model that it wraps has a custom decision rule."""
    name = type(model).__name__
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        raise ValueError(
            f"Predictor cannot serve {name}: its threshold would be lost. Convert the model that "
            "it wraps, and apply the threshold to predict_proba."
        )
    for method in "predict", "predict_proba", "decision_function":
        owner = next((base for base in type(model).__mro__ if method in vars(base)), None)
        if owner and owner.__module__.partition(".")[0] not in _KNOWN_LIBRARIES:
            raise ValueError(
                f"Predictor cannot serve {name}: {owner.__name__} defines its own {method}. Use a "
                "model of scikit-learn, LightGBM or XGBoost, or serve the Pipeline itself."
            )
    if isinstance(model, Pipeline):
        inner_models = [model.steps[-1][1]]
    else:  # `get_params(deep=True)` omits the model inside a FrozenEstimator or a fitted search
        inner_models = [getattr(model, name, None) for name in ("estimator", "best_estimator_")]
    for inner_model in inner_models:
        if isinstance(inner_model, BaseEstimator):
            check_decision_rule(inner_model)
