"""Plots of input columns before and after a fit's steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skmltransform.adapters.table import Name
from skmltransform.backends.batch import add_output_cast
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.column import Column, Kind
from skmltransform.columnar.numbers import as_numbers
from skmltransform.columnar.text import as_tokens
from skmltransform.errors import InputError, import_optional, suggest_name
from skmltransform.inspection.drift import find_value_sources, group_scopes_by_source, measure_drift
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Node, Scope, trace_first_inputs
from skmltransform.ops.readers import Reader
from skmltransform.stats import Counts

MAX_COLUMN_COUNT = 40
_MAX_TOKEN_COUNT, _MAX_LABEL_LENGTH = 10, 28
_BEFORE_COLOR, _AFTER_COLOR, _UNSEEN_COLOR = "#8c96a3", "#2a6fbb", "#d9730d"
_LITERAL_TEXT = {"parse_math": False, "usetex": False}  # a "$" in a name or a token is no markup


def plot_columns(graph: Graph, evaluator: BatchEvaluator, columns: Sequence[Name] | None) -> Any:
    scopes_by_source = group_scopes_by_source(graph)
    names = list(scopes_by_source if columns is None else columns)
    for name in names:
        if name not in scopes_by_source:
            raise InputError(
                f"No step reads column {name!r}. {suggest_name(name, scopes_by_source)}"
            )
    if not 0 < len(names) <= MAX_COLUMN_COUNT:
        raise ValueError(
            f"plot draws 1 to {MAX_COLUMN_COUNT} columns, not {len(names)}. Pass columns."
        )
    pyplot = import_optional("matplotlib.pyplot", "matplotlib", "plot")
    metrics = measure_drift(graph, evaluator, names)
    figure = pyplot.figure(figsize=(9, 2.3 * len(names)), layout="constrained")
    for row, name in zip(figure.subfigures(len(names), squeeze=False)[:, 0], names, strict=True):
        shares = [
            f"{metrics[name][x]:.1%} {x}" for x in ("missing", "unseen") if x in metrics[name]
        ]
        row.suptitle(
            f"{_format_label(name)}  ({', '.join(shares)})", x=0.01, ha="left", **_LITERAL_TEXT
        )
        scopes = [x for x in scopes_by_source[name] if name in find_value_sources(x.outputs[0])]
        text_nodes = [
            node for scope in scopes for node in _list_nodes(scope) if node.spec.kind is Kind.TEXT
        ]
        if not scopes:  # the column is only a key
            _draw_bars(
                row.subplots(), evaluator.evaluate(graph.namespace.inputs[name]), _BEFORE_COLOR
            )
        elif text_nodes:
            unseen = (
                x
                for metric, x in graph.metrics
                if metric == "unseen" and x.inputs[0] is text_nodes[-1]
            )
            _draw_bars(
                row.subplots(), evaluator.evaluate(text_nodes[-1]), _AFTER_COLOR, next(unseen, None)
            )
        else:
            first = _list_nodes(scopes[0])[0]
            before = first if isinstance(first.op, Reader) else scopes[0].inputs[0]
            before_axes, after_axes = row.subplots(1, 2)
            _draw_distribution(before_axes, evaluator.evaluate(before), "before", _BEFORE_COLOR)
            after = add_output_cast(scopes[-1].outputs[-1])
            _draw_distribution(after_axes, evaluator.evaluate(after), "after", _AFTER_COLOR)
        for axes in row.axes:
            axes.spines[["top", "right"]].set_visible(False)
    return figure


def _list_nodes(scope: Scope) -> list[Node]:
    """Return the path of nodes from a scope's first input to its first output."""
    return trace_first_inputs(scope.outputs[0], scope.inputs[0])[::-1]


def _draw_distribution(axes: Any, column: Column, title: str, color: str) -> None:
    if column.kind in (Kind.TEXT, Kind.MIXED):
        _draw_bars(axes, column, color)
    else:
        values = as_numbers(column).values.astype(np.float64)
        values = values[np.isfinite(values)]
        has_few_ids = column.kind is Kind.ID and values.max(initial=0) < 100
        bins = np.arange(values.max(initial=0) + 2) - 0.5 if has_few_ids else _compute_bins(values)
        axes.hist(values, bins, color=color, rwidth=0.9)
        axes.locator_params("x", integer=has_few_ids, nbins=6)
    axes.set_title(title, fontsize="medium")


def _compute_bins(values: Any) -> Any:
    """Return the edges of 30 bins, or of one if float64 cannot resolve 30."""
    low, high = (values.min() / 2, values.max() / 2) if len(values) else (0, 0)
    if high - low > 1e-9 * max(abs(low), abs(high)):
        return np.linspace(low, high, 31) * 2
    margin = max(0.5, 1e-3 * abs(low))
    return [2 * low - margin, 2 * high + margin]


def _draw_bars(axes: Any, column: Column, color: str, unseen_metric: Node | None = None) -> None:
    counts = Counts()
    counts.update(as_tokens(column))
    if not counts.count:
        return
    tokens, totals = counts.ranked(top_k=_MAX_TOKEN_COUNT)
    is_unseen = np.zeros(len(tokens), bool)
    if unseen_metric:
        is_unseen = unseen_metric.op.array(Column(tokens, Kind.TEXT)).values > 0
    bars = axes.barh(range(len(tokens)), totals, color=np.where(is_unseen, _UNSEEN_COLOR, color))
    axes.bar_label(bars, np.where(is_unseen, " unseen", ""), color=_UNSEEN_COLOR, fontsize="small")
    axes.set_yticks(
        range(len(tokens)), list(map(_format_label, tokens.to_pylist())), **_LITERAL_TEXT
    )
    axes.set_ylim(max(len(tokens), 5) - 0.5, -0.5)
    axes.set_xlabel("occurrences")


def _format_label(name: object) -> str:
    text = str(name) if str(name).isprintable() and str(name).strip() else repr(name)
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"
