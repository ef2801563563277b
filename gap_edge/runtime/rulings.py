"""What the host puts above a bundle's verdict: holds, updates and a method known to do harm."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gap_edge.bundle.manifest import MODEL_GRAPH, Manifest
from gap_edge.bundle.program import Method, Verdict
from gap_edge.interpreter.loop import Loop
from gap_edge.interpreter.state import State
from gap_edge.runtime.folder.history import History
from gap_edge.runtime.folder.undo import HOLD

EXPORT_AGAIN = (
    "This bundle holds the first version of the default method, which can make a model much "
    "worse. Export it again with this version of gap-edge."
)
FEWEST_SAFE_CLASSES = 5
BLANK_ROLL = "blank-roll"

DIVERGED = Verdict("in-use", "diverged", "Training diverged, so the model in use stays.")
UNSAFE = Verdict(
    "in-use",
    "export-again",
    f"With under {FEWEST_SAFE_CLASSES} classes, this bundle's method is not safe without --check, "
    "so its model was not adopted. Export the bundle again.",
)
HELD = Verdict("in-use", "held", f"The folder is on hold. {HOLD}")


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    held: bool = False


@dataclass(frozen=True)
class Comparison:
    """The model in use against a new bundle's, on the same labelled photos."""

    pairs: list[tuple[bool, bool]]
    """Whether each of the two gets a photo right."""

    @property
    def clearly_worse(self) -> bool:
        """A sign test on the photos that only one gets right, at two standard deviations."""
        lost, won = self.pairs.count((True, False)), self.pairs.count((False, True))
        return lost > won and lost - won >= 2 * math.sqrt(lost + won)

    def verdict(self) -> Verdict:
        old, new = (sum(column) for column in zip(*self.pairs, strict=True))
        reason = (
            f"The new bundle gets {new} of {len(self.pairs)} labelled photos right and the model "
            f"in use {old}, so the update is held back. {HOLD}"
        )
        return Verdict("in-use", "update-worse", reason)


def is_outdated(name: str, method: Method) -> bool:
    return name == "auto" and method.revision == 1


def verdict_of(loop: Loop, state: State, manifest: Manifest, method: str) -> Verdict:
    """Of a finished run: the bundle's, unless it diverged or its method cannot be trusted."""
    learned = state.tensors.keys() & manifest.graphs[MODEL_GRAPH].constants
    if state.diverged or not all(np.isfinite(state.tensors[name]).all() for name in learned):
        return DIVERGED
    verdict, few = loop.verdict(state), len(manifest.classes) < FEWEST_SAFE_CLASSES
    unsafe = is_outdated(method, loop.method) and few and not len(loop.check)
    return UNSAFE if unsafe and verdict.use == "adapted" else verdict


def rule(
    verdict: Verdict,
    history: History,
    is_news: bool,
    compare: Callable[[Verdict], Comparison] | None,
) -> Ruling:
    """`compare` is given if the model in use is of another bundle."""
    if history.hold == "held" and not is_news:
        # An operator must hear of a dead camera, also during a hold.
        blank = (verdict.use, verdict.reason_code) == ("in-use", BLANK_ROLL)
        return Ruling(verdict if blank else HELD, held=True)
    if compare is None or verdict == DIVERGED:
        return Ruling(verdict)
    if verdict.use != "adapted":
        reason = (
            "The new bundle's model is now in use as shipped, since no adapted one was accepted "
            f"({verdict.reason_code})."
        )
        verdict = Verdict("source", verdict.reason_code, reason)
    if (history.hold != "released" or is_news) and (comparison := compare(verdict)).clearly_worse:
        return Ruling(comparison.verdict(), held=True)
    return Ruling(verdict)
