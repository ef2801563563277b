"""Time the default `gap-edge adapt` against the paper's whole-network loop in PyTorch.

    python -m benchmarks.whole_run src.pt model.gap office31/webcam

The bundle is the checkpoint's default export. Both sides start from the photo files, use all
cores, and are scored on those photos afterwards. Neither is given a label.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import msgspec
import numpy as np
import torch

from benchmarks.commands import run
from benchmarks.reference import ReferenceLoop
from gap_edge.bundle.reader import Bundle
from gap_edge.method.gap import METHOD
from gap_edge.method.source import Source
from gap_edge.photos import Preprocessing, load_many
from gap_edge.runtime.inference.evaluation import labelled_photos
from gap_edge.surgery.cut import cut
from gap_edge.training.augment import crop_and_flip
from gap_edge.training.checkpoint import restore_own

BATCH_SIZE = 16
EXISTING = click.Path(exists=True, path_type=Path)


def whole_network(checkpoint: Path, shape: tuple[int, int, int]) -> Source:
    own = restore_own(torch.load(checkpoint))
    backbone = own.classifier.backbone.to(memory_format=torch.channels_last)
    return replace(own.past_backbone(), tail=cut(backbone, shape, "all").tail)


def decoded(photos: list[Path], preprocessing: Preprocessing) -> torch.Tensor:
    return torch.from_numpy(
        np.stack(list(load_many(photos, preprocessing, torch.get_num_threads())))
    )


def paper_loop(loop: ReferenceLoop, photos: list[Path], stated: Preprocessing, epochs: int) -> None:
    """With random crops and flips. Decoding each photo only once favours PyTorch."""
    larger = tuple(side * 8 // 7 for side in stated.size)
    images = decoded(photos, msgspec.structs.replace(stated, size=larger, resize=None))
    steps = len(images) // BATCH_SIZE
    for epoch in range(epochs):
        for step, rows in enumerate(torch.randperm(len(images)).split(BATCH_SIZE)[:steps]):
            batch = crop_and_flip(images[rows], stated.size)
            progress = (epoch + step / steps) / epochs
            loop.step(batch.contiguous(memory_format=torch.channels_last), progress)


@click.command(help=__doc__)
@click.argument("checkpoint", type=EXISTING)
@click.argument("bundle", type=EXISTING)
@click.argument("images", type=EXISTING)
@click.option("--paper-epochs", default=METHOD.epochs, show_default=True)
def main(checkpoint: Path, bundle: Path, images: Path, paper_epochs: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        out = Path(work, "adapted")
        ours = run(
            "adapt", "--images", images, "--bundle", bundle, "--out", out, "--cache-dir", work
        )
        before, after = (
            run("evaluate", "--images", images, "--model", model).result["accuracy"]
            for model in (bundle, out)
        )
    click.echo(f"shipped: {before:.1%}")
    click.echo(f"gap-edge: {after:.1%} in {ours.seconds:.0f} s, {ours.peak_mb:.0f} MB")

    with Bundle(bundle) as opened:
        preprocessing, classes = opened.manifest.preprocessing, opened.manifest.classes
    labels = labelled_photos(images, classes)
    torch.manual_seed(0)
    loop = ReferenceLoop(whole_network(checkpoint, preprocessing.shape))
    started = time.perf_counter()
    paper_loop(loop, list(labels), preprocessing, paper_epochs)
    seconds = time.perf_counter() - started
    batches = decoded(list(labels), preprocessing).split(BATCH_SIZE)
    predicted = torch.cat([loop.logits(batch).argmax(1) for batch in batches])
    accuracy = (predicted == torch.tensor(list(labels.values()))).float().mean()
    click.echo(f"PyTorch, {paper_epochs} epochs: {accuracy:.1%} in {seconds:.0f} s")
    click.echo(f"gap-edge is {seconds / ours.seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
