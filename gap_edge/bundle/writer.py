"""Write a bundle."""

import hashlib
import zipfile
from typing import IO, cast

import msgspec
import numpy as np

from gap_edge.bundle.manifest import MANIFEST, DataType, Manifest, Tensor


class BundleWriter:
    """Members go in one by one, then the manifest that describes them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(file, "w")
        self.members: dict[str, str] = {}

    def add(self, member: str, content: bytes) -> str:
        # A bare ZipInfo has a fixed date, so that equal contents give equal bundles.
        self._zip.writestr(zipfile.ZipInfo(member), content)
        self.members[member] = hashlib.sha256(content).hexdigest()
        return member

    def add_tensor(self, values: np.ndarray) -> Tensor:
        content = values.tobytes()
        member = self.add(f"tensors/{len(self.members)}", content) if values.any() else None
        return Tensor(cast(DataType, values.dtype.name), values.shape, member)

    def finish(self, manifest: Manifest) -> None:
        self._zip.writestr(zipfile.ZipInfo(MANIFEST), msgspec.json.encode(manifest))
        self.close()

    def close(self) -> None:
        self._zip.close()
