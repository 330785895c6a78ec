"""An estimator's pickled state: a JSON manifest and byte buffers, with a checksum.

It contains no NumPy, Arrow or scikit-learn object, so it loads with any version of them.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from skmltransform.artifact.migration import migrate
from skmltransform.columnar.arrow import from_string_buffers, to_string_buffers
from skmltransform.errors import ArtifactError

FORMAT = 3
_TAG = "$"
_COLLECTION_TYPES = {"tuple": tuple, "set": set, "frozenset": frozenset}
_FLOAT_TYPES = {"float": float, "float32": np.float32, "float64": np.float64}


class SerializableMixin:
    """Pickles as the result of `_export_state()`, encoded in built-in types."""

    # The package's own classes are stored by name, so that they can move between modules.
    built_in_classes: ClassVar[dict[str, type[SerializableMixin]]] = {}
    # The attributes to store besides the parameters, by their key in the manifest.
    state_keys: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("skmltransform."):
            SerializableMixin.built_in_classes.setdefault(cls.__name__, cls)

    if TYPE_CHECKING:

        def _export_state(self) -> dict[str, Any]: ...
        def _restore_state(self, data: dict[str, Any]) -> None: ...
        def _is_complete(self) -> bool:
            """Return whether the object has all the state that an artifact requires."""

    def __getstate__(self) -> dict[str, Any]:
        return encode(self._export_state())

    def __setstate__(self, state: dict[str, Any]) -> None:
        _restore_object(self, decode(state), state["format"])


def encode(data: dict[str, Any]) -> dict[str, Any]:
    """Return the state. Its "objects" lists custom classes and values that have no encoding."""
    buffers: list[bytes] = []
    objects: list[Any] = []

    def tag_value(tag: str, *fields: Any) -> dict[str, Any]:
        return {_TAG: [tag, *fields]}

    def append_item(items: list[Any], item: Any) -> int:
        items.append(item)
        return len(items) - 1

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [encode_value(item) for item in value]
        if type(value) is dict:
            if _TAG not in value and all(type(key) is str for key in value):
                return {key: encode_value(item) for key, item in value.items()}
            return tag_value("dict", encode_value([[key, item] for key, item in value.items()]))
        if type(value) in _COLLECTION_TYPES.values():
            return tag_value(type(value).__name__, encode_value(list(value)))
        if type(value) is bytes:
            return tag_value("bytes", append_item(buffers, value))
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return tag_value(
                "array", value.dtype.str, value.shape, append_item(buffers, value.tobytes())
            )
        if isinstance(value, np.ndarray | pd.Index | range):
            return encode_value(list(value))
        if isinstance(value, pa.LargeStringArray) and not value.null_count:
            return tag_value(
                "strings", *(append_item(buffers, part) for part in to_string_buffers(value))
            )
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.dtype):
            return value.name
        if any(value is float_type for float_type in _FLOAT_TYPES.values()):
            return tag_value("type", value.__name__)
        if isinstance(value, SerializableMixin):
            cls = type(value)
            is_built_in = SerializableMixin.built_in_classes.get(cls.__name__) is cls
            name = cls.__name__ if is_built_in else encode_value(cls)
            return tag_value("estimator", name, encode_value(value._export_state()))
        return tag_value("object", append_item(objects, value))

    manifest = json.dumps(encode_value(data), separators=(",", ":"))
    return {
        "format": FORMAT,
        "checksum": _compute_checksum(manifest, buffers),
        "manifest": manifest,
        "buffers": buffers,
        "objects": objects,
    }


def decode(state: dict[str, Any]) -> dict[str, Any]:
    if state["format"] not in range(1, FORMAT + 1):
        raise ArtifactError(
            f"it has format {state['format']!r}, and this release reads up to {FORMAT}. "
            "Upgrade skmltransform"
        )
    buffers = state["buffers"]
    if state["checksum"] != _compute_checksum(state["manifest"], buffers):
        raise ArtifactError("its checksum does not match, so it is corrupt")

    def decode_value(entry: dict[str, Any]) -> Any:
        match entry.get(_TAG):
            case None:
                return entry
            case "dict", pairs:
                return dict(pairs)
            case tag, items if tag in _COLLECTION_TYPES:
                return _COLLECTION_TYPES[tag](items)
            case "bytes", index:
                return buffers[index]
            case "array", dtype, shape, index:
                return np.frombuffer(buffers[index], dtype).reshape(shape).copy()
            case "strings", offsets, text:
                return _decode_strings(buffers[offsets], buffers[text])
            case "type", name:
                return _FLOAT_TYPES[name]
            case "object", index:
                return state["objects"][index]
            case "estimator", class_or_name, data:
                return _restore_estimator(class_or_name, data, state["format"])
        raise ArtifactError(f"it contains the unknown type tag {entry[_TAG][0]!r}")

    return json.loads(state["manifest"], object_hook=decode_value)


def _restore_estimator(
    class_or_name: Any, data: dict[str, Any], stored_format: int
) -> SerializableMixin:
    cls = SerializableMixin.built_in_classes.get(class_or_name, class_or_name)
    if isinstance(cls, str):
        raise ArtifactError(f"it uses {cls}, which this release lacks. Upgrade skmltransform")
    estimator: SerializableMixin = cls.__new__(cls)  # as in unpickling; `_restore` initializes it
    _restore_object(estimator, data, stored_format)
    return estimator


def _restore_object(target: SerializableMixin, data: dict[str, Any], stored_format: int) -> None:
    migrate(data, target.state_keys, stored_format)
    target._restore_state(data)


def _compute_checksum(manifest: str, buffers: list[bytes]) -> str:
    digest = hashlib.sha256(manifest.encode())
    for buffer in buffers:
        digest.update(len(buffer).to_bytes(8, "little"))
        digest.update(buffer)
    return digest.hexdigest()


def _decode_strings(offsets: bytes, text: bytes) -> Any:
    strings = from_string_buffers(offsets, text)
    strings.validate(full=True)
    return strings
