from pathlib import Path

import click

from gap_edge import Classifier, Skipped
from gap_edge.cli import options, terminal
from gap_edge.errors import InputError


@click.command("predict")
@click.option("--images", type=options.PATH, required=True, help="A photo, a clip or a folder.")
@options.model
@click.option("--top-k", type=options.COUNT, default=1, help="How many classes to give.")
@options.every
@options.threads
@options.as_json
def command(
    images: Path, model: Path, top_k: int, every: float, threads: int | None, as_json: bool
) -> None:
    """Label photos, one a line."""
    classifier = Classifier(model, threads, many=images.is_dir())
    terminal.warn(classifier.warning)
    labelled = 0
    for result in classifier.predict_many(images, every=every):
        if isinstance(result, Skipped):
            terminal.warn_skipped([result])
            continue
        labelled += 1
        path, prediction = result
        top = [{"label": label, "confidence": share} for label, share in prediction.top(top_k)]
        if as_json:
            line = {"path": path, **top[0], "known": prediction.known}
            terminal.say_json(line | {"top": top} if top_k > 1 else line)
        else:
            terminal.say(path, *(f"{each['label']} ({each['confidence']:.1%})" for each in top))
    if not labelled:
        raise InputError(f"No photo at {images} can be read.")
