"""The batch backend evaluates a node once, however many others read it."""

import numpy as np
import pytest

import skmltransform as sk

TEXTS = {"x": [["tea", "milk"], ["tea"]]}


class LogBatches(sk.ColumnTransform):
    """Stands for a user's expensive function."""

    accepts = produces = sk.Kind.TEXT
    batch_sizes = []

    def kernel(self):
        return sk.Rows(lambda column: (self.batch_sizes.append(len(column)), column)[1])


@pytest.mark.parametrize(
    ("later_steps", "options"),
    [
        ([sk.Vocabulary(), sk.TFIDF()], {"output": "sparse"}),
        ([sk.Vocabulary(), sk.TFIDF(sublinear_tf=True)], {}),
        ([sk.Vocabulary(suffix="_id")], {}),
        ([sk.Vocabulary(suffix="_id"), sk.HashStrings("x", 9, suffix="_hash")], {}),
    ],
    ids=str,
)
def test_a_users_function_runs_once_per_call(later_steps, options):
    prep = sk.MLTransform([LogBatches(), *later_steps], **options)
    LogBatches.batch_sizes.clear()
    prep.fit_transform(TEXTS)
    prep.transform(TEXTS)
    prep.fit(TEXTS).transform(TEXTS)
    assert LogBatches.batch_sizes == [2] * 4


def test_formulas_that_share_earlier_ones_finish():
    # Evaluating each reference separately would take over 10**12 calls.
    formulas = {"v0": "x", "v1": "x + 0"} | {f"v{n}": f"v{n - 1} + v{n - 2}" for n in range(2, 61)}
    prep = sk.MLTransform([sk.Derive(formulas, dtype=np.float64), sk.ZScore("v60", suffix="_z")])
    for result in prep.fit_transform({"x": [1.0]}), prep.transform({"x": [1.0]}):
        assert result["v60"].tolist() == [2_504_730_781_961]  # the 61st Fibonacci number
