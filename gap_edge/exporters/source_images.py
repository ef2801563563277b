"""Run the network that a device will get on its source images, and quantise it by them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gap_edge.errors import ExportError, InputError, PhotoError
from gap_edge.exporters.evidence import Scores
from gap_edge.exporters.frozen import int8
from gap_edge.exporters.frozen.network import Network
from gap_edge.photos import Preprocessing, load_many
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import OnProgress
from gap_edge.training.labelled import encode

Images = Mapping[int, Sequence[Path]]
MOST_POINTS_LOST = 1.0
LEAST_FOR_INT8 = 20


@dataclass(frozen=True)
class Seen:
    """What a network made of the images."""

    network: Network
    features: Tensor
    scores: Scores
    skipped: list[Skipped]


@dataclass(frozen=True)
class Quantised:
    layers: int
    float_layers: int
    """Those that still compute in floats."""
    points_lost: float
    """Of accuracy on the source images."""


def see(network: Network, images: Images, on_progress: OnProgress | None) -> Seen:
    real = encode(images, network.preprocessing, network.features, on_progress)
    features = real.values.float()
    scores = Scores(network.classify(features).detach(), real.labels)
    return Seen(network, features, scores, real.skipped)


def quantise(exact: Seen, images: Images, on_progress: OnProgress | None) -> tuple[Seen, Quantised]:
    count = len(exact.features)
    if count < LEAST_FOR_INT8:
        raise InputError(
            f"--int8 needs at least {LEAST_FOR_INT8} source images, and {count} can be read. "
            "A few hundred work best."
        )
    sample = _sample(images, exact.network.preprocessing)
    for attempt in int8.attempts(exact.network, sample, on_progress):
        seen = see(attempt.network, images, on_progress)
        lost = 100 * int(exact.scores.right.sum() - seen.scores.right.sum()) / count
        if lost <= MOST_POINTS_LOST:
            return seen, Quantised(attempt.layers, attempt.float_layers, lost)
    raise ExportError(
        f"In int8 the model loses {lost:.1f} points on the {count:,} source images, even with "
        f"{attempt.float_layers} of its {attempt.layers} frozen layers in floats, so no bundle was "
        "written. Leave out --int8, or give more source images."
    )


def _sample(images: Images, preprocessing: Preprocessing) -> Tensor:
    """From each class in turn. They are shuffled, as neighbouring files often show one scene."""
    shuffled = np.random.default_rng(0).permutation
    groups = [[paths[at] for at in shuffled(len(paths))] for paths in images.values()]
    turns = zip_longest(*(groups[at] for at in shuffled(len(groups))))
    loaded = load_many((path for turn in turns for path in turn if path), preprocessing)
    readable = (image for image in loaded if not isinstance(image, PhotoError))
    return torch.from_numpy(np.stack(list(islice(readable, int8.PHOTOS))))
