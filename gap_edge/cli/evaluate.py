from collections.abc import Iterator
from pathlib import Path

import click

from gap_edge import Evaluation, evaluate
from gap_edge.cli import options, terminal


@click.command("evaluate")
@options.labelled_images
@options.model
@click.option(
    "--threshold", type=options.Share(), help="Count the photos with at least this confidence."
)
@options.every
@options.threads
@options.as_json
def command(
    images: Path,
    model: Path,
    threshold: float | None,
    every: float,
    threads: int | None,
    as_json: bool,
) -> None:
    """Score a model on labelled photos. A folder named _other holds those of no class."""
    with terminal.progress_bar() as on_progress:
        result = evaluate(images, model, on_progress, threads=threads, every=every)
    terminal.warn(result.warning)
    terminal.warn_skipped(result.skipped)
    if as_json:
        terminal.say_json(_fields(result, threshold))
    else:
        for line in _lines(result, threshold):
            terminal.say(line)


def _fields(result: Evaluation, threshold: float | None) -> dict[str, object]:
    return {
        "accuracy": result.accuracy,
        "mean_recall": result.mean_recall,
        "images": result.images,
        "other_images": result.other_images,
        "auroc_known": result.auroc_known,
        "auroc_confidence": result.auroc_confidence,
        "at_threshold": None if threshold is None else result.at_threshold(threshold),
        "per_class": {
            name: {"accuracy": accuracy, "images": count}
            for name, (accuracy, count) in result.per_class.items()
        },
        "skipped": result.skipped,
        "warning": result.warning,
    }


def _lines(result: Evaluation, threshold: float | None) -> Iterator[str]:
    for name, (accuracy, count) in result.per_class.items():
        yield f"{accuracy:6.1%} of {count:5,}  {name}"
    yield f"Mean per-class recall: {result.mean_recall:.1%}"
    others = f"{result.other_images:,} images of no class"
    if result.other_images:
        known = "" if result.known is None else f"{result.auroc_known:.1%} by known, "
        yield f"AUROC against {others}: {known}{result.auroc_confidence:.1%} by confidence"
    if threshold is not None:
        at = result.at_threshold(threshold)
        right = f"{at.right:,} right" + (f" ({at.right / at.accepted:.1%})" if at.accepted else "")
        yield f"At {threshold:g}: {at.accepted:,} of {len(result.labels):,} accepted, {right}"
        if result.other_images:
            yield f"False triggers: {at.false_triggers:,} of {others}"
    yield f"Accuracy: {result.accuracy:.1%} of {result.images:,} images"
