"""The labelled pictures that rolls are drawn from, and the ways in which a camera spoils them."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageFilter, ImageOps
from sklearn.datasets import load_sample_images

DIGITS = ("mnist", "usps")
DIGITS_USED = 2000
DIM_PHOTOS = 400
FOREIGN_PHOTOS = 210
SCENES = (
    "pillow/flower.webp",
    "pillow/pil_sample_rgb.jpg",
    "pillow/frozenpond.mpo",
    "pillow_heif/arrow.heic",
    "exif-samples/iphone_13_pro_max.HEIC",
    "exif-samples/jolla.jpg",
    "exif-orientation-examples/Landscape_1.jpg",
)


def data_folder() -> Path:
    if "GAP_EDGE_DATA" not in os.environ:
        raise SystemExit("Set GAP_EDGE_DATA to the folder that holds office31, mnist and usps.")
    return Path(os.environ["GAP_EDGE_DATA"])


@cache
def office_files(domain: str) -> list[Path]:
    return sorted((data_folder() / "office31" / domain).glob("*/*"))


@cache
def digit_arrays(domain: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(data_folder() / domain / f"{split}.npz") as arrays:
        return arrays["images"], arrays["labels"].astype(np.int64)


def labels_of(domain: str) -> np.ndarray:
    if domain in DIGITS:
        return digit_arrays(domain, "test")[1][:DIGITS_USED]
    return np.unique([path.parent.name for path in office_files(domain)], return_inverse=True)[1]


def picture(domain: str, row: int) -> Image.Image:
    if domain in DIGITS:
        digit = Image.fromarray(digit_arrays(domain, "test")[0][row])
        return digit.resize((28, 28), Image.Resampling.BILINEAR)
    with Image.open(office_files(domain)[row]) as photo:
        return photo.convert("RGB")


def dim_rows(domain: str) -> np.ndarray:
    """The pictures of which the dim camera has a copy."""
    return np.random.default_rng(0).permutation(len(labels_of(domain)))[:DIM_PHOTOS]


def dimmed(image: Image.Image, seed: int) -> Image.Image:
    """Blurred, at 45% of the brightness, with sensor noise."""
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(max(image.width / 170, 0.8))))
    noise = np.random.default_rng(seed).normal(0, 2, blurred.shape)
    return Image.fromarray(np.clip(0.45 * blurred + noise, 0, 255).astype(np.uint8))


def foreign_pictures() -> Iterator[Image.Image]:
    """Random crops of nine scenes that show none of the classes."""
    pillow_heif.register_heif_opener()
    scenes = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    for name in SCENES:
        with Image.open(data_folder() / "camera-files" / name) as photo:
            scenes.append(ImageOps.exif_transpose(photo).convert("RGB"))
        scenes[-1].thumbnail((900, 900))
    random = np.random.default_rng(0)
    for index in range(FOREIGN_PHOTOS):
        scene = scenes[index % len(scenes)]
        side = int(min(scene.size) * random.uniform(0.2, 0.7))
        left, top = (int(random.integers(size - side)) for size in scene.size)
        yield scene.crop((left, top, left + side, top + side))
