"""What a manifest must satisfy beyond its types, before a host acts on it."""

import math
import re
from collections.abc import Collection, Iterable, Mapping

from gap_edge.bundle.manifest import FLEET, INFER_GRAPH, MODEL_GRAPH, PREFIX_GRAPH, Manifest
from gap_edge.errors import BundleError

MAX_UNPACKED_BYTES = 2 * 1024**3
MAX_ACTIVATION_BYTES = 64 * 1024**2
MAX_DRAW_VALUES = 16 * 1024**2
MAX_STAGES = 256
MEMBER_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
SHA256 = re.compile("[0-9a-f]{64}")


def validate(manifest: Manifest, sizes: Mapping[str, int]) -> None:
    """`sizes` gives the length of each member but the manifest."""
    if set(sizes) != set(manifest.members):
        raise BundleError("its members are not those that its manifest lists")
    for member in sizes:
        if not MEMBER_NAME.fullmatch(member):
            raise BundleError(f"the member {member!r} points outside it")
    _validate_sizes(manifest, sizes)
    _validate_origin(manifest)
    _require((PREFIX_GRAPH, INFER_GRAPH, MODEL_GRAPH), manifest.graphs, "graph")
    for graph in manifest.graphs.values():
        _require((graph.member, *graph.artifacts.values()), sizes, "member")
        _require(graph.constants, manifest.tensors, "tensor")
        _require(graph.in_place, graph.inputs.keys() & graph.outputs.keys(), "input and output")
    computed = {name for graph in manifest.graphs.values() for name in graph.outputs}
    for method in manifest.methods.values():
        _require(method.contributes, computed.union(manifest.tensors), "tensor")
        _require(method.graphs(), manifest.graphs, "graph")
        if len(method.stages()) > MAX_STAGES:
            raise BundleError(f"a method has more than {MAX_STAGES} stages")


def _validate_sizes(manifest: Manifest, sizes: Mapping[str, int]) -> None:
    if sum(tensor.nbytes for tensor in manifest.tensors.values()) > MAX_UNPACKED_BYTES:
        raise BundleError(f"its tensors unpack to more than {MAX_UNPACKED_BYTES >> 30} GB")
    if not 0 < manifest.activation.nbytes <= MAX_ACTIVATION_BYTES:
        raise BundleError(f"a photo's activation is empty or over {MAX_ACTIVATION_BYTES >> 20} MB")
    if any(math.prod(draw.shape) > MAX_DRAW_VALUES for draw in manifest.draws.values()):
        raise BundleError(f"it asks for more than {MAX_DRAW_VALUES:,} random numbers at once")
    for name, tensor in manifest.tensors.items():
        if 0 in tensor.shape:
            raise BundleError(f"the tensor {name!r} is empty")
        if tensor.member is not None and sizes.get(tensor.member) != tensor.nbytes:
            raise BundleError(f"the tensor {name!r} does not have the size of its member")


def _validate_origin(manifest: Manifest) -> None:
    if (manifest.origin is not None) != (FLEET in manifest.requires):
        raise BundleError(f"it has only one of an origin and the feature {FLEET!r}")
    if manifest.origin is not None and not SHA256.fullmatch(manifest.origin):
        raise BundleError("its origin is not a SHA-256")


def _require(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            raise BundleError(f"it lacks the {kind} {name!r}")
