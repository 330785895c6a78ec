"""One data set and one chain of all 17 transforms, on which every engine must agree."""

import numpy as np
import pytest

import skmltransform as sk
from tests.compat import STEPS as EVERY_STEP
from tests.helpers import assert_close

STEPS = [*EVERY_STEP, sk.ZScore(["far"], dtype=np.float64), sk.ScaleTo01(["n_z"])]


def make_records(n_rows=240):
    rng = np.random.default_rng(0)
    words = ["fog", "bay", "the", "boats", "gulls", "pier"]
    return [
        {
            "id": row,
            "n": None if row < 60 else int(rng.integers(9)) if row < 120 else rng.lognormal(),
            "v": None if row % 7 == 0 else rng.random(rng.integers(3)).tolist(),
            "größe": None if row >= 180 else str(rng.choice(["S", "M", "M", "L", "猫"])),
            "text": " ".join(rng.choice(words, rng.integers(5))),
            "far": 1e9 + rng.normal(),
        }
        for row in range(n_rows)
    ]


RECORDS = make_records()
PARTITIONS = [RECORDS[:60], [], RECORDS[60:120], RECORDS[120:180], RECORDS[180:]]
IN_MEMORY = sk.MLTransform(STEPS).fit(RECORDS)
EXPECTED = IN_MEMORY.transform(RECORDS).to_list()


def assert_same_fit(directory):
    """Check the artifact that an engine wrote against the fit in memory."""
    prep = sk.MLTransform(read_artifact_location=directory)
    assert prep.get_feature_names_out().tolist() == IN_MEMORY.get_feature_names_out().tolist()
    assert_close(prep.transform(RECORDS).to_list(), EXPECTED)
    assert_close(prep.transform_one(RECORDS[130]), EXPECTED[130])
    actual, expected = prep.named_transforms_, IN_MEMORY.named_transforms_
    assert actual.words.vocabulary_ == expected.words.vocabulary_
    assert actual.minmax.data_max_ == expected.minmax.data_max_
    deviation = np.std([record["far"] - 1e9 for record in RECORDS])
    assert actual["zscore-2"].scale_["far"] == pytest.approx(deviation, rel=1e-13)


RANKS = np.random.default_rng(0).permutation(150_000).astype(float)


def assert_within_epsilon(bucketize):
    assert np.abs(bucketize.boundaries_["x"] - [37_500, 75_000, 112_500]).max() <= 0.01 * 150_000


# The preamble of a script whose transform and statistic exist only in its `__main__`.
SCRIPT = """import sys, numpy as np, skmltransform as sk
class Mean(sk.stats.Moments):
    pass
class Center(sk.ColumnTransform):
    mean_ = sk.learned_value("mean")
    def statistic(self):
        return Mean()
    def learn(self, moments):
        return dict(mean=moments.mean)
    def kernel(self, mean):
        return sk.Arithmetic(lambda x: np.subtract(x, mean))
"""
