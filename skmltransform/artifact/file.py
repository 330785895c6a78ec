"""Writes the joblib file, and loads it with a restricted unpickler that executes no code."""

import io
import pickle
import pickletools
import sys
from typing import Any

import joblib

from skmltransform.artifact.serialization import SerializableMixin
from skmltransform.errors import ArtifactError, format_value

# The opcodes that protocol 4 needs for a state. None calls a function, and none lets a corrupt
# file set the size of the unpickler's memo.
_ALLOWED_OPCODES = {
    *("PROTO", "FRAME", "STOP", "MARK", "MEMOIZE", "BINGET", "LONG_BINGET", "BININT1"),
    *("SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8", "SHORT_BINBYTES", "BINBYTES", "BINBYTES8"),
    *("EMPTY_TUPLE", "EMPTY_LIST", "APPEND", "APPENDS", "EMPTY_DICT", "SETITEM", "SETITEMS"),
    *("STACK_GLOBAL", "NEWOBJ", "BUILD", "BININT2", "BININT"),
}


def check_storable(estimator: SerializableMixin) -> None:
    """Raise ValueError if `loads` would reject the pickle of `estimator`."""
    for item in estimator.__getstate__()["objects"]:
        if not (isinstance(item, type) and issubclass(item, SerializableMixin)):
            raise ValueError(
                f"An artifact holds only data, so {format_value(item)} cannot be stored. Use only "
                "numbers, strings, lists, dicts and arrays as parameters and learned values."
            )
        if "." in item.__qualname__:
            raise ValueError(f"To store {item.__qualname__}, define it at the top of a module.")


def dumps(estimator: SerializableMixin) -> bytes:
    check_storable(estimator)
    file = io.BytesIO()
    joblib.dump(estimator, file, protocol=4)
    return file.getvalue()


def loads(content: bytes) -> Any:
    try:
        for opcode, _, _ in pickletools.genops(content):
            if opcode.name not in _ALLOWED_OPCODES:
                raise ArtifactError("it is corrupt, or is a pickle of another type")
        return _RestrictedUnpickler(io.BytesIO(content)).load()
    except ArtifactError:
        raise
    except Exception as error:  # pickle can raise any exception type on corrupt input
        raise ArtifactError(
            f"it is corrupt, or is not an artifact ({format_value(error)})"
        ) from error


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[SerializableMixin]:
        # Avoid import and getattr on the module, since both can execute code.
        cls = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if isinstance(cls, type) and issubclass(cls, SerializableMixin):
            return cls
        raise ArtifactError(
            f"it references {format_value(f'{module}.{name}')}, which is not an imported "
            "transform. If it is a custom transform, import it before loading"
        )
