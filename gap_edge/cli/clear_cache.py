from pathlib import Path

import click

from gap_edge import clear_cache
from gap_edge.cli import options, terminal


@click.command("clear-cache")
@options.cache_dir
@options.as_json
def command(cache_dir: Path | None, as_json: bool) -> None:
    """Delete all that the cache holds of your photos, added frames and unfinished runs too.

    Labels stay in their adapted folder, but one whose photo is gone then teaches no more.
    """
    freed = clear_cache(cache_dir)
    if as_json:
        terminal.say_json({"freed_bytes": freed})
    else:
        terminal.say(f"Freed {freed / 1e6:,.1f} MB.")
