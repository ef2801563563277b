"""Time the default `gap-edge adapt` against `predict`, and against the paper's loop in PyTorch.

    python -m benchmarks.whole_run src.pt model.gap office31/webcam

The bundle is the checkpoint's default export. Each contestant starts from the photo files and uses
all cores. The commands take turns, and a rerun finds the first run's cache and model.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import msgspec
import numpy as np
import torch

from benchmarks.commands import Ran, run, typical
from benchmarks.reference import ReferenceLoop
from gap_edge.bundle.reader import Bundle
from gap_edge.method.gap import METHOD
from gap_edge.method.source import Source
from gap_edge.photos import Preprocessing, find_photos, load_many
from gap_edge.surgery.cut import cut
from gap_edge.training.augment import crop_and_flip
from gap_edge.training.checkpoint import restore_own

BATCH_SIZE = 16
EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


def whole_network(checkpoint: Path, shape: tuple[int, int, int]) -> Source:
    own = restore_own(torch.load(checkpoint))
    backbone = own.classifier.backbone.to(memory_format=torch.channels_last)
    return replace(own.past_backbone(), tail=cut(backbone, shape, "all").tail)


def decoded(photos: list[Path], preprocessing: Preprocessing) -> torch.Tensor:
    return torch.from_numpy(
        np.stack(list(load_many(photos, preprocessing, torch.get_num_threads())))
    )


def paper_seconds(checkpoint: Path, photos: list[Path], stated: Preprocessing, timed: int) -> float:
    """For all of its epochs, at the pace of the first `timed`, with random crops and flips.

    Decoding each photo only once, and leaving out the first step's delay, favours PyTorch.
    """
    torch.manual_seed(0)
    loop = ReferenceLoop(whole_network(checkpoint, stated.shape))
    larger = tuple(side * 8 // 7 for side in stated.size)
    started = time.perf_counter()
    images = decoded(photos, msgspec.structs.replace(stated, size=larger, resize=None))
    decoding = time.perf_counter() - started
    steps, ends = len(images) // BATCH_SIZE, []
    for epoch in range(timed):
        for step, rows in enumerate(torch.randperm(len(images)).split(BATCH_SIZE)[:steps]):
            batch = crop_and_flip(images[rows], stated.size)
            progress = (epoch + step / steps) / METHOD.epochs
            loop.step(batch.contiguous(memory_format=torch.channels_last), progress)
            ends.append(time.perf_counter())
    return decoding + METHOD.epochs * steps * float(np.median(np.diff(ends)))


def one_round(bundle: Path, images: Path, earlier: tuple[Path, Path] | None) -> dict[str, Ran]:
    with tempfile.TemporaryDirectory() as work:
        out = Path(work, "adapted")
        adapt = ("adapt", "--images", images, "--bundle", bundle, "--out", out, "--cache-dir", work)
        runs = {"adapt": run(*adapt), "rerun": run(*adapt)}
        runs["predict"] = run("predict", "--images", images, "--model", out)
    if earlier:
        checkout, model = earlier
        runs["earlier predict"] = run(
            "predict", "--images", images, "--model", model, checkout=checkout
        )
    return runs


@click.command(help=__doc__)
@click.argument("checkpoint", type=EXISTING)
@click.argument("bundle", type=EXISTING)
@click.argument("images", type=EXISTING)
@click.option("--rounds", default=5, show_default=True)
@click.option("--paper-epochs", default=METHOD.epochs, show_default=True, help="How many to time.")
@click.option(
    "--earlier",
    type=(EXISTING, EXISTING),
    metavar="CHECKOUT MODEL",
    help="Also time another version's `predict`, on a model of its own.",
)
def main(
    checkpoint: Path,
    bundle: Path,
    images: Path,
    rounds: int,
    paper_epochs: int,
    earlier: tuple[Path, Path] | None,
) -> None:
    every = [one_round(bundle, images, earlier) for _ in range(rounds)]
    runs = {name: typical([each[name] for each in every]) for name in every[0]}
    for name, ran in runs.items():
        ratio = ran.seconds / runs["predict"].seconds
        click.echo(f"{name}: {ran.seconds:.2f} s, {ratio:.2f} of predict, {ran.peak_mb:.0f} MB")
    ours = runs["adapt"].seconds
    click.echo(f"a rerun takes {runs['rerun'].seconds / ours:.2f} of adapt")
    if paper_epochs:
        with Bundle(bundle) as opened:
            preprocessing = opened.manifest.preprocessing
        seconds = paper_seconds(checkpoint, find_photos(images), preprocessing, paper_epochs)
        click.echo(f"the paper's loop: {seconds:.0f} s, {seconds / ours:.1f} times adapt")


if __name__ == "__main__":
    main()
