"""Results go to stdout; progress and warnings go to stderr. Users' text stays text."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click
import msgspec
from tqdm import tqdm

from gap_edge.photos.skipped import Skipped
from gap_edge.progress import OnProgress, Progress

MOST_SKIPPED_SHOWN = 20
SECONDS_BETWEEN_LOG_LINES = 15


def printable(text: str) -> str:
    """The text with escapes in place of whatever would steer a terminal or start a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(*columns: str) -> None:
    click.echo("\t".join(map(printable, columns)))


def say_json(result: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(result)))


def warn(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line), err=True)


def warn_skipped(skipped: Sequence[Skipped]) -> None:
    warn(*(f"Skipped {photo.path}: {photo.reason}" for photo in skipped[:MOST_SKIPPED_SHOWN]))
    if len(skipped) > MOST_SKIPPED_SHOWN:
        warn(f"Skipped {len(skipped) - MOST_SKIPPED_SHOWN:,} more, which --json lists.")


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """A bar on a terminal, and a line now and then in a log."""
    bar = tqdm(total=1, bar_format="{desc} {bar:30}", disable=None, leave=False, delay=0.2)
    phase, logged = "", 0.0

    def show(progress: Progress) -> None:
        nonlocal phase, logged
        line = f"{progress.phase}: {progress.fraction:4.0%}"
        if progress.seconds_left is not None and progress.fraction > 0.02:
            line += f", about {tqdm.format_interval(progress.seconds_left)} left"
        if sys.stderr.isatty():
            bar.set_description_str(line, refresh=False)
            bar.miniters = 0
            bar.update(progress.fraction - bar.n)
        elif progress.phase != phase or time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
            phase, logged = progress.phase, time.monotonic()
            warn(line)

    with bar:
        yield show
