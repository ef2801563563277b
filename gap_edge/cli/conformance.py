from pathlib import Path

import click

from gap_edge.cli import options, terminal
from gap_edge.conformance import write_kit


@click.command("conformance")
@options.bundle
@click.option("--out", type=options.PATH, default="conformance-kit", help="A folder for the kit.")
@options.as_json
def command(bundle: Path, out: Path, as_json: bool) -> None:
    """Write sample inputs and expected results, to check a host in another language against."""
    with terminal.progress_bar() as on_progress:
        kit = write_kit(bundle, out, on_progress)
    photos, runs = len(kit.photos), len(kit.all_runs())
    if as_json:
        facts = {"bundle_sha256": kit.source_bundle_sha256, "photos": photos, "runs": runs}
        terminal.say_json({"out": str(out), **facts})
    else:
        terminal.say(f"Wrote {photos} photos and {runs} short runs to {out}. Start at kit.json.")
