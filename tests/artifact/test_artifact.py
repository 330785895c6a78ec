"""Write mode, read mode and the artifact file."""

import json
import pickle
import pickletools
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline, make_union

from skmltransform import ArtifactError, InputError, MLTransform, Predictor, Vocabulary, ZScore
from tests.helpers import run_python

FILE_NAME = "mltransform.joblib"
DATA = {"x": [1, 3], "c": ["a", "b"]}
X = np.arange(60.0).reshape(-1, 1) ** 2
Y = np.arange(60) % 2


def create_writer(directory, **options):
    return MLTransform([ZScore(), Vocabulary()], write_artifact_location=directory, **options)


def load_mean(directory):
    return next(iter(MLTransform.load(directory).named_transforms_.zscore.mean_.values()))


def test_another_process_needs_only_the_joblib_file(tmp_path):
    create_writer(tmp_path / "new" / "directory").fit(DATA)
    (tmp_path / "new" / "directory" / FILE_NAME).rename(tmp_path / FILE_NAME)
    code = """import sys; from skmltransform import MLTransform
print(MLTransform(read_artifact_location=sys.argv[1]).transform([{"x": 4, "c": "a"}]).to_list())"""
    assert run_python("-c", code, tmp_path).strip() == "[{'x': 2.0, 'c': 1}]"


def test_the_file_is_joblib_of_built_in_types(tmp_path):
    fitted = create_writer(tmp_path).fit(DATA)
    loaded = joblib.load(tmp_path / FILE_NAME)
    assert loaded.transform(DATA).to_list() == fitted.transform(DATA).to_list()
    assert loaded.write_artifact_location is None
    for content in (tmp_path / FILE_NAME).read_bytes(), pickle.dumps(fitted):
        assert [op.name for op, _, _ in pickletools.genops(content)].count("STACK_GLOBAL") == 1


def test_sidecar_files(tmp_path):
    (tmp_path / "notes.txt").write_text("user content")
    data = {"../a.b": ["x", "x", "line\nbreak"], "___a_b": ["y", "y", "y"]}
    MLTransform([Vocabulary(vocab_filename="v")], write_artifact_location=tmp_path).fit(data)
    files = {path.name: path for path in tmp_path.iterdir()}
    assert files.keys() == {FILE_NAME, "summary.json", "notes.txt", "v____a_b", "v____a_b-2"}
    assert files["v____a_b"].read_text() == "x\nline\\nbreak\n"
    assert json.loads(files["summary.json"].read_text())["steps"][1]["vocabulary"] == ["y"]


def test_read_mode_never_learns_and_takes_its_options_from_the_artifact(tmp_path):
    written = create_writer(tmp_path, remainder="drop").set_output(transform="pandas").fit(DATA)
    reader = clone(MLTransform(read_artifact_location=tmp_path))
    new_data = {"x": [100, 200], "c": ["q", "a"], "extra": [0, 0]}
    pd.testing.assert_frame_equal(reader.fit_transform(new_data), written.transform(new_data))
    with pytest.warns(UserWarning, match="takes on_absent='auto' from the artifact"):
        MLTransform(read_artifact_location=tmp_path, on_absent="error").fit(DATA)


def test_a_reader_keeps_its_artifact_until_fit_or_a_new_location(tmp_path):
    create_writer(tmp_path / "a").fit(DATA)
    reader = MLTransform(read_artifact_location=tmp_path / "a").fit(DATA)
    create_writer(tmp_path / "a").fit({"x": [5, 7]}).save(tmp_path / "b")
    assert pickle.loads(pickle.dumps(reader)).named_transforms_.zscore.mean_ == {"x": 2}
    reader.set_params(read_artifact_location=tmp_path / "b")
    assert reader.named_transforms_.zscore.mean_ == {"x": 6}


def test_a_failed_fit_changes_nothing_and_unpickling_never_writes(tmp_path):
    prep = create_writer(tmp_path).fit(DATA)
    original_content = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(InputError):
        prep.fit({"x": [5, "six"]})
    assert (tmp_path / FILE_NAME).read_bytes() == original_content
    (tmp_path / FILE_NAME).unlink()
    assert pickle.loads(pickle.dumps(prep)).named_transforms_.zscore.mean_ == {"x": 2}
    assert not (tmp_path / FILE_NAME).exists()


def test_missing_corrupt_and_newer_files(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=f"no {FILE_NAME} in"):
        MLTransform(read_artifact_location=tmp_path).transform(DATA)
    create_writer(tmp_path).fit(DATA)
    (tmp_path / FILE_NAME).write_bytes(
        (tmp_path / FILE_NAME).read_bytes().replace(b'"mean":2', b'"mean":3')
    )
    with pytest.raises(ArtifactError, match="checksum"):
        MLTransform.load(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("skmltransform.artifact.serialization.FORMAT", 99)
        create_writer(tmp_path).fit(DATA)
    with pytest.raises(ArtifactError, match="format 99.*Upgrade"):
        MLTransform.load(tmp_path)


class FileCreatingPayload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
@pytest.mark.parametrize("cls", [MLTransform, Predictor])
def test_a_foreign_pickle_is_rejected_without_executing(tmp_path, protocol, cls):
    estimator = MLTransform([ZScore()]).fit(DATA)
    estimator.note = FileCreatingPayload(tmp_path / "ran")
    for foreign in (
        estimator.note,
        estimator,
        LogisticRegression(),
        {"a": 1},
        ZScore(),
        MLTransform(),
    ):
        (tmp_path / f"{cls.__name__.lower()}.joblib").write_bytes(pickle.dumps(foreign, protocol))
        with pytest.raises(ArtifactError):
            cls.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def create_pipeline(directory):
    return make_pipeline(create_writer(directory), LogisticRegression())


def test_a_search_writes_the_step_of_the_best_estimator(tmp_path):
    grid = {"mltransform__zscore__dtype": [np.float64, np.float32]}
    search = GridSearchCV(create_pipeline(tmp_path), grid, n_jobs=2).fit(X, Y)
    stored, best = MLTransform.load(tmp_path), search.best_estimator_[0]
    np.testing.assert_array_equal(stored.transform(X), best.transform(X), strict=True)
    assert load_mean(tmp_path) == pytest.approx(X.mean())


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "create_estimator",
    [
        lambda inner, n_jobs: inner,
        lambda inner, n_jobs: StackingClassifier([("m", inner)], n_jobs=n_jobs),
        lambda inner, n_jobs: TunedThresholdClassifierCV(inner, n_jobs=n_jobs),
        lambda inner, n_jobs: GridSearchCV(inner, {}, cv=2, n_jobs=n_jobs),
        lambda inner, n_jobs: make_pipeline(make_union(inner[0], n_jobs=n_jobs), inner[1]),
        lambda inner, n_jobs: make_pipeline(
            make_column_transformer((inner[0], [0]), n_jobs=n_jobs), inner[1]
        ),
    ],
    ids=["pipeline", "stacking", "threshold", "search", "union", "columns"],
)
def test_only_a_fit_on_all_the_data_writes(tmp_path, create_estimator, n_jobs):
    estimator = create_estimator(create_pipeline(tmp_path), n_jobs)
    cross_val_score(estimator, X, Y, cv=2, error_score="raise")
    GridSearchCV(estimator, {}, cv=2, refit=False, error_score="raise").fit(X, Y)
    assert not list(tmp_path.iterdir())
    estimator.fit(X, Y)
    assert load_mean(tmp_path) == pytest.approx(X.mean())
    cross_val_score(estimator, X, Y, cv=2, n_jobs=n_jobs)
    assert load_mean(tmp_path) == pytest.approx(X.mean())


def test_bagging_warns_once_and_writes_nothing(tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        BaggingClassifier(create_pipeline(tmp_path), n_estimators=3).fit(X, Y)
    assert sum("writes nothing" in str(warning.message) for warning in caught) == 1
    assert not list(tmp_path.iterdir())


def test_set_output_is_reset_by_a_new_read_location(tmp_path):
    create_writer(tmp_path / "frame").set_output(transform="pandas").fit(DATA)
    create_writer(tmp_path / "sparse", output="sparse").fit(DATA)
    reader = MLTransform(read_artifact_location=tmp_path / "frame")
    assert isinstance(reader.transform(DATA), pd.DataFrame)
    assert reader.set_params(read_artifact_location=tmp_path / "sparse").transform(DATA).nnz == 4
