"""Encoding of tokens as integer ids."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.adapters.table import Name
from skmltransform.columnar.arrow import TEXT
from skmltransform.columnar.column import MISSING_ID, Array, Column, Kind, Values
from skmltransform.errors import ColumnValueError, InputError, format_value
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform, learned_value
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, Scope, Step
from skmltransform.ir.step_builder import Outputs, StepBuilder
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.base import Identity, Op
from skmltransform.ops.expression import clip, trace_formula
from skmltransform.ops.groups import Gather
from skmltransform.ops.lists import Deduplicate
from skmltransform.ops.lookup import Hash, Lookup, create_unseen_metric
from skmltransform.ops.weights import DictItems
from skmltransform.schema.spec import Spec
from skmltransform.stats import Counts, Extremes, Statistic
from skmltransform.stats.groups import PerKey
from skmltransform.transforms.text import DELIMITER_CONSTRAINT, read_tokens

_RESERVED_TOKENS = pa.array(["#missing", "#unknown"], TEXT)  # the feature names of ids 0 and 1
_NO_TOKENS = _RESERVED_TOKENS[:0]
_DOCUMENT_FREQUENCY_CONSTRAINT = params.Constraint(
    lambda x: (
        x >= 1
        if params.is_integer(x)
        else isinstance(x, Real) and x is not True and x is not False and 0 <= float(x) <= 1
    ),
    "an integer of at least 1, or a float from 0.0 to 1.0",
).or_none()


class _TermAndDocumentCounts(Statistic):
    """How often each token occurs, and in how many rows."""

    def __init__(self) -> None:
        self.tokens, self.rows, self.row_count = Counts(), Counts(), 0

    def update(self, column: Column, *_: Column) -> None:
        self.tokens.update(column)
        self.rows.update(Deduplicate().array(column))
        self.row_count += len(column)
        self.count = self.tokens.count

    def merge(self, other: Self) -> None:
        self.tokens.merge(other.tokens)
        self.rows.merge(other.rows)
        self.row_count += other.row_count
        self.count = self.tokens.count

    def add_missing(self, row_count: int) -> None:
        self.row_count += row_count

    def filter_by_row_count(self, min_df: float, max_df: float) -> Counts:
        """Return the counts of the tokens whose document frequency is in [min_df, max_df]."""
        low, high = (x if params.is_integer(x) else x * self.row_count for x in (min_df, max_df))
        distinct, row_counts = self.rows.merge_nfc_variants().get_totals()
        selected = distinct.filter((low <= row_counts) & (row_counts <= high))
        if not len(selected):
            raise ColumnValueError(
                "{step} keeps the tokens that occur in {low:g} to {high:g} rows, but column "
                "{column} has no such token",
                "Lower min_df, or raise max_df.",
                low=low,
                high=high,
            )
        tokens, counts = self.tokens.merge_nfc_variants().get_totals()
        filtered = Counts()
        filtered.add(tokens, counts * pc.is_in(tokens, selected).to_numpy(zero_copy_only=False))
        return filtered


class _CountsAndWeights(Statistic):
    """A statistic of the keys of dicts, and the extremes of each key's numbers."""

    def __init__(self, counts: Counts | _TermAndDocumentCounts) -> None:
        self.counts, self.weights = counts, PerKey(Extremes)

    def update(self, column: Column, *weights: Column) -> None:
        self.counts.update(column)
        if weights:
            self.weights.update(weights[0], column)
        self.count = self.counts.count

    def merge(self, other: Self) -> None:
        self.counts.merge(other.counts)  # type: ignore[arg-type]
        self.weights.merge(other.weights)
        self.count = self.counts.count

    def add_missing(self, row_count: int) -> None:
        self.counts.add_missing(row_count)

    def compute_scales(self, vocabulary: Values) -> Array:
        """Return each token's max_abs absolute weight, then the overall one. Zeros become 1."""
        if not self.weights.count:
            return np.ones(len(vocabulary) + 1)
        keys, extremes = self.weights.split()
        max_abs = np.array([max(-x.min, x.max) for x in extremes])
        scales = np.append(max_abs, max_abs.max())[
            np.append(Lookup(keys).find_indices(vocabulary), -1)
        ]
        return scales + (scales == 0)


@trace_formula
def _scale_weight(weight: Any, scale: Any, low: Any, high: Any) -> Any:
    return clip(weight / scale, low, high)


@dataclass(eq=False, repr=False)
class Vocabulary(ColumnTransform):
    """Map tokens to ids by descending frequency, with ties in descending order of their text.

    Numbers are tokens too: 7, 7.0 and "7" are the same one. A dict of numbers gives the ids of
    its keys, in the order of their text, and the numbers as ``<column>_weight``.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    split_string_by_delimiter : str, optional
        Characters, each of which splits a string into tokens.
    default_value : int, default=-1
        The id of a missing value, and of an unknown token if there are no buckets.
    top_k : int, optional
        Keep only this many tokens.
    frequency_threshold : int, optional
        Keep only tokens that occur at least this often.
    num_oov_buckets : int, default=0
        Hash unknown tokens into this many ids after the known ones.
    vocab_filename : str, optional
        Also write the tokens to ``<vocab_filename>_<column>`` in the artifact's directory.
    on_unknown : {"default", "error"}, default="default"
        With "error", a token outside the vocabulary raises an error.
    min_df, max_df : int or float, optional
        Keep only tokens that occur in at least and at most this many rows. A float is a fraction
        of the rows, as in scikit-learn's CountVectorizer.
    shared : bool, default=False
        Learn one vocabulary from all the columns. `min_df` and `max_df` count the rows of
        every column.
    reserve_ids : bool, default=False
        Reserve id 0 for missing values and padding, and 1 for unknown tokens. Tokens start at 2.
    as_category : bool, default=False
        Return a categorical column with the vocabulary as its categories, in which an unknown
        token is missing. A matrix and later steps still get ids.
    scale_weights : bool, default=False
        For dicts of numbers: divide each by its key's max_abs absolute value at fit, and clip
        it to the range from -1 to 1. An absent key stays 0, so a matrix stays sparse.

    Attributes
    ----------
    vocabulary_ : dict
        By column, the list of tokens in the order of their ids.

    Examples
    --------
    >>> vocabulary = Vocabulary(["x"]).fit({"x": ["tea", "milk", "tea"]})
    >>> vocabulary.vocabulary_
    {'x': ['tea', 'milk']}
    >>> vocabulary.transform({"x": ["milk", "juice", None]})["x"]
    array([ 1, -1, -1])
    """

    columns: Any = None
    split_string_by_delimiter: str | None = None
    _: KW_ONLY
    default_value: int = -1
    top_k: int | None = None
    frequency_threshold: int | None = None
    num_oov_buckets: int = 0
    vocab_filename: str | None = None
    name: str | None = None
    on_unknown: str = "default"
    suffix: str | None = None
    min_df: float | None = None
    max_df: float | None = None
    shared: bool = False
    reserve_ids: bool = False
    as_category: bool = False
    scale_weights: bool = False

    accepts, produces = Kind.TEXT, Kind.ID
    invertible = True
    parameter_constraints = {
        **DELIMITER_CONSTRAINT,
        "default_value": params.integer_between(-(2**62), 2**62),
        "top_k": params.integer_between(1).or_none(),
        "frequency_threshold": params.integer_between(0).or_none(),
        "num_oov_buckets": params.integer_between(0, 2**62),
        "vocab_filename": params.STRING.or_none(),
        "on_unknown": params.one_of("default", "error"),
        **dict.fromkeys(["min_df", "max_df"], _DOCUMENT_FREQUENCY_CONSTRAINT),
        **dict.fromkeys(["shared", "reserve_ids", "as_category", "scale_weights"], params.BOOLEAN),
    }
    vocabulary_ = learned_value("vocabulary")

    def check_params(self) -> None:
        super().check_params()
        if self.default_value != MISSING_ID and (self.reserve_ids or self.as_category):
            raise params.build_error(self, "default_value", "-1 with reserve_ids or as_category")
        if self.as_category and (self.reserve_ids or self.num_oov_buckets):
            raise params.build_error(
                self, "as_category", "False with reserve_ids or num_oov_buckets"
            )

    def statistic(self) -> Statistic:
        counts = (
            Counts() if self.min_df is None and self.max_df is None else _TermAndDocumentCounts()
        )
        return _CountsAndWeights(counts) if self.scale_weights else counts

    def learn(self, counts: Counts | _TermAndDocumentCounts | _CountsAndWeights) -> Learned:
        if isinstance(counts, _CountsAndWeights):
            learned = self.learn(counts.counts)
            return learned | {"weight_scale": counts.compute_scales(learned["vocabulary"])}
        if isinstance(counts, _TermAndDocumentCounts):
            counts = counts.filter_by_row_count(
                self.min_df or 0, 1.0 if self.max_df is None else self.max_df
            )
        tokens, _ = counts.merge_nfc_variants().ranked(self.frequency_threshold or 0, self.top_k)
        return {"vocabulary": tokens}

    def kernel(self, vocabulary: Values, weight_scale: Array | None = None) -> Op:
        buckets = Hash(self.num_oov_buckets) if self.num_oov_buckets else None
        missing_id, first_id = (
            (0, len(_RESERVED_TOKENS)) if self.reserve_ids else (self.default_value, 0)
        )
        return Lookup(
            vocabulary, int(missing_id), buckets, self.on_unknown == "error", first_id=first_id
        )

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        spec = self.output_like(source)
        spec = spec.as_ragged() if self.split_string_by_delimiter else spec
        labels = learned.get("vocabulary", _NO_TOKENS)
        if self.reserve_ids:
            spec, labels = spec._replace(missing_id=0), pa.concat_arrays([_RESERVED_TOKENS, labels])
        size = int(max(len(labels) + self.num_oov_buckets, self.default_value + 1))
        spec = spec._replace(size=size, labels=labels, is_category=bool(self.as_category))
        if source.kind is not Kind.OBJECT:
            return {"": spec}
        ids = spec.as_ragged()
        weights = ids._replace(kind=Kind.NUMBER, dtype="float32", is_weight=True, is_category=False)
        return {"": ids, "_weight": weights}

    def selects_column(self, spec: Spec) -> bool:
        return spec.storage_type == "weights" or super().selects_column(spec)

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        inputs = self._read_inputs(builder, column)
        return self._encode(inputs, self.aggregate_statistic(builder, *inputs), builder, column)

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        if not (self.shared and names):
            return super().build_step(builder, names)
        inputs = {name: self._read_inputs(builder, builder.get_column(name)) for name in names}
        learned = builder.aggregate_union(self.statistic, inputs, self.learn)
        for name, nodes in inputs.items():
            builder.add_outputs(partial(self._encode, nodes, learned), [name], name, self.suffix)
        return None

    def _read_inputs(self, builder: GraphBuilder, column: Node) -> list[Node]:
        """Return the tokens, and for dicts of numbers also their weights."""
        if column.spec.kind is not Kind.OBJECT:
            return [read_tokens(builder, column, self.split_string_by_delimiter)]
        specs = [Spec(Kind.TEXT, is_list=True), Spec(Kind.NUMBER, is_list=True)]
        return builder.apply_multiple(DictItems(), column, specs=specs)

    def _encode(
        self, inputs: list[Node], learned: Learned, builder: GraphBuilder, column: Node
    ) -> Outputs:
        (tokens, *weights), specs = inputs, self.describe(column.spec, learned)
        outputs = {"": builder.apply(self.kernel, tokens, learned=learned, spec=specs[""])}
        if builder.needs_metrics:
            metric = create_unseen_metric(learned["vocabulary"], tokens.spec)
            builder.add_metric("unseen", builder.apply(metric, tokens, spec=Spec(Kind.NUMBER)))
        if weights:
            op: Op = Identity()
            if self.scale_weights:
                index = builder.apply(lambda: Lookup(learned["vocabulary"]), tokens)
                scales = builder.apply(
                    lambda: Gather(learned["weight_scale"]), index, spec=weights[0].spec
                )
                op, weights = Arithmetic(_scale_weight, None, (-1.0, 1.0)), [*weights, scales]
            outputs["_weight"] = builder.apply(op, *weights, spec=specs["_weight"])
        return outputs

    def check_fit(self, graph: Graph, step: Step) -> list[str]:
        if self.columns is None and not graph.selections[step.position]:
            _check_no_integer_lists(graph)
        scopes = (
            [] if self.split_string_by_delimiter else [x for x in graph.scopes if x.step == step]
        )
        return [message for scope in scopes if (message := _find_case_variants(graph, scope))][:1]

    def get_text_files(self, learned: Learned) -> dict[str, Iterable[str]]:
        return (
            {self.vocab_filename: learned["vocabulary"].to_pylist()} if self.vocab_filename else {}
        )


def _check_no_integer_lists(graph: Graph) -> None:
    """Reject lists of integers that no step converts, since the user may have meant them as ids."""
    outputs = [node for scope in graph.scopes for node in scope.outputs]
    converted = {name for x in outputs if x.spec.storage_type != "int64" for name in x.sources}
    for name, spec in graph.schema.fields.items():
        if spec.is_list and spec.storage_type == "int64" and name not in converted:
            raise InputError(
                f"Vocabulary found no text, but column {name!r} holds lists of integers. "
                "If they are ids, name the column."
            )


def _find_case_variants(graph: Graph, scope: Scope) -> str | None:
    """Return a warning if two categories of a text field differ only in case or padding."""
    (column,) = scope.inputs
    is_text_field = (
        len(column.sources) == 1
        and graph.namespace.inputs[column.sources[0]].spec.kind is Kind.TEXT
    )
    if not is_text_field or (column.step and column.spec.is_list):
        return None
    tokens = scope.learned["vocabulary"][:10_000].to_pylist()
    keys = [token.lower().strip().rstrip(".") for token in tokens]
    if len(set(keys)) == len(tokens):
        return None
    first_tokens: dict[str, str] = {}
    pairs = ((first_tokens.setdefault(key, x), x) for key, x in zip(keys, tokens, strict=True))
    examples = " and ".join(map(format_value, next(pair for pair in pairs if pair[0] != pair[1])))
    return (
        f"Column {column.name!r} has categories that differ only in case, outer spaces or a "
        f"full stop, such as {examples}. NormalizeText normalizes case and spaces."
    )
