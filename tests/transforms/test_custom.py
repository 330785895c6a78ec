"""User-defined transforms."""

import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skmltransform import (
    Arithmetic,
    ColumnTransform,
    FillMissing,
    InputError,
    JointTransform,
    Kind,
    MLTransform,
    ScaleTo01,
    ZScore,
    learned_value,
)
from skmltransform.stats import Moments, Statistic
from tests.helpers import fit_transform_column, run_python


class Winsorize(ColumnTransform):
    high_ = learned_value("high")

    def __init__(self, columns=None, sigmas=1.0, *, elementwise=False, name=None, suffix=None):
        super().__init__(columns, name, suffix=suffix)
        self.sigmas = sigmas
        self.elementwise = elementwise

    def statistic(self):
        return Moments()

    def learn(self, moments):
        margin = self.sigmas * moments.std
        return {"low": moments.mean - margin, "high": moments.mean + margin}

    def kernel(self, low, high):
        return Arithmetic(lambda x: np.clip(x, low, high))


def test_a_custom_transform_works_standalone_and_in_a_chain():
    assert fit_transform_column(Winsorize(), [[1], [3]], [[0, 2.5, None, 9]]) == [[1, 2.5, None, 3]]
    assert fit_transform_column(Winsorize(elementwise=True), [[1, 10], [3, 30]], [[0, 99]]) == [
        [1, 30]
    ]
    assert fit_transform_column(
        MLTransform([Winsorize(sigmas=0.5), ScaleTo01()]), [0, 4], [2, 99]
    ) == [0.5, 1]
    assert not hasattr(Winsorize(), "inverse_transform")


def test_a_custom_transform_works_in_a_grid_search_and_an_artifact(tmp_path):
    X, y = np.tile([[1.0], [3.0]], (10, 1)), [0, 1] * 10
    prep = MLTransform([Winsorize()], write_artifact_location=tmp_path)
    grid = {"mltransform__winsorize__sigmas": [0.0, 2.0]}
    GridSearchCV(make_pipeline(prep, LogisticRegression()), grid, n_jobs=2).fit(X, y)
    code = """import sys, skmltransform as sk
try:
    sk.MLTransform.load(sys.argv[1])
except sk.ArtifactError as error:
    print(error)
import tests.transforms.test_custom
print(sk.MLTransform.load(sys.argv[1]).named_transforms_.winsorize.high_)"""
    error_message, learned = run_python("-c", code, tmp_path).splitlines()
    assert "import it before loading" in error_message
    assert learned == "{0: 4.0}"


def test_a_callable_parameter_is_rejected_before_the_fit(tmp_path):
    with pytest.raises(ValueError, match="holds only data"):
        MLTransform([Winsorize(sigmas=len)], write_artifact_location=tmp_path).fit({"x": [1]})


@pytest.mark.parametrize("base", [ZScore, ScaleTo01, FillMissing])
def test_a_subclass_of_a_built_in_transform(base):
    class Squared(base):
        def kernel(self, **learned):
            return Arithmetic(lambda x: (x - math.floor(min(learned.values()))) ** 2)

    X = np.array([[0.0, 0], [2, 2]])
    expected = [[0, 0], [4, 4]] if base is ScaleTo01 else [[1, 1], [1, 1]]
    assert Squared().fit_transform(X).tolist() == expected
    assert list(Squared().fit(X).transform_one({0: 2.0, 1: 2.0}).values()) == expected[1]


PARAMETER_NAMES = "allowed broadcasts default_value files groups n_jobs prepare selects verbose"


@pytest.mark.parametrize(
    "name", [*PARAMETER_NAMES.split(), "split_string_by_delimiter", "needs_type"]
)
def test_a_parameter_may_have_any_name_that_is_not_reserved(name, tmp_path):
    scope = {"ColumnTransform": ColumnTransform, "Arithmetic": Arithmetic}
    exec(
        f"""class Shift(ColumnTransform):
    def __init__(self, columns=None, {name}=None):
        super().__init__(columns)
        self.{name} = {name}
    def kernel(self):
        return Arithmetic(lambda x: x + self.{name}[0])""",
        scope,
    )
    step, X = scope["Shift"](None, [2.0]), np.zeros((600_000, 2))
    assert (step.fit_transform(X) == 2).all()
    assert (MLTransform([step]).fit_batches([X[:1]]).transform(X[:1]) == 2).all()
    assert step.fit({"x": [1]}).transform_one({"x": 1}) == {"x": 3}


class Products(Statistic):
    def __init__(self):
        self.xx = self.xy = 0.0

    def update(self, x, y):
        self.xx, self.xy = self.xx + x.values @ x.values, self.xy + x.values @ y.values
        self.count += len(x)

    def merge(self, other):
        self.xx, self.xy, self.count = (
            self.xx + other.xx,
            self.xy + other.xy,
            self.count + other.count,
        )


class Residual(JointTransform):
    def statistic(self):
        return Products()

    def learn(self, sums):
        return {"slope": sums.xy / sums.xx}

    def kernel(self, slope):
        return Arithmetic(lambda x, y: y - slope * x)


def test_a_transform_on_two_columns(tmp_path):
    records = [{"x": 1, "y": 3}, {"x": 1, "y": 1}]
    prep = MLTransform([Residual(["x", "y"]), ScaleTo01("x_residual_y")], remainder="drop")
    prep.fit_batches([records[:1], records[1:]]).save(tmp_path)
    test_records = [{"x": 2, "y": 7}, {"x": None, "y": 1}, {"x": 1, "y": [1, 2]}]
    expected = [{"x_residual_y": cell} for cell in (2, None, [0, 0.5])]
    for fitted in prep, MLTransform.load(tmp_path):
        assert (
            fitted.transform(test_records).to_list()
            == list(map(fitted.transform_one, test_records))
            == expected
        )
    assert prep.get_feature_names_out().tolist() == ["x_residual_y"]
    assert prep.check(test_records[:2])["missing"].tolist() == [0.5, 0]
    with pytest.raises(InputError, match=r"lists of different lengths \(row 0"):
        prep.transform_one({"x": [1], "y": [1, 2]})
    with pytest.raises(InputError, match="column 'y' holds text"):
        prep.transform_one({"x": 1, "y": "one"})


def make_formula_step(op, **members):
    return type("Step", (ColumnTransform,), {"kernel": lambda _: op, **members})()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (
            [
                make_formula_step(Arithmetic(lambda x: x > 0)),
                make_formula_step(Arithmetic(lambda x: x + x)),
            ],
            2,
        ),
        ([make_formula_step(Arithmetic(lambda x: x.clip(0, 1) + ~(x > 0)))], 1),
        ([make_formula_step(Arithmetic(np.floor), produces=Kind.ID)], 3),
    ],
)
def test_a_formula_has_the_same_types_on_every_backend(steps, expected):
    fitted = MLTransform(steps).fit({"x": [1.0]})
    for n_rows in 1, 2, 500:
        assert fitted.transform([{"x": 3.5}] * n_rows).to_list() == [{"x": expected}] * n_rows


def test_a_scalar_is_broadcast_against_a_list_in_a_statistic_and_a_matrix():
    records = [{"x": 1, "y": [1, 2]}, {"x": 2, "y": [3, 3]}]
    prep = MLTransform([Residual(["x", "y"])], output="dense", remainder="drop")
    assert prep.fit_transform(records).tolist() == [[-0.5, 0.5], [0, 0]]
