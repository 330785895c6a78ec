"""Every transform and some chains, each with a strategy for its edge-case cells."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import skmltransform as sk
from tests.helpers import INF, NAN

numbers = st.one_of(
    st.floats(-1e6, 1e6).map(lambda x: round(x, 3)),
    st.sampled_from([0.0, -0.0, 1.0, 0.7, None, NAN, INF, -INF]),
)
tokens = st.sampled_from(["a", "b", "A", "", "é", "猫", "two words", "7", None])
texts = st.one_of(st.text("ab A,é猫Σ_1", max_size=12), st.none())
amounts = st.sampled_from(["1,5", "(2)", "3.000 %", "-", "soon", "−4", None])
weights = st.sampled_from([0.5, 2.0, -1.25, None])
datetimes = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1))
times = st.one_of(datetimes.map(datetime.isoformat), st.sampled_from(["2024-03-10", "?", None]))
ids = st.sampled_from([0, 1, 2, 5, -1, None])
large_integers = st.sampled_from([0, -3, 2**60, 2**60 + 1, None])


def list_cells(values):
    return st.one_of(st.lists(values, max_size=4), st.lists(values, max_size=4), st.none())


class Row(dict):
    pass


def row_cells(**strategies):
    return st.fixed_dictionaries(strategies).map(Row)


class Example(NamedTuple):
    transform: object
    cells: st.SearchStrategy
    valid_cell: object  # included in every fit, so that the column has a non-missing value

    @property
    def record(self):
        return self.make_record(self.valid_cell)

    def make_record(self, cell):
        """A transform on several columns has `Row`s as its cells."""
        return dict(cell) if isinstance(cell, Row) else {"x": cell}

    def __str__(self):
        return " ".join(repr(self.transform).split())[:90] + f" on {self.valid_cell}"


NUMBER, NUMBERS = (numbers, 2.5), (list_cells(numbers), [1.0, 2.0, 4.0, 8.0])
TOKEN, TOKENS = (tokens, "a"), (list_cells(tokens), ["a", "b"])
TEXT, TEXTS = (texts, "ab ba"), (list_cells(texts), ["ab ba"])
IDS = list_cells(ids), [1, 2]
TIME = times, "2024-03-10T09:30:00"
ALL_PARTS = ["year", "month", "day", "weekday", "hour", "minute", "week", "dayofyear", "epoch"]
FORMULA = "log1p(x) / sum(x) if t == 'a' or t != u else len(t) - isnull(x)"
BIGRAM_OPTIONS = {"ngram_range": (1, 2), "ngrams_separator": "_"}

ALL_TRANSFORMS = [
    Example(sk.ScaleTo01(), *NUMBER),
    Example(sk.MinMax(), *NUMBERS),
    Example(sk.ZScore(), *NUMBER),
    Example(sk.ScaleToGaussian(), *NUMBER),
    Example(sk.Bucketize(num_buckets=3), *NUMBER),
    Example(sk.ApplyBuckets(bucket_boundaries=[0, 0.7, 0.7, 100]), *NUMBERS),
    Example(sk.ApplyBucketsWithInterpolation(bucket_boundaries=[0, 0.7, 0.7, 100]), *NUMBER),
    Example(sk.Vocabulary(), *TOKEN),
    Example(sk.TFIDF(vocab_size=1000), *IDS),
    Example(sk.NGrams(split_string_by_delimiter=", ", **BIGRAM_OPTIONS), *TEXT),
    Example(sk.BagOfWords(compute_word_count=True, **BIGRAM_OPTIONS), *TOKENS),
    Example(sk.HashStrings(hash_buckets=7), *TOKEN),
    Example(sk.DeduplicateTensorPerRow(), *TOKENS),
    Example(sk.FillMissing(), *NUMBER),
    Example(sk.Tokenize("x"), *TEXT),
    Example(sk.CharNGrams(), *TEXT),
    Example(sk.Pool(), *NUMBERS),
    Example(sk.Pad(length=3), *NUMBERS),
    Example(sk.DateParts(), *TIME),
    Example(sk.ToNumber(0, ",", ".", "missing"), amounts, "1.234,5 €"),
    Example(
        sk.Derive({"r": FORMULA}),
        row_cells(x=list_cells(numbers), t=tokens, u=tokens),
        Row(x=[1.5], t="a", u="b"),
    ),
    Example(sk.Cross(["x", "t"]), row_cells(x=list_cells(tokens), t=tokens), Row(x=["a"], t="b")),
    Example(sk.NormalizeText(strip_accents=True), *TEXTS),
]


def make_chain(*steps):
    return sk.MLTransform(list(steps))


X = ["x"]
VARIATIONS = [
    Example(sk.DateParts(X, ALL_PARTS, tz="America/New_York", cyclic=True), *TIME),
    Example(sk.DateParts(X, ALL_PARTS, unit="s", tz="Asia/Kathmandu"), list_cells(ids), [1, 2]),
    Example(sk.ZScore(X), st.sampled_from([timedelta(0, 1, 5), timedelta(-3), None]), timedelta(1)),
    Example(sk.ZScore(), st.sampled_from(["1.5", " 2e1", "?", None]), "0.25"),
    Example(sk.Vocabulary(X), st.sampled_from(["TRUE", "false", None]), "True"),
    Example(sk.MinMax(X, -1, 3, clip=True, suffix="_s", dtype=np.float64), *NUMBER),
    Example(sk.ZScore(X, elementwise=True), *NUMBERS),
    Example(sk.Bucketize(X, 2, elementwise=True), *NUMBERS),
    Example(sk.ScaleToGaussian(X), *NUMBERS),
    Example(sk.Vocabulary(X, top_k=2, num_oov_buckets=2, default_value=-3), *TOKENS),
    Example(sk.Vocabulary(X, " ", default_value=1), *TEXTS),
    Example(sk.Vocabulary(X), *NUMBER),
    Example(sk.HashStrings(X, 9, (1, 2)), *TOKENS),
    Example(sk.DeduplicateTensorPerRow(X), *NUMBERS),
    Example(sk.FillMissing(X, "median"), *NUMBERS),
    Example(sk.FillMissing(X, "most_frequent"), *TOKEN),
    Example(sk.FillMissing(X, "most_frequent"), *NUMBER),
    Example(sk.Pool(X, "length"), *TOKENS),
    Example(sk.Pool(X, "max"), *NUMBERS),
    Example(sk.Pad(X, 2), *TOKENS),
    Example(sk.Pad(X, 2, keep="last"), *TOKENS),
    Example(sk.Pad(X, 3, side="left"), *NUMBERS),
    Example(sk.Tokenize(X, stop_words=["ab", "aa", "bb"]), *TEXTS),
    Example(sk.CharNGrams(X, (4, 5), lowercase=False), *TEXTS),
    Example(sk.CharNGrams(X, (1, 3), within_words=False), *TEXTS),
    Example(make_chain(sk.CharNGrams(X), sk.Vocabulary(), sk.TFIDF(sublinear_tf=True)), *TEXT),
    Example(make_chain(sk.FillMissing(), sk.ZScore(), sk.ScaleTo01()), *NUMBER),
    Example(make_chain(sk.FillMissing(X, "constant"), sk.Vocabulary()), *TOKENS),
    Example(make_chain(sk.FillMissing(X, "constant", "?"), sk.Vocabulary()), *TOKEN),
    Example(make_chain(sk.Tokenize(X), sk.Vocabulary(), sk.TFIDF(norm="l2")), *TEXTS),
    Example(make_chain(sk.HashStrings(None, 5), sk.TFIDF(smooth=False)), *TOKEN),
    Example(make_chain(sk.Vocabulary(), sk.Pad(None, 3)), *TOKENS),
    Example(make_chain(sk.Tokenize(X), sk.Pool(how="length"), sk.ZScore()), *TEXTS),
    Example(make_chain(sk.HashStrings(None, 5), sk.Pad(X, 2, 7), sk.Vocabulary(X)), *TOKENS),
    Example(make_chain(sk.DeduplicateTensorPerRow(X), sk.ZScore(X)), *NUMBERS),
    Example(make_chain(sk.Pad(None, 2), sk.ZScore()), *NUMBERS),
    Example(make_chain(sk.FillMissing(strategy="median"), sk.Pad(X, 2), sk.Pool()), *IDS),
    Example(make_chain(sk.Pool(how="sum"), sk.Bucketize(None, 2), sk.Vocabulary(X)), *NUMBERS),
    Example(make_chain(sk.ZScore(suffix="_z"), sk.ApplyBuckets(X, [1]), sk.MinMax()), *NUMBER),
]
XG = ["x", "g"]
SALES = row_cells(x=numbers, g=tokens), Row(x=2.5, g="a")
BASKETS = row_cells(x=list_cells(numbers), g=tokens), Row(x=[1.0, 2.0], g="a")
VISITS = row_cells(x=list_cells(tokens), g=tokens), Row(x=["a", "b"], g="a")
VARIATIONS += [
    Example(sk.Vocabulary(XG, shared=True), *VISITS),
    Example(sk.Vocabulary(X, top_k=2, num_oov_buckets=2, reserve_ids=True), *TOKEN),
    Example(make_chain(sk.Vocabulary(XG, shared=True, reserve_ids=True), sk.Pad(X, 3)), *VISITS),
    Example(sk.Vocabulary(XG, top_k=2, as_category=True), *VISITS),
    Example(sk.Vocabulary(X, min_df=0.1, max_df=1.0), *TOKENS),
    Example(sk.ZScore(by="g"), *SALES),
    Example(sk.MinMax(X, -1, 3, clip=True, by="g"), *BASKETS),
    Example(make_chain(sk.Vocabulary("g"), sk.ScaleTo01(by="g")), *SALES),
]
EXAMPLES = ALL_TRANSFORMS + VARIATIONS
# Their cells differ from one container to the next, so only the record tests use them.
RECORD_ONLY_EXAMPLES = [
    Example(
        sk.TargetEncode("x", "y"),
        row_cells(x=list_cells(tokens), y=st.sampled_from([0, 1, 2])),
        Row(x=["a"], y=1),
    ),
    Example(sk.Vocabulary(X, top_k=2), st.dictionaries(tokens.filter(bool), weights), {"a": 0.5}),
    Example(sk.FillMissing(X, "constant", add_indicator=True), numbers, NAN),
    Example(
        sk.Vocabulary(X, top_k=2, scale_weights=True),
        st.dictionaries(tokens.filter(bool), weights),
        {"a": 0.5},
    ),
    Example(
        sk.Derive({"r": f"(x < n) + 2 * (x == {2**60 + 1})"}),
        row_cells(x=large_integers, n=large_integers),
        Row(x=1, n=2),
    ),
]


def draw_records(data, example, include_valid_cell=True):
    cells = data.draw(st.lists(example.cells, min_size=0 if include_valid_cell else 1, max_size=8))
    if include_valid_cell:
        cells.insert(data.draw(st.integers(0, len(cells))), example.valid_cell)
    return list(map(example.make_record, cells))


def draw_partitions(data, records):
    """Split `records` at random indices, including empty and one-row partitions."""
    split_indices = sorted(data.draw(st.lists(st.integers(0, len(records)), max_size=5)))
    return [
        records[start:stop]
        for start, stop in zip([0, *split_indices], [*split_indices, None], strict=True)
    ]
