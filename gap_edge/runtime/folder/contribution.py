"""contribution.bin: what a device's last run has for its fleet. It has no row for any photo."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from gap_edge.bundle import wire
from gap_edge.bundle.manifest import Manifest, Tensor
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import BundleError, ContributionError
from gap_edge.runtime.folder.files import CONTRIBUTION
from gap_edge.runtime.folder.model_file import SEAL, SEAL_BYTES, sealed
from gap_edge.storage import StrPath

OTHER_TENSORS = "its contribution does not have this bundle's tensors"
MOST_HEADER_BYTES = 1024
"""What the file may spend on a tensor, beyond its values."""


def contribution_parts(bundle: Bundle, tensors: Mapping[str, np.ndarray]) -> Iterator[bytes]:
    """The file's bytes, for these tensors in this order."""

    def parts() -> Iterator[bytes]:
        for name, values in tensors.items():
            yield from wire.initializer(name, values)
        yield wire.metadata({"bundle_sha256": bundle.sha256})

    return sealed(parts())


def layouts_of(manifest: Manifest, method: str = "auto") -> dict[str, Tensor]:
    """The type and shape of each tensor that the method contributes."""
    ports = {name: port for g in manifest.graphs.values() for name, port in g.outputs.items()}
    layouts = {}
    for name in manifest.methods[method].contributes if method in manifest.methods else ():
        found = manifest.tensors.get(name) or ports.get(name)
        if found is None or None in found.shape:
            raise BundleError(f"The bundle gives its fleet's {name!r} no shape. Export it again.")
        layouts[name] = Tensor(found.dtype, tuple(size or 0 for size in found.shape))
    return layouts


def read_contribution(path: StrPath, bundle: Bundle) -> dict[str, np.ndarray]:
    """From an adapted folder, or the file itself. Raises ContributionError if it is of no use."""
    path = Path(path) / CONTRIBUTION if Path(path).is_dir() else Path(path)
    layouts = layouts_of(bundle.manifest).values()
    most = sum(layout.nbytes + MOST_HEADER_BYTES for layout in layouts) + MOST_HEADER_BYTES
    try:
        if not path.is_file():
            raise ContributionError("it has no contribution")
        if path.stat().st_size > most:
            raise ContributionError("its contribution is too large to be of this bundle")
        content = path.read_bytes()
    except OSError as error:
        raise ContributionError(f"its contribution cannot be read: {error.strerror}") from error
    return parse_contribution(content, bundle)


def parse_contribution(
    content: bytes, bundle: Bundle, layouts: Mapping[str, Tensor] | None = None
) -> dict[str, np.ndarray]:
    """Its tensors, if it is whole, of this bundle, and holds only finite values."""
    view = memoryview(content)
    if view[-SEAL_BYTES:] != wire.metadata({SEAL: hashlib.sha256(view[:-SEAL_BYTES]).hexdigest()}):
        raise ContributionError("its contribution is damaged")
    try:
        origin, raw = wire.read_metadata(view).get("bundle_sha256"), wire.read_initializers(view)
    except BundleError:
        raise ContributionError("its contribution is damaged") from None
    if origin != bundle.sha256:
        raise ContributionError("its contribution is from another bundle")
    layouts = layouts or layouts_of(bundle.manifest)
    if {name: len(raw[name]) for name in raw} != {name: t.nbytes for name, t in layouts.items()}:
        raise ContributionError(OTHER_TENSORS)
    # Copies, because the file does not align its values.
    tensors = {
        name: np.frombuffer(raw[name], layout.dtype).reshape(layout.shape).copy()
        for name, layout in layouts.items()
    }
    if content != b"".join(contribution_parts(bundle, tensors)):
        raise ContributionError(OTHER_TENSORS)
    if not all(np.isfinite(values).all() for values in tensors.values()):
        raise ContributionError("its contribution has values that are not finite")
    return tensors
