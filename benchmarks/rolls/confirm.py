"""Confirm the grid through the real commands, with their defaults, on a few rolls of each family.

    python -m benchmarks.rolls.confirm

Each finished run is a line of benchmark-runs/rolls/confirmed.jsonl, and is not run again.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import click
import torch
from PIL import Image
from torch import Tensor

from benchmarks import commands, plain_finetune
from benchmarks.rolls import tables
from benchmarks.rolls.kept import FOLDER
from benchmarks.rolls.kinds import Roll, draw_roll
from benchmarks.rolls.log import Log, Run
from benchmarks.rolls.models import Model
from benchmarks.rolls.pictures import pictures
from benchmarks.rolls.scores import score_labels
from benchmarks.rolls.tasks import Task

SETTINGS = ("--cache-dir", FOLDER.resolve() / "cache", "--threads", 1)
CHOSEN = (
    ("office", Model("train", "amazon"), "webcam", "full few ten long-tail"),
    ("office", Model("careless", "amazon"), "webcam", "full few ten ten:1 long-tail"),
    ("fruit", Model("careful", "turntable"), "shops", "full few ten long-tail"),
    ("meters", Model("careless", "mixed"), "water_techem gas_gmt", "full ten ten:1"),
    ("parking", Model("careless", "aerial"), "cnrpark_A", "full few 90/10 90/10:1 99/1 one"),
    ("waste", Model("careful", "trashnet"), "aquatrash", "full few 90/10 one"),
    ("maize", Model("careless", "plantdoc"), "plantvillage", "full few 90/10"),
)
"""A kind's draw follows a colon, unless it is the first."""


def chosen_rolls() -> Iterator[Roll]:
    for family, model, cameras, kinds in CHOSEN:
        for camera in cameras.split():
            for kind, _, draw in (name.partition(":") for name in kinds.split()):
                roll = draw_roll(Task(family, model, camera), kind, int(draw or 0))
                assert roll
                yield roll.thinned()


def bundle_of(model: Model) -> Path:
    checkpoint, bundle = FOLDER / f"checkpoint-{model}.pt", FOLDER / f"{model}.gap"
    if bundle.exists():
        return bundle
    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), []
        source = folder / "source"
        for row, label in zip(model.seen_rows(), model.seen_labels(), strict=True):
            _save(pictures(model.origin).open(row), source / model.classes[label], row)
        if model.recipe == "train":
            commands.run("train", "--images", source, "--out", checkpoint)
        else:
            stated = {
                "size": model.preprocessing.size,
                "fit": "stretch",
                "interpolation": "bilinear",
            }
            for option, contents in (("classes", model.classes), ("preprocess", stated)):
                (folder / f"{option}.json").write_text(json.dumps(contents))
                options += [f"--{option}", folder / f"{option}.json"]
            backbone, _, head = model.trained
            torch.save(backbone.state_dict() | head.state_dict(prefix="classifier."), checkpoint)
            options += ["--arch", plain_finetune.ARCH, "--source-images", source]
        commands.run("export", "--checkpoint", checkpoint, "--out", bundle, *options)
    return bundle


def lay_out(roll: Roll, folder: Path) -> None:
    """As the folders `roll` and `later`."""
    for part, rows in (("roll", roll.rows), ("later", roll.later)):
        (folder / part).mkdir()
        for index, row in enumerate(rows):
            (folder / part / f"{index:05}.jpg").symlink_to(_file(roll.task.camera, row))


def adapt(folder: Path, bundle: Path, *options: object) -> Run:
    places = "--images", folder / "roll", "--bundle", bundle, "--out", folder / "adapted"
    return commands.run("adapt", *places, *SETTINGS, *options).result


def predict(roll: Roll, images: Path, model: Path) -> Tensor:
    ran = commands.run("predict", "--images", images, "--model", model, "--threads", 1)
    return torch.tensor([roll.task.model.classes.index(line["label"]) for line in ran.lines])


def write_labels(roll: Roll, places: Iterable[int], sheet: Path) -> Path:
    """The true ones."""
    lines = (f"{place:05}.jpg,{roll.task.model.classes[roll.labels[place]]}" for place in places)
    sheet.write_text("\n".join(["path,label", *lines]))
    return sheet


def confirm(roll: Roll, bundle: Path) -> Run:
    with tempfile.TemporaryDirectory() as name:
        lay_out(roll, folder := Path(name))

        def score(model: Path = folder / "adapted") -> dict[str, float]:
            return score_labels(predict(roll, folder / "later", model), roll)

        record, before = adapt(folder, bundle), score(bundle)
        adopted = record["outcome"] == "adapted"
        run = {"family": roll.task.family, "reason_code": record["reason_code"], "adopted": adopted}
        run |= {"before": before, "new": score() if adopted else before}
        if roll.kind == "full":
            options = "--bundle", bundle, "--out", folder / "asked.csv", *SETTINGS
            asked = commands.run("ask", "--images", folder / "roll", *options).result["questions"]
            places = (int(Path(question["path"]).stem) for question in asked)
            adapt(folder, bundle, "--labels", write_labels(roll, places, folder / "labels.csv"))
            run["taught"] = score()
    return run


def _file(camera: str, row: int) -> Path:
    """Rolls of one camera share their files, and so the cache."""
    folder = FOLDER.resolve() / "photos" / camera
    if not (folder / f"{row:05}.jpg").exists():
        _save(pictures(camera).open(row), folder, row)
    return folder / f"{row:05}.jpg"


def _with_labels(runs: list[Run]) -> str:
    rows = (
        [run["roll"], *(run[model]["accuracy"] for model in ("before", "new", "taught"))]
        for run in runs
        if "taught" in run
    )
    return tables.markdown(["", "Shipped", "No labels", "20 answers"], rows)


def _save(photo: Image.Image, folder: Path, index: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    photo.save(folder / f"{index:05}.jpg", quality=95)


@click.command(help=__doc__)
def main() -> None:
    log = Log("confirmed")
    for roll in chosen_rolls():
        bundle = bundle_of(roll.task.model)
        log.once(partial(confirm, roll, bundle), roll=str(roll))
    click.echo(tables.by(log.runs, "family") + "\n\n" + _with_labels(log.runs))


if __name__ == "__main__":
    main()
