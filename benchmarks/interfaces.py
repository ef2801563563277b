"""Time each command that a device runs, and the Python API, on a folder of photos.

    python -m benchmarks.interfaces model.gap photos

The photos lie in one folder per class. Commands are new processes, on all cores.
"""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
from PIL import Image

import gap_edge
from benchmarks.commands import EXISTING, run
from gap_edge.photos import find_photos

FRAMES = 40


def commands(bundle: Path, images: Path, work: Path) -> dict[str, tuple[object, ...]]:
    """In an order in which each finds what it needs."""
    out, cache = work / "adapted", ("--cache-dir", work / "cache")
    roll, model = ("--images", images, "--bundle", bundle, *cache), ("--model", out)
    return {
        "adapt": ("adapt", *roll, "--out", out),
        "adapt again": ("adapt", *roll, "--out", out),
        "ask": ("ask", *roll, "--out", work / "labels.csv"),
        "predict": ("predict", "--images", images, *model),
        "evaluate": ("evaluate", "--images", images, *model),
        "report": ("report", *model, "--out", work / "report.html"),
        "status": ("status", *model),
        "labels": ("labels", *model),
        "inspect": ("inspect", bundle),
        "rollback": ("rollback", *model),
        "clear-cache": ("clear-cache", *cache),
    }


def calls(bundle: Path, images: Path, work: Path) -> dict[str, float]:
    """The median seconds of a call, on frames that are in memory."""
    frames = [np.asarray(Image.open(path).convert("RGB")) for path in find_photos(images)[:FRAMES]]
    settings, seconds = gap_edge.Settings(cache_dir=work / "cache"), {}
    with gap_edge.Adaptation(bundle, work / "app", settings) as adaptation:
        timed = {
            "Adaptation.add": adaptation.add,
            "Classifier.predict": gap_edge.Classifier(bundle).predict,
        }
        for name, call in timed.items():
            moments = [time.perf_counter()]
            for frame in frames:
                call(frame)
                moments.append(time.perf_counter())
            seconds[name] = float(np.median(np.diff(moments)))
    return seconds


@click.command(help=__doc__)
@click.argument("bundle", type=EXISTING)
@click.argument("images", type=EXISTING)
def main(bundle: Path, images: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        for name, arguments in commands(bundle, images, Path(work)).items():
            ran = run(*arguments, check=False)
            failure = "" if ran.result and "error" not in ran.result else f" {ran.messages}"
            click.echo(f"{name}: {ran.seconds:.1f} s, {ran.peak_mb:.0f} MB{failure}")
        for name, seconds in calls(bundle, images, Path(work)).items():
            click.echo(f"{name}: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    main()
