"""`check` and `plot`."""

import io

import matplotlib
import numpy as np
import pytest

import skmltransform as sk
from tests.helpers import NAN

matplotlib.use("Agg")


def test_check_reports_missing_unseen_out_of_range_and_mean_shift():
    steps = [sk.ZScore("z"), sk.ScaleTo01("u", True), sk.Tokenize("t"), sk.Vocabulary("t")]
    train = {"z": [1, 5], "u": [[0, 10], [1, 20]], "t": ["aa", "bb"], "other": [1, 2]}
    serving_records = [
        {"z": 7, "u": [0.5, 5], "t": "aa new new bb"},
        {"z": None, "u": [None, 20], "t": "aa"},
        {"z": 11, "u": [1, 10], "t": ""},
        {"z": 9, "t": None},
    ]
    report = sk.MLTransform(steps).fit(train).check(serving_records)
    assert list(report.index) == ["z", "u", "t"]
    assert list(report) == ["missing", "unseen", "out_of_range", "mean_shift"]
    expected = [[1 / 4, NAN, NAN, 3], [2 / 7, NAN, 1 / 5, NAN], [2 / 4, 2 / 5, NAN, NAN]]
    np.testing.assert_allclose(report, expected)


def test_plot_does_not_parse_names_and_tokens_as_mathtext():
    name, token = r"$\nope{$", r"$\broken$"
    prep = sk.MLTransform([sk.Bucketize(name, 2), sk.Vocabulary()]).fit({name: [1], "c": ["a"]})
    figure = prep.plot({name: [0, 2, None, 3], "c": [token, token, token, "a"]})
    figure.savefig(io.BytesIO(), format="png")  # raises if `name` or `token` is parsed as mathtext
    numbers, tokens = figure.subfigs
    assert numbers.get_suptitle() == f"{name}  (25.0% missing)"
    assert [bar.get_height() for bar in numbers.axes[1].patches] == [1, 2]
    assert "75.0% unseen" in tokens.get_suptitle()
    assert [label.get_text() for label in tokens.axes[0].get_yticklabels()] == [token, "a"]
    with pytest.raises(sk.InputError, match="No step reads column 'cc'"):
        prep.plot({"c": ["a"]}, ["cc"])


@pytest.mark.parametrize("value", [0, 1e17, -1e300])
def test_plot_of_a_constant_column(value):
    data = {"x": [float(value)] * 3}
    figure = sk.MLTransform([sk.ScaleTo01()]).fit(data).plot(data)
    assert [bar.get_height() for bar in figure.subfigs[0].axes[0].patches] == [3]
