"""Individual transforms, compared with scikit-learn, NumPy and pure Python."""

import re

import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer

import skmltransform as sk
from skmltransform.ops.text import WORD_PATTERN
from tests.catalog import ALL_TRANSFORMS
from tests.helpers import fit_transform_column


def test_the_catalog_lists_all_transforms():
    exported = {value for value in vars(sk).values() if isinstance(value, type)}
    transforms = {cls for cls in exported if issubclass(cls, sk.ColumnTransform)}
    transforms.remove(sk.SentenceTransformerEmbeddings)  # `make test-embeddings` has its tests
    assert transforms - {
        sk.ColumnTransform,
        sk.JointTransform,
        sk.Keep,
        sk.AutoEncode,
        sk.TargetEncode,
        sk.Drop,
        sk.Flatten,
    } == {type(e.transform) for e in ALL_TRANSFORMS}


@given(st.lists(st.text("aZ9_ .'\t\0\x1céΣİß猫हि\u00a0—", max_size=15), min_size=1), st.booleans())
def test_the_fast_tokenizer_equals_its_pattern(texts, lowercase):
    texts *= 300
    expected = [regex.findall(WORD_PATTERN, text.lower() if lowercase else text) for text in texts]
    assert fit_transform_column(sk.Tokenize("x", lowercase), texts) == expected
    categories = pa.array(texts).dictionary_encode()
    assert fit_transform_column(sk.Tokenize("x", lowercase), categories) == expected


def test_tokenize():
    assert fit_transform_column(sk.Tokenize(), ["हिन्दी भाषा, ΟΔΟΣ!"]) == [["हिन्दी", "भाषा", "οδος"]]
    assert fit_transform_column(sk.Tokenize(pattern=r"#(\w+)"), ["#A b #c"]) == [["a", "c"]]


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    words = np.array([f"W{n}é" if n % 7 else f"w{n}," for n in range(900)] + ["a", "-"])
    return [" ".join(rng.choice(words, rng.integers(0, 24))) for _ in range(40_000)]


@pytest.mark.parametrize("smooth", [True, False])
def test_tfidf_equals_scikit_learns(corpus, smooth):
    steps = [sk.Tokenize(), sk.Vocabulary(), sk.TFIDF(smooth=smooth, norm="l2")]
    prep, reference = sk.MLTransform(steps, output="sparse"), TfidfVectorizer(smooth_idf=smooth)
    actual, expected = prep.fit_transform({"t": corpus}), reference.fit_transform(corpus)
    order = [reference.vocabulary_[name[2:]] for name in prep.get_feature_names_out()]
    assert abs(actual - expected[:, order]).max() < 1e-6


def test_long_columns_of_lists_equal_plain_python(corpus):
    lists = [text.split() for text in corpus]
    pairs = [[f"{a}+{b}" for a, b in zip(row, row[1:], strict=False)] for row in lists]
    assert (
        fit_transform_column(sk.NGrams(None, " ", ngram_range=(2, 2), ngrams_separator="+"), corpus)
        == pairs
    )
    assert fit_transform_column(sk.DeduplicateTensorPerRow(), lists) == [
        list(dict.fromkeys(r)) for r in lists
    ]
    sizes = [[len(word) for word in row] for row in lists]
    assert fit_transform_column(sk.Pool(how="sum"), sizes) == [sum(row) for row in sizes]


@pytest.mark.parametrize("strategy", ["mean", "median", "most_frequent", "constant"])
def test_fill_missing_equals_simple_imputer(strategy):
    X = np.random.default_rng(0).integers(0, 9, (40, 5)).astype(float)
    X[X == 4] = np.nan
    actual = sk.FillMissing(strategy=strategy, dtype=np.float64).fit_transform(X)
    np.testing.assert_allclose(actual, SimpleImputer(strategy=strategy).fit_transform(X))


@pytest.mark.parametrize(
    ("transform", "cells", "expected"),
    [
        (sk.FillMissing(strategy="most_frequent"), ["b", "a", None], ["b", "a", "a"]),
        (sk.FillMissing(strategy="constant"), ["b", None], ["b", "missing_value"]),
        (sk.FillMissing(), [[1, None], None, [], [3]], [[1, 2], [2], [], [3]]),
        (sk.MLTransform([sk.Pad("x", 2), sk.FillMissing()]), [[4], None], [[4, 0], [2, 2]]),
        (sk.MLTransform([sk.FillMissing(), sk.ZScore()]), [1e9 - 1, 1e9 + 1], [-1, 1]),
        (sk.Pool(how="sum"), [[1, None, 2], [], None], [3, 0, None]),
        (sk.Pool(how="min"), [[], [2, 1], [None], [3]], [None, 1, None, 3]),
        (sk.Pool(how="max"), [[2, 1], []], [2, None]),
        (sk.Pool(how="length"), [["a", None], [], None], [2, 0, None]),
        (sk.Pad(None, 2), [["a"], [], None], [["a", None], [None, None], None]),
        (sk.Pad(None, 2, "-"), [["a"], ["a", "b", "c"]], [["a", "-"], ["a", "b"]]),
        (sk.MLTransform([sk.Vocabulary(), sk.Pad(None, 2)]), [["a"]], [[0, -1]]),
        (sk.ApplyBuckets(None, [0.5]), [0, None, 1] * 400, [0, -1, 1] * 400),
    ],
)
def test_a_transform_gives_the_expected_cells(transform, cells, expected):
    assert fit_transform_column(transform, cells) == expected


def test_gaussian_recovers_a_known_distribution():
    z = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    x = 1e9 + 3 * z * np.exp(np.where(z < 0, 0.1, 0.3) * z * z / 2)
    scaler = sk.ScaleToGaussian(dtype=np.float64)
    result = scaler.fit_transform({"x": x})
    np.testing.assert_allclose(result["x"], z, atol=0.01)
    np.testing.assert_allclose(scaler.inverse_transform(result)["x"], x, rtol=1e-14)


def test_word_counts_file(tmp_path):
    bag = sk.BagOfWords(None, " ", compute_word_count=True, key_vocab_filename="counts")
    sk.MLTransform([bag], write_artifact_location=tmp_path).fit({"x": ["b a a", "a"]})
    assert (tmp_path / "counts_x").read_text() == "3 a\n1 b\n"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([sk.NGrams(ngram_range=(2, 1))], "of NGrams must be (low, high)"),
        ([sk.BagOfWords(ngram_range=(1, 2))], "'ngrams_separator' parameter of BagOfWords"),
        ([sk.Tokenize(pattern="(")], "a regular expression"),
        ([sk.Bucketize()], "'num_buckets'"),
        ([sk.HashStrings(None, 0)], "'hash_buckets'"),
        ([sk.ApplyBucketsWithInterpolation(None, [np.inf])], "some finite number"),
        ([sk.TFIDF("n")], "or pass vocab_size"),
        ([sk.TFIDF("n", 2)], "below vocab_size=2, but column 'n' holds a larger one (row 1: 2)"),
        ([sk.HashStrings("t", 9), sk.TFIDF("t", 4)], "has 9 ids"),
        ([sk.Tokenize("t"), sk.ZScore("t")], "holds text from Tokenize. Put Vocabulary"),
        ([sk.Tokenize("t"), ("w", sk.TFIDF("t"))], "TFIDF (step 'w') needs ids"),
        ([sk.ZScore("n"), sk.TFIDF("n", 9)], "holds numbers from ZScore"),
        ([sk.Vocabulary("t"), sk.Tokenize("t")], "Put Tokenize before"),
        (
            [sk.FillMissing("n", "constant", "?")],
            "has fill_value='?', but column 'n' holds numbers",
        ),
        ([sk.Pad("t", 2, 0)], "has value=0, but column 't' holds text"),
        ([sk.Pool("t")], "Pool needs numbers"),
    ],
)
def test_errors_name_the_step_and_give_a_hint(steps, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        sk.MLTransform(steps).fit({"t": ["aa bb", "cc"], "n": [[0], [1, 2]]})
