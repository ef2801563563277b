import shlex
from pathlib import Path

import click

from gap_edge.cli import options, terminal


@click.command("demo")
@click.option("--out", type=options.PATH, default="gap-edge-demo", help="Where its files go.")
@options.as_json
def command(out: Path, as_json: bool) -> None:
    """Train on printed digits, then adapt to unlabeled handwritten ones. Downloads nothing."""
    with options.extra("export", "demo"):
        from gap_edge.demo.pipeline import run_demo

    with terminal.progress_bar() as on_progress:
        demo = run_demo(out, on_progress)
    if as_json:
        terminal.say_json(
            {
                "accuracy_before": demo.before,
                "accuracy_after": demo.after,
                "images": demo.images,
                "outcome": demo.record.outcome,
                "out": str(out),
                "report": str(demo.report),
            }
        )
        return
    for line in (
        f"Trained on printed digits, then given {demo.record.images:,} unlabeled handwritten ones.",
        demo.record.reason,
        f"Accuracy on {demo.images} other handwritten digits:",
        f"  before  {demo.before:.1%}",
        f"  after   {demo.after:.1%}",
        "Try the other commands on its files:",
        f"  cd {shlex.quote(str(out))}",
        "  gap-edge evaluate --images handwritten",
        "  gap-edge predict --images camera_roll/0000.png --top-k 3",
        "  gap-edge inspect model.gap",
        f"To see what changed, open {demo.report.resolve().as_uri()}",
    ):
        terminal.say(line)
