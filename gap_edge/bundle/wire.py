"""Just enough of ONNX's protobuf encoding that a device needs no `onnx` package.

Concatenated protobuf messages merge, so a model is a weightless template followed by one small
message for each of its weights.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from gap_edge.errors import BundleError

DATA_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "float16": 10}

# Field numbers from onnx.proto.
MODEL_GRAPH, MODEL_METADATA = 7, 14
GRAPH_NODE, GRAPH_INITIALIZER, GRAPH_SPARSE_INITIALIZER = 1, 5, 15
NODE_OP, NODE_ATTRIBUTE, NODE_DOMAIN = 4, 5, 7
ATTRIBUTE_TENSOR = 5
TENSOR_DIMS, TENSOR_TYPE, TENSOR_NAME, TENSOR_DATA = 1, 2, 8, 9
ENTRY_KEY, ENTRY_VALUE = 1, 2

TRAINING_DOMAIN = "com.microsoft"
OPS_THAT_LOAD = {"EPContext", "PythonOp", "PythonOpGrad", "Snpe"}
# Each of these can name a file, or hold something that does.
FORBIDDEN = {
    "model": {20: "training information", 25: "a function"},
    "graph": {GRAPH_SPARSE_INITIALIZER: "a sparse tensor"},
    "node": {},
    "attribute": {6: "a subgraph", 10: "a tensor list", 11: "a subgraph"}
    | dict.fromkeys((22, 23), "a sparse tensor"),
    "tensor": {13: "a reference to another file", 14: "a reference to another file"},
}
CHILDREN = {
    "model": {MODEL_GRAPH: "graph"},
    "graph": {GRAPH_NODE: "node", GRAPH_INITIALIZER: "tensor"},
    "node": {NODE_ATTRIBUTE: "attribute"},
    "attribute": {ATTRIBUTE_TENSOR: "tensor"},
    "tensor": {},
}


def initializer(name: str, values: np.ndarray) -> Iterator[bytes]:
    """The bytes that add one weight to the model that they follow."""
    tensor = b"".join(_number(TENSOR_DIMS, size) for size in values.shape)
    tensor += _number(TENSOR_TYPE, DATA_TYPES[values.dtype.name])
    tensor += _text(TENSOR_NAME, name) + _header(TENSOR_DATA, values.nbytes)
    graph = _header(GRAPH_INITIALIZER, len(tensor) + values.nbytes) + tensor
    yield _header(MODEL_GRAPH, len(graph) + values.nbytes) + graph
    yield values.tobytes()


def metadata(entries: Mapping[str, str]) -> bytes:
    """The bytes that add metadata to the model that they follow."""
    pairs = (_text(ENTRY_KEY, key) + _text(ENTRY_VALUE, text) for key, text in entries.items())
    return b"".join(_header(MODEL_METADATA, len(pair)) + pair for pair in pairs)


def read_metadata(model: memoryview) -> dict[str, str]:
    entries = {}
    for entry in _messages(model, MODEL_METADATA):
        entries[_string(entry, ENTRY_KEY)] = _string(entry, ENTRY_VALUE)
    return entries


def read_initializers(model: memoryview) -> dict[str, memoryview]:
    """Each weight's raw bytes, as views of `model`."""
    return {
        _string(tensor, TENSOR_NAME): data
        for graph in _messages(model, MODEL_GRAPH)
        for tensor in _messages(graph, GRAPH_INITIALIZER)
        for data in _messages(tensor, TENSOR_DATA)
    }


def holds_nan(model: memoryview) -> bool:
    return any(
        np.isnan(np.frombuffer(data, np.float32)).any()
        for graph in _messages(model, MODEL_GRAPH)
        for tensor in _messages(graph, GRAPH_INITIALIZER)
        if (TENSOR_TYPE, DATA_TYPES["float32"]) in _fields(tensor)
        for data in _messages(tensor, TENSOR_DATA)
    )


def require_self_contained(
    message: memoryview, training: bool = False, kind: str = "model"
) -> None:
    """Refuse a model that could make ONNX Runtime read another file.

    `training` admits the ops that onnxruntime-training writes into its artifacts.
    """
    forbidden, children = FORBIDDEN[kind], CHILDREN[kind]
    for field, value in _fields(message):
        if field in children and isinstance(value, memoryview):
            require_self_contained(value, training, children[field])
        elif field in forbidden and value:
            raise BundleError(f"a graph holds {forbidden[field]}")
        elif field == NODE_DOMAIN and kind == "node" and value:
            op, domain = _string(message, NODE_OP), _string(message, NODE_DOMAIN)
            if not training or domain != TRAINING_DOMAIN or op in OPS_THAT_LOAD:
                raise BundleError(f"a graph holds {op!r}, an op from outside standard ONNX")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value)


def _header(field: int, length: int) -> bytes:
    return _varint(field << 3 | 2) + _varint(length)


def _text(field: int, text: str) -> bytes:
    return _header(field, len(text.encode())) + text.encode()


def _read_varint(message: memoryview, at: int) -> tuple[int, int]:
    if at < len(message) and message[at] < 128:
        return message[at], at + 1
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise BundleError("a graph is not valid ONNX")


def _fields(message: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    at = 0
    while at < len(message):
        key, at = _read_varint(message, at)
        field, encoding = key >> 3, key & 7
        if key >> 32 or encoding not in (0, 1, 2, 5):
            raise BundleError("a graph is not valid ONNX")
        if encoding == 0:
            number, at = _read_varint(message, at)
            yield field, number
            continue
        length, at = _read_varint(message, at) if encoding == 2 else ({1: 8, 5: 4}[encoding], at)
        if at + length > len(message):
            raise BundleError("a graph is cut short")
        yield field, message[at : at + length]
        at += length


def _messages(message: memoryview, wanted: int) -> Iterator[memoryview]:
    for field, value in _fields(message):
        if field == wanted and isinstance(value, memoryview):
            yield value


def _string(message: memoryview, field: int) -> str:
    return b"".join(_messages(message, field)).decode(errors="replace")
