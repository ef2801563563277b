import gc
from pathlib import Path
from typing import Any

import click

from gap_edge.cli import options, terminal
from gap_edge.storage import require_writable


@click.command("export")
@click.option(
    "--checkpoint",
    type=options.PATH,
    required=True,
    help="Saved weights, a Hugging Face or timm folder, or an ONNX file.",
)
@click.option(
    "--arch",
    help="A torchvision or timm name, or your own code as model.py:build.",
)
@click.option("--classes", type=options.PATH, help="A file of class names, in the model's order.")
@click.option("--preprocess", type=options.PATH, help="A file that states the preprocessing.")
@click.option("--source-images", type=options.PATH, help="Training images, one folder per class.")
@click.option(
    "--depth",
    type=options.DEPTH,
    help="How much adapts.  [default: top; all for lenet and dtn]",
)
@click.option(
    "--crop-and-flip",
    is_flag=True,
    help="At depth all, let `adapt --method gap` learn from random crops, as in the paper.",
)
@click.option(
    "--int8",
    is_flag=True,
    help="Quantise the frozen layers, for a smaller bundle and model. Needs --source-images.",
)
@options.witness
@click.option("--engine", type=click.Choice(["onnxruntime", "ort-training"]), default="onnxruntime")
@click.option("--out", type=options.FILE_TO_WRITE, default="model.gap")
@options.as_json
def command(checkpoint: Path, out: Path, as_json: bool, **settings: Any) -> None:
    """Package a classifier as a bundle that a device can adapt."""
    gc.set_threshold(100_000)  # Tracing makes millions of small objects, and most of them last.
    with options.extra("export", "export"):
        from gap_edge.exporters.api import export_checkpoint

    require_writable(out)
    with terminal.progress_bar() as on_progress:
        exported = export_checkpoint(checkpoint, out, on_progress=on_progress, **settings)
    gc.freeze()  # Or Python takes a second to look through tracing's objects as it exits.
    terminal.warn_skipped(exported.skipped)
    terminal.warn(*exported.notes)
    manifest = exported.manifest
    if as_json:
        terminal.say_json(
            {
                "bundle": str(out),
                "arch": manifest.arch,
                "depth": manifest.depth,
                "engine": manifest.engine,
                "classes": manifest.classes,
                "preprocessing": manifest.preprocessing,
                "source_accuracy": exported.source_accuracy,
                "witness": manifest.witness,
                "int8": exported.int8,
                "compared_with": exported.compared_with,
                "assumed": manifest.assumed,
                "notes": exported.notes,
                "skipped": exported.skipped,
            }
        )
        return
    terminal.say(
        f"Wrote {out}: {manifest.arch}, {len(manifest.classes)} classes, depth {manifest.depth}."
    )
    before = " and before int8" if exported.int8 else ""
    terminal.say(
        f"On made-up images{before}, its answers match those of "
        f"{exported.compared_with}, and its gradients match PyTorch's."
    )
    terminal.say(f"Preprocessing: {manifest.preprocessing.describe()}")
    if exported.source_accuracy is not None:
        terminal.say(f"Accuracy on the source images: {exported.source_accuracy:.1%}")
    terminal.say(exported.witness)
    if int8 := exported.int8:
        terminal.say(
            f"{int8.layers - int8.float_layers} of its {int8.layers} frozen layers compute in "
            f"int8, which changed that accuracy by {0 - int8.points_lost:+.1f} points."
        )
