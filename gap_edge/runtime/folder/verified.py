"""Read a model from flash, and fall back to the last good one if it is damaged."""

from dataclasses import dataclass
from pathlib import Path

from gap_edge.bundle import wire
from gap_edge.errors import BundleError, InputError
from gap_edge.runtime.folder.files import MARKER, MODEL, PREVIOUS, SPARE
from gap_edge.runtime.folder.history import stored_history, stored_record
from gap_edge.runtime.folder.model_file import ModelFile
from gap_edge.runtime.folder.record import Record
from gap_edge.storage import StrPath

STAND_INS = {SPARE: "its spare copy", PREVIOUS: "the model before it"}
CANDIDATES = (MODEL, *STAND_INS)


@dataclass(frozen=True)
class Verified:
    file: ModelFile
    content: bytes
    """The very bytes that were checked."""
    warning: str | None = None
    """Says that this stands in for a damaged model."""

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def sha256(self) -> str:
        return self.file.sha256


def read_model(path: StrPath) -> Verified:
    """The last good model of an adapted folder or of its model.onnx, or any other model's file."""
    path = Path(path) / MODEL if Path(path).is_dir() else Path(path)
    if verified := last_good(path.parent) if path.name == MODEL else verify(path):
        return verified
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(
            f"There is no model at {path}: {error.strerror}. Run `gap-edge adapt`, or name a "
            "bundle or an adapted folder with --model."
        ) from error
    raise BundleError(
        f"{path} is damaged, or is not a model that gap-edge wrote, and no good copy is beside "
        "it. Copy it again, or run `gap-edge adapt`, which replaces it."
    )


def last_good(folder: Path) -> Verified | None:
    if verified := verify(folder / MODEL):
        return verified
    for name, words in STAND_INS.items():
        if verified := verify(folder / name):
            warning = f"{folder / MODEL} was found damaged or missing, so {words} is in use."
            return Verified(verified.file, verified.content, warning)
    return None


def verify(path: Path) -> Verified | None:
    try:
        content = path.read_bytes()
        model = ModelFile.of(path, content)
        if model and (model.sealed or _is_vouched_for(model, content)):
            return Verified(model, content)
    except (OSError, ValueError):
        pass
    return None


def _is_vouched_for(model: ModelFile, content: bytes) -> bool:
    """A model with no checksum of its own is held to what the folder's other files say of it."""
    folder, name = model.path.parent, model.path.name
    if name in CANDIDATES:
        record = stored_record(folder)
        if record and record.model_sha256 == model.sha256:
            return True
        if history := stored_history(folder):
            return model.sha256 in history.unsealed
        if record and name == MODEL and _is_about(record, model):
            return False
    return not wire.holds_nan(memoryview(content))


def _is_about(record: Record, model: ModelFile) -> bool:
    """The first release left its record behind the model after a rollback, or a kill."""
    folder = model.path.parent
    if model.adapted == (record.outcome == "kept-source"):
        return False
    if (folder / PREVIOUS).exists():
        previous = verify(folder / PREVIOUS)
        return not (previous and previous.sha256 == record.model_sha256)
    return not (model.adapted and (folder / MARKER).exists())
