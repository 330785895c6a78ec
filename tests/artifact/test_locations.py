"""Location resolution, credential redaction, and the write policy."""

import copy
import gc
import pickle
import stat
import threading
import warnings
import weakref
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import fsspec
import joblib
import pytest
from fsspec.implementations.local import LocalFileSystem
from sklearn import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils import estimator_html_repr

from skmltransform import MLTransform, Vocabulary, ZScore
from tests.artifact.test_artifact import (
    DATA,
    FILE_NAME,
    X,
    Y,
    create_pipeline,
    create_writer,
    load_mean,
)

SECRET = "hunter2"


def assert_no_secret(error):
    while error is not None:
        assert SECRET not in f"{error} {error!r}"
        error = error.__cause__ or error.__context__


class AuthenticatedFileSystem(LocalFileSystem):
    """Like SFTP, it requires credentials and directories, and has no root marker or `cp_file`."""

    protocol, root_marker, cachable = "authenticated", "", False

    def __init__(self, url):
        super().__init__()
        if f"me:{SECRET}@" not in url:
            raise PermissionError(f"Access denied: {url}")

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"url": url}

    @classmethod
    def _strip_protocol(cls, path):
        return path.rpartition("@host")[2]

    def cp_file(self, *paths):
        raise NotImplementedError


fsspec.register_implementation("authenticated", AuthenticatedFileSystem)


class CountingZScore(ZScore):
    """Counts its fits. Unpickling it imports this module, which registers the file system."""

    fit_count = 0

    def learn(self, *statistics):
        CountingZScore.fit_count += 1
        return super().learn(*statistics)


def build_url(directory, password=SECRET):
    return f"authenticated://me:{password}@host{directory}"


def test_a_file_system_that_requires_directories_and_cannot_copy(tmp_path):
    create_writer(build_url(tmp_path / "new[1]/prep")).fit(DATA)
    assert load_mean(tmp_path / "new[1]/prep") == 2


def test_a_signed_url_is_read_and_redacted_in_errors(tmp_path):
    create_writer(tmp_path).fit(DATA)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            statuses = {
                f"/prep/{FILE_NAME}?sig={SECRET}": 200,
                f"/none/{FILE_NAME}?sig={SECRET}": 404,
            }
            self.send_response(statuses.get(self.path, 403))
            self.end_headers()
            self.wfile.write((tmp_path / FILE_NAME).read_bytes())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"http://127.0.0.1:{server.server_port}"
        try:
            assert load_mean(f"{host}/prep/?sig={SECRET}") == 2
            for directory, message in ("none", f"no {FILE_NAME}"), ("other", "403"):
                with pytest.raises(OSError, match=message) as caught:
                    MLTransform.load(f"{host}/{directory}?sig={SECRET}")
                assert_no_secret(caught.value)
        finally:
            server.shutdown()


def test_rejected_credentials_are_redacted_in_errors(tmp_path):
    with pytest.raises(OSError, match="Cannot write.*PermissionError") as caught:
        create_writer(build_url(tmp_path, f"old-{SECRET}")).fit(DATA)
    assert_no_secret(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        f"memory://me:{SECRET}@host/a",
        f"memory://me:a/@{SECRET}@host/a",
        f"memory://a?sig={SECRET}",
        f"simplecache::memory://me:{SECRET}@host/a",
        Path(f"memory://a?sig={SECRET}"),
    ],
)
@pytest.mark.parametrize("name", ["read_artifact_location", "write_artifact_location"])
def test_a_secret_is_redacted_in_reprs_and_pickles(url, name):
    for prep in MLTransform(**{name: url}), MLTransform().set_params(**{name: url}):
        pipeline = clone(make_pipeline(copy.deepcopy(prep), LogisticRegression()))
        assert getattr(pipeline[0], name) == str(url)
        for text in pipeline, prep.get_params(), estimator_html_repr(pipeline):
            assert SECRET not in str(text)
        assert SECRET.encode() not in pickle.dumps(pipeline)


def test_a_redacted_location_raises_until_it_is_set_again(tmp_path):
    url = build_url(tmp_path / "prep")
    pipeline = create_pipeline(url).set_params(memory=str(tmp_path / "cache")).fit(X, Y)
    joblib.dump(pipeline, tmp_path / "model")
    for path in tmp_path.rglob("*"):
        assert path.is_dir() or SECRET.encode() not in path.read_bytes()
    loaded = joblib.load(tmp_path / "model")
    assert loaded.predict(X).tolist() == pipeline.predict(X).tolist()
    with pytest.raises(ValueError, match="redacted when the estimator was pickled"):
        loaded.fit(X, Y)
    loaded.set_params(mltransform__write_artifact_location=url).fit(X[:2], Y[:2])
    assert load_mean(url) == 0.5


@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading"])
def test_a_secret_survives_a_round_trip_to_a_worker(tmp_path, backend):
    prep = MLTransform([CountingZScore()], write_artifact_location=build_url(tmp_path))
    with joblib.parallel_config(backend):
        union = make_union(prep, n_jobs=2).fit(X)
    assert MLTransform.load(tmp_path).n_features_in_ == 1
    assert union.transformer_list[0][1].write_artifact_location == build_url(tmp_path)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_a_worker_stores_no_secret(tmp_path, backend):
    prep = create_writer(f"memory://a?sig={SECRET}")
    joblib.Parallel(2, backend)([joblib.delayed(joblib.dump)(prep, tmp_path / "file")])
    assert SECRET.encode() not in (tmp_path / "file").read_bytes()


def test_a_url_in_a_path_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("memory://x")
    for method in create_writer(path).fit, MLTransform(read_artifact_location=path).transform:
        with pytest.raises(ValueError, match="Pass the URL as a string"):
            method(DATA)
    assert not list(tmp_path.iterdir())


def test_workers_resolve_a_relative_location_from_the_callers_directory(tmp_path, monkeypatch):
    for factor in 1, 2:  # the second iteration reuses the workers of the first
        (tmp_path / str(factor)).mkdir()
        monkeypatch.chdir(tmp_path / str(factor))
        make_union(create_writer("a"), create_writer("file://b"), n_jobs=2).fit(X * factor)
        make_column_transformer((create_writer(Path("c")), [0]), n_jobs=2).fit(X * factor)
        assert [load_mean(name) for name in "abc"] == pytest.approx([X.mean() * factor] * 3)
        reader = make_union(MLTransform(read_artifact_location="a"), n_jobs=2)
        assert reader.fit_transform(X * factor).std() == pytest.approx(1)


def fit_vocabulary(columns):
    return MLTransform([Vocabulary(vocab_filename="words")]).fit(dict.fromkeys(columns, ["a"]))


@pytest.mark.parametrize("to_location", [str, Path.as_uri])
def test_a_rewrite_keeps_modes_and_removes_only_its_own_files(tmp_path, to_location):
    fit_vocabulary(["kept", "old", "edited"]).save(tmp_path)
    for name in "words_edited", "words_user":
        (tmp_path / name).write_text("user content")
    for path in tmp_path.iterdir():
        path.chmod(0o640)
    fit_vocabulary(["kept"]).save(to_location(tmp_path))
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    names = [FILE_NAME, "summary.json", "words_kept", "words_edited", "words_user"]
    assert modes == dict.fromkeys(names, 0o640)


def test_a_corrupt_artifact_is_replaced(tmp_path):
    (tmp_path / FILE_NAME).write_text("corrupt")
    create_writer(tmp_path).fit(DATA)
    assert load_mean(tmp_path) == 2


def list_classifiers(*steps):
    return [(f"m{i}", make_pipeline(step, LogisticRegression())) for i, step in enumerate(steps)]


@pytest.mark.parametrize(("backend", "n_jobs"), [("loky", 1), ("loky", 2), ("threading", 2)])
@pytest.mark.parametrize(
    "combine",
    [
        make_pipeline,
        make_union,
        lambda a, b: make_pipeline(make_union(a), b),
        lambda a, b: make_column_transformer((a, [0]), (b, [0])),
        lambda a, b: VotingClassifier(list_classifiers(a, b)),
        lambda a, b: StackingClassifier(list_classifiers(a, b)),
        # joblib clones all but the first 2 * n_jobs estimators in its callback thread.
        lambda a, b: VotingClassifier(list_classifiers(*[ZScore()] * 8, a, b)),
        lambda a, b: make_union(make_pipeline(a, ZScore()), b),
    ],
    ids=["pipeline", "union", "nested", "columns", "voting", "stacking", "lazy", "mixed"],
)
def test_two_steps_with_the_same_location_raise(tmp_path, combine, backend, n_jobs):
    composite = combine(create_writer(tmp_path), create_writer(f"{tmp_path.as_uri()}/"))
    with joblib.parallel_config(backend, n_jobs=n_jobs), pytest.raises(ValueError, match="Two"):
        composite.fit(X, Y)
    # joblib does not wait for the other thread, which may still have its temporary file.
    assert [path for path in tmp_path.iterdir() if path.suffix != ".tmp"] == []


def test_a_duplicate_location_can_be_corrected(tmp_path):
    union = make_union(create_writer(tmp_path / "a"), create_writer(tmp_path / "a"))
    with pytest.raises(ValueError, match="Two"):
        union.fit(X)
    union.transformer_list[1][1].set_params(write_artifact_location=tmp_path / "b")
    union.fit(X)
    assert load_mean(tmp_path / "a") == load_mean(tmp_path / "b")


def test_a_frozen_step_is_not_a_duplicate_writer(tmp_path):
    make_union(FrozenEstimator(create_writer(tmp_path).fit(X[:2])), create_writer(tmp_path)).fit(X)
    assert load_mean(tmp_path) == pytest.approx(X.mean())


def test_a_cached_pipeline_matches_its_artifact(tmp_path):
    def fit_and_transform(prep, row_count):
        pipeline = make_pipeline(make_union(prep), LogisticRegression(), memory=str(tmp_path))
        return pipeline.fit(X[:row_count], Y[:row_count])[0].transform(X).tolist()

    for row_count in 60, 4, 60:
        written = fit_and_transform(create_writer(tmp_path / "prep"), row_count)
        assert load_mean(tmp_path / "prep") == pytest.approx(X[:row_count].mean())
        assert (
            fit_and_transform(MLTransform(read_artifact_location=tmp_path / "prep"), 60) == written
        )


def test_folds_stay_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(CountingZScore, "fit_count", 0)
    prep = MLTransform([CountingZScore()], write_artifact_location=tmp_path / "prep")
    pipeline = make_pipeline(prep, LogisticRegression(), memory=str(tmp_path))
    GridSearchCV(pipeline, {"logisticregression__alpha": [1, 2, 3]}, cv=2).fit(X, Y)
    assert CountingZScore.fit_count == 3  # two folds and the refit


CALLS = {
    "search": (0, lambda m: GridSearchCV(m, {}).fit(X, Y)),
    "stacking": (0, lambda m: StackingClassifier([("m", m)]).fit(X, Y)),
    "threshold": (0, lambda m: TunedThresholdClassifierCV(m).fit(X, Y)),
    "no refit": (1, lambda m: GridSearchCV(m, {}, refit=False).fit(X, Y)),
    "cross-validation": (1, lambda m: cross_val_score(m, X, Y)),
    "nested": (1, lambda m: cross_val_score(GridSearchCV(m, {}, cv=2), X, Y, cv=2)),
    "bagging": (1, lambda m: BaggingClassifier(m, n_estimators=3, n_jobs=1).fit(X, Y)),
    "calibration": (1, lambda m: CalibratedClassifierCV(m, cv=8).fit(X, Y)),  # dispatched lazily
    "batches": (1, lambda m: m[0].partial_fit(X).partial_fit(X)),
}


@pytest.mark.parametrize(("backend", "n_jobs"), [("loky", 1), ("loky", 2), ("threading", 2)])
@pytest.mark.parametrize("name", CALLS)
def test_each_call_without_a_write_warns_once(tmp_path, name, backend, n_jobs, recwarn):
    warning_count, call = CALLS[name]
    warnings.simplefilter("always")
    for _ in range(2):
        recwarn.clear()
        with joblib.parallel_config(backend, n_jobs=n_jobs):
            call(create_pipeline(tmp_path))
        filenames = [item.filename for item in recwarn if "writes nothing" in str(item.message)]
        assert filenames == [__file__] * warning_count
        assert (tmp_path / FILE_NAME).exists() == (not warning_count)


def test_a_warning_keeps_no_reference_to_the_data(tmp_path):
    data = X.copy()
    reference = weakref.ref(data)
    with pytest.warns(UserWarning, match="writes nothing"):
        cross_val_score(create_pipeline(tmp_path), data, Y, cv=2)
    del data
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_a_reader_without_an_artifact_can_be_inspected(tmp_path, is_corrupt):
    if is_corrupt:
        (tmp_path / FILE_NAME).write_text("corrupt")
    reader = MLTransform(read_artifact_location=tmp_path)
    assert "transform" in dir(reader)
    assert not hasattr(reader, "n_features_in_")
    for estimator in reader, make_pipeline(reader, LogisticRegression()):
        assert "read_artifact_location" in repr(estimator)
        assert "MLTransform" in estimator_html_repr(estimator)
    with pytest.raises(AttributeError, match=FILE_NAME):
        _ = reader.named_transforms_
    create_writer(tmp_path).fit(DATA)
    assert reader.n_features_in_ == 2
