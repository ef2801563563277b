"""Time each command, and the Python API, on a small and a large share of a camera's photos.

    python -m benchmarks.interfaces source camera

Both hold one folder per class. Commands are new processes, on all cores.
"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from PIL import Image

import gap_edge
from benchmarks.commands import EXISTING, link, run
from gap_edge.photos import find_photos

PHOTOS_A_DEVICE = 10
"""The fleet grows with the roll."""


def commands(bundle: Path, images: Path, work: Path) -> Iterator[tuple[str, tuple[object, ...]]]:
    """In an order in which each finds what it needs."""
    out, cache = work / "adapted", ("--cache-dir", work / "cache")
    roll, model = ("--images", images, "--bundle", bundle, *cache), ("--model", out)
    yield "adapt", ("adapt", *roll, "--out", out)
    yield "adapt again", ("adapt", *roll, "--out", out)
    yield "ask", ("ask", *roll, "--out", work / "labels.csv")
    yield "predict", ("predict", "--images", images, *model)
    yield "evaluate", ("evaluate", "--images", images, *model)
    yield "report", ("report", *model, "--out", work / "report.html")
    yield "trial", ("trial", *roll, "--out", work / "trial.html")
    yield "convert", ("convert", *model, "--to", "onnx", "--out", work / "plain.onnx")
    for device in range(len(find_photos(images)) // PHOTOS_A_DEVICE):
        ignored = shutil.ignore_patterns("*.onnx")
        shutil.copytree(out, work / "fleet" / str(device), ignore=ignored)
    fleet = work / "fleet", "--out"
    yield "fleet merge", ("fleet", "merge", *fleet, work / "fleet.gap", "--bundle", bundle)
    yield "fleet report", ("fleet", "report", *fleet, work / "fleet.html")
    yield from ((name, (name, *model)) for name in ("status", "labels", "rollback"))
    yield "inspect", ("inspect", bundle)
    yield "clear-cache", ("clear-cache", *cache)


def calls(bundle: Path, photos: list[Path], work: Path) -> Iterator[tuple[str, float]]:
    """The median seconds of a call, on frames that are in memory."""
    settings = gap_edge.Settings(cache_dir=work / "cache")
    with gap_edge.Adaptation(bundle, work / "app", settings) as adaptation:
        for call in (adaptation.add, gap_edge.Classifier(bundle).predict):
            seconds = []
            for photo in photos:
                frame, started = np.asarray(Image.open(photo).convert("RGB")), time.perf_counter()
                call(frame)
                seconds.append(time.perf_counter() - started)
            yield call.__qualname__, float(np.median(seconds))


def report(name: str, *arguments: object) -> None:
    ran = run(*arguments, check=False)
    failure = "" if ran.result and "error" not in ran.result else f" {ran.messages}"
    click.echo(f"{name}: {ran.seconds:.1f} s, {ran.peak_mb:.0f} MB{failure}")


@click.command(help=__doc__)
@click.argument("source", type=EXISTING)
@click.argument("camera", type=EXISTING)
@click.option("--photos", "counts", multiple=True, default=(150, 1500), show_default=True)
def main(source: Path, camera: Path, counts: tuple[int, ...]) -> None:
    every = find_photos(camera)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint, bundle = Path(folder, "src.pt"), Path(folder, "model.gap")
        report("train", "train", "--images", source, "--out", checkpoint)
        report("export", "export", "--checkpoint", checkpoint, "--out", bundle)
        report("conformance", "conformance", "--bundle", bundle, "--out", Path(folder, "kit"))
        for count in counts:
            click.echo(f"\n{count} photos")
            work, photos = Path(folder, str(count)), every[:: len(every) // count][:count]
            for name, arguments in commands(bundle, link(photos, work / "roll"), work):
                report(name, *arguments)
            for name, seconds in calls(bundle, photos, work):
                click.echo(f"{name}: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    main()
