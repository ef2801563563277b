"""The kinds of roll. Each takes photos from early in a camera's life, and keeps later ones back."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from benchmarks.rolls.pictures import pictures
from benchmarks.rolls.sources import Packaged
from benchmarks.rolls.tasks import Task

SKEWS = ("90/10", "99/1", "one")
KINDS = ("full", "large", "few", "bursts", "long-tail", "ten", "three", "dominant", *SKEWS)
EARLY_SHARES = (0.5, 0.65)
"""Of a camera's photos, in each draw. Only kinds with a chosen class mix have a second."""
LARGE_SHARE, LARGE = 0.7, 1000
FEWEST_PHOTOS, FEWEST_LATER = 16, 30
BURSTS, BURST_LENGTH, BURST_NOISE = 10, 30, 0.15


@dataclass(frozen=True)
class Roll:
    task: Task
    kind: str
    draw: int
    rows: np.ndarray
    """Of the task's camera. One that comes more than once stands for the shots of a burst."""
    later: np.ndarray

    def __str__(self) -> str:
        return f"{self.task}, {self.kind} {self.draw}"

    @property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.task.labels[self.rows])

    @property
    def later_labels(self) -> Tensor:
        return torch.from_numpy(self.task.labels[self.later])

    @property
    def later_weights(self) -> Tensor:
        """A roll that was drawn with a class mix is scored at that mix. Others, as photos come."""
        classes = len(self.task.model.classes)
        weights = torch.ones(len(self.later))
        if self.kind not in ("full", "large", "few", "bursts"):
            mix = self.labels.bincount(minlength=classes)
            weights = (mix / self.later_labels.bincount(minlength=classes))[self.later_labels]
        return weights / weights.sum()

    def thinned(self, most: int = 400) -> "Roll":
        """With at most this many later photos, for what is slow to score."""
        return replace(self, later=self.later[:: -(-len(self.later) // most)])

    def activations(self, package: Packaged) -> Tensor:
        rows = package.rows(self.task.camera, self.rows)
        if self.kind == "bursts":
            shots = rows[-BURSTS * BURST_LENGTH :]
            noise = generator(str(self)).standard_normal(shots.shape, np.float32)
            shots += BURST_NOISE * rows.std(0) * torch.from_numpy(noise)
        return rows

    def later_activations(self, package: Packaged) -> Tensor:
        return package.rows(self.task.camera, self.later)


def generator(*names: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def rolls_of(task: Task) -> Iterator[Roll]:
    """Those for which the camera has enough photos."""
    fewer_kinds = "+" in task.camera or task.camera == task.model.origin
    kinds = ("full", "three", "90/10") if fewer_kinds else KINDS
    for kind, draw in product(kinds, range(len(EARLY_SHARES))):
        roll = draw_roll(task, kind, draw) if not draw or kind in (*SKEWS, "ten") else None
        if (
            roll
            and len(roll.rows) >= FEWEST_PHOTOS
            and 1 / roll.later_weights.square().sum() >= FEWEST_LATER
        ):
            yield roll


def draw_roll(task: Task, kind: str, draw: int) -> Roll | None:
    random = generator(task.model.origin, task.camera, kind, draw)
    usable = task.model.unseen_rows(task.camera)
    usable = usable[task.labels[usable] >= 0]
    timed = pictures(task.camera).in_time_order
    usable = usable if timed else random.permutation(usable)
    share = LARGE_SHARE if kind == "large" else EARLY_SHARES[draw]
    early, late = np.split(usable, [int(share * len(usable))])
    rows = _choose(kind, draw, random.permutation(early), task.labels, random)
    if rows is None:
        return None
    return Roll(task, kind, draw, rows, late if timed else np.setdiff1d(usable, rows))


def _choose(
    kind: str, draw: int, shuffled: np.ndarray, labels: np.ndarray, random: np.random.Generator
) -> np.ndarray | None:
    count = labels.max() + 1
    order = np.roll([0, 1], draw) if count == 2 else random.permutation(count)
    classes = [shuffled[labels[shuffled] == k] for k in order]
    match kind:
        case "full":
            return shuffled[:800]
        case "large" if len(shuffled) >= LARGE:
            return shuffled
        case "few" if len(shuffled) > 150:
            return shuffled[:100]
        case "bursts" if len(shuffled) > 150 and draw == 0:
            return np.concatenate([shuffled[:300], shuffled[:BURSTS].repeat(BURST_LENGTH)])
        case "long-tail" if count >= 5:
            sizes = np.geomspace(40, 2, count)
        case "ten" if count >= 10:
            sizes = np.full(min(10, count // 2), 50)
        case "three" if count >= 5:
            sizes = np.full(3, 50)
        case "dominant" if count >= 6:
            sizes = _shares([0.8, 0.01, *[0.19 / 4] * 4], len(classes[0]))
        case "90/10" | "99/1" | "one":
            rare = {"90/10": 0.1, "99/1": 0.01, "one": 0}[kind]
            sizes = _shares([1 - rare, rare], len(classes[0]))
        case _:
            return None
    return np.concatenate(
        [rows[: int(np.ceil(n))] for rows, n in zip(classes, sizes, strict=False)]
    )


def _shares(shares: list[float], commonest: int) -> np.ndarray:
    return np.array(shares) * min(commonest / shares[0], 300) - 1e-6
