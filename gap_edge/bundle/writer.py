"""Write a bundle."""

import hashlib
import zipfile
import zlib
from typing import IO, cast

import msgspec
import numpy as np

from gap_edge.bundle.manifest import MANIFEST, DataType, Manifest, Tensor

SAMPLE_BYTES = 2**16
LEVEL = 1


class BundleWriter:
    """Members go in one by one, then the manifest that describes them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(file, "w")
        self.members: dict[str, str] = {}

    def add(self, member: str, content: bytes) -> str:
        self._write(member, content)
        self.members[member] = hashlib.sha256(content).hexdigest()
        return member

    def add_tensor(self, values: np.ndarray) -> Tensor:
        """Zeros need no member, and tensors of the same bytes share one."""
        member = None
        if values.any():
            content = values.tobytes()
            checksum = hashlib.sha256(content).hexdigest()
            member = next((name for name, its in self.members.items() if its == checksum), None)
            member = member or self.add(f"tensors/{len(self.members)}", content)
        return Tensor(cast(DataType, values.dtype.name), values.shape, member)

    def finish(self, manifest: Manifest) -> None:
        self._write(MANIFEST, msgspec.json.encode(manifest))
        self.close()

    def close(self) -> None:
        self._zip.close()

    def _write(self, member: str, content: bytes) -> None:
        """Floats hardly shrink, so they are stored, and no run waits for them to inflate."""
        sample = content[:SAMPLE_BYTES]
        shrinks = len(zlib.compress(sample, LEVEL)) < 0.85 * len(sample)
        # A bare ZipInfo has a fixed date, so that equal contents give equal bundles.
        entry = zipfile.ZipInfo(member)
        method = zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED
        self._zip.writestr(entry, content, method, LEVEL)
