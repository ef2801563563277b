"""Score a model on labelled photos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gap_edge.errors import InputError
from gap_edge.photos import find_by_label
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import OnProgress, tracked
from gap_edge.runtime.inference.classifier import Classifier
from gap_edge.storage import StrPath


@dataclass(frozen=True)
class Evaluation:
    classes: tuple[str, ...]
    confusion: np.ndarray
    """Counts, with a row for each true class and a column for each predicted one."""
    skipped: list[Skipped]

    @property
    def images(self) -> int:
        return int(self.confusion.sum())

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


def labelled_photos(folder: StrPath, classes: tuple[str, ...]) -> dict[Path, int]:
    by_label = find_by_label(folder, classes)
    return {path: label for label, paths in by_label.items() for path in paths}


def evaluate(
    images: StrPath, model: StrPath = "adapted", on_progress: OnProgress | None = None
) -> Evaluation:
    """`images` holds one folder per class, matched to the model's classes by name."""
    classifier = Classifier(model)
    labels = labelled_photos(images, classifier.classes)
    confusion = np.zeros((len(classifier.classes),) * 2, np.int64)
    skipped = []
    results = tracked(classifier.predict_many(labels), len(labels), "Predicting", on_progress)
    for result, label in zip(results, labels.values(), strict=True):
        if isinstance(result, Skipped):
            skipped.append(result)
        else:
            confusion[label, result[1].probabilities.argmax()] += 1
    if not confusion.any():
        first = skipped[0]
        raise InputError(f"No photo in {images} can be read. {first.path}: {first.reason}.")
    return Evaluation(classifier.classes, confusion, skipped)
