"""Stop words, character n-grams and `sublinear_tf`, compared with scikit-learn."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import skmltransform as sk
from tests.helpers import fit_transform_column


@pytest.fixture(scope="module")
def texts():
    rng = np.random.default_rng(0)
    words = ["The", "and", "I", "café", "ΟΔΟΣ", "猫", "\t", " ", "a\nb"]
    words += [f"W{n}," for n in range(30)]
    return [" ".join(rng.choice(words, rng.integers(0, 24))) for _ in range(500)]


@pytest.mark.parametrize("sublinear_tf", [False, True])
@pytest.mark.parametrize(
    ("step", "options"),
    [
        (sk.Tokenize(stop_words="english"), {"stop_words": "english"}),
        (sk.Tokenize(stop_words={"cafe\u0301", "w1"}), {"stop_words": ["café", "w1"]}),
        (sk.Tokenize(stop_words=[]), {}),
        (sk.CharNGrams(), {"analyzer": "char_wb", "ngram_range": (2, 4)}),
        (sk.CharNGrams(within_words=False), {"analyzer": "char", "ngram_range": (2, 4)}),
    ],
)
def test_tfidf_weights_match_scikit_learn(texts, step, options, sublinear_tf, tmp_path):
    reference = TfidfVectorizer(sublinear_tf=sublinear_tf, **options)
    expected = reference.fit_transform(texts).toarray()
    tfidf = sk.TFIDF(norm="l2", sublinear_tf=sublinear_tf, dtype=np.float64)
    sk.MLTransform([step, sk.Vocabulary(), tfidf], output="dense").fit({"x": texts}).save(tmp_path)
    transformer = sk.MLTransform.load(tmp_path)
    actual, tokens = (
        transformer.transform({"x": texts}),
        transformer.named_transforms_.vocabulary.vocabulary_["x"],
    )
    assert sorted(tokens) == sorted(reference.vocabulary_)
    np.testing.assert_allclose(
        actual, expected[:, [reference.vocabulary_[t] for t in tokens]], 1e-12
    )
    np.testing.assert_array_equal(
        np.vstack([transformer.transform_one({"x": t}) for t in texts]), actual
    )


@given(
    st.lists(st.text("aB. \t\n\x1c\u00a0éΣİ猫", max_size=12), min_size=1),
    st.sampled_from([(1, 1), (1, 3), (2, 4), (5, 6)]),
    st.booleans(),
    st.booleans(),
)
def test_character_ngrams_match_scikit_learn(texts, ngram_range, within_words, lowercase):
    analyzer = "char_wb" if within_words else "char"
    reference = TfidfVectorizer(analyzer=analyzer, ngram_range=ngram_range, lowercase=lowercase)
    transformer = sk.CharNGrams("x", ngram_range, within_words, lowercase=lowercase)
    assert (
        fit_transform_column(transformer, texts * 50)
        == list(map(reference.build_analyzer(), texts)) * 50
    )


def test_fit_copies_stop_words():
    words = {"aa"}
    fitted = sk.Tokenize("x", stop_words=words).fit({"x": ["aa bb"]})
    words.add("bb")
    assert fitted.transform_one({"x": "aa bb"}) == {"x": ["bb"]}


@pytest.mark.parametrize(
    ("keep", "side", "expected"),
    [
        ("first", "right", [[1, 2], [4, 0]]),
        ("first", "left", [[1, 2], [0, 4]]),
        ("last", "right", [[2, 3], [4, 0]]),
        ("last", "left", [[2, 3], [0, 4]]),
    ],
)
def test_pad_at_either_end(keep, side, expected):
    actual = fit_transform_column(
        sk.Pad("x", 2, keep=keep, side=side), [[1, 2, 3], [4], [], None, [5, 6]]
    )
    assert actual == [*expected, [0, 0], None, [5, 6]]


@pytest.mark.parametrize(
    ("step", "parameter"),
    [
        (sk.Tokenize(stop_words="german"), "stop_words"),
        (sk.Tokenize(stop_words=[1]), "stop_words"),
        (sk.CharNGrams(ngram_range=(3, 2)), "ngram_range"),
        (sk.Pad("x", 2, keep="end"), "keep"),
        (sk.Pad("x", 2, side="front"), "side"),
        (sk.SentenceTransformerEmbeddings(None, "x"), "model_name"),
        (sk.SentenceTransformerEmbeddings("model"), "columns"),
    ],
)
def test_invalid_parameters_raise_value_error(step, parameter):
    with pytest.raises(ValueError, match=f"The '{parameter}' parameter"):
        step.fit({"x": ["some text"]})


def test_embeddings_import_error_names_the_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match="pip install sentence-transformers"):
        sk.SentenceTransformerEmbeddings("model", "x").fit({"x": ["some text"]})
