"""How much memory a graph's intermediate values take, worked out from its shapes and order."""

import math
from collections import Counter

import onnx
import onnx_ir as ir

from gap_edge.bundle.manifest import WorkingBytes
from gap_edge.exporters.autodiff import without_waits
from gap_edge.exporters.rehearsal import BATCH_SIZES

# The peak is convex in each size, so a line through these points stays above it in between.
BATCHES = (1, 16)
ROLLS = (64, 20_000)
VIEWS = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}


def working_bytes(model: ir.Model, in_place: set[str]) -> WorkingBytes:
    """`in_place` names the values that need no room of their own."""
    proto = ir.to_proto(without_waits(model))
    del proto.graph.value_info[:]
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    least = _peak(proto, in_place, BATCHES[0], ROLLS[0])
    per_batch = (_peak(proto, in_place, BATCHES[1], ROLLS[0]) - least) / (BATCHES[1] - BATCHES[0])
    batched = least + per_batch * (BATCHES[1] - BATCHES[0])
    per_roll = (_peak(proto, in_place, BATCHES[1], ROLLS[1]) - batched) / (ROLLS[1] - ROLLS[0])
    return WorkingBytes(least, math.ceil(max(per_batch, 0)), math.ceil(max(per_roll, 0)))


def _peak(template: onnx.ModelProto, in_place: set[str], batch: int, roll: int) -> int:
    proto = onnx.ModelProto()
    proto.CopyFrom(template)
    for value in proto.graph.input:
        for size in value.type.tensor_type.shape.dim:
            if size.dim_param:
                size.dim_value = batch if _is_batch(size.dim_param) else roll
    graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    sizes = {
        value.name: _nbytes(value) for value in (*graph.input, *graph.value_info, *graph.output)
    }
    owners: dict[str, str] = {}
    for node in graph.node:
        if node.op_type in VIEWS:
            owners[node.output[0]] = owners.get(node.input[0], node.input[0])
    reads = [name for node in graph.node for name in node.input]
    uses = Counter(owners.get(name, name) for name in (*reads, *(out.name for out in graph.output)))
    live: dict[str, int] = {}
    peak = 0
    for node in graph.node:
        for name in node.output:
            sizes[name] = sizes.get(name) or max(sizes.get(read, 0) for read in ("", *node.input))
            if name not in owners and name not in in_place:
                live[name] = sizes[name]
        peak = max(peak, sum(live.values()))
        for name in (owners.get(read, read) for read in node.input):
            uses[name] -= 1
            if not uses[name]:
                live.pop(name, None)
    return peak


def _is_batch(dimension: str) -> bool:
    """A trace names a dimension after its sizes in the examples, as in `n6_5`."""
    last = dimension.rpartition("_")[2]
    return not last.isdigit() or int(last) <= max(BATCH_SIZES)


def _nbytes(value: onnx.ValueInfoProto) -> int:
    """0 if the shape could not be inferred."""
    tensor = value.type.tensor_type
    if not tensor.HasField("shape") or not tensor.elem_type:
        return 0
    width = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
    return width * math.prod(size.dim_value for size in tensor.shape.dim)
