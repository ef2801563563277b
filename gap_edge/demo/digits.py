"""Printed digits to train on, and handwritten ones for the camera to see.

The handwritten digits are E. Alpaydin and C. Kaynak's, as scikit-learn ships them.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits

Digit = tuple[Image.Image, int]
SIDE = 28
TYPEFACES = ("DejaVuSans", "DejaVuSansMono", "STIXGeneral", "STIXGeneralItalic", "cmss10", "cmtt10")


def printed(per_class: int) -> Iterator[Digit]:
    """Typefaces that Matplotlib ships, in varied weight, slant, width and sharpness."""
    random = np.random.default_rng(0)
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts = [ImageFont.truetype(folder / f"{name}.ttf", 64) for name in TYPEFACES]
    for label in list(range(10)) * per_class:
        page, font = Image.new("L", (128, 128)), fonts[random.integers(len(fonts))]
        weight, slant = random.uniform(0, 4), random.uniform(-0.25, 0.35)
        ImageDraw.Draw(page).text((64, 64), str(label), 255, font, "mm", stroke_width=weight)
        page = page.transform(page.size, Image.Transform.AFFINE, (1, slant, -64 * slant, 0, 1, 0))
        ink = page.crop(page.getbbox())
        width = round(min(ink.width / ink.height * random.uniform(0.8, 1.2), 0.9) * 64)
        tile = Image.new("L", (64, 64))
        tile.paste(ink.resize((width, 64)), ((64 - width) // 2, 0))
        detail = int(random.integers(9, SIDE))
        yield tile.resize((detail, detail)).resize((SIDE, SIDE)), label


def handwritten() -> list[Digit]:
    """All 1,797, shuffled."""
    digits = load_digits()
    pixels = (digits.images * 255 / 16).astype(np.uint8)
    return [
        (Image.fromarray(pixels[index]).resize((SIDE, SIDE)), int(digits.target[index]))
        for index in np.random.default_rng(0).permutation(len(pixels))
    ]


def save(digits: Iterable[Digit], folder: Path, labelled: bool) -> Path:
    """As PNG files: a folder per class, or one flat folder that tells no label."""
    for index, (image, label) in enumerate(digits):
        parent = folder / str(label) if labelled else folder
        parent.mkdir(parents=True, exist_ok=True)
        image.save(parent / f"{index:04}.png")
    return folder
