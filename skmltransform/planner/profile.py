"""What the first pass finds out about the input, from which the input schema follows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import Self

import numpy as np

from skmltransform.adapters.csv_diagnostics import diagnose_csv_parsing
from skmltransform.adapters.dicts import RowTable
from skmltransform.adapters.table import Name, may_lack_keys
from skmltransform.backends.evaluator import BatchEvaluator
from skmltransform.columnar.column import Kind
from skmltransform.errors import ColumnValueError
from skmltransform.ir.graph import Graph
from skmltransform.ir.node import Step
from skmltransform.ir.protocol import NamedTransform, Role
from skmltransform.ops.readers import Tokens
from skmltransform.schema.column_profile import ColumnProfile
from skmltransform.schema.input_schema import InputSchema
from skmltransform.schema.key_variants import KeyVariantFinder
from skmltransform.schema.paths import split_path, with_parent_paths
from skmltransform.schema.spec import UNKNOWN_SPEC, Spec
from skmltransform.schema.token_profile import TokenProfile, profile_tokens


@dataclass
class TableProfile:
    """A mergeable description of the input fields in some batches."""

    row_count: int = 0
    is_positional: bool = False
    columns: dict[Name, ColumnProfile | None] = field(default_factory=dict)  # None: not read
    tokens: dict[Name, TokenProfile] = field(default_factory=dict)  # of the text that steps read
    has_unmatched_record: bool = False  # some record had none of the fields that steps read
    nullable_names: set[Name] = field(default_factory=set)
    infinite_names: set[Name] = field(default_factory=set)
    similar_paths: set[Name] = field(default_factory=set)  # to those that were not found
    key_variants: set[str] = field(default_factory=set)  # as in `InputSchema`
    token_groups: set[frozenset[Name]] = field(default_factory=set)  # fields with one vocabulary
    csv_warnings: Sequence[str] = ()

    def merge(self, other: Self) -> Self:
        """Add `other`, which is not modified, and return self."""
        self.row_count += other.row_count
        self.is_positional |= other.is_positional
        self.has_unmatched_record |= other.has_unmatched_record
        self.nullable_names |= other.nullable_names
        self.infinite_names |= other.infinite_names
        self.similar_paths |= other.similar_paths
        self.key_variants |= other.key_variants
        self.token_groups |= other.token_groups
        self.csv_warnings = self.csv_warnings or other.csv_warnings
        for name, tokens in other.tokens.items():
            self.tokens[name] = self.tokens.get(name, tokens).merge(tokens)
        for name, column in other.columns.items():
            own = self.columns.get(name)
            self.columns[name] = own.merge(column) if own and column else own or column
        return self

    def list_empty_columns(self) -> list[Name]:
        return [name for name, x in self.columns.items() if x and not x.nonempty_row_count]

    def build_provisional_schema(self) -> InputSchema:
        """Return the types so far. Any field may turn out to have missing values."""
        specs = self._build_specs(self.columns.keys())
        specs |= {name: specs[name]._replace(kind=Kind.EMPTY) for name in self.list_empty_columns()}
        return InputSchema(specs, self.is_positional)

    def _build_specs(self, nullable_names: Collection[Name]) -> dict[Name, Spec]:
        cache: dict[tuple[int, bool], Spec] = {}  # the columns of a wide array share one profile
        specs = {}
        for name, column in self.columns.items():
            is_nullable = not column or name in nullable_names or column.row_count < self.row_count
            if (spec := cache.get(key := (id(column), is_nullable))) is None:
                spec = cache[key] = column.to_spec(is_nullable) if column else UNKNOWN_SPEC
            specs[name] = spec
        return specs

    def build_schema(self) -> InputSchema:
        """Return the final schema, with the rules by which later values become the fit's tokens."""
        specs = self._build_specs(self.nullable_names)
        placeholders = {name: tokens.placeholders for name, tokens in self.tokens.items()}
        for group in self.token_groups if any(placeholders.values()) else ():
            union = frozenset().union(*(placeholders.get(name, ()) for name in group))
            placeholders |= dict.fromkeys(group & specs.keys(), union)
        for name, texts in placeholders.items():
            specs[name] = specs[name]._replace(placeholder_tokens=tuple(sorted(texts)))
        for name, tokens in self.tokens.items():
            column, spec = self.columns[name], specs[name]
            if column is None or spec.kind is not Kind.NUMBER:
                continue
            if not tokens.has_other_text:  # only numbers and placeholders
                specs[name] = spec._replace(numeric_text="decimals")
            elif tokens.decimal_places and not column.has_non_text:
                specs[name] = spec._replace(
                    decimal_places=tokens.decimal_places, pads_integers=not tokens.has_integers
                )
        key_variants = tuple(sorted(self.key_variants))
        return InputSchema(
            specs, self.is_positional, self.has_unmatched_record, False, key_variants
        )


def profile_types(
    evaluator: BatchEvaluator, steps: Sequence[NamedTransform], names: Collection[Name] | None
) -> TableProfile:
    """Infer the types of a batch's columns in `names`, and of the paths that `steps` read."""
    table = evaluator.table

    def profile_column(name: Name) -> ColumnProfile | None:
        try:
            return (
                table.profile_column(name)
                if names is None or name in names or split_path(name)
                else None
            )
        except ColumnValueError as error:
            raise error.to_input_error("The fit", name) from None

    def profile_columns(selected: list[Name]) -> dict[Name, ColumnProfile | None]:
        if table.numeric_array is not None:  # which needs no conversion, so threads gain nothing
            return {name: profile_column(name) for name in selected}
        return dict(
            zip(selected, evaluator.map_by_source(profile_column, selected, selected), strict=True)
        )

    profile = TableProfile(table.row_count, table.is_positional, profile_columns(list(table.names)))
    columns = profile.columns
    for step_name, transform in steps:
        inputs = transform.list_inputs()
        for name in [x for x, _ in inputs if split_path(x) and x not in columns]:
            try:
                if table.has_field(name):
                    columns |= profile_columns([name])
                else:
                    profile.similar_paths.update(table.list_similar_paths(name))
            except ColumnValueError as error:
                step = Step(0, step_name, type(transform).__name__)
                raise error.to_input_error(step, name) from None
        if nested_names := {name for name, role in inputs if role is Role.NESTED}:
            objects = [x for x, column in columns.items() if column and column.kind is Kind.OBJECT]
            parents = [name for name in objects if not nested_names.isdisjoint([None, name])]
            paths: list[Name] = [path for name in parents for path in table.list_paths(name)]
            # A path that an earlier step named moves, so that all are in the order of the data.
            known = {x: columns.pop(x) for x in paths if x in columns and x not in table.names}
            columns |= profile_columns([path for path in paths if path not in columns]) | known
    return profile


def profile_values(
    profile: TableProfile, evaluator: BatchEvaluator, graph: Graph, finite_names: Collection[Name]
) -> None:
    """Add what depends on the graph or needs a scan. `finite_names` have only finite values."""
    table, used_names = evaluator.table, find_used_fields(graph)
    if isinstance(table, RowTable):  # only other batches show which step takes an empty column
        known_names = used_names if graph.is_complete else chain(*graph.selections)
        keys = with_parent_paths(
            {*known_names, *profile.list_empty_columns()}.difference(graph.namespace.labels)
        )
        profile.has_unmatched_record = table.find_unmatched_record(keys) is not None
    _profile_tokens(profile, evaluator, graph, used_names)
    names = [x for x, column in profile.columns.items() if column and x not in finite_names]
    if names and table.numeric_array is not None:  # one scan is faster than one for each column
        with np.errstate(all="ignore"):
            sums = table.numeric_array.sum(axis=0)
        names = [x for x in names if x not in table.names or not np.isfinite(sums[table.names[x]])]
    are_nullable = evaluator.map_by_source(table.has_missing_cells, names, names)
    profile.nullable_names = set(compress(names, are_nullable))
    paths = list(filter(split_path, graph.namespace.inputs))
    if not profile.nullable_names.isdisjoint(paths) or any(
        may_lack_keys(x, table.get_column(x))
        for x in paths
        if x not in profile.columns or ((column := profile.columns[x]) and column.is_list)
    ):
        profile.key_variants = table.find_key_variants(KeyVariantFinder(paths))
    if graph.options.output != "auto":
        profile.infinite_names = set(filter(table.has_infinity, names))
    profile.csv_warnings = diagnose_csv_parsing(table, profile.nullable_names >= table.names.keys())


def find_used_fields(graph: Graph) -> set[Name]:
    """Return the input fields that the steps or the matrix may read."""
    if graph.options.reads_remainder or not graph.is_complete:
        return set(graph.namespace.inputs)
    return {node.name for scope in graph.scopes for node in scope.inputs if not node.step}


def _profile_tokens(
    profile: TableProfile, evaluator: BatchEvaluator, graph: Graph, used_names: set[Name]
) -> None:
    columns = {
        x: column
        for x, column in profile.columns.items()
        if column and column.has_text and x in used_names
    }
    if not columns:
        return
    # An aggregate has already dictionary-encoded these, and a dictionary is shorter to search.
    inputs = [group[0].inputs[0] for group in graph.unfitted]
    encoded = {
        x.name: x
        for x in inputs
        if type(x.op) is Tokens and not x.inputs[0].step and not x.pending_passes
    }

    def profile_column(name: Name) -> TokenProfile:
        values, column = evaluator.table.get_column(name), columns[name]
        if name in encoded and values.kind is Kind.TEXT:
            values = evaluator.evaluate(encoded[name])
        return profile_tokens(
            values, column.kind is Kind.NUMBER or column.inferred_type.is_integer_text
        )

    names = list(columns)
    profile.tokens = dict(
        zip(names, evaluator.map_by_source(profile_column, names, names), strict=True)
    )
    profile.token_groups = {
        frozenset(name for node in group for name in node.sources)
        for group in graph.unfitted
        if len(group) > 1
    }
