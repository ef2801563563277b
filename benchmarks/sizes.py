"""Compare bundles of one checkpoint, as exported with and without --int8.

    python -m benchmarks.sizes src.pt office31/webcam model.gap int8.gap

Sizes are shares of the checkpoint's weights in float32, and times are ratios to the first bundle's.
Each bundle adapts to the photos with no label, and is then scored on them.
"""

import tempfile
from pathlib import Path

import click
import torch

from benchmarks.commands import run
from gap_edge.training.checkpoint import restore_own

EXISTING = click.Path(exists=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("checkpoint", type=EXISTING)
@click.argument("images", type=EXISTING)
@click.argument("bundles", type=EXISTING, nargs=-1, required=True)
def main(checkpoint: Path, images: Path, bundles: tuple[Path, ...]) -> None:
    classifier = restore_own(torch.load(checkpoint)).classifier
    weights = 4 * sum(parameter.numel() for parameter in classifier.parameters())
    click.echo(f"float32 weights: {weights / 1e6:.1f} MB")
    first = None
    for bundle in bundles:
        with tempfile.TemporaryDirectory() as work:
            out = Path(work, "adapted")
            places = ("--bundle", bundle, "--out", out, "--cache-dir", work)
            adapted = run("adapt", "--images", images, *places)
            before = run("evaluate", "--images", images, "--model", bundle)
            after = run("evaluate", "--images", images, "--model", out)
            sizes = {"bundle": bundle.stat().st_size, "model": (out / "model.onnx").stat().st_size}
        times = {"adapt": adapted.seconds, "evaluate": (before.seconds + after.seconds) / 2}
        first = first or times
        facts = (
            *(f"{name} {size / 1e6:.2f} MB ({size / weights:.1%})" for name, size in sizes.items()),
            f"{before.result['accuracy']:.2%} to {after.result['accuracy']:.2%}",
            *(f"{name} {took:.1f} s ({took / first[name]:.2f})" for name, took in times.items()),
            f"adapt's peak {adapted.peak_mb:.0f} MB",
        )
        click.echo(f"{bundle.name}: {', '.join(facts)}")


if __name__ == "__main__":
    main()
