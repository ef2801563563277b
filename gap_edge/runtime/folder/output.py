"""The adapted folder. Its model.onnx is always whole: the old one or the new one."""

import dataclasses
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec
import numpy as np

from gap_edge.bundle.reader import Bundle
from gap_edge.errors import BundleError, BusyError, InputError
from gap_edge.runtime.folder.model_file import ModelFile, model_parts
from gap_edge.runtime.folder.predictions import Predictions
from gap_edge.runtime.folder.record import FORMAT, Record
from gap_edge.storage import PARTIAL, StrPath, replacing, writing_to

MODEL = "model.onnx"
PREVIOUS = "previous.onnx"
RETIRED = "retired.onnx"
RECORD = "run.json"
PREDICTIONS = "predictions.json"
MARKER = ".gap-edge"
LOCK = ".gap-edge.lock"

Contents = TypeVar("Contents")


class OutputFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)

    def require_ours(self) -> None:
        """Refuse to write among someone else's files."""
        with writing_to(self.path):
            if not self.path.exists() or (self.path / MARKER).exists() or self.in_use():
                return
            if not self.path.is_dir() or any(self.path.iterdir()):
                raise InputError(
                    f"{self.path} exists and is not a folder that gap-edge made, so it is left "
                    "alone. Choose a new or empty folder with --out."
                )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other runs. The system lets go if this process dies."""
        self.require_ours()
        lock = filelock.FileLock(self.path / LOCK, blocking=False, thread_local=False)
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / MARKER).touch()
            try:
                lock.acquire()
            except filelock.Timeout:
                raise BusyError(
                    f"Another run is using {self.path}. Wait for it, or choose another --out."
                ) from None
            for leftover in self.path.glob(f".*{PARTIAL}"):
                leftover.unlink()
        try:
            yield
        finally:
            lock.release()

    def in_use(self) -> ModelFile | None:
        return ModelFile.at(self.path / MODEL)

    def start_from(self, bundle: Bundle) -> ModelFile:
        """Make sure that the model in use comes from this bundle, and return it."""
        in_use = self.in_use()
        if in_use and in_use.bundle_sha256 == bundle.sha256:
            return in_use
        if in_use and in_use.adapted:
            self._copy_model(RETIRED)
        with writing_to(self.path):
            for name in (PREVIOUS, PREDICTIONS, RECORD):
                (self.path / name).unlink(missing_ok=True)
        return self._write_model(model_parts(bundle))

    def install(self, bundle: Bundle, adapted: Mapping[str, np.ndarray] | None) -> ModelFile:
        """Switch to these weights, or to the shipped ones, and keep the model that was in use."""
        with replacing(self.path / MODEL) as file:
            file.writelines(model_parts(bundle, adapted))
            file.flush()
            new, old = _written_model(Path(file.name)), self.in_use()
            if old and old.sha256 != new.sha256:
                self._copy_model(PREVIOUS)
        return dataclasses.replace(new, path=self.path / MODEL)

    def roll_back(self) -> ModelFile:
        in_use, previous = self.in_use(), ModelFile.at(self.path / PREVIOUS)
        if previous is None or (in_use and in_use.sha256 == previous.sha256):
            raise InputError(f"{self.path} holds no earlier model to return to.")
        with writing_to(self.path):
            previous.path.replace(self.path / MODEL)
        return _written_model(self.path / MODEL)

    def write_record(self, record: Record, predictions: Predictions | None) -> None:
        # In this order, a crash cannot leave one run's record with another's predictions.
        with writing_to(self.path):
            (self.path / PREDICTIONS).unlink(missing_ok=True)
        with replacing(self.path / RECORD) as file:
            file.write(msgspec.json.format(msgspec.json.encode(record)))
        if predictions:
            # It tells what each private photo shows.
            with replacing(self.path / PREDICTIONS, mode=0o600) as file:
                file.write(msgspec.json.encode(predictions))

    def read_record(self) -> Record | None:
        """Of the last run that finished, if any has."""
        path = self.path / RECORD
        record = _read_json(path, Record)
        if record and record.format > FORMAT:
            raise BundleError(f"{path} was written by a newer gap-edge. Upgrade gap-edge.")
        return record

    def read_predictions(self) -> Predictions | None:
        return _read_json(self.path / PREDICTIONS, Predictions)

    def _write_model(self, parts: Iterable[bytes]) -> ModelFile:
        with replacing(self.path / MODEL) as file:
            file.writelines(parts)
        return _written_model(self.path / MODEL)

    def _copy_model(self, name: str) -> None:
        with replacing(self.path / name) as file, (self.path / MODEL).open("rb") as model:
            shutil.copyfileobj(model, file)


def _written_model(path: Path) -> ModelFile:
    model = ModelFile.at(path)
    if model is None:
        raise BundleError("The bundle's model is not valid ONNX. Export the bundle again.")
    return model


def _read_json(path: Path, kind: type[Contents]) -> Contents | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its owner.") from error
    except ValueError as error:
        raise BundleError(f"{path} cannot be read: {error}. Adapt again.") from error


def rollback(model: StrPath = "adapted") -> ModelFile:
    """Return an adapted folder to the model that was in use before its last change."""
    folder = OutputFolder(model)
    if not any((folder.path / name).is_file() for name in (MODEL, PREVIOUS)):
        raise InputError(f"{model} is not an adapted folder. Name one with --model.")
    with folder.claimed():
        return folder.roll_back()
