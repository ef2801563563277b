"""Score a model on labelled photos."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gap_edge.errors import InputError
from gap_edge.photos import DEFAULT_EVERY, Still, expand_files, find_by_label
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import OnProgress, tracked
from gap_edge.runtime.inference.classifier import Classifier
from gap_edge.storage import StrPath


@dataclass(frozen=True)
class AtThreshold:
    """What an app gets if it acts only on a confidence of at least `threshold`."""

    threshold: float
    accepted: int
    right: int
    false_triggers: int
    """The accepted photos that show none of the classes."""


@dataclass(frozen=True)
class Evaluation:
    """Each array has an entry for every photo that could be read."""

    classes: tuple[str, ...]
    labels: np.ndarray
    """The true class, or `len(classes)` for a photo from `_other`."""
    predicted: np.ndarray
    confidence: np.ndarray
    known: np.ndarray | None
    skipped: list[Skipped]
    warning: str | None = None
    """Says so if the model is damaged, and the last good one was scored instead."""

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts, with a row for each true class and a column for each predicted one."""
        counts = np.zeros((len(self.classes) + 1, len(self.classes)), np.int64)
        np.add.at(counts, (self.labels, self.predicted), 1)
        return counts[:-1]

    @property
    def images(self) -> int:
        """The number of photos that show one of the classes, which are what accuracy counts."""
        return int(self.confusion.sum())

    @property
    def other_images(self) -> int:
        return int(self._foreign.sum())

    @property
    def accuracy(self) -> float:
        return int(self.confusion.trace()) / self.images

    @property
    def per_class(self) -> dict[str, tuple[float, int]]:
        """The accuracy and the number of photos, for each class that has any."""
        return {
            name: (float(row[index] / row.sum()), int(row.sum()))
            for index, (name, row) in enumerate(zip(self.classes, self.confusion, strict=True))
            if row.any()
        }

    @property
    def mean_recall(self) -> float:
        """Accuracy with each class that has photos counted equally, however rare it is."""
        return float(np.mean([recall for recall, _ in self.per_class.values()]))

    @property
    def auroc_known(self) -> float | None:
        return None if self.known is None else self._auroc(self.known)

    @property
    def auroc_confidence(self) -> float | None:
        return self._auroc(self.confidence)

    def at_threshold(self, threshold: float) -> AtThreshold:
        accepted = self.confidence >= threshold
        right = accepted & (self.predicted == self.labels)
        false_triggers = accepted & self._foreign
        return AtThreshold(
            threshold, int(accepted.sum()), int(right.sum()), int(false_triggers.sum())
        )

    @property
    def _foreign(self) -> np.ndarray:
        return self.labels == len(self.classes)

    def _auroc(self, scores: np.ndarray) -> float | None:
        """The chance that a photo of a class outscores one from `_other`. A tie counts half."""
        ours, foreign = scores[~self._foreign], np.sort(scores[self._foreign])
        if not foreign.size:
            return None
        beaten = foreign.searchsorted(ours, "left") + foreign.searchsorted(ours, "right")
        return float(beaten.mean() / 2 / foreign.size)


def labelled_photos(
    folder: StrPath, classes: tuple[str, ...], *, other: bool = False, every: float = DEFAULT_EVERY
) -> dict[Path | Still, int]:
    """Each photo's label. With `other`, those from `_other` come too, as `len(classes)`."""
    by_label = find_by_label(folder, classes, other=other, clips=True)
    return {
        photo: label for label, paths in by_label.items() for photo in expand_files(paths, every)
    }


def evaluate(
    images: StrPath,
    model: StrPath = "adapted",
    on_progress: OnProgress | None = None,
    *,
    threads: int | None = None,
    every: float = DEFAULT_EVERY,
) -> Evaluation:
    """`images` holds one folder per class, matched by name, and perhaps `_other` for the rest."""
    classifier = Classifier(model, threads, many=True)
    photos = labelled_photos(images, classifier.classes, other=True, every=every)
    rows, skipped = [], []
    results = tracked(classifier.predict_many(photos), len(photos), "Predicting", on_progress)
    for result, label in zip(results, photos.values(), strict=True):
        if isinstance(result, Skipped):
            skipped.append(result)
        else:
            _, guess = result
            rows.append((label, guess.probabilities.argmax(), guess.confidence, guess.known))
    if all(row[0] == len(classifier.classes) for row in rows):
        first = skipped[0]
        raise InputError(
            f"No photo of a class in {images} can be read. {first.path}: {first.reason}."
        )
    labels, predicted, confidence, known = map(np.array, zip(*rows, strict=True))
    scores = None if known[0] is None else known
    return Evaluation(
        classifier.classes, labels, predicted, confidence, scores, skipped, classifier.warning
    )
