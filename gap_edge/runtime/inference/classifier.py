"""Label photos with an adapted model, or with a bundle's model as shipped."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import tee
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime

from gap_edge.bundle import wire
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import BundleError, PhotoError
from gap_edge.interpreter import heap
from gap_edge.interpreter.sessions import (
    available_cores,
    into_lanes,
    open_session,
    running,
    session_options,
)
from gap_edge.photos import (
    DEFAULT_EVERY,
    Photo,
    Photos,
    PixelFormat,
    Preprocessing,
    expand,
    load,
    load_many,
    name_of,
    pixels,
)
from gap_edge.photos.parallel import side_by_side
from gap_edge.photos.skipped import Skipped
from gap_edge.runtime.folder.files import MODEL
from gap_edge.runtime.folder.model_file import model_parts
from gap_edge.runtime.folder.verified import read_model
from gap_edge.storage import Stamp, StrPath, stamp_of


@dataclass(frozen=True)
class Prediction:
    classes: tuple[str, ...]
    probabilities: np.ndarray
    known: float | None = None
    """From 0 to 1, how likely the photo is to show any of the classes. Older models cannot say."""

    @property
    def label(self) -> str:
        return self.classes[self.probabilities.argmax()]

    @property
    def confidence(self) -> float:
        return float(self.probabilities.max())

    def top(self, count: int) -> list[tuple[str, float]]:
        """The likeliest classes, each with its probability."""
        order = np.argsort(-self.probabilities, kind="stable")[:count]
        return [(self.classes[index], float(self.probabilities[index])) for index in order]


@dataclass(frozen=True)
class LoadedModel:
    path: Path
    stamp: Stamp
    session: onnxruntime.InferenceSession
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    metadata: dict[str, str]
    warning: str | None

    def predict(self, image: np.ndarray) -> Prediction:
        names = [output.name for output in self.session.get_outputs()]
        with running(str(self.path)):
            outputs = dict(
                zip(names, self.session.run(names, {"images": image[None]}), strict=True)
            )
            probabilities = outputs["probabilities"].reshape(len(self.classes))
            known = outputs["known"].item() if "known" in outputs else None
        if not all(np.isfinite(values).all() for values in outputs.values()):
            raise BundleError(
                f"{self.path} gives results that are not numbers, so it is damaged. Run "
                "`gap-edge rollback` or adapt again."
            )
        return Prediction(self.classes, probabilities, known)


class Classifier:
    """Predicts from any thread, also while a run is adapting the same folder."""

    def __init__(
        self, model: StrPath = "adapted", threads: int | None = None, *, many: bool = False
    ) -> None:
        """`model` is an adapted folder, its model.onnx, or a bundle.

        With `many`, threads take a photo each: `predict_many` is faster, and `predict` slower.
        """
        self._path = Path(model) / MODEL if Path(model).is_dir() else Path(model)
        self._threads = threads or available_cores()
        self._lanes, self._session_threads = (
            into_lanes(self._threads) if many else (1, self._threads)
        )
        self.model = _load(self._path, self._session_threads)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def warning(self) -> str | None:
        """Says so if the folder's model is damaged, and the last good one is in use instead."""
        return self.model.warning

    def predict(self, photo: Photo, pixel_format: PixelFormat = "rgb") -> Prediction:
        """`pixel_format` is that of an array. Raises PhotoError if the photo cannot be read."""
        pixels.check_pixel_format(pixel_format)
        if isinstance(photo, np.ndarray):
            photo = pixels.to_rgb(photo, pixel_format)
        model = self.model
        return model.predict(load(photo, model.preprocessing, threads=self._threads))

    def predict_many(
        self, photos: Photos, pixel_format: PixelFormat = "rgb", *, every: float = DEFAULT_EVERY
    ) -> Iterator[tuple[str, Prediction] | Skipped]:
        """Each photo's name and prediction, or why it was skipped, in order.

        A clip gives a frame `every` seconds. The next photos decode meanwhile.
        """
        model = self.model

        def predict(image: np.ndarray | PhotoError) -> Prediction | PhotoError:
            return image if isinstance(image, PhotoError) else model.predict(image)

        named, decoded = tee(expand(photos, every, pixel_format))
        with (
            closing(load_many(decoded, model.preprocessing, self._threads)) as images,
            closing(side_by_side(predict, images, self._lanes)) as results,
        ):
            for index, (photo, result) in enumerate(zip(named, results, strict=True)):
                name = name_of(photo, index)
                yield Skipped.of(name, result) if isinstance(result, PhotoError) else (name, result)

    def refresh(self) -> bool:
        """Switch to the model now on disk, if it has changed. On an error the old one stays."""
        if stamp_of(self._path) == self.model.stamp:
            return False
        self.model = _load(self._path, self._session_threads)
        return True


def _load(path: Path, threads: int) -> LoadedModel:
    stamp, warning = stamp_of(path), None
    if stamp and path.suffix.lower() != ".onnx":
        with Bundle(path) as bundle:
            content = b"".join(model_parts(bundle))
    else:
        verified = read_model(path)
        path, content, warning = verified.path, verified.content, verified.warning
    try:
        wire.require_self_contained(memoryview(content))
        metadata = wire.read_metadata(memoryview(content))
        classes = msgspec.json.decode(metadata.get("classes", ""), type=tuple[str, ...])
        preprocessing = msgspec.json.decode(metadata.get("preprocessing", ""), type=Preprocessing)
    except (BundleError, msgspec.DecodeError) as error:
        raise BundleError(
            f"{path} is damaged, or is not a model that gap-edge wrote ({error}). "
            "Run `gap-edge rollback` or adapt again."
        ) from error
    with running(str(path)):
        session = open_session(content, session_options(threads))
    heap.trim()
    return LoadedModel(path, stamp, session, classes, preprocessing, metadata, warning)
