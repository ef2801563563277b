"""Files that earlier releases wrote, from made-up photos. They are never written again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from gap_edge import Classifier
from gap_edge.runtime.roll.items import digest

FIRST = Path(__file__).parent / "78bfd1f"
EXPECTED = json.loads((FIRST / "expected.json").read_text())
PHOTOS = list(np.asarray(Image.open(FIRST / "photos.png")).reshape(-1, 16, 16))


def labels(model):
    classifier = Classifier(model, threads=1)
    return "".join(classifier.predict(photo).label for photo in PHOTOS)


def folder_name(out):
    """Added frames belong to an adapted folder by its path."""
    return digest(str(out).encode())


def copy_first(target):
    """The first release's files, as if it had written them in `target`."""
    shutil.copytree(FIRST, target)
    old, new = (
        f"stream:{folder_name(out)}/frames".encode()
        for out in (EXPECTED["out"], target.resolve() / "adapted")
    )
    path = target / "cache" / "gap-edge-cache-1" / "activations.db"
    with closing(sqlite3.connect(path)) as database, database:
        moved = database.execute("UPDATE activations SET origin = ? WHERE origin = ?", (new, old))
        assert moved.rowcount == EXPECTED["frames"]
    return target
