"""Give the witness a head, and find out on the source images whether it is worth shipping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gap_edge.method.probes import PROBES, probe_images
from gap_edge.method.source import Witness, class_centroids
from gap_edge.models.witness import DEFAULT_WITNESS, WitnessEncoder
from gap_edge.photos import Preprocessing
from gap_edge.progress import OnProgress
from gap_edge.storage import StrPath
from gap_edge.training.labelled import encode

NONE = "none"
FOLDS = 3
MOST_IMAGES = 1500
LEAST_SKILL = 0.3
LEAST_SIDE = 48
"""The witness sees only what the model sees, and makes little of a smaller picture."""


@dataclass(frozen=True)
class Hearing:
    witness: Witness | None
    account: str
    """What was done about a witness, and why, for the user."""

    @classmethod
    def of(cls, witness: Witness) -> "Hearing":
        right = f"{witness.accuracy:.1%} right on source images that it had not seen"
        return cls(witness, f"Witness: {witness.name}, {right}.")

    @classmethod
    def without(cls, reason: str) -> "Hearing":
        return cls(None, f"No witness: {reason}")


def declines(choice: StrPath | None) -> bool:
    return str(choice).strip().lower() == NONE and choice is not None


def hear(
    choice: StrPath | None,
    images: Mapping[int, Sequence[Path]],
    classes: int,
    preprocessing: Preprocessing,
    on_progress: OnProgress | None = None,
) -> Hearing:
    """`choice` is a timm name, a folder or "none". None is the default, where that can help."""
    if declines(choice):
        return Hearing.without("--witness none was given.")
    if choice is None and min(preprocessing.size) < LEAST_SIDE:
        return Hearing.without(f"the model's images are under {LEAST_SIDE} pixels wide or high.")
    if not images:
        return Hearing.without(
            "it learns the classes from --source-images. With those, adapting gains several times "
            "as much."
        )
    scarce = Hearing.without(f"it needs at least {FOLDS} readable source images of every class.")
    if len(images) < classes or min(map(len, images.values())) < FOLDS:
        return scarce
    encoder = WitnessEncoder(_named(choice), preprocessing)
    each = max(MOST_IMAGES // classes, FOLDS)
    shuffled = np.random.default_rng(0).permutation
    sample = {k: [paths[at] for at in shuffled(len(paths))[:each]] for k, paths in images.items()}
    seen = encode(sample, preprocessing, encoder, on_progress, "Showing the witness images")
    if seen.labels.bincount().min() < FOLDS:
        return scarce
    probes = encoder(probe_images(PROBES, preprocessing.shape))
    witness = fit_witness(
        encoder.name, encoder.fingerprint(), seen.values.float(), seen.labels, probes
    )
    if witness.skill < LEAST_SKILL:
        right = f"{witness.accuracy:.1%} of the source images right"
        return Hearing.without(f"{witness.name} gets only {right}.")
    return Hearing.of(witness)


def fit_witness(
    name: str, fingerprint: float, features: Tensor, labels: Tensor, probes: Tensor
) -> Witness:
    """Classes weigh alike, so that its logits say nothing of the source's class mix."""
    # Imported here, since an export that fits no head would wait a second for them.
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import balanced_accuracy_score
    from sklearn.model_selection import cross_val_predict

    head = LogisticRegression(C=30, class_weight="balanced", max_iter=300)
    guesses = cross_val_predict(head, features, labels, cv=FOLDS)
    head.fit(features, labels)
    weight, bias = torch.tensor(head.coef_).float(), torch.tensor(head.intercept_).float()
    if len(bias) == 1:  # Two classes get one row.
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    accuracy = float(balanced_accuracy_score(labels, guesses))
    return Witness(
        name, fingerprint, weight, bias, class_centroids(features, labels), probes, accuracy
    )


def _named(choice: StrPath | None) -> str:
    """A folder gets its whole path, so that export finds it from anywhere."""
    path = Path(choice or DEFAULT_WITNESS)
    return str(path.resolve() if path.is_dir() else choice or DEFAULT_WITNESS)
