"""The ten kinds of roll, as rows of a labelled set."""

import zlib

import numpy as np

CLASS_MIXES = ("full", "few", "long-tail", "ten", "three", "no-shift")
KINDS = (*CLASS_MIXES, "foreign", "bursts", "dominant", "dim")
BURSTS, BURST_LENGTH = 10, 30
FOREIGN_SHARE = 0.3


def generator(*names: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def draw_rows(kind: str, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A row that comes more than once stands for the shots of a burst."""
    shuffled = random.permutation(len(labels))
    classes = [shuffled[labels[shuffled] == k] for k in random.permutation(labels.max() + 1)]
    match kind:
        case "full":
            return shuffled[:800]
        case "few":
            return shuffled[:100]
        case "foreign":
            return shuffled[:490]
        case "no-shift" | "dim":
            return shuffled[: min(800, len(labels) * 3 // 4)]
        case "bursts":
            return np.concatenate([shuffled[:300], shuffled[:BURSTS].repeat(BURST_LENGTH)])
        case "long-tail":
            sizes = np.geomspace(40, 2, len(classes)).round().astype(int)
        case "ten":
            sizes = np.full(min(10, len(classes) // 2), 50)
        case "three":
            sizes = np.full(3, 50)
        case "dominant":
            largest = max(map(len, classes))
            classes.sort(key=lambda rows: len(rows) < 0.6 * largest)
            total = min(len(classes[0]), 160) / 0.8
            sizes = (total * np.array([0.8, 0.01, *[0.19 / 4] * 4])).round().astype(int).clip(min=1)
        case _:
            raise ValueError(f"No such kind of roll: {kind}")
    return np.concatenate([rows[:size] for rows, size in zip(classes, sizes, strict=False)])


def foreign_count(photos: int) -> int:
    return round(photos * FOREIGN_SHARE / (1 - FOREIGN_SHARE))
