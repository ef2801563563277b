"""Tables 1 to 4: export a bundle, and adapt it with the device runtime."""

import tempfile
from unittest.mock import patch

import numpy as np

import gap_edge
from benchmarks.paper.study import Pair, Study
from gap_edge.interpreter import sessions
from gap_edge.photos import match_classes
from gap_edge.runtime.folder.output import OutputFolder
from gap_edge.runtime.folder.predictions import Predictions

UNLIMITED_BYTES = 2**50


def adapt_pair(
    study: Study, pair: Pair, method: str, epochs: int | None, batch_size: int, threads: int
) -> dict[str, object]:
    source, target = pair
    bundle = study.bundle(source)
    settings = gap_edge.Settings(
        method=method,
        epochs=epochs,
        batch_size=batch_size,
        threads=threads,
        max_images=0,
        cache_dir=study.folder,
        cache_limit=UNLIMITED_BYTES,
    )
    providers = ["CUDAExecutionProvider"] * (study.device != "cpu") + sessions.PROVIDERS
    with patch.object(sessions, "PROVIDERS", providers), tempfile.TemporaryDirectory() as out:
        record = gap_edge.adapt(study.data / target, bundle, out, settings)
        predictions = OutputFolder(out).read_predictions()
        if predictions and study.scored_on(target) == target:
            before, after = _recorded_confusions(predictions, record)
        else:
            test = study.data / study.scored_on(target)
            before, after = (gap_edge.evaluate(test, model).confusion for model in (bundle, out))
    return {
        "before": _scores(before),
        "after": _scores(after),
        "reason_code": record.reason_code,
        "seconds": record.seconds,
    }


def _recorded_confusions(predictions: Predictions, record: gap_edge.Record) -> list[np.ndarray]:
    """The run kept both models' labels for the roll, which saves two passes over the photos."""
    classes = predictions.classes
    folders = [name.partition("/")[0] for name in predictions.photos]
    named = list(set(folders))
    labels = dict(zip(named, match_classes(named, classes), strict=True))
    in_use = predictions.after if record.outcome == "adapted" else predictions.before
    confusions = np.zeros((2, len(classes), len(classes)), int)
    for confusion, opinion in zip(confusions, (predictions.before, in_use), strict=True):
        np.add.at(confusion, ([labels[folder] for folder in folders], opinion.labels), 1)
    return list(confusions)


def _scores(confusion: np.ndarray) -> dict[str, float]:
    counts = confusion.sum(1)
    recalls = confusion.diagonal()[counts > 0] / counts[counts > 0]
    return {"accuracy": confusion.trace() / counts.sum(), "mean_recall": recalls.mean()}
