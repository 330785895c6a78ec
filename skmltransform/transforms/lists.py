"""Transforms of whole lists. A missing list stays missing."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from skmltransform.columnar.column import Kind
from skmltransform.errors import ColumnValueError, InputError
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, Scope, Step, sort_topologically
from skmltransform.ir.step_builder import Outputs
from skmltransform.ops.base import Op
from skmltransform.ops.lists import Deduplicate, Length, PadLists, Reduce
from skmltransform.ops.readers import Text
from skmltransform.ops.weights import CountIds
from skmltransform.schema.spec import Spec
from skmltransform.transforms.missing import read_losslessly

MAX_PAD_LENGTH = 1_000_000


class _ListTransform(ColumnTransform):
    accepts: Kind | None = None
    produces: Kind | None = None

    def selects_column(self, spec: Spec) -> bool:
        return spec.is_list and (spec.kind is Kind.EMPTY or super().selects_column(spec))


class DeduplicateTensorPerRow(_ListTransform):
    """Remove duplicates from each list, keeping the order and type of first occurrences.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`. By default, every column of lists.

    Examples
    --------
    >>> DeduplicateTensorPerRow().fit_transform({"x": [[3, 1, 3], []]}).to_list()
    [{'x': [3, 1]}, {'x': []}]
    """

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        spec = source.as_output()._replace(kind=source.get_readable_kind())
        return {"": spec.as_ragged() if source.is_list else spec}

    def kernel(self) -> Op:
        return Deduplicate()


@dataclass(eq=False, repr=False)
class Pool(_ListTransform):
    """Reduce each list to one number.

    Missing values are skipped, except by "length". With no other values, the sum is 0, and the
    mean, minimum and maximum are missing.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`. By default, every column of lists that `how` supports.
    how : {"mean", "sum", "min", "max", "length"}, default="mean"
        "length" takes lists of any kind.
    dtype : {np.float32, np.float64}, default=np.float32

    Examples
    --------
    >>> Pool().fit_transform({"x": [[1, None, 2], []]})["x"]
    array([1.5, nan], dtype=float32)
    """

    columns: Any = None
    how: str = "mean"
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None
    dtype: Any = np.float32

    fills = True
    parameter_constraints = {"how": params.one_of("mean", "sum", "min", "max", "length")}

    @property
    def accepts(self) -> Kind | None:  # type: ignore[override]
        return None if self.how == "length" else Kind.NUMBER

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        return {"": Spec(Kind.NUMBER, has_missing=True, dtype=np.dtype(self.dtype).name)}

    def kernel(self) -> Op:
        return Length() if self.how == "length" else Reduce(self.how)

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        if self.how == "length" and column.spec.is_list:  # its items need no conversion
            return self.apply_kernel(builder, column.spec, column)
        return super().build(builder, column)


@dataclass(eq=False, repr=False)
class Pad(_ListTransform):
    """Truncate or pad each list to a fixed length.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`. By default, every column of lists.
    length : int
        Required.
    value : number or str, optional
        The padding. By default 0 for numbers, -1 for ids and None for text. Padding must be
        distinguishable from items: a value that is also an id raises an error, and so does a step
        such as `Vocabulary` after padding with any number but NaN.
    keep : {"first", "last"}, default="first"
        Which values of a longer list are kept.
    side : {"right", "left"}, default="right"
        The side on which a shorter list is padded.
    dtype : {np.float32, np.float64}, optional
        For lists of numbers. By default their own type, so that no value changes.

    Examples
    --------
    >>> Pad(["x"], 2).fit_transform({"x": [[1, 2, 3], [4]]}).to_list()
    [{'x': [1, 2]}, {'x': [4, 0]}]
    >>> Pad(["x"], 2, keep="last", side="left").fit_transform({"x": [[1, 2, 3], [4]]}).to_list()
    [{'x': [2, 3]}, {'x': [0, 4]}]
    """

    columns: Any = None
    length: Any = None
    value: float | str | None = None
    name: str | None = None
    _: KW_ONLY
    keep: str = "first"
    side: str = "right"
    suffix: str | None = None
    dtype: Any = None

    fills = True
    _checks_padding_id = True
    state_keys = {"checks_padding_id": "_checks_padding_id"}
    parameter_constraints = {
        "length": params.integer_between(1, MAX_PAD_LENGTH),
        "value": params.FILL_VALUE,
        "keep": params.one_of("first", "last"),
        "side": params.one_of("right", "left"),
        "dtype": params.DTYPE.or_none(),
    }

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        kind = source.get_filled_kind(self.value, "value")
        spec = source.as_output()._replace(
            kind=kind, is_list=True, length=int(self.length), padded=True
        )
        if kind is Kind.ID and self.value is not None:
            if not params.is_integer(self.value):
                raise ColumnValueError(
                    "{step} has value={padding!r}, but column {column} holds ids",
                    "Pass an integer.",
                    padding=self.value,
                )
            is_item = 0 <= int(self.value) < (source.size or 0) and self.value != source.missing_id
            if is_item and self._checks_padding_id:
                raise ColumnValueError(
                    "{step} has value={padding}, but column {column} uses that id for an item",
                    "Omit value, or use Vocabulary(reserve_ids=True) to pad with 0.",
                    padding=self.value,
                )
            spec = spec._replace(size=max(source.size or 0, int(self.value) + 1))
        if kind is Kind.NUMBER:
            spec = spec.with_fill_dtype(
                self.dtype and np.promote_types(self.dtype, source.dtype or "f4"), self.value
            )
        return {"": spec}

    def kernel(self) -> Op:
        return PadLists(int(self.length), self.value, self.keep == "last", self.side == "left")

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        values = read_losslessly(builder, column, self.describe(column.spec, {})[""])
        return self.apply_kernel(builder, column.spec, values)

    def check_fit(self, graph: Graph, step: Step) -> list[str]:
        """Reject a later step that would read the padding as an item."""
        padded: set[Node] = set()  # lists of numbers whose padding is not NaN
        for scope in graph.scopes:
            is_after_padding = not padded.isdisjoint(scope.inputs)
            if is_after_padding or scope.inputs[0].step == step:
                self._check_consumer(scope, is_after_padding, scope.inputs[0].step == step)
            if is_after_padding or (scope.step == step and self.value == self.value):
                padded.update(
                    x for x in scope.outputs if x.spec.is_list and x.spec.kind is Kind.NUMBER
                )
        return []

    def _check_consumer(self, scope: Scope, has_numeric_padding: bool, is_next_step: bool) -> None:
        ops = [node.op for node in sort_topologically(scope.outputs) if node.step == scope.step]
        name = scope.inputs[0].name
        if is_next_step and any(isinstance(op, CountIds) for op in ops):
            raise InputError(
                f"{scope.step} counts every id in a list, but column {name!r} was padded. "
                "Put Pad after this step."
            )
        if has_numeric_padding and any(isinstance(op, Text) for op in ops):
            raise InputError(
                f"{scope.step} reads numbers as items, but column {name!r} was padded with "
                f"{self.value or 0}, which would count as an item. Put Pad after this step, or "
                "pad with value=float('nan')."
            )
