from pathlib import Path
from typing import Any

import click

from gap_edge.cli import options, terminal


@click.command("report")
@options.adapted_folder
@click.option("--out", type=options.FILE_TO_WRITE, default="report.html")
@click.option("--labelled", type=options.PATH, help="Photos to score, one folder per class.")
@click.option("--bundle", type=options.PATH, help="Score the shipped model on them too.")
@click.option(
    "--embed-photos",
    type=options.PATH,
    help="The roll's folder. Whoever gets the page can then see a sample of its photos.",
)
@options.as_json
def command(model: Path, out: Path, as_json: bool, **settings: Any) -> None:
    """Write one HTML page that shows what the last adaptation did."""
    with options.extra("report", "report"):
        from gap_edge.report import write_report

    with terminal.progress_bar() as on_progress:
        record, scores = write_report(model, out, on_progress=on_progress, **settings)
    terminal.warn_skipped(scores.in_use.skipped if scores else [])
    if scores and scores.warning:
        terminal.warn(scores.warning)
    if as_json:
        terminal.say_json(
            {
                "report": str(out),
                "outcome": record.outcome,
                "accuracy": scores and scores.in_use.accuracy,
                "shipped_accuracy": scores and scores.shipped and scores.shipped.accuracy,
                "warning": scores and scores.warning,
            }
        )
        return
    terminal.say(f"Wrote {out}. Open it in a browser.")
