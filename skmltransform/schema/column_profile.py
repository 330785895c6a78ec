"""The profile of an input column, accumulated over the batches of a fit."""

from typing import NamedTuple

from skmltransform.columnar.column import Column, Kind
from skmltransform.errors import ColumnValueError
from skmltransform.schema.spec import Spec
from skmltransform.schema.type_inference import InferredType


class ColumnProfile(NamedTuple):
    """A mergeable description of an input column, from which its `Spec` is derived."""

    inferred_type: InferredType
    row_count: int
    nonempty_row_count: int  # rows in the batches where the column had some value
    is_list: bool = False
    lengths: frozenset[int] = frozenset({1})  # of its cells; at least two if they differ
    is_path: bool = False  # as in `Spec`
    is_token: bool = False
    has_text: bool = False  # some batch stored its values as text, whatever their inferred type
    has_non_text: bool = False

    @classmethod
    def from_column(cls, column: Column, inferred_type: InferredType) -> ColumnProfile:
        nonempty_row_count = len(column) if column.has_values() else 0
        lengths = {1} if nonempty_row_count else set()
        if column.offsets is not None:
            prefix_lengths = _get_length_extremes(column.slice(slice(0, 64)))
            lengths = prefix_lengths if len(prefix_lengths) > 1 else _get_length_extremes(column)
        is_text = column.kind in (Kind.TEXT, Kind.MIXED)
        return cls(
            inferred_type,
            len(column),
            nonempty_row_count,
            column.offsets is not None,
            frozenset(lengths),
            has_text=bool(nonempty_row_count) and is_text,
            has_non_text=bool(nonempty_row_count) and not is_text,
        )

    def merge(self, other: ColumnProfile) -> ColumnProfile:
        # Ignore the type of a batch without values: pandas reads missing text as floats.
        nonempty = [part for part in (self, other) if part.nonempty_row_count]
        informative = [part for part in nonempty if not part.inferred_type.is_blank] or nonempty
        inferred_types = [part.inferred_type for part in informative]
        if not inferred_types:
            inferred_type = max(
                self.inferred_type,
                other.inferred_type,
                key=lambda candidate: candidate.kind is not Kind.EMPTY,
            )
        else:
            inferred_type = (
                _merge_types(*inferred_types) if len(inferred_types) > 1 else inferred_types[0]
            )
        if len(informative) < len(nonempty) and inferred_type.kind is not Kind.TEXT:
            nonempty = informative
            inferred_type = inferred_type._replace(
                has_placeholders=inferred_type.kind is not Kind.OBJECT
            )
        elif len(informative) < len(nonempty) and inferred_type.is_integer_text:
            inferred_type = inferred_type._replace(has_placeholders=True)
        return ColumnProfile(
            inferred_type,
            self.row_count + other.row_count,
            sum(part.nonempty_row_count for part in nonempty),
            self.is_list or other.is_list,
            self.lengths | other.lengths,
            self.is_path or other.is_path,
            self.is_token or other.is_token,
            self.has_text or other.has_text,
            self.has_non_text or other.has_non_text,
        )

    @property
    def kind(self) -> Kind:
        """The inferred kind. Integer strings with placeholders and no other text are numbers."""
        is_numeric = self.inferred_type.is_integer_text and self.inferred_type.has_placeholders
        return Kind.NUMBER if is_numeric else self.inferred_type.kind

    def to_spec(self, has_missing: bool) -> Spec:
        inferred_type = self.inferred_type
        length = min(self.lengths) if self.is_list and len(self.lengths) == 1 else None
        timezones = sorted(inferred_type.timezones) or [""]
        has_only_numbers = (
            inferred_type.kind is Kind.NUMBER and self.has_non_text and not self.has_text
        )
        return Spec(
            self.kind,
            self.is_list,
            has_missing or (inferred_type.has_placeholders and not self.is_list),
            length,
            storage_type=inferred_type.storage_type,
            is_path=self.is_path,
            is_token=self.is_token,
            datetime_formats=tuple(sorted(inferred_type.datetime_formats)),
            timezone=timezones[0] or None if len(timezones) == 1 or not timezones[0] else "UTC",
            placeholder_tokens=None if self.has_text else (),  # until the first pass has ended
            numeric_text="decimals" if has_only_numbers else None,
        )


def _get_length_extremes(lists: Column) -> set[int]:
    lengths = lists.lengths()
    lengths = lengths if lists.missing_rows is None else lengths[~lists.missing_rows]
    return {int(lengths.min()), int(lengths.max())} if len(lengths) else set()


def _merge_types(first: InferredType, second: InferredType) -> InferredType:
    error = first.error or second.error
    parts = first, second
    has_words = any(part.kind is Kind.TEXT and not part.is_integer_text for part in parts)
    if has_words or any(part.kind is Kind.NUMBER and part.storage_type != "bool" for part in parts):
        kind = Kind.TEXT if has_words else Kind.NUMBER  # integer strings can be either
        first, second = (x._replace(kind=kind) if x.is_integer_text else x for x in parts)
    if first.kind is not second.kind:
        error = error or ColumnValueError(
            "{step} selects columns by type, but column {column} holds {first_kind} in one batch "
            "and {second_kind} in another",
            "Name the columns of each step, or convert the column to one type.",
            first_kind=first.kind,
            second_kind=second.kind,
        )
        return InferredType(Kind.MIXED, error=error)
    storage_types = {first.storage_type, second.storage_type}
    if "codes" in storage_types and (first.is_integer_text or second.is_integer_text):
        storage_types = {"codes"}  # not every batch of codes has a leading zero
    # Conflicting formats are all kept, and "" marks the conflict for all later merges.
    common_formats = first.datetime_formats & second.datetime_formats
    all_formats = first.datetime_formats | second.datetime_formats
    has_format_conflict = (
        first.datetime_formats
        and second.datetime_formats
        and (not common_formats or "" in all_formats)
    )
    is_integer_text = first.is_integer_text and second.is_integer_text
    is_text = first.kind is Kind.TEXT and not is_integer_text  # its placeholders are tokens
    return InferredType(
        first.kind,
        storage_types.pop() if len(storage_types) == 1 else None,
        all_formats | {""} if has_format_conflict else common_formats or all_formats,
        first.timezones | second.timezones,
        (first.has_placeholders or second.has_placeholders) and not is_text,
        first.is_blank and second.is_blank,
        is_integer_text,
        error,
    )
