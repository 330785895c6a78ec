"""Writes down what older formats implied, so that no other code knows of them."""

from collections.abc import Collection
from typing import Any

from skmltransform.errors import ArtifactError
from skmltransform.ir.protocol import Role

# Format 1 stored only some of an input's keys.
_FORMAT_1_INPUT_DEFAULTS = {
    "is_path": False,
    "is_token": False,
    "spellings": (),
    "zone": None,
    "ignored": False,
    "distinct": False,
    "missing_id": -1,
    "is_category": False,
}
# Format 2 kept an estimator's state among its attributes. For each key of today's `state`: the
# attribute that held it, and its value if that attribute was not set.
_FORMAT_2_STATE: dict[str, tuple[str | None, Any]] = {
    "steps": ("_steps", ()),
    "reasons": ("_roles", ()),
    "default_year": (None, 1900),
    "has_strict_parser": (None, False),
    "has_typed_comparisons": (None, False),
    "data_share": ("_share_when_cloned", 0),
    "cache_key": ("_cache_key", ""),
    "sender": ("_sender", None),
    "checks_padding_id": (None, False),
    "checks_digit_groups": (None, False),
}


def migrate(data: dict[str, Any], state_keys: Collection[str], stored_format: int) -> None:
    """Upgrade the description of one object, whose class stores `state_keys`."""
    if "params" not in data:
        return  # a predictor, of which only `prep` has changed
    if stored_format < 2:
        _migrate_format_1(data)
    if stored_format < 3:
        _migrate_format_2(data, state_keys)


def _migrate_format_1(estimator: dict[str, Any]) -> None:
    if model := estimator["model"]:
        model |= {"takes_bare_records": True, "safe_names": False, "takes_absent_keys": False}
        for column in model["inputs"]:
            column |= _FORMAT_1_INPUT_DEFAULTS | {"stored": "float64", "verbatim": True}


def _migrate_format_2(estimator: dict[str, Any], state_keys: Collection[str]) -> None:
    attributes, model = estimator["attributes"], estimator["model"]
    if attributes.pop("_progress", None) and not model:
        raise ArtifactError(
            "it is a partial_fit checkpoint of an earlier release. Load it with that release, "
            "and call save, or call transform and pickle it again"
        )
    estimator["checkpoint"] = None
    estimator["state"] = {
        key: attributes.pop(*_FORMAT_2_STATE[key]) for key in state_keys if key in _FORMAT_2_STATE
    }
    if model:
        model |= {"drop_is_final": False, "key_variants": ()}
        for step in model["steps"]:
            step["learned"] = _name_learned_values(step)
        for column in model["inputs"]:
            numeric_text = "digits" if column["stored"] == "int64" else None
            column |= {
                "placeholder_tokens": None,
                "numeric_text": numeric_text,
                "decimal_places": 0,
                "pads_integers": False,
            }


def _name_learned_values(step: dict[str, Any]) -> list[dict[str, Any]]:
    """Format 2 listed a step's learned values in column order, and the label's as attributes."""
    transform, columns = step["transform"], step["columns"]
    inputs = transform.list_inputs()
    if hasattr(transform, "output_name"):
        columns = [transform.output_name(columns)]
    pairs = [
        *zip([x for x in columns if (x, Role.KEY) not in inputs], step["learned"], strict=False)
    ]
    if any(role is Role.LABEL for _, role in inputs):
        attributes = vars(transform)
        pairs.append(
            (None, {"classes": attributes.pop("_classes"), "origin": attributes.pop("_origin")})
        )
    return [{"column": name, "index": 0, "values": values} for name, values in pairs]
