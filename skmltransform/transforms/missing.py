"""Imputation of missing values."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skmltransform.columnar.column import Column, Kind
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.columnar.numbers import as_exact_numbers
from skmltransform.columnar.text import as_text, as_tokens
from skmltransform.errors import ColumnValueError
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform, learned_value
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.node import Node
from skmltransform.ir.step_builder import Outputs
from skmltransform.ops.base import Op
from skmltransform.ops.fill import ExpandMissingLists, Fill, IsMissing
from skmltransform.ops.readers import ExactNumbers, Ids, Numbers, Text
from skmltransform.schema.spec import Spec
from skmltransform.stats import Counts, Moments, Quantiles, Statistic


class _Mode(Statistic):
    """Counts numbers as numbers, unless some batch shows that the column holds text."""

    def __init__(self) -> None:
        self._numbers, self._tokens = Counts(), Counts()

    def update(self, column: Column) -> None:
        values = as_exact_numbers(column).values if column.kind is Kind.NUMBER else None
        if values is not None and values.dtype != object:
            values = values.astype(np.float64)
            distinct, counts = np.unique(values[~np.isnan(values)] + 0.0, return_counts=True)
            self._numbers.add(pa.array(distinct), counts)
        else:
            self._tokens.update(as_tokens(column))
        self.count = self._numbers.count + self._tokens.count

    def merge(self, other: Self) -> None:
        self._numbers.merge(other._numbers)
        self._tokens.merge(other._tokens)
        self.count += other.count

    def get_mode(self) -> float | str:
        """Return the most frequent value. Ties go to the smallest, as in SimpleImputer."""
        counts = Counts()
        counts.merge(self._tokens if self._tokens.count else self._numbers)
        if self._tokens.count and self._numbers.count:
            numbers, number_counts = self._numbers.get_totals()
            counts.add(
                dictionary_decode(as_text(Column(numbers, Kind.NUMBER)).values), number_counts
            )
        values, totals = (
            counts.merge_nfc_variants() if self._tokens.count else counts
        ).get_totals()
        return pc.min(values.filter(totals == totals.max())).as_py()


@dataclass(eq=False, repr=False)
class FillMissing(ColumnTransform):
    """Replace missing values. A missing list becomes a list that contains the fill value.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`. By default, every column that the strategy can fill.
    strategy : {"mean", "median", "most_frequent", "constant"}, default="mean"
        The first two take numbers and skip infinite ones; the others take text too.
    fill_value : number or str, optional
        For "constant". By default 0 for numbers and "missing_value" for text.
    add_indicator : bool, default=False
        Add ``<column>_missing``, which is 1 or 0, for each column that had missing cells at fit.
    dtype : {np.float32, np.float64}, optional
        By default the column's own type, so that no value changes. Integers that get a mean or
        a median become float64.

    Attributes
    ----------
    fill_value_ : dict
        By column, for the strategies that learn it.

    Examples
    --------
    >>> FillMissing(strategy="median").fit_transform({"x": [1, None, 2, 9]})["x"]
    array([1., 2., 2., 9.])
    """

    columns: Any = None
    strategy: str = "mean"
    fill_value: float | str | None = None
    name: str | None = None
    _: KW_ONLY
    add_indicator: bool = False
    suffix: str | None = None
    dtype: Any = None

    parameter_constraints = {
        "strategy": params.one_of("mean", "median", "most_frequent", "constant"),
        "fill_value": params.FILL_VALUE,
        "add_indicator": params.BOOLEAN,
        "dtype": params.DTYPE.or_none(),
    }
    fills = True
    fill_value_ = learned_value("fill_value")

    @property
    def accepts(self) -> Kind | None:  # type: ignore[override]
        return Kind.NUMBER if self.strategy in ("mean", "median") else None

    def _get_constant(self) -> float | str | None:
        return self.fill_value if self.strategy == "constant" else None

    def selects_column(self, spec: Spec) -> bool:
        kind = self.accepts or Kind.of(self._get_constant())
        if spec.is_token and self.accepts:  # categories have no mean or median
            return False
        return spec.kind in ((kind, Kind.MIXED) if kind else (Kind.NUMBER, Kind.TEXT, Kind.MIXED))

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        if source.kind is Kind.ID:
            raise ColumnValueError(
                "{step} needs numbers or text, but column {column} holds ids",
                "Put FillMissing before the step that creates the ids.",
            )
        kind = self.accepts or source.get_filled_kind(self._get_constant(), "fill_value")
        length = source.length if source.padded or not source.has_missing else None
        spec = source.as_output()._replace(kind=kind, has_missing=False, length=length)
        fill_value = math.nan if self.accepts else self._get_constant()  # a mean may be fractional
        specs = {"": spec.with_fill_dtype(self.dtype, fill_value) if kind is Kind.NUMBER else spec}
        if self.add_indicator and source.has_missing:
            specs["_missing"] = Spec(Kind.NUMBER, dtype="float32")
        return specs

    def statistic(self) -> Statistic | None:
        statistics = {"mean": Moments, "median": Quantiles, "most_frequent": _Mode}
        return statistics[self.strategy]() if self.strategy in statistics else None

    def learn(self, statistic: Any) -> Learned:
        if self.strategy == "median":
            lower, upper = statistic.at([(statistic.count - 1) // 2, statistic.count // 2]).tolist()
            return {"fill_value": lower / 2 + upper / 2}
        return {"fill_value": statistic.mean if self.strategy == "mean" else statistic.get_mode()}

    def kernel(self, fill_value: Any = None) -> Op:
        return Fill(self._get_constant() if fill_value is None else fill_value)

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        specs = self.describe(column.spec, {})
        spec, values = specs[""], read_losslessly(builder, column, specs[""])
        learned = self.aggregate_statistic(builder, values)
        length = spec.length if spec.padded and spec.length else 1
        expanded = builder.apply(
            ExpandMissingLists(length, spec.kind, spec.is_list), values, spec=spec
        )
        outputs = {"": builder.apply(self.kernel, expanded, learned=learned, spec=spec)}
        if "_missing" in specs:
            outputs["_missing"] = builder.apply(IsMissing(), values, spec=specs["_missing"])
        return outputs


def read_losslessly(builder: GraphBuilder, column: Node, output: Spec) -> Node:
    """Read a column for a step that inserts values, and must leave the others unchanged."""
    number_reader = ExactNumbers if output.storage_type == "int64" else Numbers
    return builder.read(column, {Kind.TEXT: Text, Kind.ID: Ids}.get(output.kind, number_reader))
