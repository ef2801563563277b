"""The end of a run: from its final state to a changed folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from gap_edge.bundle.manifest import INFER_GRAPH
from gap_edge.bundle.program import Verdict
from gap_edge.interpreter.feeds import Feeds
from gap_edge.interpreter.loop import Loop
from gap_edge.interpreter.sessions import running
from gap_edge.interpreter.state import State
from gap_edge.runtime import rulings
from gap_edge.runtime.folder.contribution import contribution_parts
from gap_edge.runtime.folder.files import DELETE
from gap_edge.runtime.folder.history import Told
from gap_edge.runtime.folder.output import NewModel
from gap_edge.runtime.folder.predictions import predictions_from
from gap_edge.runtime.folder.record import Record, kept
from gap_edge.runtime.intake import OTHER_BUNDLE
from gap_edge.runtime.roll.items import Item
from gap_edge.runtime.workspace import Workspace


@dataclass(frozen=True)
class Ending:
    space: Workspace
    loop: Loop
    state: State
    photos: Sequence[Item]
    rival_right: Sequence[bool | None]
    """For each of the loop's check photos, whether another bundle's model in use gets it right."""

    def commit(self, record: Record, told: Told) -> Record:
        """Fill in the run's `record`, and change the folder as the verdict and the rulings say."""
        bundle, output = self.space.bundle, self.space.output
        in_use, history = output.start_from(bundle), output.read_history()
        updates = in_use.bundle_sha256 != bundle.sha256
        with running(f"the program of {bundle.path}"):
            verdict = rulings.verdict_of(self.loop, self.state, bundle.manifest, record.method)
            if verdict != rulings.DIVERGED:
                record = self._summarised(record)
            is_news = history.is_news(bundle.sha256, told)
            ruling = rulings.rule(verdict, history, is_news, self._compare if updates else None)
            tables = self.state.tensors if record.class_mix else {}
            classes = bundle.manifest.classes
            predictions = predictions_from(tables, self.photos, classes, record.run_id)
            # A hold says that what this device learns is not to be trusted.
            shares = verdict != rulings.DIVERGED and not ruling.held
            contribution = self._contribution() if shares else DELETE
        self.loop.engine.release()

        verdict, new, notes = ruling.verdict, None, record.notes
        if verdict.use == "adapted" or (verdict.use == "source" and (updates or in_use.adapted)):
            new = NewModel(bundle, self._weights() if verdict.use == "adapted" else None)
        if ruling.held and rulings.HOLD not in verdict.reason:
            notes = [*notes, rulings.HOLD]
        if (new or not updates) and (unusable := self.space.frames.count_unusable()):
            notes = [*notes, f"{unusable:,} frames were deleted: they were added {OTHER_BUNDLE}."]
        record = replace(
            record,
            outcome="adapted" if verdict.use == "adapted" else kept(in_use.adapted and not new),
            reason_code=verdict.reason_code,
            reason=verdict.reason,
            held=ruling.held,
            notes=notes,
            curves=self.state.curves,
        )
        return output.finish_run(in_use, new, record, predictions, contribution, told)

    def _summarised(self, record: Record) -> Record:
        state, classes = self.state, self.space.bundle.manifest.classes
        told = ["foreign_share", *(["drift"] if state.tensors["has_previous"] else [])]
        return replace(
            record,
            class_mix=dict(zip(classes, self.loop.read(state, "class_mix").tolist(), strict=True)),
            changed_share=float(self.loop.read(state, "changed_share")),
            **{name: float(state.tensors[name]) for name in told if name in state.tensors},
        )

    def _contribution(self) -> Iterable[bytes]:
        tensors = {name: self.loop.read(self.state, name) for name in self.loop.method.contributes}
        return contribution_parts(self.space.bundle, tensors) if tensors else DELETE

    def _weights(self) -> Mapping[str, np.ndarray]:
        tensors, bundle = self.state.tensors, self.space.bundle
        return Feeds(lambda name: tensors[name] if name in tensors else bundle[name])

    def _compare(self, verdict: Verdict) -> rulings.Comparison:
        bundle, pairs = self.space.bundle, []
        weights = self._weights() if verdict.use == "adapted" else Feeds(bundle.__getitem__)
        names = bundle.manifest.graphs[INFER_GRAPH].inputs.keys() - {"activations"}
        for row, rival in enumerate(self.rival_right):
            if rival is not None:
                feeds = {name: weights[name] for name in names}
                feeds["activations"] = self.loop.check[np.array([row])]
                label = self.loop.engine.run(INFER_GRAPH, feeds)["logits"].argmax()
                pairs.append((rival, bool(label == self.state.tensors["check_labels"][row])))
        return rulings.Comparison(pairs)
