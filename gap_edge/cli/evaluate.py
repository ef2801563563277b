from pathlib import Path

import click

from gap_edge import evaluate
from gap_edge.cli import options, terminal


@click.command("evaluate")
@options.labelled_images
@options.model
@options.as_json
def command(images: Path, model: Path, as_json: bool) -> None:
    """Score a model on labelled photos, in all and per class."""
    with terminal.progress_bar() as on_progress:
        result = evaluate(images, model, on_progress)
    terminal.warn_skipped(result.skipped)
    if as_json:
        per_class = {
            name: {"accuracy": accuracy, "images": count}
            for name, (accuracy, count) in result.per_class.items()
        }
        totals = {"accuracy": result.accuracy, "images": result.images}
        terminal.say_json({**totals, "per_class": per_class, "skipped": result.skipped})
        return
    for name, (accuracy, count) in result.per_class.items():
        terminal.say(f"{accuracy:6.1%} of {count:5,}  {name}")
    terminal.say(f"Accuracy: {result.accuracy:.1%} of {result.images:,} images")
