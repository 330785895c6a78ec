"""A fitted plan as plain data. docs/artifacts.md describes these keys.

The tables map each stored key to a field. A field can be renamed, but a key is part of the
format: adding, removing or renaming one needs a migration.
"""

from collections.abc import Mapping
from typing import Any

from skmltransform.columnar.column import Kind
from skmltransform.errors import ArtifactError
from skmltransform.ir.layout import OutputOptions
from skmltransform.planner.plan import Plan
from skmltransform.schema.input_schema import InputSchema
from skmltransform.schema.spec import Spec

KINDS = {
    "NUMBER": Kind.NUMBER,
    "TEXT": Kind.TEXT,
    "ID": Kind.ID,
    "TIME": Kind.TIME,
    "OBJECT": Kind.OBJECT,
    "MIXED": Kind.MIXED,
    "OTHER": Kind.OTHER,
    "EMPTY": Kind.EMPTY,
}
INPUT_KEYS = {
    "is_list": "is_list",
    "has_missing": "has_missing",
    "length": "length",
    "stored": "storage_type",
    "is_path": "is_path",
    "is_token": "is_token",
    "spellings": "datetime_formats",
    "zone": "timezone",
    "ignored": "is_ignored",
    "verbatim": "skips_nfc",
    "placeholder_tokens": "placeholder_tokens",
    "numeric_text": "numeric_text",
    "decimal_places": "decimal_places",
    "pads_integers": "pads_integers",
    # These differ from their defaults only where an earlier step made the column.
    "padded": "padded",
    "size": "size",
    "labels": "labels",
    "dtype": "dtype",
    "weighs": "is_weight",
    "distinct": "has_sorted_ids",
    "missing_id": "missing_id",
    "is_category": "is_category",
}
SCHEMA_KEYS = {
    "positional": "is_positional",
    "takes_bare_records": "allows_unmatched_records",
    "takes_absent_keys": "allows_absent_keys",
    "key_variants": "key_variants",
}
PLAN_KEYS = {
    "n_rows": "row_count",
    "safe_names": "has_safe_names",
    "drop_is_final": "drop_is_final",
}
OPTION_KEYS = {
    "output": "output",
    "one_hot": "one_hot",
    "remainder": "remainder",
    "on_absent": "on_absent",
}
_KIND_KEYS = {kind: key for key, kind in KINDS.items()}


def export_plan(plan: Plan) -> dict[str, Any]:
    schema = plan.graph.schema
    steps: list[dict[str, Any]] = [
        {"name": name, "transform": transform, "columns": columns, "learned": []}
        for (name, transform), columns in zip(plan.steps, plan.selections, strict=True)
    ]
    for (position, column, index), values in plan.learned.items():
        if index >= 0:  # not a validation
            steps[position]["learned"].append({"column": column, "index": index, "values": values})
    return {
        **_export_fields(plan, PLAN_KEYS),
        **_export_fields(schema, SCHEMA_KEYS),
        "options": _export_fields(plan.options, OPTION_KEYS),
        "inputs": [
            {"name": name, "kind": _KIND_KEYS[spec.kind]} | _export_fields(spec, INPUT_KEYS)
            for name, spec in schema.fields.items()
        ],
        "steps": steps,
    }


def restore_plan(data: dict[str, Any]) -> Plan:
    fields = {
        column["name"]: Spec(KINDS[column["kind"]], **_restore_fields(column, INPUT_KEYS))
        for column in data["inputs"]
    }
    plan = Plan(
        [(step["name"], step["transform"]) for step in data["steps"]],
        OutputOptions(**_restore_fields(data["options"], OPTION_KEYS)),
        InputSchema(fields, **_restore_fields(data, SCHEMA_KEYS)),
        [step["columns"] for step in data["steps"]],
        {
            (position, entry["column"], entry["index"]): entry["values"]
            for position, step in enumerate(data["steps"])
            for entry in step["learned"]
        },
        **_restore_fields(data, PLAN_KEYS),
    )
    if not plan.is_fitted:
        raise ArtifactError(f"it lacks learned values of {plan.graph.unfitted[0][0].step}")
    return plan


def _export_fields(source: object, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(source, field) for key, field in keys.items()}


def _restore_fields(data: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """A key that `data` lacks raises KeyError, and never gets the field's default."""
    return {field: data[key] for key, field in keys.items()}
