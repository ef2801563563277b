"""An unfinished run on disk. It derives from private photos, so it lives beside the cache."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from gap_edge.interpreter.state import State
from gap_edge.storage import PARTIAL, replacing, writing_to

UNREADABLE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, msgspec.DecodeError)


class Header(msgspec.Struct, frozen=True):
    identity: str
    """Covers the bundle, the settings and the model in use: all but the roll."""
    photos: list[str]
    visit: int
    step: int
    curves: dict[str, list[float]]
    seconds: float


@dataclass(frozen=True)
class SavedRun:
    path: Path

    def header(self) -> Header | None:
        """None if there is no run to go on with. A damaged one is only work to do again."""
        try:
            with np.load(self.path) as archive:
                return msgspec.json.decode(archive["header"].tobytes(), type=Header)
        except UNREADABLE:
            return None

    def load(self, header: Header, seed: int) -> tuple[State, dict[str, np.ndarray]] | None:
        """The run's state, and the engine's own."""
        try:
            with np.load(self.path) as archive:
                tensors, private = (
                    {
                        name.removeprefix(kind): archive[name]
                        for name in archive
                        if name.startswith(kind)
                    }
                    for kind in ("run/", "engine/")
                )
        except UNREADABLE:
            return None
        return State(seed, tensors, header.visit, header.step, header.curves), private

    def save(self, header: Header, state: State, private: Mapping[str, np.ndarray]) -> None:
        arrays = {f"run/{name}": values for name, values in state.tensors.items()}
        arrays |= {f"engine/{name}": values for name, values in private.items()}
        arrays["header"] = np.frombuffer(msgspec.json.encode(header), np.uint8)
        with replacing(self.path, mode=0o600) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    def delete(self) -> None:
        with writing_to(self.path):
            self.path.unlink(missing_ok=True)

    def delete_partial_saves(self) -> None:
        with writing_to(self.path):
            for leftover in self.path.parent.glob(f".{self.path.name}.*{PARTIAL}"):
                leftover.unlink()
