"""Time the default `gap-edge adapt` against the same method in PyTorch, from photo files.

    python -m benchmarks.whole_run office31 --arch resnet18.tv_in1k

A model is trained on a few webcam photos of each class, and adapts to the other two cameras'. Each
contestant uses all cores. Ours is a new process. PyTorch's has its imports and models loaded.
"""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import msgspec
import numpy as np
import torch

from benchmarks.commands import Ran, link, run
from benchmarks.pytorch_rival import Rival
from benchmarks.rolls.methods import Result
from gap_edge.photos import find_photos
from gap_edge.training.checkpoint import Checkpoint, restore_own
from gap_edge.training.source import DEFAULT_ARCH

FOLDER = Path("benchmark-runs/whole-run")
SOURCE_PHOTOS_A_CLASS, LATER = 6, 300


def prepare(office: Path, arch: str, size: int | None) -> tuple[Checkpoint, Path]:
    checkpoint, bundle = (FOLDER / f"{arch}-{size}{suffix}" for suffix in (".pt", ".gap"))
    if not bundle.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        classes = sorted((office / "webcam").iterdir())
        few = [
            photo for each in classes for photo in find_photos(each)[::2][:SOURCE_PHOTOS_A_CLASS]
        ]
        with tempfile.TemporaryDirectory() as work:
            run("train", "--images", link(few, Path(work)), "--arch", arch, "--out", checkpoint)
        if size:
            own = restore_own(torch.load(checkpoint))
            smaller = msgspec.structs.replace(
                own.description.preprocessing, size=(size, size), resize=None
            )
            described = msgspec.structs.replace(own.description, preprocessing=smaller)
            replace(own, description=described).save(checkpoint)
        click.echo(
            f"export: {run('export', '--checkpoint', checkpoint, '--out', bundle).seconds:.0f} s"
        )
    return restore_own(torch.load(checkpoint)), bundle


def ours(bundle: Path, roll: Sequence[Path], later: Sequence[Path]) -> dict[str, Ran]:
    """`later` is also the source of the next night's new photos."""
    with tempfile.TemporaryDirectory() as work:
        images, out = link(roll, Path(work, "roll")), Path(work, "adapted")
        adapt = ("adapt", "--images", images, "--bundle", bundle, "--out", out, "--cache-dir", work)
        runs = {"adapt": run(*adapt)}
        runs["evaluate"] = run(
            "evaluate", "--images", link(later, Path(work, "later")), "--model", out
        )
        link(later[: len(roll) // 10], images)
        return runs | {"next night": run(*adapt)}


@click.command(help=__doc__)
@click.argument("office", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--arch", default=DEFAULT_ARCH, show_default=True)
@click.option("--size", type=int, help="Run the model at this many pixels.")
@click.option("--photos", "counts", multiple=True, default=(300, 3000), show_default=True)
def main(office: Path, arch: str, size: int | None, counts: tuple[int, ...]) -> None:
    checkpoint, bundle = prepare(office, arch, size)
    rival = Rival(checkpoint)
    click.echo(f"bundle: {bundle.stat().st_size / 1e6:.1f} MB. PyTorch runs {rival.forms}.")
    every = find_photos(office / "amazon") + find_photos(office / "dslr")
    every = [every[index] for index in np.random.default_rng(0).permutation(len(every))]
    later, rows = every[:LATER], rival.rows(every[:LATER])
    truth = torch.tensor([checkpoint.description.classes.index(p.parent.name) for p in later])
    for count in counts:
        roll = every[LATER:][:count]
        runs, started = ours(bundle, roll, later), time.perf_counter()
        result = rival.adapt(roll)
        theirs, first = time.perf_counter() - started, runs["adapt"]
        logits = (result if result.adopted else Result()).answers(rival.source, rows)["logits"]
        click.echo(
            f"{count} photos: {first.seconds:.1f} s, {first.peak_mb:.0f} MB, "
            f"{first.result['reason_code']}, {runs['evaluate'].result['accuracy']:.1%} right. "
            f"PyTorch: {theirs:.1f} s, {theirs / first.seconds:.2f} times ours, "
            f"{(logits.argmax(1) == truth).float().mean():.1%} right. "
            f"10% more photos: {runs['next night'].seconds / first.seconds:.2f} of the first run. "
            f"evaluate: {runs['evaluate'].peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()
