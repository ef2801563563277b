"""The adaptation loop. It follows a bundle's program and holds none of the method's arithmetic."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Protocol

import numpy as np

from gap_edge.bundle.manifest import Draw
from gap_edge.bundle.program import Epoch, Method, Sweep, Verdict
from gap_edge.interpreter import draws
from gap_edge.interpreter.engines.base import Engine
from gap_edge.interpreter.feeds import Feeds
from gap_edge.interpreter.schedule import Visit, unroll
from gap_edge.interpreter.state import State

Tensors = dict[str, np.ndarray]


class Activations(Protocol):
    """What the prefix made of a set of photos: an array, or rows of the cache."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


def initial_state(
    seed: int,
    prior: np.ndarray | None = None,
    check_labels: np.ndarray | None = None,
    has_previous: bool = False,
    labels: np.ndarray | None = None,
) -> State:
    """`labels` has one for each photo of the roll, and -1 where the user gave none."""
    if labels is not None and (labels < 0).all():
        labels = None
    told = {"prior": prior, "check": check_labels, "labels": labels}
    tensors = {f"has_{name}": np.array(value is not None) for name, value in told.items()}
    tensors["has_previous"] = np.array(has_previous)
    if prior is not None:
        tensors["given_prior"] = (prior / prior.sum()).astype(np.float32)
    if check_labels is not None:
        tensors["check_labels"] = check_labels.astype(np.int64)
    if labels is not None:
        tensors["given_labels"] = labels.astype(np.int64)
    return State(seed, tensors)


@dataclass
class Loop:
    """One method on one roll. `advance` it from `initial_state`, or `finish` it."""

    method: Method
    draws: Mapping[str, Draw]
    shipped: Mapping[str, np.ndarray]
    engine: Engine
    roll: Activations
    batch_size: int
    _: KW_ONLY
    check: Activations = field(default_factory=lambda: np.empty(0))
    epochs: int | None = None
    read_previous: Callable[[], Tensors] = dict
    """Gives the tensors of the adapted model in use."""

    def __post_init__(self) -> None:
        self.photos = {"roll": self.roll, "check": self.check}
        counts = {name: len(photos) for name, photos in self.photos.items()}
        epochs = self.epochs or self.method.epochs
        self.visits = unroll(self.method, counts, self.batch_size, epochs)
        self._previous: Tensors = {}
        self._loaded: Tensors = {}

    def finish(self, state: State) -> State:
        while not self.finished(state):
            self.advance(state)
        return state

    def verdict(self, state: State) -> Verdict:
        """Of a run that has finished and not diverged."""
        return self.method.verdicts[int(self.read(state, "verdict"))]

    def finished(self, state: State) -> bool:
        return state.diverged or state.visit >= len(self.visits)

    def advance(self, state: State) -> bool:
        """Do one call, one batch of a sweep or one step. False if a stage was skipped instead."""
        visit = self.visits[state.visit]
        stage = visit.stage
        if not visit.steps or (state.step == 0 and stage.when and not self.read(state, stage.when)):
            state.visit += 1
            return False
        if isinstance(stage, Epoch):
            self._learn(state, visit, stage)
        elif isinstance(stage, Sweep):
            self._sweep(state, stage)
        else:
            state.tensors |= self.engine.run(stage.graph, self._feeds(state))
        state.step += 1
        if state.step == 1:
            self._loaded = {k: v for k, v in self._loaded.items() if k not in state.tensors}
        if state.step == visit.steps:
            state.visit, state.step = state.visit + 1, 0
            self._previous = {}
        return True

    def read(self, state: State, name: str) -> np.ndarray:
        if name in state.tensors:
            return state.tensors[name]
        if name not in self._loaded:
            self._loaded[name] = self.shipped[name]
        return self._loaded[name]

    def _learn(self, state: State, visit: Visit, stage: Epoch) -> None:
        size, count = visit.step_size, len(self.roll)
        lap, place = divmod(state.step, count // size)
        order = draws.shuffle(draws.key("order", state.seed, state.visit, lap), count)
        rows = order[place * size : (place + 1) * size]
        gathered: Tensors = {}
        for start in range(0, size, self.batch_size):
            feeds = self._feeds(state, rows=rows[start : start + self.batch_size], start=start)
            self._gather(state, stage.graph, feeds, gathered, "", start, size)
        state.tensors |= gathered
        for call, update in enumerate(stage.updates, 1):
            state.tensors |= self.engine.run(update, self._feeds(state, call, rows))
        for name in stage.curves:
            value = float(self.read(state, name))
            state.diverged |= not math.isfinite(value)
            curve = state.curves.setdefault(name, [])
            if state.step == 0:
                curve.append(0.0)
            if not state.diverged:
                curve[-1] += (value - curve[-1]) / (state.step + 1)

    def _sweep(self, state: State, stage: Sweep) -> None:
        start, count = state.step * self.batch_size, len(self.photos[stage.over])
        rows = np.arange(start, min(start + self.batch_size, count), dtype=np.int64)
        feeds = self._feeds(state, rows=rows, start=start)
        self._gather(state, stage.graph, feeds, state.tensors, stage.into, start, count)

    def _gather(
        self,
        state: State,
        graph: str,
        feeds: Feeds[np.ndarray],
        tables: Tensors,
        into: str,
        start: int,
        n: int,
    ) -> None:
        """Run one batch. An output replaces its own input, adds to a scalar, or fills rows."""
        for name, values in self.engine.run(graph, feeds).items():
            if name in feeds.read:
                state.tensors[name] = values
                continue
            if start == 0:
                shape = (n, *values.shape[1:]) if values.ndim else ()
                tables[into + name] = np.zeros(shape, values.dtype)
            if values.ndim:
                tables[into + name][start : start + len(values)] = values
            else:
                tables[into + name] += values

    def _feeds(
        self, state: State, call: int = 0, rows: np.ndarray | None = None, start: int = 0
    ) -> Feeds[np.ndarray]:
        visit = self.visits[state.visit]
        sweep = visit.stage if isinstance(visit.stage, Sweep) else Sweep(graph="")

        def fetch(name: str) -> np.ndarray:
            if name == "progress":
                return np.array(visit.progress(state.step), np.float32)
            if name == "step_size":
                return np.array(visit.step_size, np.float32)
            if name == "rows" and rows is not None:
                return rows
            if name == "activations" and rows is not None:
                return self.photos[sweep.over][rows]
            if draw := self.draws.get(name):
                # A sweep's draws must not depend on how it is cut into batches.
                step = state.step if isinstance(visit.stage, Epoch) else 0
                key = draws.key(name, state.seed, state.visit, step, call)
                if draw.per_photo and rows is not None:
                    skipped = start * math.prod(draw.shape)
                    return draws.uniform(key, (len(rows), *draw.shape), skipped)
                return draws.uniform(key, draw.shape)
            if sweep.weights == "previous":
                self._previous = self._previous or self.read_previous()
                if name in self._previous:
                    return self._previous[name]
            return self.read(state, name)

        return Feeds(fetch)
