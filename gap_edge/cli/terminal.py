"""Results go to stdout; progress and warnings go to stderr. Users' text stays text."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TextIO

import msgspec

from gap_edge.errors import StorageError
from gap_edge.photos.skipped import Skipped
from gap_edge.progress import OnProgress, Progress

MOST_SKIPPED_SHOWN = 20
MOST_REASONS_SHOWN = 3
SECONDS_BETWEEN_LOG_LINES = 15


def printable(text: str) -> str:
    """The text with escapes in place of whatever would steer a terminal or start a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(*columns: str) -> None:
    try:
        _write(sys.stdout, "\t".join(map(printable, columns)))
    except BrokenPipeError:
        raise  # the reader has had enough, as `head` does, and click ends quietly
    except OSError as error:
        raise StorageError(
            f"The result cannot be written to standard output: {error.strerror}. Make room there, "
            "or send it elsewhere."
        ) from error


def say_json(result: object) -> None:
    """One line of ASCII. JSON has no NaN or infinity, so those become null."""
    lenient = json.dumps(msgspec.to_builtins(result))
    say(json.dumps(json.loads(lenient, parse_constant=lambda _: None)))


def warn(*lines: str | None) -> None:
    with suppress(OSError):  # a full log is no reason to stop the work
        for line in filter(None, lines):
            _write(sys.stderr, printable(line))


def warn_skipped(skipped: Sequence[Skipped]) -> None:
    shown, rest = skipped[:MOST_SKIPPED_SHOWN], skipped[MOST_SKIPPED_SHOWN:]
    warn(*(f"Skipped {photo.path}: {photo.reason}" for photo in shown))
    if rest:
        reasons = Counter(photo.reason for photo in rest).most_common(MOST_REASONS_SHOWN)
        warn(f"Skipped {len(rest):,} more, which --json lists.")
        warn(*(f"  {count:,} of them: {reason}" for reason, count in reasons))


def _write(stream: TextIO | None, line: str) -> None:
    if stream is None:  # the process was started with it closed
        return
    encoding = stream.encoding or "utf-8"
    try:
        print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError:
        # Python would try the buffered line again as it exits, and print that failure.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def progress_bar() -> AbstractContextManager[OnProgress]:
    """A bar on a terminal, and a line now and then in a log."""
    return _bar() if sys.stderr is not None and sys.stderr.isatty() else _log()


@contextmanager
def _bar() -> Iterator[OnProgress]:
    from tqdm import tqdm  # A device has no terminal, and need not wait for this import.

    def show(progress: Progress) -> None:
        bar.set_description_str(_describe(progress), refresh=False)
        bar.miniters = 0
        bar.update(progress.fraction - bar.n)

    with tqdm(total=1, bar_format="{desc} {bar:30}", leave=False, delay=0.2) as bar:
        yield show


@contextmanager
def _log() -> Iterator[OnProgress]:
    phase, logged = "", 0.0

    def show(progress: Progress) -> None:
        nonlocal phase, logged
        if progress.phase != phase or time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
            phase, logged = progress.phase, time.monotonic()
            warn(_describe(progress))

    yield show


def _describe(progress: Progress) -> str:
    line = f"{progress.phase}: {progress.fraction:4.0%}"
    if progress.seconds_left is not None and progress.fraction > 0.02:
        minutes, seconds = divmod(int(progress.seconds_left), 60)
        line += f", about {minutes:02}:{seconds:02} left"
    return line
