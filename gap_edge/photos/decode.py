"""Turn one photo into a model's input."""

import os
import stat
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
from PIL import Image, JpegImagePlugin

from gap_edge.errors import PhotoError
from gap_edge.photos import appearance, formats, limits
from gap_edge.photos.preprocessing import Preprocessing

Photo: TypeAlias = str | os.PathLike[str] | Image.Image | np.ndarray
"""A file, a Pillow image, or a uint8 array of shape (H, W) or (H, W, 1, 3 or 4) in RGB(A) order."""

# The JPEG decoder's own scaling is a crude filter, so leave the last halving to the real one.
_DRAFT_MARGIN = 2


def load(photo: Photo, preprocessing: Preprocessing, budget: int | None = None) -> np.ndarray:
    """The float32 (channels, height, width) input for a photo, or a PhotoError with the reason.

    A file whose decoding would take more than `budget` bytes is refused from its header.
    """
    try:
        if isinstance(photo, str | os.PathLike):
            return _load_file(Path(photo), preprocessing, budget)
        image = photo if isinstance(photo, Image.Image) else _from_array(photo)
        limits.check_pixels(image.size, limits.MAX_JPEG_PIXELS, "a picture in memory")
        return preprocessing.apply(image)
    except PhotoError:
        raise
    except MemoryError:
        reason = "not enough memory to decode it"
    except Exception as error:  # decoders raise nearly every type there is on damaged files
        if isinstance(error, OSError) and error.strerror:
            reason = f"cannot be read: {error.strerror.lower()}"
        else:
            reason = f"damaged or truncated: {' '.join(str(error).split()) or type(error).__name__}"
    # Raised out here, since a chained traceback would keep the half-decoded picture alive.
    raise PhotoError(reason)


def _load_file(path: Path, preprocessing: Preprocessing, budget: int | None) -> np.ndarray:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise PhotoError("not a regular file")
    limits.check_file_size(status.st_size)
    with path.open("rb") as file:
        name = formats.format_of(file)
        held = limits.file_bytes(name, status.st_size)
        limits.check_budget(held, budget)
        image = formats.open_image(file, name)
        full_size = image.size
        extent: tuple[float, float] = full_size
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            extent, held = _draft(image, file, preprocessing)
        limits.check_pixels(image.size)
        scaled_size = preprocessing.scaled_size(full_size)
        limits.check_budget(held + limits.pixel_bytes(name, image, scaled_size), budget)
        return preprocessing.apply_drafted(image, full_size, extent)


def _draft(
    image: JpegImagePlugin.JpegImageFile, file: BinaryIO, preprocessing: Preprocessing
) -> tuple[tuple[float, float], int]:
    """Set a JPEG to decode at a smaller scale. Gives its extent, and the bytes held regardless."""
    held = limits.coefficient_bytes(image, file)
    if held:
        limits.check_pixels(image.size, kind="a progressive JPEG")
    limits.check_pixels(image.size, limits.MAX_JPEG_PIXELS)
    sideways = appearance.swaps_sides(appearance.upright_turn(image))
    width, height = preprocessing.scaled_size(image.size, sideways)
    drafted = image.draft(None, (_DRAFT_MARGIN * width, _DRAFT_MARGIN * height))
    return (drafted[1][2:] if drafted else image.size), held


def _from_array(array: object) -> Image.Image:
    if not isinstance(array, np.ndarray):
        raise PhotoError(f"a {type(array).__name__}; give a path, a Pillow image or a NumPy array")
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PhotoError(
            f"a {array.dtype} array of shape {array.shape}; give uint8 of shape (height, width) "
            "or (height, width, channels), with 1, 3 or 4 channels in RGB(A) order"
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
