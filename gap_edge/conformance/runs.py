"""The kit's runs: settings, and the state that they lead to after each visit."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from gap_edge.bundle.program import Verdict
from gap_edge.bundle.reader import Bundle
from gap_edge.conformance.expected import Expected, Sample
from gap_edge.interpreter.engines.base import Engine
from gap_edge.interpreter.loop import Loop, Tensors, initial_state
from gap_edge.userfiles.labels import NO_LABEL

# It divides no step and no roll, so every loop ends on a short batch.
BATCH_SIZE = 6
# Past 2**31, where a signed integer would go wrong.
SEED = 4_000_000_007
# Both ways, so that one of the two breaks any near tie the other way.
JITTERS = (1e-5, -1e-5)


class KitRun(msgspec.Struct, frozen=True):
    method: str
    seed: int = SEED
    batch_size: int = BATCH_SIZE
    prior: list[float] | None = None
    check_labels: list[int] | None = None
    in_use: str | None = None
    labels: list[int] | None = None
    """One for each photo of the roll, as in `given_labels`."""
    visits: list[dict[str, Expected]] = []
    """For each visit, the tensors that it changed."""
    verdict: Verdict | None = None
    """None if rounding could change it."""


def planned_runs(bundle: Bundle, check_count: int, in_use: str) -> Iterator[KitRun]:
    """Each method told nothing, and then told all that it can use."""
    classes = len(bundle.manifest.classes)
    for name, method in bundle.manifest.methods.items():
        yield KitRun(name)
        if method.options:
            prior = [float((index + 1) % 4) for index in range(classes)]
            labels = [index % classes for index in range(check_count)]
            yield KitRun(
                name,
                prior=prior if "prior" in method.options else None,
                check_labels=labels if "check" in method.options else None,
                in_use=in_use,
            )


def labelled_run(bundle: Bundle, count: int, in_use: str) -> KitRun:
    """Every third photo has a label, and the first shows no class."""
    classes = len(bundle.manifest.classes)
    labels = [NO_LABEL if row % 3 else row // 3 % classes for row in range(count)]
    return KitRun("auto", in_use=in_use, labels=[classes, *labels[1:]])


def jittered(tensors: Mapping[str, np.ndarray], amount: float) -> Tensors:
    """The weight matrices among the tensors, each value off by about this share."""
    random = np.random.default_rng(0)
    return {
        name: values * (1 + amount * random.standard_normal(values.shape, np.float32))
        for name, values in tensors.items()
        if values.dtype == np.float32 and values.ndim > 1
    }


@dataclass(frozen=True)
class Recorder:
    bundle: Bundle
    engine: Engine
    roll: np.ndarray
    check: np.ndarray
    previous: Tensors

    def record(self, run: KitRun) -> KitRun:
        """Rival runs from jittered weights measure how far rounding alone moves each tensor."""
        states, verdict = self._follow(run, {})
        rivals = [self._follow(run, jittered(self.bundle, amount)) for amount in JITTERS]
        shipped = {name: Sample.of(self.bundle[name]) for name in states[-1] if name in self.bundle}
        visits = [
            {
                name: Expected.of(
                    sample,
                    shipped.get(name),
                    (rival[visit].get(name) for rival, _ in rivals if visit < len(rival)),
                )
                for name, sample in state.items()
                if visit == 0 or not sample.equals(states[visit - 1].get(name))
            }
            for visit, state in enumerate(states)
        ]
        agreed = all(theirs == verdict for _, theirs in rivals)
        return msgspec.structs.replace(run, visits=visits, verdict=verdict if agreed else None)

    def _follow(
        self, run: KitRun, changed: Tensors
    ) -> tuple[list[dict[str, Sample]], Verdict | None]:
        manifest = self.bundle.manifest
        loop = Loop(
            manifest.methods[run.method],
            manifest.draws,
            ChainMap(changed, self.bundle),  # type: ignore[arg-type]
            self.engine,
            self.roll,
            run.batch_size,
            check=self.check[: len(run.check_labels or ())],
            read_previous=lambda: dict(self.previous) if run.in_use else {},
        )
        state = initial_state(
            run.seed,
            None if run.prior is None else np.array(run.prior),
            None if run.check_labels is None else np.array(run.check_labels),
            run.in_use is not None,
            None if run.labels is None else np.array(run.labels),
        )
        states: list[dict[str, Sample]] = []
        while not loop.finished(state):
            loop.advance(state)
            if state.visit > len(states) or state.diverged:
                states.append({name: Sample.of(values) for name, values in state.tensors.items()})
        return states, None if state.diverged else loop.verdict(state)
