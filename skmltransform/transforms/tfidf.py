"""TF-IDF weighting of lists of ids."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.errors import ColumnValueError
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform, learned_value
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.node import Node
from skmltransform.ir.step_builder import Outputs
from skmltransform.ops.base import Identity, Op
from skmltransform.ops.weights import ApplyIdf, CountIds, NumbersToIds, Sublinear
from skmltransform.schema.spec import Spec
from skmltransform.stats import Counts
from skmltransform.stats.counts import count_codes


class _DocumentCounts(Counts):
    n_documents = 0

    def update(self, column: Column, *_: Column) -> None:
        ids = column.values
        if (size := int(ids.max(initial=0)) + 1) <= len(ids):
            counts = count_codes(ids, size)
            self.add(pa.array(counts.nonzero()[0]), counts[counts > 0])
        else:
            super().update(Column(pa.array(ids, pa.int64()), Kind.ID))
        self.n_documents += len(column)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self.n_documents += other.n_documents

    def add_missing(self, row_count: int) -> None:
        self.n_documents += row_count


@dataclass(eq=False, repr=False)
class TFIDF(ColumnTransform):
    """Weight the ids in each row by ``count / len(row) * (1 + ln((N + s) / (df + s)))``.

    N is the number of rows at fit, empty and missing ones too, and df the number that contain
    the id. The input column is kept. ``<column>_vocab_index`` gets the row's distinct ids in
    ascending order, and ``<column>_tfidf_weight`` their weights. A negative id, such as an unknown
    token's, adds to the row's length but gets no weight.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    vocab_size : int, optional
        The exclusive upper bound of the ids. Required unless an earlier step created them.
    smooth : bool, default=True
        Whether s is 1 or 0. With 0, an id not seen at fit counts as seen once.
    norm : {None, "l2"}, default=None
        With "l2", each row's weights have unit norm, as in scikit-learn's TfidfVectorizer.
    sublinear_tf : bool, default=False
        Use ``1 + ln(count)`` instead of the count.
    dtype : {np.float32, np.float64}, default=np.float32

    Attributes
    ----------
    ids_, idf_ : dict
        By column, the ids seen at fit and their inverse document frequencies.

    Examples
    --------
    >>> TFIDF(["x"], vocab_size=3).fit_transform({"x": [[2, 0, 2, 2]]}).to_list()
    [{'x': [2.0, 0.0, 2.0, 2.0], 'x_vocab_index': [0, 2], 'x_tfidf_weight': [0.25, 0.75]}]
    """

    columns: Any = None
    vocab_size: int | None = None
    smooth: bool = True
    name: str | None = None
    _: KW_ONLY
    norm: str | None = None
    sublinear_tf: bool = False
    suffix: str | None = None
    dtype: Any = np.float32

    accepts = Kind.ID
    parameter_constraints = {
        "vocab_size": params.integer_between(1).or_none(),
        "smooth": params.BOOLEAN,
        "norm": params.one_of(None, "l2"),
        "sublinear_tf": params.BOOLEAN,
    }
    ids_ = learned_value("ids")
    idf_ = learned_value("idf")

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        size, dtype = self.vocab_size or source.size, np.dtype(self.dtype).name
        if size is None:
            raise ColumnValueError(
                "{step} needs the number of ids, but column {column} does not come from a step "
                "that creates ids",
                "Put Vocabulary or HashStrings before it, or pass vocab_size.",
            )
        if size < (source.size or 0):
            raise ColumnValueError(
                "{step} has vocab_size={vocab_size}, but column {column} has {id_count} ids",
                "Omit vocab_size.",
                vocab_size=size,
                id_count=source.size,
            )
        ids = Spec(
            Kind.ID,
            True,
            source.has_missing,
            size=int(size),
            labels=source.labels,
            has_sorted_ids=True,
        )
        return {
            "": source if source.kind is Kind.ID else self.output_like(source),
            "_vocab_index": ids,
            "_tfidf_weight": ids._replace(kind=Kind.NUMBER, dtype=dtype, is_weight=True),
        }

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        input_spec, id_spec, weight_spec = self.describe(column.spec, {}).values()
        if column.spec.kind is Kind.ID:
            ids = values = builder.read(column, None)
        else:
            values = builder.read(column, Kind.NUMBER)
            ids = builder.apply(NumbersToIds(int(self.vocab_size or 0)), values)
        # Each row's ids are counted once, for both the statistic and the kernel.
        count_spec = Spec(Kind.NUMBER, is_list=True)
        distinct_ids, counts = builder.apply_multiple(CountIds(), ids, specs=[id_spec, count_spec])
        learned = self.aggregate_statistic(builder, distinct_ids)
        counts = builder.apply(Sublinear(), counts) if self.sublinear_tf else counts
        weights = builder.apply(
            self.kernel, distinct_ids, counts, values, learned=learned, spec=weight_spec
        )
        return {
            "": builder.apply(Identity(), values, spec=input_spec),
            "_vocab_index": distinct_ids,
            "_tfidf_weight": weights,
        }

    def statistic(self) -> Counts:
        return _DocumentCounts()

    def learn(self, counts: _DocumentCounts) -> Learned:
        distinct, frequencies = counts.get_totals()
        ids = distinct.to_numpy()
        order = ids.argsort()
        return {
            "ids": ids[order],
            "idf": self._compute_idf(frequencies[order], counts.n_documents),
            "n_documents": counts.n_documents,
        }

    def _compute_idf(self, frequency: Any, n_documents: int) -> Any:
        return 1 + np.log((n_documents + self.smooth) / np.maximum(frequency + self.smooth, 1))

    def kernel(self, ids: Array, idf: Array, n_documents: int) -> Op:
        return ApplyIdf(ids, idf, self._compute_idf(0, n_documents), bool(self.norm))
