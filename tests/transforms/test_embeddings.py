"""`SentenceTransformerEmbeddings` on a real model. `make test-embeddings` runs this."""

import json
import shutil
from pathlib import Path

import apache_beam as beam
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that
from sentence_transformers import SentenceTransformer

import skmltransform as sk
from skmltransform import beam as skbeam
from skmltransform.transforms.embeddings import _load_model

MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["Good tea", None, "The soup was cold, and it came late.", "", "Good tea", "Café 猫"]
RECORDS = [{"x": text} for text in TEXTS]


@pytest.fixture(scope="module")
def model():
    return SentenceTransformer(MODEL_NAME)


@pytest.fixture(scope="module")
def expected(model):
    return np.array([np.full(384, np.nan) if t is None else model.encode(t) for t in TEXTS])


def make_preprocessor(name=MODEL_NAME, **options):
    return sk.MLTransform([sk.SentenceTransformerEmbeddings(name, "x")], output="dense", **options)


def assert_embeddings_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_all_backends_match_sentence_transformers(expected, tmp_path):
    assert_embeddings_close(
        make_preprocessor(write_artifact_location=tmp_path).fit_transform(RECORDS), expected
    )
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 20_000
    loaded = sk.MLTransform.load(tmp_path)
    assert_embeddings_close(loaded.transform(pd.DataFrame(RECORDS)), expected)
    assert_embeddings_close(np.vstack(list(map(loaded.transform_one, RECORDS))), expected)
    batches = [[record] for record in RECORDS]
    assert_embeddings_close(
        np.vstack(list(make_preprocessor().fit_batches(batches).transform_batches(batches))),
        expected,
    )
    assert_embeddings_close(make_preprocessor().partial_fit(RECORDS).transform(RECORDS), expected)
    assert len(loaded.get_feature_names_out()) == 384


def test_an_artifact_of_release_0_2_loads(expected):
    stored = sk.MLTransform.load(Path(__file__).parents[1] / "artifacts/format-2/embeddings")
    assert_embeddings_close(stored.transform(RECORDS), expected)


def test_lists_and_later_steps(expected):
    step = sk.SentenceTransformerEmbeddings(MODEL_NAME, "x").fit(RECORDS)
    assert step.transform_one({"x": None}) == step.transform(RECORDS).to_list()[1] == {"x": None}
    assert_embeddings_close(step.transform_one(RECORDS[0])["x"], expected[0])
    pooled = sk.MLTransform([step, sk.Pool(how="max"), sk.ScaleTo01()]).fit(RECORDS)
    row_maxima = expected.max(axis=1)
    scaled = (row_maxima - np.nanmin(row_maxima)) / (np.nanmax(row_maxima) - np.nanmin(row_maxima))
    assert_embeddings_close(pooled.transform(RECORDS)["x"], scaled)
    assert_embeddings_close(pooled.transform_one(RECORDS[0])["x"], scaled[0])


def test_max_seq_length(model, expected):
    step = sk.SentenceTransformerEmbeddings(MODEL_NAME, "x", 4)  # two words and two special tokens
    assert_embeddings_close(step.fit_transform(RECORDS)["x"][2], model.encode("The soup"))
    assert_embeddings_close(make_preprocessor().fit_transform(RECORDS), expected)


def test_distinct_texts_are_encoded_once_by_one_model(monkeypatch):
    fitted, calls, encode = make_preprocessor().fit(RECORDS), [], SentenceTransformer.encode

    def spy(self, texts, **options):
        calls.append(sorted(texts))
        return encode(self, texts, **options)

    monkeypatch.setattr(SentenceTransformer, "encode", spy)
    fitted.transform(RECORDS * 3)
    make_preprocessor().fit_transform(
        pd.DataFrame({"x": pd.Categorical(["a", "a"], ["a", "unused"])})
    )
    assert calls == [sorted(set(TEXTS) - {None}), ["a"]]


@pytest.mark.parametrize("verbose", [False, True])
def test_progress_bar(verbose, capsys):
    make_preprocessor(verbose=verbose).fit_transform(RECORDS)
    assert ("Batches" in capsys.readouterr().err) == verbose


def test_lists_of_texts_are_rejected():
    for call in make_preprocessor().fit, make_preprocessor().fit(RECORDS).transform:
        with pytest.raises(sk.InputError, match="column 'x' holds lists"):
            call([{"x": ["a", "b"]}])


def test_a_changed_model_is_rejected(model, expected, tmp_path):
    model_directory = tmp_path / "model"
    model.save(str(model_directory), create_model_card=False)
    fitted = make_preprocessor(model_directory, write_artifact_location=tmp_path / "fit")
    assert_embeddings_close(fitted.fit_transform(RECORDS), expected)
    changed = SentenceTransformer(str(model_directory))
    next(changed.parameters()).data *= 1.05
    changed.save(str(tmp_path / "changed"), create_model_card=False)
    shutil.rmtree(model_directory)
    (tmp_path / "changed").rename(model_directory)
    _load_model.cache_clear()  # simulates a new process
    with pytest.raises(sk.ArtifactError, match="other embeddings than it did at fit"):
        sk.MLTransform.load(tmp_path / "fit").transform_one(RECORDS[0])


def test_a_model_with_remote_code_is_rejected(model, tmp_path):
    model.save(str(tmp_path), create_model_card=False)
    modules = json.loads((tmp_path / "modules.json").read_text())
    modules[-1]["type"] = "own_code.Layer"
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    (tmp_path / "own_code.py").write_text("raise SystemExit('the code ran')")
    with pytest.raises(ValueError, match="trust_remote_code"):
        make_preprocessor(tmp_path).fit(RECORDS)


def test_dask(expected):
    data = dd.from_pandas(pd.DataFrame(RECORDS), npartitions=3)
    assert_embeddings_close(
        make_preprocessor().fit_transform(data).compute(scheduler="threads"), expected
    )
    frame = sk.SentenceTransformerEmbeddings(MODEL_NAME, "x").fit_transform(data).compute()
    assert_embeddings_close(frame["x"].iloc[2], expected[2])


def test_beam(expected, tmp_path):
    def check_rows(rows):
        assert sorted(row.n for row in rows) == list(range(len(TEXTS)))
        for row in rows:
            assert_embeddings_close(row.x, [] if TEXTS[row.n] is None else expected[row.n])

    step = skbeam.SentenceTransformerEmbeddings(
        model_name=MODEL_NAME, columns=["x"], min_batch_size=1, max_batch_size=2, large_model=True
    )
    for transform in (
        skbeam.MLTransform(write_artifact_location=tmp_path).with_transform(step),
        skbeam.MLTransform(read_artifact_location=tmp_path),
    ):
        with beam.Pipeline(FnApiRunner()) as pipeline:
            records = [{"x": text, "n": n} for n, text in enumerate(TEXTS)]
            assert_that(pipeline | beam.Create(records) | transform, check_rows)
