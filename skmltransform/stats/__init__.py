"""Mergeable statistics. They depend on `Column`, but not on scikit-learn."""

from skmltransform.stats.base import Statistic
from skmltransform.stats.counts import Counts
from skmltransform.stats.quantiles import Quantiles
from skmltransform.stats.reductions import Extremes, Moments

__all__ = ["Counts", "Extremes", "Moments", "Quantiles", "Statistic"]
