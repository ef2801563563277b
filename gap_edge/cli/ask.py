from pathlib import Path
from typing import Any

import click

from gap_edge import Settings
from gap_edge.asking.questions import DEFAULT_COUNT, MOST_QUESTIONS, ask
from gap_edge.cli import options, terminal


@click.command("ask")
@click.option(
    "--images", type=options.PATH, required=True, help="A folder of unlabeled photos, or a clip."
)
@options.every
@options.bundle
@click.option("--count", type=click.IntRange(1, MOST_QUESTIONS), default=DEFAULT_COUNT)
@click.option(
    "--labels",
    type=options.PATH,
    multiple=True,
    help="Earlier answers, as a CSV or a folder per class. May be repeated.",
)
@click.option(
    "--model",
    type=options.PATH,
    help="An adapted folder, whose labels are earlier answers too.  [default: adapted, if there]",
)
@click.option(
    "--out", type=options.FILE_TO_WRITE, default="labels.csv", help="The page goes beside it."
)
@options.threads
@options.cache_dir
@options.as_json
def command(
    images: Path,
    bundle: Path,
    count: int,
    labels: tuple[Path, ...],
    model: Path | None,
    out: Path,
    as_json: bool,
    **settings: Any,
) -> None:
    """Pick the photos whose labels would teach most, and write a page to label them on."""
    chosen = Settings(**settings)
    with terminal.progress_bar() as show:
        asked = ask(
            images, bundle, out, chosen, count=count, labels=labels, model=model, on_progress=show
        )
    terminal.warn_skipped(asked.skipped)
    terminal.warn(*asked.notes)
    if as_json:
        terminal.say_json(asked)
        return
    terminal.say(
        f"Picked {len(asked.questions):,} of {asked.images:,} photos. Label them in {asked.page} "
        f"with a browser, or in {asked.csv}."
    )
    terminal.say("Then give the saved file to `gap-edge adapt --labels`, with the same --images.")
