"""The input schema: all that a fit fixes about the data that it accepts."""

from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

from skmltransform.schema.paths import with_parent_paths
from skmltransform.schema.required_fields import RequiredFields
from skmltransform.schema.spec import Spec


class InputSchema(NamedTuple):
    """Each field's type, format and nullability by name or path, and which may be absent."""

    fields: Mapping[Hashable, Spec]
    is_positional: bool = False  # the columns had no names
    allows_unmatched_records: bool = False  # a record may lack every field that the output needs
    allows_absent_keys: bool = False  # also of a field that had no missing value
    key_variants: tuple[str, ...] = ()  # nested keys that differ from a field's only in case

    def get_required_fields(
        self, used_names: Collection[Hashable], on_absent: str
    ) -> RequiredFields:
        """Return which of `used_names` a record must have, given `MLTransform`'s `on_absent`."""
        used = {name: spec for name, spec in self.fields.items() if name in used_names}
        if on_absent == "missing":
            return RequiredFields(used, ())
        known = with_parent_paths(self.fields).union(self.key_variants)
        if on_absent == "error":
            return RequiredFields(used, used, known)
        required = {
            name for name, spec in used.items() if not (spec.has_missing or self.allows_absent_keys)
        }
        rejects_unmatched_records = bool(used) and not (required or self.allows_unmatched_records)
        return RequiredFields(used, required, known, rejects_unmatched_records)
