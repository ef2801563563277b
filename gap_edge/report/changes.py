"""How the labels moved: by class, between pairs of classes, and photo by photo."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from gap_edge.runtime.folder.predictions import Predictions
from gap_edge.runtime.folder.record import Record

MOST_CLASSES = 100
MOST_MOVES = 10
MOST_PHOTOS = 240


@dataclass(frozen=True)
class ClassShare:
    name: str
    estimated: float
    before: float | None
    after: float | None


@dataclass(frozen=True)
class Change:
    photo: str
    before: str
    before_confidence: float
    after: str
    after_confidence: float


def class_shares(record: Record, predictions: Predictions | None) -> list[ClassShare]:
    """The largest first."""
    before, after = {}, {}
    if predictions:
        before, after = (
            {predictions.classes[label]: n / len(labels) for label, n in Counter(labels).items()}
            for labels in (predictions.before.labels, predictions.after.labels)
        )
    absent = 0.0 if predictions else None
    shares = [
        ClassShare(name, share, before.get(name, absent), after.get(name, absent))
        for name, share in record.class_mix.items()
    ]
    return sorted(shares, key=lambda share: -share.estimated)[:MOST_CLASSES]


def changes(predictions: Predictions) -> list[Change]:
    """Photos that got the same new label stand together, where a wrong one is easy to spot."""
    names, before, after = predictions.classes, predictions.before, predictions.after
    rows = zip(
        predictions.photos, before.labels, before.confidence, after.labels, after.confidence,
        strict=True,
    )  # fmt: skip
    changed = [
        Change(photo, names[old], was, names[new], now)
        for photo, old, was, new, now in rows
        if old != new
    ]
    return sorted(changed, key=lambda change: (change.after, change.before))


def commonest_moves(changed: list[Change]) -> list[tuple[tuple[str, str], int]]:
    return Counter((change.before, change.after) for change in changed).most_common(MOST_MOVES)


def shown(changed: list[Change]) -> list[Change]:
    """Evenly spaced, so that they are a fair sample."""
    places = np.linspace(0, len(changed) - 1, min(len(changed), MOST_PHOTOS), dtype=int)
    return [changed[place] for place in places]
