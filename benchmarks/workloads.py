"""A workload for each transform, with its closest equivalents in other libraries."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import skrub
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer

import skmltransform as sk
from benchmarks import checks, inputs, peers
from benchmarks.peers import Sklearn, X, make_query_peer


class Workload(NamedTuple):
    make_input: Callable
    steps: list
    peers: list
    check: Callable = checks.assert_close
    options: dict = {}
    has_label: bool = False

    def make_estimator(self, **options):
        return sk.MLTransform(self.steps, **{**self.options, **options})

    def make_labels(self, n_rows, seed):
        """Return the arguments that follow X in a fit."""
        return [np.random.default_rng(seed).random(n_rows) < 0.3] if self.has_label else []

    def supports_container(self, container, table):
        """Arrays require a numeric table, and lack the column names that `options` implies."""
        is_numeric = pa.types.is_floating(table[0].type)
        return "array" not in container or (is_numeric and not self.options)


BOUNDARIES = np.linspace(0, 1, 11)
SPARSE = {"output": "sparse"}
DROP_REMAINDER, PASS_REMAINDER = {"remainder": "drop"}, {"remainder": "passthrough"}
_LOWERED = X.str.normalize("NFKC").str.to_lowercase()


def _interpolate(table):
    return np.interp(table, BOUNDARIES**2, BOUNDARIES)


def _tokenize(texts, analyze=CountVectorizer().build_analyzer()):  # noqa: B008
    return list(map(analyze, texts))


def _make_column_peer(estimator):
    return Sklearn(estimator, one_column=True)


WORKLOADS = {
    "ZScore": Workload(
        inputs.make_numbers,
        [sk.ZScore()],
        [Sklearn(pre.StandardScaler()), peers.make_polars_z_score()],
    ),
    "ScaleTo01": Workload(
        inputs.make_numbers,
        [sk.ScaleTo01()],
        [Sklearn(pre.MinMaxScaler()), peers.make_polars_min_max()],
    ),
    "MinMax": Workload(
        inputs.make_numbers,
        [sk.MinMax(None, -1, 1)],
        [Sklearn(pre.MinMaxScaler((-1, 1))), peers.make_polars_min_max(-1, 1)],
    ),
    "ScaleToGaussian": Workload(
        inputs.make_skewed,
        [sk.ScaleToGaussian()],
        [Sklearn(pre.QuantileTransformer(n_quantiles=100, output_distribution="normal"))],
        checks.assert_same_order,
    ),
    "Bucketize": Workload(
        inputs.make_numbers,
        [sk.Bucketize(None, 10)],
        [
            Sklearn(pre.KBinsDiscretizer(10, encode="ordinal")),
            peers.make_polars_quantile_buckets(10),
        ],
        checks.assert_same_buckets,
    ),
    "ApplyBuckets": Workload(
        inputs.make_numbers,
        [sk.ApplyBuckets(None, BOUNDARIES[1:-1])],
        [
            Sklearn(pre.KBinsDiscretizer(10, encode="ordinal", strategy="uniform", subsample=None)),
            peers.make_polars_fixed_buckets(BOUNDARIES[1:-1]),
        ],
    ),
    "ApplyBucketsWithInterpolation": Workload(
        inputs.make_numbers,
        [sk.ApplyBucketsWithInterpolation(None, BOUNDARIES**2)],
        [Sklearn(pre.FunctionTransformer(_interpolate, validate=True))],
    ),
    "FillMissing": Workload(
        partial(inputs.make_numbers, missing=0.1),
        [sk.FillMissing()],
        [Sklearn(SimpleImputer()), peers.make_polars_fill()],
    ),
    "Vocabulary": Workload(
        inputs.make_categories,
        [sk.Vocabulary()],
        [Sklearn(pre.OrdinalEncoder()), peers.make_polars_vocabulary()],
        checks.assert_same_groups,
    ),
    "Vocabulary, one-hot": Workload(
        inputs.make_categories,
        [sk.Vocabulary()],
        [Sklearn(pre.OneHotEncoder())],
        checks.assert_same_columns,
        SPARSE,
    ),
    "DeduplicateTensorPerRow, Vocabulary": Workload(
        inputs.make_token_lists,
        [sk.DeduplicateTensorPerRow(), sk.Vocabulary()],
        [_make_column_peer(pre.MultiLabelBinarizer(sparse_output=True))],
        checks.assert_same_columns,
        SPARSE,
    ),
    "HashStrings": Workload(
        inputs.make_token_lists,
        [sk.HashStrings(None, 2**20)],
        [_make_column_peer(FeatureHasher(input_type="string", alternate_sign=False))],
        checks.assert_same_row_sums,
        SPARSE,
    ),
    "Tokenize": Workload(
        inputs.make_texts,
        [sk.Tokenize()],
        [
            _make_column_peer(pre.FunctionTransformer(_tokenize)),
            make_query_peer(X.str.to_lowercase().str.extract_all(r"\w\w+")),
        ],
        checks.assert_same_lists,
    ),
    "TFIDF": Workload(
        inputs.make_texts,
        [sk.Tokenize(), sk.Vocabulary(), sk.TFIDF(norm="l2")],
        [_make_column_peer(TfidfVectorizer())],
        checks.assert_same_columns,
        SPARSE,
    ),
    "NGrams": Workload(
        inputs.make_texts,
        [sk.Tokenize(), sk.NGrams(ngram_range=(1, 2), ngrams_separator=" "), sk.Vocabulary()],
        [_make_column_peer(CountVectorizer(ngram_range=(1, 2)))],
        checks.assert_same_columns,
        SPARSE,
    ),
    "BagOfWords": Workload(
        inputs.make_texts,
        [sk.Tokenize(), sk.BagOfWords(), sk.Vocabulary()],
        [_make_column_peer(CountVectorizer(binary=True))],
        checks.assert_same_columns,
        SPARSE,
    ),
    "Pool": Workload(
        inputs.make_number_lists, [sk.Pool()], [make_query_peer(X.list.sum() / X.list.len())]
    ),
    "Pad": Workload(
        inputs.make_number_lists,
        [sk.Pad(None, 5)],
        [make_query_peer(X.list.concat(pl.lit([0.0] * 5)).list.head(5))],
        checks.assert_same_lists,
    ),
    "CharNGrams": Workload(
        inputs.make_texts,
        [sk.CharNGrams(None, (3, 3)), sk.Vocabulary()],
        [_make_column_peer(CountVectorizer(analyzer="char_wb", ngram_range=(3, 3)))],
        checks.assert_same_columns,
        SPARSE,
    ),
    "NormalizeText": Workload(
        inputs.make_texts,
        [sk.NormalizeText()],
        [make_query_peer(_LOWERED.str.replace_all(r"\s\s+|[^\S ]", " ").str.strip_chars())],
        checks.assert_same_texts,
        DROP_REMAINDER,
    ),
    "ToNumber": Workload(
        inputs.make_prices,
        [sk.ToNumber("x", thousands=",")],
        [
            make_query_peer(
                X.str.strip_prefix("$").str.replace_all(",", "", literal=True).cast(pl.Float64)
            )
        ],
        options=DROP_REMAINDER,
    ),
    "DateParts": Workload(
        inputs.make_datetimes,
        [sk.DateParts("x", ["month", "hour"])],
        [make_query_peer(*peers.extract_month_and_hour("x", "%Y-%m-%dT%H:%M:%S"))],
        options=DROP_REMAINDER,
    ),
    "Derive": Workload(
        inputs.make_skewed,
        [sk.Derive({"r": "log1p(x0 / x1) * x2 + 1"})],
        [make_query_peer((pl.col("x0") / pl.col("x1")).log1p() * pl.col("x2") + 1)],
        options=DROP_REMAINDER,
    ),
    "Cross": Workload(
        partial(inputs.make_categories, n_distinct=50),
        [sk.Cross(["c0", "c1"])],
        [make_query_peer(pl.col("c0") + "|" + pl.col("c1"))],
        checks.assert_same_texts,
        DROP_REMAINDER,
    ),
    "ZScore in lists": Workload(
        partial(inputs.make_number_lists, mean_length=10),
        [sk.ZScore()],
        [peers.make_polars_list_z_score()],
        checks.assert_same_lists,
    ),
    "Vocabulary in lists": Workload(
        partial(inputs.make_token_lists, mean_length=10),
        [sk.Vocabulary()],
        [peers.make_polars_list_vocabulary()],
        checks.assert_same_lists,
    ),
    "Flatten": Workload(
        inputs.make_nested, [sk.Flatten()], [make_query_peer(pl.col("x").struct.unnest())]
    ),
    "Keep": Workload(
        inputs.make_numbers,
        [sk.Keep("x0")],
        [make_query_peer(pl.col("x0"))],
        options=DROP_REMAINDER,
    ),
    "Drop": Workload(
        inputs.make_numbers,
        [sk.Drop("x0")],
        [make_query_peer(pl.exclude("x0"))],
        options=PASS_REMAINDER,
    ),
    "TargetEncode": Workload(
        inputs.make_categories, [sk.TargetEncode()], [Sklearn(pre.TargetEncoder())], has_label=True
    ),
    "AutoEncode": Workload(
        inputs.make_mixed,
        [sk.AutoEncode(model="trees")],
        [Sklearn(skrub.TableVectorizer(), name="skrub")],
        checks.assert_same_row_count,
        has_label=True,
    ),
}


def make_embeddings_workload(model_name):
    from sentence_transformers import SentenceTransformer

    def encode(texts):  # our fit also loads the model, unless the process has cached it
        return list(model.encode(texts))

    model = SentenceTransformer(model_name)
    peer = Sklearn(pre.FunctionTransformer(encode), True, "sentence-transformers")
    steps = [sk.SentenceTransformerEmbeddings(model_name, ["x"])]
    return Workload(inputs.make_texts, steps, [peer], checks.assert_same_lists)


def derive_workload(name, make_input):
    return WORKLOADS[name]._replace(make_input=make_input)


def _bind_numbers(n_columns, **options):
    return partial(inputs.make_numbers, n_columns=n_columns, **options)


def _bind_categories(n_columns, **options):
    return partial(inputs.make_categories, n_columns=n_columns, **options)


_Z_SCORE, _MIN_MAX = (
    derive_workload("ZScore", _bind_numbers(20)),
    derive_workload("ScaleTo01", _bind_numbers(20)),
)
_Z_SCORE_WITH_NULLS = derive_workload("ZScore", _bind_numbers(20, missing=0.1))
_VOCABULARY = derive_workload("Vocabulary", _bind_categories(5))
_COLUMN_TRANSFORMER = make_column_transformer(
    (pre.StandardScaler(), slice(0, 8)), (pre.OrdinalEncoder(), slice(8, 12))
)
RECORDS = Workload(
    inputs.make_mixed,
    [sk.ZScore(), sk.Vocabulary()],
    [
        Sklearn(_COLUMN_TRANSFORMER),
        peers.make_polars_matrix([f"x{n}" for n in range(8)], [f"c{n}" for n in range(4)]),
    ],
    checks.assert_same_groups,
    {"output": "dense", "one_hot": False},
)
_TFIDF = derive_workload("TFIDF", partial(inputs.make_texts, mean_length=15))
M = 1_000_000

# (name, workload, row count, container, target ratio for each peer)
HEADLINES = [
    ("z-score, 2M x 20", _Z_SCORE, 2 * M, "pandas", [6]),
    ("z-score, 2M x 20", _Z_SCORE, 2 * M, "polars", [6, 2]),
    ("min-max, 2M x 20", _MIN_MAX, 2 * M, "pandas", [6]),
    ("min-max, 2M x 20", _MIN_MAX, 2 * M, "polars", [6, 2]),
    *(
        (
            f"{label}, {shape}",
            derive_workload(name, _bind_numbers(n_columns)),
            n_rows,
            container,
            [2],
        )
        for label, name in [("z-score", "ZScore"), ("min-max", "ScaleTo01")]
        for shape, n_rows, n_columns in [("2M x 20", 2 * M, 20), ("10K x 2,000", 10_000, 2000)]
        for container in ["C array", "F array", *["pandas", "polars"] * (n_columns > 20)]
    ),
    *(
        ("z-score, 50K x 200", derive_workload("ZScore", _bind_numbers(200)), 50_000, c, [2])
        for c in ("pandas", "polars")
    ),
    ("z-score, 4K x 1,500", derive_workload("ZScore", _bind_numbers(1500)), 4000, "C array", [2]),
    ("z-score, 10% missing", _Z_SCORE_WITH_NULLS, 2 * M, "pandas", [2]),
    ("z-score, 10% null", _Z_SCORE_WITH_NULLS, 2 * M, "polars", [2, 1.25]),
    ("z-score, 2M x 20", _Z_SCORE, 2 * M, "chunked arrow", [2]),
    ("z-score, 500K lists", WORKLOADS["ZScore in lists"], M // 2, "polars", [1]),
    ("Pool, 1M lists", WORKLOADS["Pool"], M, "polars", [1]),
    ("Pad, 1M lists", WORKLOADS["Pad"], M, "polars", [1]),
    ("vocabulary, 2M x 5", _VOCABULARY, 2 * M, "pandas", [20]),
    ("vocabulary, 2M x 5", _VOCABULARY, 2 * M, "polars", [None, 2]),
    (
        "vocabulary of long tokens",
        derive_workload("Vocabulary", _bind_categories(5, letters=12)),
        2 * M,
        "polars",
        [None, 2],
    ),
    ("vocabulary, 500K lists", WORKLOADS["Vocabulary in lists"], M // 2, "polars", [3]),
    ("vocabulary, 2M x 2", WORKLOADS["Vocabulary"], 2 * M, "chunked arrow", [2]),
    ("vocabulary, 2M x 2", WORKLOADS["Vocabulary"], 2 * M, "categorical", [2]),
    (
        "vocabulary, 10% missing",
        derive_workload("Vocabulary", _bind_categories(2, missing=0.1)),
        2 * M,
        "pandas",
        [2],
    ),
    (
        "vocabulary, 1M distinct",
        derive_workload("Vocabulary", _bind_categories(1, n_distinct=M)),
        2 * M,
        "pandas",
        [2],
    ),
    ("tf-idf, 200K texts", _TFIDF, M // 5, "pandas", [8]),
    ("tf-idf, 100 texts", _TFIDF, 100, "pandas", [2]),
    ("200K records to a matrix", RECORDS, M // 5, "records", [4, 1]),
]
