"""Gaussianization, by inverting a Tukey HH distribution fitted to the L-moments."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import wrightomega

from skmltransform.columnar.column import Array, Column
from skmltransform.estimator.column_transform import ColumnTransform, learned_value
from skmltransform.ir.aggregate import Learned
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.stats import Moments, Quantiles, Statistic
from skmltransform.transforms.scaling import learn_standardization

_NORMAL_L_KURTOSIS = 0.1226017
_MAX_H = 1 - 1e-12


class _MomentsAndQuantiles(Statistic):
    def __init__(self) -> None:
        self.moments, self.quantiles = Moments(), Quantiles()

    def update(self, column: Column) -> None:
        self.moments.update(column)
        self.quantiles.update(column)
        self.count = self.moments.count

    def merge(self, other: Self) -> None:
        self.moments.merge(other.moments)
        self.quantiles.merge(other.quantiles)
        self.count = self.moments.count

    def shrink(self) -> None:
        self.quantiles.shrink()


@dataclass(eq=False, repr=False)
class ScaleToGaussian(ColumnTransform):
    """Standardize values and compress heavy tails, so that they are approximately normal.

    With fewer than 4 values, a constant column, or tails no heavier than a normal
    distribution's, this is `ZScore`. Missing and infinite values are skipped at fit and kept.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    elementwise, dtype
        See `ZScore`.

    Attributes
    ----------
    location_, scale_, left_tail_, right_tail_ : dict
        By column, the fitted distribution. A tail is Tukey's h: 0 is normal, and 1 the limit.

    Examples
    --------
    >>> ScaleToGaussian().fit_transform({"x": [1, 2, 3, 4, 5, 1000]})["x"].max() < 4
    np.True_
    """

    columns: Any = None
    elementwise: bool = False
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None
    dtype: Any = np.float32

    invertible = True
    location_ = learned_value("location")
    scale_ = learned_value("scale")
    left_tail_ = learned_value("left_tail")
    right_tail_ = learned_value("right_tail")

    def statistic(self) -> Statistic:
        return _MomentsAndQuantiles()

    def learn(self, statistic: _MomentsAndQuantiles) -> Learned:
        location, scale = learn_standardization(statistic.moments).values()
        left = right = 0.0
        l2, l3, l4 = (
            _compute_sample_l_moments(*statistic.quantiles.compute_ranks())
            if statistic.count >= 4
            else (0, 0, 0)
        )
        if l2 and l4 / l2 >= _NORMAL_L_KURTOSIS:
            left, right = _fit_tails(l3 / l2, min(l4 / l2, 1 - 1e-5))
            l_moments = _compute_tukey_l_moments(left, right)
            scale = l2 / l_moments[1]
            location -= scale * l_moments[0]
        return {"location": location, "scale": scale, "left_tail": left, "right_tail": right}

    def kernel(self, location: float, scale: float, left_tail: float, right_tail: float) -> Any:
        def normalize(x: Any) -> Any:
            u = (x - location) / scale
            if not (left_tail or right_tail):
                return u
            h = np.where(u < 0, left_tail, right_tail)
            with np.errstate(all="ignore"):
                # Lambert's W(z) is omega(log z), which is real and does not overflow.
                w = wrightomega(np.log(h) + 2 * np.log(np.abs(u)))
                return np.where(h > 0, np.copysign(np.sqrt(w / h), u), u)[()]

        def invert(z: Any) -> Any:
            h = np.where(z < 0, left_tail, right_tail)
            return location + scale * np.where(h > 0, z * np.exp(h * z * z / 2), z)

        return Arithmetic(normalize, invert)


def _compute_sample_l_moments(values: Array, ranks: Array) -> tuple[float, float, float]:
    """Return the unbiased l2, l3 and l4. Summing spacings avoids cancellation for a large mean."""
    count, counts_below, spacings = float(ranks[-1]), ranks[:-1].astype(np.float64), np.diff(values)
    probability = np.ones(len(spacings))  # that 1, 2, 3 and then 4 draws all fall below a spacing
    sums = []
    for draw_count in range(4):
        probability *= (counts_below - draw_count) / (count - draw_count)
        sums.append(float(np.einsum("i,i", spacings, probability)))
    s1, s2, s3, s4 = sums
    return s1 - s2, 3 * s2 - 2 * s3 - s1, s1 - 6 * s2 + 10 * s3 - 5 * s4


def _compute_tail_l_moments(h: float) -> list[float]:
    q, divisor = math.sqrt(2 - h), math.sqrt(2 * math.pi) * (1 - h)
    third = 6 * math.atan(1 / q) / (math.pi * q) - 0.5
    fourth = (15 * math.asin(1 / (3 - h)) / math.pi - 1.5) / q
    return [moment / divisor for moment in (1, 1 / q, third, fourth)]


def _compute_tukey_l_moments(left: float, right: float) -> list[float]:
    terms = zip(
        (-1, 1, -1, 1), _compute_tail_l_moments(left), _compute_tail_l_moments(right), strict=True
    )
    return [right_moment + sign * left_moment for sign, left_moment, right_moment in terms]


def _fit_tails(l_skewness: float, l_kurtosis: float) -> tuple[float, float]:
    """Return the left and right h that match `l_kurtosis`, and are nearest to `l_skewness`."""
    if l_skewness < 0:
        return _fit_tails(-l_skewness, l_kurtosis)[::-1]

    def compute_ratio(order: int, left: float, right: float) -> float:
        l_moments = _compute_tukey_l_moments(left, right)
        return l_moments[order - 1] / l_moments[1]

    def solve_right_tail(left: float) -> float:
        return _find_root(lambda right: compute_ratio(4, left, right) - l_kurtosis, left, _MAX_H)

    # At constant L-kurtosis, skewness decreases as `left` approaches `right`.
    symmetric_tail = _find_root(lambda h: compute_ratio(4, h, h) - l_kurtosis, 0, _MAX_H)
    left = _find_root(
        lambda left: l_skewness - compute_ratio(3, left, solve_right_tail(left)), 0, symmetric_tail
    )
    return left, solve_right_tail(left)


def _find_root(function: Any, low: float, high: float) -> float:
    """Return the root of an increasing function, clipped to [low, high]."""
    if function(low) >= 0:
        return float(low)
    return high if function(high) <= 0 else float(brentq(function, low, high, xtol=1e-14))
