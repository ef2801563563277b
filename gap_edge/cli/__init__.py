"""The `gap-edge` command. Each subcommand parses, calls the Python API and prints."""

import warnings
from typing import Any

import click

from gap_edge.cli import (
    adapt,
    clear_cache,
    conformance,
    demo,
    evaluate,
    export,
    inspect,
    predict,
    report,
    rollback,
    status,
    train,
)
from gap_edge.cli.terminal import printable
from gap_edge.errors import GapEdgeError


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GapEdgeError as error:
            lines = str(error).split("\n")
            raise click.ClickException("\n  ".join(map(printable, lines))) from error


@click.group(cls=Commands, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(package_name="gap-edge")
def main() -> None:
    """Adapt an image classifier to a device's own camera, from unlabeled photos."""
    # Pillow warns of damaged EXIF data in photos that it reads perfectly well.
    warnings.filterwarnings("ignore", module="PIL")


for module in (
    demo,
    train,
    export,
    adapt,
    predict,
    evaluate,
    inspect,
    report,
    rollback,
    status,
    clear_cache,
    conformance,
):
    main.add_command(module.command)
