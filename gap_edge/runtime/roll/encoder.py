"""Runs a bundle's prefix, the frozen layers, on photos."""

import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing

import msgspec
import numpy as np
from onnxruntime import InferenceSession

from gap_edge.bundle.manifest import PREFIX_GRAPH, Manifest
from gap_edge.bundle.reader import Bundle, prefix_chain
from gap_edge.errors import BundleError, PhotoError
from gap_edge.interpreter import heap
from gap_edge.interpreter.sessions import into_lanes, open_session, running, session_options
from gap_edge.photos import Photo, load_many
from gap_edge.photos.parallel import side_by_side
from gap_edge.runtime.roll.items import digest


class Encoder:
    def __init__(self, bundle: Bundle, threads: int) -> None:
        self._bundle, self._threads = bundle, threads
        self._lanes, self._session_threads = into_lanes(threads)
        self._sessions: list[InferenceSession] = []
        self._opening = threading.Lock()
        manifest = bundle.manifest
        self.prefix = _key(manifest, _checksums(manifest))
        """The same for two bundles only if they turn every photo into the same activation."""
        self.lineage = _key(manifest, manifest.unrounded or _checksums(manifest))
        """The same for one network in any precision. Added frames are filed under it."""

    def encode(
        self, photos: Iterable[Photo], decode_budget: int | None = None
    ) -> Generator[np.ndarray | PhotoError, None, None]:
        """Each photo's activation, or the reason why it has none, in order."""

        def encode(image: np.ndarray | PhotoError) -> np.ndarray | PhotoError:
            return image if isinstance(image, PhotoError) else self._activation(image)

        preprocessing = self._bundle.manifest.preprocessing
        with closing(load_many(photos, preprocessing, self._threads, decode_budget)) as images:
            yield from side_by_side(encode, images, self._lanes)

    def release(self) -> None:
        with self._opening:
            self._sessions = []
        heap.trim()

    def _opened(self) -> list[InferenceSession]:
        with self._opening:
            self._sessions = self._sessions or self._open()
            return self._sessions

    def _open(self) -> list[InferenceSession]:
        """The last piece first: it is usually the largest, and loading takes room."""
        sessions: list[InferenceSession] = []
        for name in reversed(prefix_chain(self._bundle.manifest)):
            options = session_options(self._session_threads)
            sessions.insert(0, open_session(b"".join(self._bundle.graph(name)), options))
            heap.trim()
        return sessions

    def _activation(self, image: np.ndarray) -> np.ndarray | PhotoError:
        # One at a time is as fast as a batch on a CPU, and its result cannot depend on the others.
        values = image[None]
        with running(f"the graph {PREFIX_GRAPH!r} of {self._bundle.path}"):
            for session in self._opened():
                (values,) = session.run(None, {"images": values})
        expected = self._bundle.manifest.activation
        if (values.shape, values.dtype) != ((1, *expected.shape), expected.dtype):
            raise BundleError("The bundle's prefix does not match its manifest. Export it again.")
        if not np.isfinite(values).all():
            return PhotoError("the model's frozen layers overflow on it")
        return values


def _checksums(manifest: Manifest) -> list[str | None]:
    graph = manifest.graphs[PREFIX_GRAPH]
    members = [graph.member, *(manifest.tensors[name].member for name in graph.constants)]
    return [member and manifest.members[member] for member in members]


def _key(manifest: Manifest, checksums: Sequence[str | None]) -> str:
    """Added frames outlast releases, so a bundle's key must never change."""
    return digest(msgspec.json.encode([checksums, manifest.preprocessing, manifest.activation]))
