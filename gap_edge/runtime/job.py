"""One adaptation, from a list of photos to a changed folder, as work that can stop anywhere."""

import time
from collections.abc import Generator, Sequence
from functools import partial
from itertools import accumulate

import msgspec
import numpy as np

from gap_edge.bundle.manifest import GRADIENT, MODEL_GRAPH
from gap_edge.bundle.program import Verdict
from gap_edge.errors import InputError
from gap_edge.interpreter.engines import open_engine
from gap_edge.interpreter.feeds import Feeds
from gap_edge.interpreter.loop import Loop, initial_state
from gap_edge.interpreter.sessions import running
from gap_edge.interpreter.state import State
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import Pace, Progress
from gap_edge.runtime import memory
from gap_edge.runtime.folder.model_file import read_weights
from gap_edge.runtime.folder.predictions import predictions_from
from gap_edge.runtime.folder.record import Outcome, Record
from gap_edge.runtime.plan import Plan
from gap_edge.runtime.roll.cache import CachedPhotos
from gap_edge.runtime.roll.items import Photos, digest, identify, sample_items
from gap_edge.runtime.saved_run import Header
from gap_edge.runtime.workspace import Workspace

DIVERGED = Verdict("in-use", "diverged", "Training diverged, so the model in use stays.")


class Job:
    """One run. Drive `work` while holding the output folder."""

    def __init__(self, space: Workspace, images: Photos) -> None:
        self._bundle, self._settings, self._plan = space.bundle, space.settings, space.plan
        self._encoder, self._output, self._saved = space.encoder, space.output, space.saved
        self._stream, plan = space.stream, space.plan
        self._offered = offered = identify(images, space.stream) + space.frames.pin()
        require_enough(len(offered), plan)
        self._engine = open_engine(space.bundle, plan.threads)
        self.photos = sample_items(offered, plan.max_images)
        self._check = identify(plan.check, space.stream)
        self._fit = memory.fit(space.bundle.manifest, plan.method, space.settings, len(self.photos))
        self._skipped: dict[str, Skipped] = {}
        self._notes: list[str] = []
        self._state: State | None = None
        self.seconds = 0.0
        if len(self.photos) < len(offered):
            self._notes.append(
                f"{len(self.photos):,} of the {len(offered):,} photos were sampled, favouring "
                "recent ones. --max-images and --cache-limit set how many."
            )

    def work(self) -> Generator[Progress, None, Record]:
        """Yields after each small piece of work, and returns the run's record."""
        self._saved.delete_partial_saves()
        self._identity = self._identify()
        header = self._header_to_resume()
        yield from self._fill_cache(header)
        loop, state = self._start(header)
        pace, costs = Pace("Adapting"), [visit.steps * visit.step_cost for visit in loop.visits]
        left_after = [sum(costs) - spent for spent in accumulate(costs)]
        while not loop.finished(state):
            started, at, step = time.monotonic(), state.visit, state.step
            self._state = None  # An interrupted step leaves a state that must not be saved.
            with running(f"the program of {self._bundle.path}"):
                worked = loop.advance(state)
            if state.visit != at:
                self._drop_spent_gradients(loop, state)
            self._state = state
            visit = loop.visits[at]
            left = left_after[at] + (visit.steps - step - 1) * visit.step_cost * worked
            yield pace.after(visit.step_cost * worked, time.monotonic() - started, left, sum(costs))
        self._state = None
        record = self._conclude(loop, state)
        tables = state.tensors if record.class_mix else {}
        predictions = predictions_from(tables, self.photos, self._bundle.manifest.classes)
        self._output.write_record(record, predictions)
        self._saved.delete()
        return record

    def save(self) -> None:
        state = self._state
        if state is not None and not state.diverged:
            keys = [item.key for item in self.photos]
            header = Header(
                self._identity, keys, state.visit, state.step, state.curves, self.seconds
            )
            self._saved.save(header, state, self._engine.save())

    def paused(self, reason_code: str, reason: str) -> Record:
        return self._record(
            "paused", reason_code, reason, self._output.start_from(self._bundle).sha256
        )

    def _identify(self) -> str:
        plan, settings, in_use = self._plan, self._settings, self._output.in_use()
        ours = in_use and in_use.adapted and in_use.bundle_sha256 == self._bundle.sha256
        parts = [
            *(self._bundle.sha256, in_use.sha256 if in_use and ours else None),
            *(settings.method, settings.seed, plan.epochs, self._fit.batch_size, plan.max_images),
            None if plan.prior is None else plan.prior.tolist(),
            [item.key for item in self._check],
        ]
        return digest(msgspec.json.encode(parts))

    def _header_to_resume(self) -> Header | None:
        """A saved run goes on with its own photos, unless one is gone or most are new."""
        header, offered = self._saved.header(), {item.key: item for item in self._offered}
        if header is None:
            return None
        new = {item.key for item in self.photos}.difference(header.photos)
        if (
            header.identity != self._identity
            or not offered.keys() >= set(header.photos)
            or len(new) > len(header.photos)
        ):
            self._saved.delete()
            return None
        return header

    def _fill_cache(self, header: Header | None) -> Generator[Progress, None, None]:
        pinned = set(header.photos if header else ())
        wanted = {item.key: item for item in (*self.photos, *self._check)}
        wanted |= {item.key: item for item in self._offered if item.key in pinned}
        at_hand = self._encoder.make_room(wanted, self._stream, self._settings.cache_limit)
        missing = [item for key, item in wanted.items() if key not in at_hand]
        yield from self._encoder.encode(missing, self._skipped, self._fit.decode_budget)
        self._encoder.release()
        self.photos = [item for item in self.photos if item.key not in self._skipped]
        require_enough(len(self.photos), self._plan, list(self._skipped.values()))

    def _start(self, header: Header | None) -> tuple[Loop, State]:
        plan, manifest, cache = self._plan, self._bundle.manifest, self._encoder.cache
        in_use = self._output.start_from(self._bundle)
        check = {
            item.key: label
            for item, label in zip(self._check, plan.check.values(), strict=True)
            if item.key not in self._skipped
        }
        if header and (resumed := self._saved.load(header, self._settings.seed)):
            state, private = resumed
            self._engine.restore(private)
            self._pin(header)
        else:
            labels = np.array(list(check.values())) if check else None
            state = initial_state(self._settings.seed, plan.prior, labels, in_use.adapted)
        loop = Loop(
            plan.method,
            manifest.draws,
            self._bundle,
            self._engine,
            CachedPhotos(cache, [item.key for item in self.photos]),
            self._fit.batch_size,
            check=CachedPhotos(cache, list(check)),
            epochs=plan.epochs,
            read_previous=partial(read_weights, in_use, self._bundle),
        )
        return loop, state

    def _pin(self, header: Header) -> None:
        waiting = len({item.key for item in self.photos}.difference(header.photos))
        offered = {item.key: item for item in self._offered}
        self.photos = [offered[key] for key in header.photos]
        self.seconds += header.seconds
        self._notes.append("The run went on from where it had stopped.")
        if waiting:
            self._notes.append(f"{waiting:,} newer photos wait for the next run.")

    def _drop_spent_gradients(self, loop: Loop, state: State) -> None:
        """They are as large as the weights, and the guard needs that room for the model in use."""
        graphs = self._bundle.manifest.graphs
        ahead = {name for visit in loop.visits[state.visit :] for name in visit.stage.graphs()}
        read = {name for graph in ahead for name in graphs[graph].inputs}
        for name in state.tensors.keys() - read:
            if name.startswith(GRADIENT):
                del state.tensors[name]

    def _conclude(self, loop: Loop, state: State) -> Record:
        self._engine.release()
        manifest, verdict, summary = self._bundle.manifest, DIVERGED, {}
        weights = Feeds(
            lambda name: state.tensors[name] if name in state.tensors else self._bundle[name]
        )
        learned = state.tensors.keys() & manifest.graphs[MODEL_GRAPH].constants
        if not state.diverged and all(np.isfinite(state.tensors[name]).all() for name in learned):
            with running(f"the program of {self._bundle.path}"):
                verdict = loop.verdict(state)
                mix = loop.read(state, "class_mix").tolist()
                summary = {
                    "class_mix": dict(zip(manifest.classes, mix, strict=True)),
                    "changed_share": float(loop.read(state, "changed_share")),
                }
        if verdict.use == "in-use":
            model = self._output.start_from(self._bundle)
        else:
            model = self._output.install(
                self._bundle, weights if verdict.use == "adapted" else None
            )
        kept: Outcome = "kept-previous" if model.adapted else "kept-source"
        outcome = "adapted" if verdict.use == "adapted" else kept
        record = self._record(outcome, verdict.reason_code, verdict.reason, model.sha256)
        return msgspec.structs.replace(record, curves=state.curves, **summary)

    def _record(self, outcome: Outcome, reason_code: str, reason: str, model: str) -> Record:
        return Record(
            outcome=outcome,
            reason_code=reason_code,
            reason=reason,
            method=self._settings.method,
            images=len(self.photos),
            skipped=list(self._skipped.values()),
            notes=list(self._notes),
            bundle_sha256=self._bundle.sha256,
            model_sha256=model,
            seconds=round(self.seconds, 3),
        )


def require_enough(count: int, plan: Plan, skipped: Sequence[Skipped] = ()) -> None:
    if count < plan.method.min_photos:
        message = (
            f"Adapting takes at least {plan.method.min_photos} photos, and there are {count} to "
            "use. Add more; a few hundred work best."
        )
        if skipped:
            message += (
                f" {len(skipped)} were skipped, such as {skipped[0].path}: {skipped[0].reason}."
            )
        raise InputError(message)
