"""Character n-gram extraction."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from skmltransform.estimator import params
from skmltransform.ops.base import Op
from skmltransform.ops.text import CharacterNGrams
from skmltransform.transforms.text import NGRAM_RANGE, TextSplitter


@dataclass(eq=False, repr=False)
class CharNGrams(TextSplitter):
    """Extract character n-grams from text. A list of texts yields one list of n-grams.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    ngram_range : (int, int), default=(2, 4)
        The minimum and maximum n-gram length.
    within_words : bool, default=True
        Extract n-grams from each word padded with spaces, as scikit-learn's "char_wb" analyzer
        does. If False, n-grams cross word boundaries, as with its "char" analyzer.
    lowercase : bool, default=True

    Examples
    --------
    >>> CharNGrams(ngram_range=(3, 3)).fit_transform({"x": ["Tea", "", None]}).to_list()
    [{'x': [' te', 'tea', 'ea ']}, {'x': []}, {'x': None}]
    """

    columns: Any = None
    ngram_range: Sequence[int] = (2, 4)
    within_words: bool = True
    name: str | None = None
    _: KW_ONLY
    lowercase: bool = True
    suffix: str | None = None

    parameter_constraints = {
        "ngram_range": NGRAM_RANGE,
        "within_words": params.BOOLEAN,
        "lowercase": params.BOOLEAN,
    }

    def kernel(self) -> Op:
        min_n, max_n = map(int, self.ngram_range)
        return CharacterNGrams(min_n, max_n, bool(self.within_words), bool(self.lowercase))
