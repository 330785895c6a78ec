"""Target encoding of categorical columns."""

from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Array, Column, Kind
from skmltransform.columnar.text import factorize
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform, learned_value
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.node import Node
from skmltransform.ir.protocol import Role
from skmltransform.ir.step_builder import Outputs, StepBuilder
from skmltransform.ops.base import Op, Rows
from skmltransform.ops.codegen import FunctionBuilder
from skmltransform.ops.lookup import Lookup, create_unseen_metric
from skmltransform.ops.onnx_builder import OnnxGraphBuilder, Tensor
from skmltransform.ops.onnx_text import OnnxText
from skmltransform.schema.spec import Spec
from skmltransform.transforms.target_statistics import (
    LabelEncoding,
    LabelProfile,
    LabelSums,
    check_label,
    sum_by_code,
)


class EncodeTokens(Op):
    """Maps tokens to `encodings`, whose last two items are for missing and unseen tokens."""

    by_value = True

    def __init__(self, lookup: Lookup, encodings: Array) -> None:
        self.lookup, self.encodings = lookup, encodings
        self._floats: list[float] = encodings.tolist()

    def find_indices(self, column: Column) -> Array:
        codes, distinct = factorize(column.values)
        return np.append(
            self.lookup.find_indices(distinct) % len(self.encodings), len(self.encodings) - 2
        )[codes]

    def array(self, column: Column) -> Column:
        codes, distinct = factorize(column.values)
        table = self.encodings[np.append(self.lookup.find_indices(distinct), -2)]
        return column.with_values(table.take(codes), Kind.NUMBER)

    def cell(self, text: str | None) -> float:
        return self._floats[-2 if text is None else self.lookup.cell(text)]

    def inline(self, code: FunctionBuilder, x: str) -> str:
        return f"{code.bind(self._floats)}[-2 if {x} is None else {self.lookup.inline(code, x)}]"

    def onnx(self, builder: OnnxGraphBuilder, text: OnnxText) -> Tensor:
        return text.is_missing().where(-2, self.lookup.onnx(builder, text)).index(self.encodings)


@dataclass(eq=False, repr=False)
class TargetEncode(ColumnTransform):
    """Replace each category by the label's mean in it, shrunk toward the overall mean.

    The values are those of scikit-learn's `TargetEncoder`. `fit_transform` gives each row a value
    from the other folds, so that it does not leak that row's label. An unseen category gets the
    overall mean, and missing is a category. With over two classes, there is a column
    ``<column>_<class>`` for each.

    Parameters
    ----------
    columns, name, suffix
        See `ColumnTransform`.
    target : str, optional
        The column that holds the label; by default the label is `y`. It is not in matrix output,
        and later data need not have it.
    smooth : "auto" or float, default="auto"
        The weight of the overall mean, in rows. "auto" is an empirical Bayes estimate.
    cv : int, default=5
    random_state : int, default=0
        Seeds the folds.
    dtype : {np.float32, np.float64}, default=np.float32

    Attributes
    ----------
    categories_, encodings_, target_mean_ : dict
        By column. The encodings have a row for each output, whose last item is for missing.

    Examples
    --------
    >>> step = TargetEncode(smooth=0).fit({"x": ["a", "a", "b", "b"]}, [0, 1, 1, 1])
    >>> step.transform({"x": ["a", "b", "new"]})["x"]
    array([0.5 , 1.  , 0.75], dtype=float32)
    """

    columns: Any = None
    target: Any = None
    smooth: Any = "auto"
    cv: int = 5
    random_state: int | None = 0
    name: str | None = None
    _: KW_ONLY
    suffix: str | None = None
    dtype: Any = np.float32

    accepts = Kind.TEXT
    fills = True
    parameter_constraints = {
        "target": params.STRING.or_none(),
        "smooth": params.Constraint(
            lambda x: x == "auto" or (params.FINITE.test(x) and x >= 0),
            "'auto' or a non-negative number",
        ),
        "cv": params.integer_between(2, 100),
        "random_state": params.integer_between(0).or_none(),
    }
    categories_ = learned_value("categories")
    encodings_ = learned_value("encodings")
    target_mean_ = learned_value("target_mean")

    def selects_column(self, spec: Spec) -> bool:
        return spec.is_token or super().selects_column(spec)

    def list_inputs(self) -> list[tuple[Name, Role]]:
        return [*super().list_inputs(), (self.target, Role.LABEL)]

    def build_step(self, builder: StepBuilder, names: list[Name]) -> None:
        if not names:
            return
        label = builder.apply(Rows(check_label), builder.get_label(self.target))
        learned = builder.aggregate(LabelProfile, label, learn=LabelProfile.learn)
        encoding = LabelEncoding(learned["classes"], learned["origin"])
        specs = [Spec(Kind.NUMBER)] * len(encoding.list_suffixes())
        labels = builder.apply_multiple(Rows(encoding.encode), label, specs=specs)
        for name in names:
            builder.add_outputs(
                partial(self._build_column, encoding, labels), [name], name, self.suffix
            )

    def _build_column(
        self, encoding: LabelEncoding, labels: list[Node], builder: GraphBuilder, column: Node
    ) -> Outputs:
        tokens = builder.read(column, Kind.TEXT)
        learn = partial(self._learn_encodings, encoding.origin)
        learned = builder.aggregate(LabelSums, tokens, *labels, learn=learn)
        if builder.needs_metrics:
            metric = create_unseen_metric(learned["categories"], tokens.spec)
            builder.add_metric("unseen", builder.apply(metric, tokens))
        spec = self.output_like(column.spec)
        spec = spec._replace(has_missing=spec.has_missing and spec.is_list)
        get_lookup = cache(lambda: Lookup(learned["categories"]))  # one hash table for all outputs

        def create_op(index: int) -> EncodeTokens:
            return EncodeTokens(
                get_lookup(), np.append(learned["encodings"][index], learned["target_mean"][index])
            )

        def encode_out_of_fold(*columns: Column) -> Any:
            return self._encode_out_of_fold(encoding, create_op(0), *columns)

        suffixes = encoding.list_suffixes()
        training_nodes = builder.apply_multiple(
            Rows(encode_out_of_fold), tokens, *labels, specs=[spec] * len(suffixes)
        )
        outputs: dict[str, Node | None] = {
            suffix: builder.cross_fit(
                builder.apply(partial(create_op, index), tokens, spec=spec), training_nodes[index]
            )
            for index, suffix in enumerate(suffixes)
        }
        return outputs if "" in outputs else outputs | {"": None}

    def _learn_encodings(self, origin: float, statistic: LabelSums) -> Learned:
        tokens, sums = statistic.by_token.consolidate()
        order = pc.array_sort_indices(tokens).to_numpy()
        order = order[sums[0, 0, order] > 0]
        sums = np.concatenate([sums[..., order], statistic.missing], axis=2)
        return {
            "categories": tokens.take(order),
            "encodings": self._compute_encodings(sums, statistic.overall) + origin,
            "target_mean": (statistic.overall[1] / statistic.overall[0] + origin).ravel(),
        }

    @np.errstate(all="ignore")
    def _compute_encodings(self, sums: Array, overall: Array) -> Array:
        """Shrink each category's mean toward the overall mean. Inputs come from `sum_by_code`."""
        (count, total, sum_of_squares), mean = sums, overall[1] / overall[0]
        if self.smooth == "auto":
            variance = np.maximum(overall[2] / overall[0] - mean**2, 0)
            category_variance = np.maximum(sum_of_squares - total**2 / count, 0) / count
            weight = variance * count / (variance * count + category_variance)
        else:
            weight = count / (count + self.smooth)
        return np.nan_to_num(mean + np.nan_to_num(weight * (total / count - mean)))

    def _encode_out_of_fold(
        self, encoding: LabelEncoding, op: EncodeTokens, tokens: Column, *labels: Column
    ) -> Column | tuple[Column, ...]:
        y, fold_count = np.array([label.values for label in labels]), int(self.cv)
        order = np.random.default_rng(self.random_state).permutation(len(tokens))
        if encoding.classes is not None:  # stratify the folds
            classes = (y[0] if len(y) == 1 else y.argmax(0)).astype(np.int16)
            order = order[classes[order].argsort(kind="stable")]
        folds = np.empty(len(tokens), np.intp)
        folds[order] = np.resize(np.arange(fold_count), len(tokens))
        overall = sum_by_code(folds, fold_count, y)[..., None]
        if tokens.offsets is not None:
            folds, y = folds[tokens.rows()], y[:, tokens.rows()]
        size = len(op.encodings)
        codes = folds * size + op.find_indices(tokens)
        sums = sum_by_code(codes, fold_count * size, y).reshape(3, len(y), fold_count, size)
        tables = self._compute_encodings(*(x.sum(2, keepdims=True) - x for x in (sums, overall)))
        columns = [tokens.with_values(x.take(codes), Kind.NUMBER) for x in tables + encoding.origin]
        return tuple(columns) if len(columns) > 1 else columns[0]
