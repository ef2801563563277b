from pathlib import Path

import click
from msgspec.structs import asdict

from gap_edge import fleet
from gap_edge.cli import options, terminal
from gap_edge.fleet.page import SECTIONS, headline, staleness

folders = click.argument("folders", type=options.PATH, nargs=-1, required=True, metavar="DIR...")


@click.group("fleet")
def command() -> None:
    """Pool what many devices learn, and watch them all on one page."""


@command.command("report")
@folders
@click.option("--out", type=options.FILE_TO_WRITE, default="fleet.html")
@options.as_json
def report(folders: tuple[Path, ...], out: Path, as_json: bool) -> None:
    """Write one page on many devices, worst first.

    Each DIR holds a device's run.json and history.json, or is a folder of such folders.
    """
    found = fleet.write_report(folders, out)
    terminal.warn(staleness(found))
    if as_json:
        terminal.say_json({"report": str(out), **asdict(found)})
        return
    terminal.say(f"{headline(found)}.")
    for state, count in found.states.items():
        if count:
            terminal.say(f"{count:>7,}  {SECTIONS[state][0]}")
    terminal.say(f"Wrote {out}. Open it in a browser.")
