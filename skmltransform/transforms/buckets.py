"""Discretization. A missing number stays missing, whereas Beam assigns it a bucket."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from skmltransform.columnar.column import Array, Kind
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform, learned_value
from skmltransform.ir.aggregate import Learned
from skmltransform.ops.base import Op
from skmltransform.ops.buckets import Interpolate, SearchSorted
from skmltransform.schema.spec import Spec
from skmltransform.stats import Quantiles

MAX_BUCKETS = 1_000_000


@dataclass(eq=False, repr=False)
class Bucketize(ColumnTransform):
    """Assign numbers to quantile buckets, which have equal counts in the training data.

    The boundaries are ``sorted(values)[j * n // num_buckets]``. Equal values share a bucket, so
    ids may be skipped, and a constant column gets the last one. If distinct values would all
    get the last one, the last boundary is raised to the second smallest value.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    num_buckets : int
        Required.
    epsilon : float, optional
        The rank error allowed in a fit over batches; ``min(1 / num_buckets, 0.01)`` by
        default. A fit in memory is exact.
    elementwise : bool, default=False
        Learn for each list position, not over all values.

    Attributes
    ----------
    boundaries_ : dict
        By column.

    Examples
    --------
    >>> Bucketize(["x"], 2).fit_transform({"x": [8, 1, None, 3, 5]})["x"]
    array([ 1,  0, -1,  0,  1])
    """

    columns: Any = None
    num_buckets: Any = None
    _: KW_ONLY
    epsilon: float | None = None
    elementwise: bool = False
    name: str | None = None
    suffix: str | None = None

    produces = Kind.ID
    parameter_constraints = {
        "num_buckets": params.integer_between(1, MAX_BUCKETS),
        "epsilon": params.Constraint(
            lambda value: isinstance(value, Real) and 0 < float(value) <= 1, "above 0 and up to 1"
        ).or_none(),
    }
    boundaries_ = learned_value("boundaries")

    def statistic(self) -> Quantiles:
        return Quantiles(self.epsilon or min(1 / self.num_buckets, 0.01), finite=False)

    def learn(self, quantiles: Quantiles) -> Learned:
        bucket_count = int(self.num_buckets)
        ranks = np.arange(bucket_count + 1) * quantiles.count // bucket_count
        ranks[-1] -= 1
        edges = quantiles.at(ranks)
        minimum, boundaries, maximum = edges[0], edges[1:-1], edges[-1]
        if bucket_count > 1 and boundaries[-1] == minimum < maximum:  # only one bucket is used
            values, _ = quantiles.compute_ranks()
            boundaries[-1] = values[values.searchsorted(minimum, side="right")]
        return {"boundaries": boundaries}

    def kernel(self, boundaries: Array) -> Op:
        return SearchSorted(boundaries)

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        return {"": self.output_like(source)._replace(size=int(self.num_buckets))}


def _is_boundary_list(value: Any) -> bool:
    if not (
        params.is_sequence(value)
        and len(value)
        and all(isinstance(b, (float, int, Real)) for b in value)
    ):
        return False
    edges = np.array(value, np.float64)
    return bool((edges[:-1] <= edges[1:]).all() and not np.isnan(edges[0]))


_BOUNDARIES_CONSTRAINT = params.Constraint(
    _is_boundary_list, "a list of numbers, sorted in ascending order"
)


@dataclass(eq=False, repr=False)
class ApplyBuckets(ColumnTransform):
    """Map each number to the count of `bucket_boundaries` that are less than or equal to it.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    bucket_boundaries : list of float
        Required, and sorted.

    Examples
    --------
    >>> ApplyBuckets(["x"], [0, 10]).fit_transform({"x": [-1, 0, 9.9, 10]})["x"]
    array([0, 1, 1, 2])
    """

    columns: Any = None
    bucket_boundaries: Any = None
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None

    produces = Kind.ID
    parameter_constraints = {"bucket_boundaries": _BOUNDARIES_CONSTRAINT}

    def kernel(self) -> Op:
        return SearchSorted(self.bucket_boundaries)

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        return {"": self.output_like(source)._replace(size=len(self.bucket_boundaries) + 1)}


@dataclass(eq=False, repr=False)
class ApplyBucketsWithInterpolation(ColumnTransform):
    """Map `bucket_boundaries` to evenly spaced values from 0 to 1, and interpolate linearly.

    Numbers outside their range become 0 or 1. Infinite boundaries are ignored.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    bucket_boundaries : list of float
        Required, and sorted.
    dtype : {np.float32, np.float64}, default=np.float32

    Examples
    --------
    >>> ApplyBucketsWithInterpolation(["x"], [0, 10, 100]).fit_transform({"x": [-5, 5, 55]})["x"]
    array([0.  , 0.25, 0.75], dtype=float32)
    """

    columns: Any = None
    bucket_boundaries: Any = None
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None
    dtype: Any = np.float32

    parameter_constraints = {"bucket_boundaries": _BOUNDARIES_CONSTRAINT}

    def check_params(self) -> None:
        super().check_params()
        if np.isinf(np.array(self.bucket_boundaries, np.float64)).all():
            raise params.build_error(self, "bucket_boundaries", "a list with some finite number")

    def kernel(self) -> Op:
        edges = np.array(self.bucket_boundaries, np.float64)
        return Interpolate(edges[np.isfinite(edges)])
