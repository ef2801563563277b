"""Run a real gap-edge command in a process of its own, and measure it. Linux only."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)
# VmHWM starts afresh in a new program. The peak that getrusage reports can be the parent's.
MEASURED = """
import atexit, sys
from pathlib import Path
from gap_edge.cli import main

status = Path("/proc/self/status")
atexit.register(lambda: print(status.read_text().split("VmHWM:")[1].split()[0], file=sys.stderr))
main()
"""


@dataclass(frozen=True)
class Ran:
    lines: list[dict[str, Any]]
    """What --json printed."""
    messages: str
    seconds: float
    peak_mb: float

    @property
    def result(self) -> dict[str, Any]:
        """Empty if the command failed."""
        return self.lines[0] if self.lines else {}


def run(*arguments: object, check: bool = True) -> Ran:
    started = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, *map(str, arguments), "--json"]
    ran = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if check and ran.returncode:
        raise RuntimeError(ran.stderr)
    messages, _, peak_kb = ran.stderr.strip().rpartition("\n")
    lines = [json.loads(line) for line in ran.stdout.splitlines()]
    return Ran(lines, messages, seconds, int(peak_kb) * 1024 / 1e6)


def link(photos: Sequence[Path], folder: Path) -> Path:
    """Each in a folder of its class's name."""
    for photo in photos:
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / photo.parent.name / f"{photo.parts[-3]}-{photo.name}").symlink_to(photo)
    return folder


def typical(runs: Sequence[Ran]) -> Ran:
    """The last of several runs of one command, with their median time and their highest peak."""
    seconds = statistics.median(ran.seconds for ran in runs)
    return replace(runs[-1], seconds=seconds, peak_mb=max(ran.peak_mb for ran in runs))
