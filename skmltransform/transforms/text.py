"""Tokenization, n-grams and hashing."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from skmltransform.columnar.cells import to_cells
from skmltransform.columnar.column import Column, Kind
from skmltransform.errors import ColumnValueError, format_value
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform, learned_value
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.node import Node
from skmltransform.ir.step_builder import Outputs
from skmltransform.ops.base import Op
from skmltransform.ops.lists import Deduplicate, cell_as_list
from skmltransform.ops.lookup import Hash
from skmltransform.ops.readers import Text
from skmltransform.ops.text import (
    WORD_PATTERN,
    FindAll,
    JoinNGrams,
    RemoveStopWords,
    SplitOnDelimiters,
)
from skmltransform.schema.spec import Spec
from skmltransform.stats import Counts, Statistic

MAX_NGRAM_LENGTH = 64
DELIMITER_CONSTRAINT = {"split_string_by_delimiter": params.STRING.or_none()}


def read_text(builder: GraphBuilder, column: Node, transform: ColumnTransform) -> Node:
    """Read a column as text. Raise if an earlier step converted it to numbers or ids."""
    if column.spec.kind is Kind.ID or column.spec.dtype:
        raise ColumnValueError(
            "{step} needs text, but column {column} holds {kind} from an earlier step",
            f"Put {type(transform).__name__} before that step.",
            kind=column.spec.kind,
        )
    return builder.read(column, Text)


def read_tokens(builder: GraphBuilder, column: Node, delimiters: str | None) -> Node:
    """Read tokens, after splitting texts as Beam's `split_string_by_delimiter` does."""
    if not delimiters:
        return builder.read(column, Kind.TEXT)
    return builder.apply(SplitOnDelimiters(delimiters), builder.read(column, Text))


class TextSplitter(ColumnTransform):
    """A transform from texts to lists of tokens."""

    accepts = produces = Kind.TEXT

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        return {"": self.output_like(source).as_ragged()}

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        return self.apply_kernel(builder, column.spec, read_text(builder, column, self))


class _TokenlessTexts(Statistic):
    """Counts the non-blank texts that give no token."""

    broadcasts_inputs = False

    def __init__(self) -> None:
        self.tokenless_count, self.examples = 0, list[Any]()

    def update(self, column: Column, *tokens: Column) -> None:
        is_empty = tokens[0].lengths() == 0
        cells = to_cells(column.take(is_empty.nonzero()[0])) if is_empty.any() else []
        tokenless = [x for x in cells if "".join(filter(None, cell_as_list(x) or ())).strip()]
        self.examples = self.examples or tokenless[:1]
        self.tokenless_count += len(tokenless)
        self.count += len(tokenless) + int((~is_empty).sum())

    def merge(self, other: Self) -> None:
        self.examples = self.examples or other.examples
        self.tokenless_count += other.tokenless_count
        self.count += other.count

    def check_fraction(self) -> None:
        if 2 * self.tokenless_count > self.count:
            raise ColumnValueError(
                "{step} selects all text, but column {column} has no token in most of its texts, "
                "such as {example}",
                "If it holds categories, omit it from the columns of Tokenize, and use Vocabulary.",
                example=format_value(self.examples[0]),
            )


def _is_stop_word_list(value: Any) -> bool:
    if params.is_sequence(value) or isinstance(value, set | frozenset):
        return all(isinstance(word, str) for word in value)
    return isinstance(value, str) and value == "english"


@dataclass(eq=False, repr=False)
class Tokenize(TextSplitter):
    """Split text into words. A list of texts yields one list of words.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    lowercase : bool, default=True
    pattern : str
        A regular expression for one token; if it has a group, that is the token. By default,
        two or more letters, digits or underscores of any script, which is also the fastest.
    stop_words : "english", or a list or set of str, optional
        Tokens to remove, after lowercasing. "english" is scikit-learn's list.

    Examples
    --------
    >>> Tokenize().fit_transform({"x": ["A café, OK?", "", None]}).to_list()
    [{'x': ['café', 'ok']}, {'x': []}, {'x': None}]
    """

    columns: Any = None
    lowercase: bool = True
    pattern: str = WORD_PATTERN
    name: str | None = None
    _: KW_ONLY
    stop_words: Any = None
    suffix: str | None = None

    parameter_constraints = {
        "lowercase": params.BOOLEAN,
        "pattern": params.STRING,
        "stop_words": params.Constraint(
            _is_stop_word_list, "'english', a list or set of words"
        ).or_none(),
    }

    def check_params(self) -> None:
        super().check_params()
        try:
            group_count = regex.compile(self.pattern).groups
        except regex.error as error:
            raise params.build_error(self, "pattern", f"a regular expression ({error})") from None
        if group_count > 1:
            raise params.build_error(self, "pattern", "an expression with at most one group")

    def kernel(self) -> Op:
        return FindAll(self.pattern, bool(self.lowercase))

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        texts = read_text(builder, column, self)
        tokens = self.apply_kernel(builder, column.spec, texts)[""]
        if self.stop_words is not None:
            words = ENGLISH_STOP_WORDS if isinstance(self.stop_words, str) else self.stop_words
            tokens = builder.apply(RemoveStopWords(words), tokens, spec=tokens.spec)
        if self.columns is None and column.step is None and column.spec.kind is Kind.TEXT:
            builder.validate(_TokenlessTexts, texts, tokens, check=_TokenlessTexts.check_fraction)
        return {"": tokens}


def _is_ngram_range(value: Any) -> bool:
    is_pair = params.is_sequence(value) and len(value) == 2 and all(map(params.is_integer, value))
    return is_pair and 1 <= value[0] <= value[1] <= MAX_NGRAM_LENGTH


NGRAM_RANGE = params.Constraint(
    _is_ngram_range, f"(low, high) with 1 <= low <= high <= {MAX_NGRAM_LENGTH}"
)


class _NGramTransform(TextSplitter):
    parameter_constraints = {
        **DELIMITER_CONSTRAINT,
        "ngram_range": NGRAM_RANGE,
        "ngrams_separator": params.STRING.or_none(),
        "compute_word_count": params.BOOLEAN,
        "key_vocab_filename": params.STRING.or_none(),
    }
    ngram_range: Sequence[int]
    ngrams_separator: str | None
    split_string_by_delimiter: str | None

    def check_params(self) -> None:
        super().check_params()
        if self.ngram_range[1] > 1 and not self.ngrams_separator:
            raise params.build_error(
                self, "ngrams_separator", "a string such as ' ' to join n-grams"
            )

    def kernel(self) -> Op:
        return JoinNGrams(
            int(self.ngram_range[0]), int(self.ngram_range[1]), self.ngrams_separator or ""
        )


@dataclass(eq=False, repr=False)
class NGrams(_NGramTransform):
    """Join consecutive tokens into n-grams, ordered by start index and then by length.

    Missing tokens are skipped, and a row with too few tokens gives an empty list.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    split_string_by_delimiter : str, optional
        Characters, each of which splits a string into tokens.
    ngram_range : (int, int), default=(1, 1)
        The minimum and maximum n-gram length.
    ngrams_separator : str, optional
        The separator between tokens. Required for n-grams of more than one token.

    Examples
    --------
    >>> NGrams(["x"], " ", ngram_range=(1, 2), ngrams_separator="_").fit_transform({"x": ["a b"]})
    Records(1 rows, 1 columns)
      {'x': ['a', 'a_b', 'b']}
    """

    columns: Any = None
    split_string_by_delimiter: str | None = None
    _: KW_ONLY
    ngram_range: Sequence[int] = (1, 1)
    ngrams_separator: str | None = None
    name: str | None = None
    suffix: str | None = None

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        tokens = read_tokens(builder, column, self.split_string_by_delimiter)
        return self.apply_kernel(builder, column.spec, tokens)


@dataclass(eq=False, repr=False)
class BagOfWords(_NGramTransform):
    """Return each row's distinct n-grams, in order of first occurrence.

    Parameters
    ----------
    columns, name, suffix, split_string_by_delimiter, ngram_range, ngrams_separator
        See `NGrams`.
    compute_word_count : bool, default=False
        Also count single tokens at fit. The output does not change.
    key_vocab_filename : str, optional
        Write the counts as "count token" lines to ``<key_vocab_filename>_<column>``.

    Attributes
    ----------
    words_, word_counts_ : dict
        By column, with `compute_word_count`: the tokens by descending count, and their counts.

    Examples
    --------
    >>> BagOfWords(["x"], " ").fit_transform({"x": ["to be or not to be"]}).to_list()
    [{'x': ['to', 'be', 'or', 'not']}]
    """

    columns: Any = None
    split_string_by_delimiter: str | None = None
    _: KW_ONLY
    ngram_range: Sequence[int] = (1, 1)
    ngrams_separator: str | None = None
    compute_word_count: bool = False
    key_vocab_filename: str | None = None
    name: str | None = None
    suffix: str | None = None

    words_ = learned_value("words")
    word_counts_ = learned_value("word_counts")

    def statistic(self) -> Counts | None:
        return Counts() if self.compute_word_count else None

    def learn(self, counts: Counts) -> Learned:
        return dict(
            zip(("words", "word_counts"), counts.merge_nfc_variants().ranked(), strict=True)
        )

    def kernel(self, **counts: Any) -> Op:
        return Deduplicate()

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        tokens = read_tokens(builder, column, self.split_string_by_delimiter)
        learned = self.aggregate_statistic(builder, tokens)
        spec = self.describe(column.spec, learned)[""]
        ngrams = builder.apply(super().kernel(), tokens, spec=spec)
        return {"": builder.apply(self.kernel, ngrams, learned=learned, spec=spec)}

    def get_text_files(self, learned: Learned) -> dict[str, Iterable[str]]:
        if not (learned and self.key_vocab_filename):
            return {}
        pairs = zip(learned["word_counts"].tolist(), learned["words"].to_pylist(), strict=True)
        return {self.key_vocab_filename: (f"{count} {word}" for count, word in pairs)}


def _is_siphash_key(value: Any) -> bool:
    is_pair = params.is_sequence(value) and len(value) == 2
    return is_pair and all(params.is_integer(part) and 0 <= part < 2**64 for part in value)


@dataclass(eq=False, repr=False)
class HashStrings(ColumnTransform):
    """Hash each token into an id, the same one as Beam gives. A missing token gets -1.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    hash_buckets : int
        The number of ids. Required.
    key : (int, int), optional
        Two unsigned 64-bit integers, to hash with SipHash-2-4 instead of FarmHash.

    Examples
    --------
    >>> HashStrings(["x"], 1000).fit_transform({"x": ["a", None]})["x"]
    array([939,  -1])
    """

    columns: Any = None
    hash_buckets: Any = None
    key: Sequence[int] | None = None
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None

    accepts, produces = Kind.TEXT, Kind.ID
    parameter_constraints = {
        "hash_buckets": params.integer_between(1),
        "key": params.Constraint(_is_siphash_key, "two integers from 0 to 2**64 - 1").or_none(),
    }

    def kernel(self) -> Op:
        return Hash(self.hash_buckets, self.key)

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        return {"": self.output_like(source)._replace(size=int(self.hash_buckets))}
