"""Confirm the grid through the real commands, on a bundle whose source domain is amazon.

    python -m benchmarks.rolls.confirm model.gap

Each finished run is a line of confirmed.jsonl, and is not run again.
"""

import json
import tempfile
from itertools import islice
from pathlib import Path

import click
import numpy as np
from PIL import Image

from benchmarks import commands
from benchmarks.rolls import kinds, pictures
from benchmarks.rolls.tables import markdown

RUNS = (
    *(("webcam", kind) for kind in ("few", "ten", "three", "dominant", "long-tail", "dim")),
    *(("dslr", kind) for kind in ("three", "ten", "bursts", "full", "foreign")),
    ("amazon", "no-shift"),
)
ABSENT_PHOTOS = 200
NO_SHIFT_PHOTOS = 200


def save_photos(domain: str, rows: np.ndarray, folder: Path, kind: str = "") -> None:
    """One folder per class, which `adapt` does not read. A row that repeats is cropped anew."""
    random, seen = np.random.default_rng(0), set()
    for index, row in enumerate(rows):
        photo = pictures.picture(domain, row)
        photo.thumbnail((512, 512))
        if kind == "dim":
            photo = pictures.dimmed(photo, row)
        if row in seen:
            left, top, right, bottom = random.integers(photo.width // 30, size=4).tolist()
            photo = photo.crop((left, top, photo.width - right, photo.height - bottom))
        seen.add(row)
        _save(photo, folder / pictures.office_files(domain)[row].parent.name / f"{index}.jpg")


def confirm(bundle: Path, domain: str, kind: str, folder: Path) -> dict[str, object]:
    labels, random = pictures.labels_of(domain), kinds.generator(domain, kind, "confirm")
    rows = kinds.draw_rows(kind, labels, random)
    rows = rows[: {"no-shift": NO_SHIFT_PHOTOS, "dim": 300, "foreign": 280}.get(kind)]
    roll, adapted = folder / "roll", folder / "adapted"
    scored = {"roll": roll / "known"}
    save_photos(domain, rows, scored["roll"], kind)
    if kind == "foreign":
        foreign = islice(pictures.foreign_pictures(), kinds.foreign_count(len(rows)))
        for index, photo in enumerate(foreign):
            _save(photo, roll / f"{index}.jpg")
    if kind in ("ten", "three"):
        scored["absent"] = folder / "absent"
        absent = random.permutation(np.flatnonzero(~np.isin(labels, labels[rows])))
        save_photos(domain, absent[:ABSENT_PHOTOS], scored["absent"])
    options = "--bundle", bundle, "--out", adapted, "--cache-dir", folder / "cache", "--threads", 1
    record = commands.run("adapt", "--images", roll, *options).result
    result = {"domain": domain, "kind": kind, **{k: record[k] for k in ("images", "reason_code")}}
    for name, images in scored.items():
        for moment, model in (("before", bundle), ("after", adapted)):
            accuracy = commands.run("evaluate", "--images", images, "--model", model).result
            result[f"{name} {moment}"] = 100 * accuracy["accuracy"]
    return result


def _save(photo: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    photo.save(path, quality=95)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.option("--out", default="benchmark-runs/rolls", type=click.Path(path_type=Path))
def main(bundle: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    log = out / "confirmed.jsonl"
    log.touch()
    runs = [json.loads(line) for line in log.read_text().splitlines()]
    for domain, kind in RUNS:
        if not any((run["domain"], run["kind"]) == (domain, kind) for run in runs):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(confirm(bundle, domain, kind, Path(folder)))
            with log.open("a") as file:
                file.write(json.dumps(runs[-1]) + "\n")
    columns = list(max(runs, key=len))
    click.echo(markdown(columns, ([run.get(column) for column in columns] for run in runs)))


if __name__ == "__main__":
    main()
