"""The kit's pictures. They are made up, so that a kit holds nobody's photos."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image

# Mean errors in grey levels. JPEG decoders rightly differ, but PNG decoders do not.
LOSSLESS_TOLERANCE = 0.5
JPEG_TOLERANCE = 2.0
TURN_CLOCKWISE = 6


def photo_files(size: tuple[int, int]) -> Iterator[tuple[str, bytes, float]]:
    """A name, a file and a tolerance for each thing that a host's decoder or resizer must do."""
    height, width = size
    random = np.random.default_rng(0)
    lossless = {
        "exact": _picture(random, width, height),
        "wide": _picture(random, width * 7 // 2 + 1, height * 5 // 2 + 1),
        "tall": _picture(random, width * 3 // 2 + 1, height * 9 // 4 + 2),
        "small": _picture(random, width * 2 // 3 + 1, height // 2 + 1),
        "grey": _picture(random, width * 2 + 3, height * 2).convert("L"),
        "transparent": _picture(random, width * 2, height * 2 + 5),
    }
    lossless["transparent"].putalpha(
        Image.linear_gradient("L").resize(lossless["transparent"].size)
    )
    for name, picture in lossless.items():
        yield f"{name}.png", _saved(picture, "PNG"), LOSSLESS_TOLERANCE
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = TURN_CLOCKWISE
    smooth = _picture(random, width * 5 + 1, height * 4 + 2, grain=0)
    yield "sideways.jpg", _saved(smooth, "JPEG", quality=95, exif=exif), JPEG_TOLERANCE


def roll_pictures(count: int, size: tuple[int, int]) -> Iterator[Image.Image]:
    """Variations on a few scenes, so that each picture has near neighbours, as in a real roll."""
    height, width = size
    random = np.random.default_rng(1)
    scenes = [_picture(random, width, height) for _ in range(4)]
    for index in range(count):
        other = _picture(random, width, height)
        yield Image.blend(scenes[index % len(scenes)], other, random.uniform(0.1, 0.5))


def _picture(random: np.random.Generator, width: int, height: int, grain: int = 48) -> Image.Image:
    """Broad colours, and a grain that shows up a resizer with no antialiasing or a shifted crop."""
    colours = Image.fromarray(random.integers(0, 256, (5, 5, 3), np.uint8))
    broad = np.asarray(colours.resize((width, height), Image.Resampling.BICUBIC))
    noise = random.integers(-grain, grain + 1, broad.shape, np.int16)
    return Image.fromarray((broad + noise).clip(0, 255).astype(np.uint8))


def _saved(picture: Image.Image, format: str, **options: object) -> bytes:
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()
