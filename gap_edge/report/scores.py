"""Accuracy on labelled photos, for the report."""

from dataclasses import dataclass

import numpy as np

from gap_edge.bundle.reader import Bundle
from gap_edge.errors import InputError
from gap_edge.progress import OnProgress
from gap_edge.runtime.folder.record import Record
from gap_edge.runtime.inference.evaluation import Evaluation, evaluate
from gap_edge.storage import StrPath

MOST_CLASSES = 50


@dataclass(frozen=True)
class Scores:
    in_use: Evaluation
    shipped: Evaluation | None

    def matrix_classes(self) -> list[int]:
        """Those that occur or, if they are too many to show, those most often confused."""
        confusion = self.in_use.confusion
        counts = confusion.sum(0) + confusion.sum(1)
        errors = counts - 2 * confusion.diagonal()
        worst_first = [index for index in np.argsort(-errors, kind="stable") if counts[index]]
        return sorted(worst_first[:MOST_CLASSES])


def score(
    labelled: StrPath,
    model: StrPath,
    bundle: StrPath | None,
    record: Record,
    on_progress: OnProgress | None,
) -> Scores:
    shipped = None
    if bundle is not None:
        with Bundle(bundle) as opened:
            if opened.sha256 != record.bundle_sha256:
                raise InputError(
                    f"{model} was not adapted from {bundle}. Give that bundle, or no --bundle."
                )
        shipped = evaluate(labelled, bundle, on_progress)
    return Scores(evaluate(labelled, model, on_progress), shipped)
