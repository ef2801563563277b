from pathlib import Path

import click

from gap_edge import rollback
from gap_edge.cli import options, terminal


@click.command("rollback")
@options.adapted_folder
@options.as_json
def command(model: Path, as_json: bool) -> None:
    """Return to the model that was in use before the last change."""
    restored = rollback(model)
    weights = "adapted" if restored.adapted else "shipped"
    if as_json:
        terminal.say_json({"weights": weights, "model_sha256": restored.sha256})
    else:
        terminal.say(f"{restored.path} is the earlier, {weights} model again.")
