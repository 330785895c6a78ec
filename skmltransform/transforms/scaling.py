"""Linear scalers. They skip missing and infinite values at fit, and keep them in the output."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.errors import ColumnValueError, InputError
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform, learned_value
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, Step
from skmltransform.ir.protocol import Role
from skmltransform.ir.step_builder import Outputs, StepBuilder
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.base import Rows, broadcast_columns
from skmltransform.ops.expression import clip, trace_formula
from skmltransform.ops.groups import Gather
from skmltransform.ops.lookup import Lookup, create_unseen_metric
from skmltransform.schema.spec import combine_specs
from skmltransform.stats import Extremes, Moments


@trace_formula
def _rescale(x: Any, offset: Any, scale: Any) -> Any:
    return (x - offset) / scale


def _unscale(y: Any, offset: Any, scale: Any) -> Any:
    return y * scale + offset


@trace_formula
def _scale_to_range(x: Any, offset: Any, scale: Any, low: Any, high: Any) -> Any:
    return _unscale(_rescale(x, offset, scale), low, high - low)


@trace_formula
def _scale_and_clip(x: Any, offset: Any, scale: Any, low: Any, high: Any) -> Any:
    return clip(_scale_to_range(x, offset, scale, low, high), low, high)


def _unscale_from_range(y: Any, offset: Any, scale: Any, low: Any, high: Any) -> Any:
    return _unscale(_rescale(y, low, high - low), offset, scale)


def _check_spread(spread: float) -> None:
    if not math.isfinite(spread):
        raise ColumnValueError(
            "{step} needs a range that fits in float64, but the range of column {column} overflows",
            "Divide it by 1e10 first.",
        )


class _Scaler(ColumnTransform):
    """A linear scaler. With `by`, the leading constants of its formula are looked up by row."""

    parameter_constraints = {
        "by": params.Constraint(
            lambda by: isinstance(by, str) or params.is_integer(by), "a column's name or a path"
        ).or_none()
    }
    invertible = True
    groups_ = learned_value("groups")
    by: Any = None
    drift_metric: ClassVar[str]  # the column of `check` that `measure_drift` computes

    def measure_drift(self, x: Array, /, *args: Any, **learned: Any) -> Array:
        """Return the metric for each value, or NaN. A learned value may be an array like `x`."""
        raise NotImplementedError

    def check_params(self) -> None:
        super().check_params()
        if self.by is not None and self.elementwise:
            raise params.build_error(self, "by", "None with elementwise=True")
        if self.by is not None and self.by in params.as_name_list(self.columns):
            raise params.build_error(self, "by", "a column that is not in columns")

    def _list_keys(self) -> list[Name]:
        return [] if self.by is None else params.as_name_list(self.by)

    def list_inputs(self) -> list[tuple[Name, Role]]:
        return super().list_inputs() + [(key, Role.KEY) for key in self._list_keys()]

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        keys = self._list_keys()
        for name in names:
            if name not in keys:
                builder.add_outputs(self.build, [name, *keys], name, self.suffix)

    def build(self, builder: GraphBuilder, column: Node, key: Node | None = None) -> Outputs:
        values, key = builder.read(column, Kind.NUMBER), key and builder.read(key, Kind.TEXT)
        statistic: Any = self.statistic
        learned = builder.aggregate(
            statistic, values, learn=self.learn, by=key, elementwise=self.elementwise
        )
        if builder.needs_metrics:
            self._add_metrics(builder, learned, values, key)
        source = combine_specs([column.spec, key.spec]) if key and key.spec.is_list else column.spec
        spec = self.describe(source, learned)[""]
        if key is None:
            return {"": builder.apply(self.kernel, values, learned=learned, spec=spec)}
        if not learned:
            return {"": builder.apply(self.kernel, values, key, spec=spec)}
        # The last item of each array is for an unseen key.
        formula = self.kernel(
            **{
                x: np.append(learned[f"group_{x}"], learned[x])
                for x in _list_ungrouped_names(learned)
            }
        )
        assert isinstance(formula, Arithmetic)
        index = builder.apply(Lookup(learned["groups"]), key)
        constants = [builder.apply(Gather(x), index) for x in formula.constants if np.ndim(x)]
        formula = formula.with_constants(formula.constants[len(constants) :])
        return {"": builder.apply(formula, values, *constants, spec=spec)}

    def _add_metrics(
        self, builder: GraphBuilder, learned: Learned, values: Node, key: Node | None
    ) -> None:
        names = _list_ungrouped_names(learned)

        def compute_metric(*columns: Column) -> Column:
            column, *group_values = broadcast_columns(columns)
            constants = [x.values for x in group_values] or [learned[name] for name in names]
            if self.elementwise:
                constants = [
                    np.append(x, np.nan).take(column.positions(), mode="clip") for x in constants
                ]
            x = column.values.astype(np.float64)
            return column.with_values(
                self.measure_drift(x, **dict(zip(names, constants, strict=True)))
            )

        group_values = builder.lookup(learned, key, *names) if key else []
        builder.add_metric(
            self.drift_metric, builder.apply(Rows(compute_metric), values, *group_values)
        )
        if key:
            builder.add_metric(
                "unseen", builder.apply(create_unseen_metric(learned["groups"], key.spec), key)
            )

    def check_fit(self, graph: Graph, step: Step) -> list[str]:
        if self.by is not None and graph.selections[step.position] == [self.by]:
            raise InputError(
                f"{step} found nothing to scale: column {self.by!r} is the group key. "
                "Pass the columns to scale."
            )
        return []


def _list_ungrouped_names(learned: Learned) -> list[str]:
    return [name for name in learned if not name.startswith("group")]


@dataclass(eq=False, repr=False)
class ZScore(_Scaler):
    """Center values on their mean and divide by their standard deviation (ddof 0).

    A constant column is only centered, so it becomes 0.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    elementwise : bool, default=False
        Learn for each list position, not over all values.
    dtype : {np.float32, np.float64}, default=np.float32
    by : str, optional
        A column or a path. Learn statistics for each of its values; an unseen or missing value
        uses the statistics of all rows.

    Attributes
    ----------
    mean_, scale_ : dict
        By column.
    groups_, group_mean_, group_scale_ : dict
        With `by`: by column, the groups and the values of each.

    Examples
    --------
    >>> ZScore(["x"]).fit_transform([{"x": [1, 1, 3]}, {"x": [3]}]).to_list()
    [{'x': [-1.0, -1.0, 1.0]}, {'x': [1.0]}]
    """

    columns: Any = None
    _: KW_ONLY
    elementwise: bool = False
    name: str | None = None
    suffix: str | None = None
    dtype: Any = np.float32
    by: Any = None

    drift_metric = "mean_shift"
    mean_ = learned_value("mean")
    scale_ = learned_value("scale")
    group_mean_ = learned_value("group_mean")
    group_scale_ = learned_value("group_scale")

    def statistic(self) -> Moments:
        return Moments()

    def learn(self, moments: Moments) -> Learned:
        return learn_standardization(moments)

    def kernel(self, mean: float, scale: float) -> Arithmetic:
        return Arithmetic(_rescale, _unscale, (mean, scale))

    def measure_drift(self, x: Array, mean: Any, scale: Any) -> Array:
        return np.where(np.isfinite(x), _rescale(x, mean, scale), np.nan)


def learn_standardization(moments: Moments) -> Learned:
    std = moments.std
    _check_spread(std * math.sqrt(moments.count))  # no value is further from the mean
    return {"mean": moments.mean, "scale": std or 1.0}


class _RangeScaler(_Scaler):
    parameter_constraints = _Scaler.parameter_constraints | {
        "clip": params.BOOLEAN,
        "min_value": params.FINITE,
        "max_value": params.FINITE,
    }
    drift_metric = "out_of_range"
    data_min_ = learned_value("data_min")
    data_max_ = learned_value("data_max")
    group_data_min_ = learned_value("group_data_min")
    group_data_max_ = learned_value("group_data_max")
    clip: bool
    min_value = 0.0
    max_value = 1.0

    def check_params(self) -> None:
        super().check_params()
        if not self.max_value > self.min_value:
            raise params.build_error(
                self, "max_value", f"greater than min_value ({self.min_value})"
            )

    def statistic(self) -> Extremes:
        return Extremes()

    def learn(self, extremes: Extremes) -> Learned:
        _check_spread(extremes.max - extremes.min)
        return {"data_min": extremes.min, "data_max": extremes.max}

    def kernel(self, data_min: float, data_max: float) -> Arithmetic:
        data_range = (data_max - data_min) + (data_max == data_min)  # 1 for a constant column
        low, high = float(self.min_value), float(self.max_value)
        if (low, high) == (0, 1) and not self.clip:
            return Arithmetic(_rescale, _unscale, (data_min, data_range))
        formula = _scale_and_clip if self.clip else _scale_to_range
        return Arithmetic(formula, _unscale_from_range, (data_min, data_range, low, high))

    def measure_drift(self, x: Array, data_min: Any, data_max: Any) -> Array:
        return np.where(np.isnan(x), np.nan, ~((data_min <= x) & (x <= data_max)))


@dataclass(eq=False, repr=False)
class ScaleTo01(_RangeScaler):
    """Scale values so that the fitted minimum is 0 and the maximum is 1.

    A constant column becomes 0, whereas Beam gives the sigmoid of its value.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    elementwise : bool, default=False
        Learn for each list position, not over all values.
    clip : bool, default=False
        Clip values to the fitted range.
    dtype : {np.float32, np.float64}, default=np.float32
    by : str, optional
        A column or a path. Learn statistics for each of its values; an unseen or missing value
        uses the statistics of all rows.

    Attributes
    ----------
    data_min_, data_max_ : dict
        By column.
    groups_, group_data_min_, group_data_max_ : dict
        With `by`: by column, the groups and the values of each.

    Examples
    --------
    >>> ScaleTo01(["x"]).fit_transform({"x": [2, 3, None, 6]})["x"]
    array([0.  , 0.25,  nan, 1.  ], dtype=float32)
    """

    columns: Any = None
    elementwise: bool = False
    name: str | None = None
    _: KW_ONLY
    clip: bool = False
    suffix: str | None = None
    dtype: Any = np.float32
    by: Any = None


@dataclass(eq=False, repr=False)
class MinMax(_RangeScaler):
    """Scale values so that the fitted range becomes `min_value` to `max_value`.

    A constant column becomes `min_value`, whereas Beam uses the sigmoid of its value.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    min_value, max_value : float, default=0.0 and 1.0
    clip, elementwise, dtype, by
        See `ScaleTo01`.

    Attributes
    ----------
    data_min_, data_max_ : dict
        By column.
    groups_, group_data_min_, group_data_max_ : dict
        With `by`: by column, the groups and the values of each.

    Examples
    --------
    >>> MinMax(["x"], -1, 1).fit_transform({"x": [2, 3, 6]})["x"]
    array([-1. , -0.5,  1. ], dtype=float32)
    """

    columns: Any = None
    min_value: float = 0.0
    max_value: float = 1.0
    name: str | None = None
    _: KW_ONLY
    clip: bool = False
    elementwise: bool = False
    suffix: str | None = None
    dtype: Any = np.float32
    by: Any = None
