"""model.onnx: a plain ONNX model that says which bundle it came from."""

import mmap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gap_edge.bundle import wire
from gap_edge.bundle.manifest import MODEL_GRAPH, PREFIX_GRAPH
from gap_edge.bundle.reader import Bundle, sha256_of
from gap_edge.errors import BundleError


def model_parts(bundle: Bundle, adapted: Mapping[str, np.ndarray] | None = None) -> Iterator[bytes]:
    """The bytes of the adapted model or, with no tensors given, of the shipped one."""
    yield from bundle.graph(MODEL_GRAPH, adapted)
    state = "shipped" if adapted is None else "adapted"
    yield wire.metadata({"bundle_sha256": bundle.sha256, "weights": state})


@dataclass(frozen=True)
class ModelFile:
    path: Path
    sha256: str
    bundle_sha256: str
    adapted: bool

    @classmethod
    def at(cls, path: Path) -> "ModelFile | None":
        """None if there is no such model, or only the wreck of one."""
        try:
            content = _mapped(path)
            metadata = wire.read_metadata(content)
            origin, weights = metadata["bundle_sha256"], metadata["weights"]
        except (OSError, ValueError, KeyError, BundleError):
            return None
        with path.open("rb") as file:
            return cls(path, sha256_of(file), origin, weights == "adapted")


def read_weights(model: ModelFile, bundle: Bundle) -> dict[str, np.ndarray]:
    """The tensors behind the prefix, from one of this bundle's models."""
    graphs, layouts = bundle.manifest.graphs, bundle.manifest.tensors
    raw = wire.read_initializers(_mapped(model.path))
    # Copies, because the file does not align its weights.
    return {
        name: np.frombuffer(raw[name], layouts[name].dtype).reshape(layouts[name].shape).copy()
        for name in set(graphs[MODEL_GRAPH].constants) - set(graphs[PREFIX_GRAPH].constants)
    }


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
