"""Ops that tokenize text and build n-grams. Missing texts in a list are skipped."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from skmltransform.columnar import thresholds
from skmltransform.columnar.arrow import TEXT, from_arrow, from_string_buffers, to_string_buffers
from skmltransform.columnar.blocks import concat_columns, map_blocks
from skmltransform.columnar.column import Column, Kind, Values, concat_ranges, lengths_to_offsets
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.columnar.text import as_tokens, factorize, map_non_ascii, normalize_nfc
from skmltransform.ops.base import Identity, Op
from skmltransform.ops.codegen import FallbackRequired
from skmltransform.ops.lists import cell_as_list
from skmltransform.schema.spec import Spec

# scikit-learn's token pattern, plus the combining marks of scripts such as Devanagari.
WORD_PATTERN = r"[\p{L}\p{N}_][\p{L}\p{N}\p{M}_]+"
_ASCII_WORDS = re.compile(r"\w\w+", re.ASCII)
# A translation table that replaces only the ASCII non-word bytes with spaces.
_NON_WORD_TO_SPACE = bytes(
    b if b > 127 or chr(b).isalnum() or chr(b) == "_" else 32 for b in range(256)
)
_SPACES = re.compile(r"\s\s+")  # scikit-learn leaves a lone tab or line break as it is
_TEXT_COST_FACTOR = 16  # the approximate number of tokens per text


class Splitter(Op):
    """Replaces each text with the tokens in it. A row stays one list."""

    makes_lists = True
    produces, cell_type = Kind.TEXT, str
    invert = Identity.array  # type: ignore[assignment]

    def split(self, text: str) -> list[str]:
        raise NotImplementedError

    def split_all(self, texts: Values) -> Column:
        """Return a list of tokens for each text. `texts` has no nulls."""
        return _split_each(self.split, texts)

    def array(self, column: Column) -> Column:
        return _split_column(column, self.split_all)

    def cell(self, cell: str | list[str | None] | None) -> list[str] | None:
        if not isinstance(cell, str):
            return cell and [x for text in cell if text for x in self.cell(text) or ()]  # type: ignore[return-value]
        if len(cell) > thresholds.MAX_ROW_BACKEND_TEXT_LENGTH:
            raise FallbackRequired
        return self.split(cell)


def _split_each(split: Callable[[str], list[str]], texts: Values) -> Column:
    token_lists = list(map(split, texts.to_pylist()))
    offsets = lengths_to_offsets(np.fromiter(map(len, token_lists), np.int64, len(token_lists)))
    return Column(pa.array(list(chain.from_iterable(token_lists)), TEXT), Kind.TEXT, offsets)


def _split_column(column: Column, split_all: Callable[[Values], Column]) -> Column:
    column = column.without_missing()
    values = column.values
    if isinstance(values, pa.DictionaryArray) and len(values) > len(values.dictionary):
        codes, distinct = factorize(values)
        tokens = split_all(distinct)
        tokens = tokens.with_values(tokens.values.dictionary_encode()).take(codes)
    else:
        tokens = split_all(dictionary_decode(values))
    return Column(tokens.values, Kind.TEXT, tokens.bounds()[column.bounds()], column.missing_rows)


def _split_blockwise(split_all: Callable[[Values], Column], texts: Values) -> Column:
    tokens = map_blocks(
        lambda block: split_all(block.values), Column(texts, Kind.TEXT), _TEXT_COST_FACTOR
    )
    if len(tokens.values) > 4 * thresholds.BLOCK_SIZE:
        pa.default_memory_pool().release_unused()  # it retains several times the result's size
    return tokens


@dataclass(frozen=True)
class SplitOnDelimiters(Splitter):
    """Splits at each character in `delimiters`, and drops empty tokens."""

    delimiters: str

    def split(self, text: str) -> list[str]:
        for delimiter in self.delimiters[1:]:
            text = text.replace(delimiter, self.delimiters[0])
        return list(filter(None, text.split(self.delimiters[0])))

    def split_all(self, texts: Values) -> Column:
        def split_block(block: Values) -> Column:
            for delimiter in self.delimiters[1:]:  # plain scans are faster than a regex
                block = pc.replace_substring(block, delimiter, self.delimiters[0])
            tokens = from_arrow(pc.split_pattern(block, self.delimiters[0]))
            tokens = tokens.filter_values(np.asarray(pc.binary_length(tokens.values)) > 0)
            return tokens.with_values(tokens.values.dictionary_encode())

        return _split_blockwise(split_block, texts)


class FindAll(Splitter):
    """The matches of a regular expression."""

    def __init__(self, pattern: str, lowercase: bool, skips_nfc: bool = False) -> None:
        self.pattern, self.lowercase, self.skips_nfc = pattern, lowercase, skips_nfc
        self._find = regex.compile(pattern).findall
        self._find_in_ascii = _ASCII_WORDS.findall if pattern == WORD_PATTERN else self._find

    def specialize(self, source: Spec) -> FindAll:
        return FindAll(self.pattern, self.lowercase, True) if source.skips_nfc else self

    def split(self, text: str) -> list[str]:
        if text.isascii():
            return self._find_in_ascii(text.lower() if self.lowercase else text)
        return self._find(self._normalize_text(text.encode().decode()))

    def _normalize_text(self, text: str) -> str:
        text = text if self.skips_nfc else normalize_nfc(text)
        return text.lower() if self.lowercase else text  # Arrow's differs, as on a final sigma

    def split_all(self, texts: Values) -> Column:
        """For the default pattern, Arrow splits at ASCII spaces and punctuation.

        An ASCII token of at least two characters is a word. The pattern runs once on each
        distinct non-ASCII token.
        """
        if self.pattern != WORD_PATTERN:
            return super().split_all(texts)
        tokens = _split_blockwise(self._split_at_ascii_separators, texts)
        is_all_ascii = not pc.string_is_ascii(tokens.values.dictionary).false_count
        return tokens if is_all_ascii else _split_column(tokens, self._split_non_ascii)

    def _split_at_ascii_separators(self, texts: Values) -> Column:
        # Arrow's `ascii_lower` would misread strings that do not start at their buffer's start.
        offsets, text = to_string_buffers(map_non_ascii(self._normalize_text, texts))
        text = text.translate(_NON_WORD_TO_SPACE.lower() if self.lowercase else _NON_WORD_TO_SPACE)
        blanked = from_string_buffers(offsets, text)
        tokens = from_arrow(pc.ascii_split_whitespace(blanked))
        tokens = tokens.with_values(tokens.values.dictionary_encode())
        codes, distinct = factorize(tokens.values)
        return tokens.filter_values((np.asarray(pc.binary_length(distinct)) > 1)[codes])

    def _split_non_ascii(self, distinct: Values) -> Column:
        is_ascii = np.asarray(pc.string_is_ascii(distinct))
        words = Column(distinct.filter(is_ascii), Kind.TEXT).as_lists()
        combined = concat_columns([words, _split_each(self._find, distinct.filter(~is_ascii))])
        indices = np.where(is_ascii, is_ascii.cumsum(), len(words) + (~is_ascii).cumsum())
        return combined.take(indices - 1)


@dataclass(frozen=True)
class CharacterNGrams(Splitter):
    """The n-grams of `min_n` to `max_n` characters, in the order of scikit-learn's analyzers."""

    min_n: int
    max_n: int
    within_words: bool
    lowercase: bool

    def split(self, text: str) -> list[str]:
        text = normalize_nfc(text.encode().decode())  # raises on a lone surrogate, as Arrow does
        text = text.lower() if self.lowercase else text
        if not self.within_words:
            return self._list_ngrams(_SPACES.sub(" ", text), self.min_n)
        words = (f" {word} " for word in text.split())
        return [
            ngram for word in words for ngram in self._list_ngrams(word, min(self.min_n, len(word)))
        ]

    def _list_ngrams(self, text: str, min_n: int) -> list[str]:
        sizes = range(min_n, self.max_n + 1)
        return [text[start : start + n] for n in sizes for start in range(len(text) - n + 1)]

    def split_all(self, texts: Values) -> Column:
        """Within words, each distinct word is split once."""
        if not self.within_words:
            return super().split_all(texts)
        return _split_column(SplitOnDelimiters(" ").split_all(texts), super().split_all)


class RemoveStopWords(Op):
    """Removes `words` from each list of tokens."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = frozenset(map(normalize_nfc, words))
        self._word_array = pa.array(list(self._words), TEXT)

    def array(self, tokens: Column) -> Column:
        tokens = as_tokens(tokens)
        codes, distinct = factorize(tokens.values)
        return tokens.filter_values(~np.asarray(pc.is_in(distinct, self._word_array))[codes])

    def cell(self, tokens: list[str] | None) -> list[str] | None:
        return tokens and [token for token in tokens if token not in self._words]


@dataclass(frozen=True)
class JoinNGrams(Op):
    """Joins the n-grams of `min_n` to `max_n` tokens, ordered by start and then by length."""

    min_n: int
    max_n: int
    separator: str
    makes_lists = True

    def array(self, column: Column) -> Column:
        tokens, cost_factor = column.without_missing(), sum(range(self.min_n, self.max_n + 1))
        return tokens if self.max_n == 1 else map_blocks(self._join, tokens, cost_factor)

    def _join(self, tokens: Column) -> Column:
        remaining = tokens.lengths().repeat(tokens.lengths()) - tokens.positions()
        counts = np.clip(remaining - self.min_n + 1, 0, self.max_n - self.min_n + 1)  # per token
        starts = np.arange(len(counts)).repeat(counts)
        sizes = concat_ranges(np.full(len(counts), self.min_n), counts)
        ngram_tokens = dictionary_decode(tokens.values).take(concat_ranges(starts, sizes))
        lists = pa.LargeListArray.from_arrays(lengths_to_offsets(sizes), ngram_tokens)
        ngrams = pc.binary_join(lists, pa.scalar(self.separator, TEXT))
        return Column(
            ngrams, Kind.TEXT, lengths_to_offsets(counts)[tokens.bounds()], tokens.missing_rows
        )

    def cell(self, cell: str | list[str | None] | None) -> list[str] | None:
        if (values := cell_as_list(cell)) is None:
            return None
        tokens = [token for token in values if token is not None]
        return [
            self.separator.join(tokens[start:stop])
            for start in range(len(tokens))
            for stop in range(start + self.min_n, min(start + self.max_n, len(tokens)) + 1)
        ]
