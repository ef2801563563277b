"""Train, export, adapt and report, leaving every file for the user to try the commands on."""

from dataclasses import dataclass
from pathlib import Path

from gap_edge import Record, Settings, adapt
from gap_edge.demo import digits
from gap_edge.errors import InputError
from gap_edge.exporters.api import export_checkpoint
from gap_edge.progress import OnProgress
from gap_edge.report import write_report
from gap_edge.storage import writing_to
from gap_edge.training.source import train

MARKER = ".gap-edge-demo"
PRINTED_PER_CLASS = 200
ROLL_SIZE = 1200
EPOCHS = 10


@dataclass(frozen=True)
class Demo:
    before: float
    after: float
    """Both on handwritten digits that were not in the roll."""
    images: int
    record: Record
    report: Path


def run_demo(out: Path, on_progress: OnProgress | None = None) -> Demo:
    with writing_to(out):
        if out.exists() and not (out / MARKER).exists() and any(out.iterdir()):
            raise InputError(f"{out} holds other files. Choose a new or empty folder with --out.")
        out.mkdir(parents=True, exist_ok=True)
        (out / MARKER).touch()
        handwritten = digits.handwritten()
        source = digits.save(digits.printed(PRINTED_PER_CLASS), out / "printed", labelled=True)
        roll = digits.save(handwritten[:ROLL_SIZE], out / "camera_roll", labelled=False)
        later = digits.save(handwritten[ROLL_SIZE:], out / "handwritten", labelled=True)
    checkpoint, bundle, adapted = out / "src.pt", out / "model.gap", out / "adapted"
    train(source, "lenet", epochs=EPOCHS, on_progress=on_progress).checkpoint.save(checkpoint)
    export_checkpoint(checkpoint, bundle, on_progress=on_progress)
    record = adapt(roll, bundle, adapted, Settings(cache_dir=out), on_progress=on_progress)
    report = out / "report.html"
    _, scores = write_report(adapted, report, labelled=later, bundle=bundle, embed_photos=roll)
    assert scores and scores.shipped
    after = scores.in_use
    return Demo(scores.shipped.accuracy, after.accuracy, after.images, record, report)
