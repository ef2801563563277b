"""Turn one photo into a model's input."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeAlias, TypeVar

import numpy as np
from PIL import Image, JpegImagePlugin

from gap_edge.errors import MissingDependencyError, PhotoError
from gap_edge.photos import appearance, formats, limits, pixels
from gap_edge.photos.clips import ClipReader, Still, is_clip
from gap_edge.photos.preprocessing import Preprocessing

Photo: TypeAlias = str | os.PathLike[str] | Still | Image.Image | np.ndarray
"""A file, a clip's frame, a Pillow image, or a uint8 array: (H, W) or (H, W, 1, 3 or 4), RGB(A)."""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The JPEG decoder's own scaling is a crude filter, so leave the last halving to the real one.
_DRAFT_MARGIN = 2


def load(
    photo: Photo, preprocessing: Preprocessing, budget: int | None = None, threads: int = 1
) -> np.ndarray:
    """The float32 (channels, height, width) input for a photo, or a PhotoError with the reason.

    A file whose decoding would take more than `budget` bytes is refused from its header.
    """
    result = with_reason(Decoder(preprocessing, budget, threads).decode, photo)
    if isinstance(result, PhotoError):
        raise result
    return result


def with_reason(
    read: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result | PhotoError:
    """The result, or why there is none. A traceback would keep the half-decoded picture alive."""
    try:
        return read(*args, **kwargs)
    except PhotoError as error:
        return type(error)(str(error))
    except MissingDependencyError as error:
        return PhotoError(str(error))
    except MemoryError:
        return PhotoError("not enough memory to decode it")
    except Exception as error:  # decoders raise nearly every type there is on damaged files
        if isinstance(error, OSError) and error.strerror:
            return PhotoError(f"cannot be read: {error.strerror.lower()}")
        detail = " ".join(str(error).split()) or type(error).__name__
        return PhotoError(f"damaged or truncated: {detail}")


class Decoder:
    """Decodes within a budget of bytes and of threads. Give it stills from one thread only."""

    def __init__(self, preprocessing: Preprocessing, budget: int | None, threads: int) -> None:
        self._preprocessing, self._budget, self._threads = preprocessing, budget, threads
        self._clips = ClipReader(threads)

    def decode(self, photo: Photo) -> np.ndarray:
        if isinstance(photo, Still):
            photo = self._clips.read(photo, self._budget)
        else:
            self._clips.close()
        if isinstance(photo, str | os.PathLike):
            return _load_file(Path(photo), self._preprocessing, self._budget, self._threads)
        image = photo if isinstance(photo, Image.Image) else pixels.to_image(photo)
        limits.check_pixels(image.size, limits.MAX_JPEG_PIXELS, "a picture in memory")
        return self._preprocessing.apply(image)


def _load_file(
    path: Path, preprocessing: Preprocessing, budget: int | None, threads: int
) -> np.ndarray:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise PhotoError("not a regular file")
    if is_clip(path):
        raise PhotoError("a video clip, which is many photos; give it to predict_many")
    limits.check_file_size(status.st_size)
    with path.open("rb") as file:
        name = formats.format_of(file)
        held = limits.file_bytes(name, status.st_size)
        limits.check_budget(held, budget)
        image = formats.open_image(file, name, threads)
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
