"""Write awkward photos into a folder, and print as JSON what the Python host makes of each."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from gap_edge.photos import Preprocessing, load

folder, cases = Path(sys.argv[1]), []
down, across = np.mgrid[:16, :24]
picture = Image.fromarray(np.dstack([6 * across, 9 * down, 0 * down + 90]).astype(np.uint8))


def add(name, picture, sideways=False, **options):
    picture.save(folder / name, quality=100, **options)
    size = (24, 16) if sideways else (16, 24)
    planes = load(folder / name, Preprocessing(size, "stretch", mean=(0, 0, 0), std=(1, 1, 1)))
    rgba = np.dstack([*planes, np.ones(size)]) * 255
    cases.append({"name": name, "width": size[1], "rgba": rgba.round().ravel().tolist()})


for orientation in range(1, 9):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "a camera", orientation
    for suffix in ("jpg", "png", "webp", "avif"):
        add(f"{orientation}.{suffix}", picture, orientation > 4, exif=exif.tobytes())
for name, alpha in {"invisible": 0 * across, "fading": 10 * across}.items():
    add(f"{name}.png", Image.fromarray(np.dstack([picture, alpha]).astype(np.uint8)))
for suffix in ("jpg", "webp"):
    add(f"xmp.{suffix}", picture, xmp=b'<rdf:Description tiff:Orientation="6"/>')
print(json.dumps(cases))
