"""Rejects an ONNX model that could make ONNX Runtime open a file.

It parses the protobuf wire format directly, so that loading requires neither onnx nor protobuf.
"""

from collections.abc import Iterator

from skmltransform.errors import ArtifactError

# By message type and onnx.proto field number, the fields that can contain a tensor or a node.
_NESTED_FIELDS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_FORBIDDEN_FIELDS = {
    ("model", 20): "training graphs",
    ("model", 25): "functions",
    ("tensor", 13): "external data",
    ("tensor", 14): "external data",
}
_OPERATOR_FIELD, _DOMAIN_FIELD = ("node", 4), ("node", 7)


def check_no_file_access(message: bytes, message_type: str = "model") -> None:
    for field_number, value in _iter_fields(message):
        violation = _FORBIDDEN_FIELDS.get((message_type, field_number))
        if (message_type, field_number) == _DOMAIN_FIELD and value not in (
            b"",
            b"ai.onnx",
            b"ai.onnx.ml",
        ):
            violation = "an operator in a non-standard domain"
        if (message_type, field_number) == _OPERATOR_FIELD and value == b"StringNormalizer":
            violation = "a locale"
        if violation:
            raise ArtifactError(f"its model has {violation}, which could read other files")
        if field_number in _NESTED_FIELDS[message_type]:
            check_no_file_access(value, _NESTED_FIELDS[message_type][field_number])


def _iter_fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset < len(message):
        tag, offset = _read_varint(message, offset)
        if tag >> 32 or tag & 7 not in (0, 1, 2, 5):  # protobuf would parse these differently
            raise ArtifactError("its model is not ONNX")
        if tag & 7 == 0:
            size = _read_varint(message, offset)[1] - offset
        elif tag & 7 == 2:
            size, offset = _read_varint(message, offset)
        else:
            size = 8 if tag & 7 == 1 else 4
        yield tag >> 3, message[offset : offset + size]
        offset += size


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise ArtifactError("its model is not ONNX")
