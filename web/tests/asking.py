"""For ask.test.ts: pages with other numbers of classes, and what a saved file says."""

import csv
import json
import sys
from pathlib import Path

from gap_edge.asking.page import SIDE, Card, write_questions
from gap_edge.asking.sheet import Sheet
from gap_edge.pages.thumbnails import jpegs
from gap_edge.userfiles.labels import read_labels


def pages(folder, roll):
    photos = sorted(Path(roll).iterdir())[:5]
    pictures = zip(photos, jpegs(photos, SIDE, 1), strict=True)
    cards = [Card(photo.name, [1, 0], jpeg) for photo, jpeg in pictures]
    for count in (2, 1000):
        classes = [f"café_{label}" for label in range(count)]
        write_questions(Sheet(Path(folder, f"{count}.csv"), []), cards, classes)


def read(file, roll, facts):
    rows = read_labels(file, json.loads(facts)["classes"], roll)
    with Path(file).open(newline="", encoding="utf-8-sig") as text:
        cells = list(csv.reader(text))
    print(json.dumps({"read": [(row.photo.name, row.label) for row in rows], "cells": cells}))


{"pages": pages, "read": read}[sys.argv[1]](*sys.argv[2:])
