"""Runs a bundle's prefix, the frozen layers, on photos."""

from collections.abc import Generator, Iterable
from contextlib import closing

import msgspec
import numpy as np

from gap_edge.bundle.manifest import PREFIX_GRAPH
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import BundleError, PhotoError
from gap_edge.interpreter.engines.standard import StandardEngine
from gap_edge.photos import Photo, load_many
from gap_edge.runtime.roll.items import digest


class Encoder:
    def __init__(self, bundle: Bundle, threads: int) -> None:
        self._manifest = bundle.manifest
        self._threads = threads
        self._engine = StandardEngine(bundle, threads)
        self.prefix = _prefix_key(bundle)
        self.lineage = self.prefix
        """What added frames are filed under."""

    def encode(
        self, photos: Iterable[Photo], decode_budget: int | None = None
    ) -> Generator[np.ndarray | PhotoError, None, None]:
        """Each photo's activation, or the reason why it has none, in order."""
        images = load_many(photos, self._manifest.preprocessing, self._threads, decode_budget)
        with closing(images):
            for image in images:
                yield image if isinstance(image, PhotoError) else self._activation(image)

    def release(self) -> None:
        self._engine.release()

    def _activation(self, image: np.ndarray) -> np.ndarray | PhotoError:
        # One at a time is as fast as a batch on a CPU, and its result cannot depend on the others.
        values = self._engine.run(PREFIX_GRAPH, {"images": image[None]}).get("activations")
        expected = self._manifest.activation
        if values is None or (values.shape, values.dtype) != ((1, *expected.shape), expected.dtype):
            raise BundleError("The bundle's prefix does not match its manifest. Export it again.")
        if not np.isfinite(values).all():
            return PhotoError("the model's frozen layers overflow on it")
        return values


def _prefix_key(bundle: Bundle) -> str:
    """The same for two bundles only if they turn every photo into the same activation.

    Added frames are filed under it, so a bundle's must never change.
    """
    manifest = bundle.manifest
    graph = manifest.graphs[PREFIX_GRAPH]
    members = [graph.member, *(manifest.tensors[name].member for name in graph.constants)]
    contents = [member and manifest.members[member] for member in members]
    return digest(msgspec.json.encode([contents, manifest.preprocessing, manifest.activation]))
