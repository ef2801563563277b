"""Arrays in the pixel formats that cameras deliver."""

from typing import Literal, get_args

import numpy as np
from PIL import Image

from gap_edge.errors import InputError, PhotoError

PixelFormat = Literal["rgb", "bgr", "nv12", "nv21", "i420"]

# BT.601 with black at 16 and white at 235, which is also how OpenCV reads these formats.
_YUV_GAINS = ((1.164383, 0, 1.596027), (1.164383, -0.391762, -0.812968), (1.164383, 2.017232, 0))
_YUV_TO_RGB = tuple(
    value for y, u, v in _YUV_GAINS for value in (y, u, v, -16 * y - 128 * u - 128 * v)
)


def check_pixel_format(name: str) -> None:
    if name not in get_args(PixelFormat):
        raise InputError(
            f"The pixel format is {name!r}; use one of {', '.join(get_args(PixelFormat))}."
        )


def is_one_frame(array: np.ndarray, pixel_format: PixelFormat) -> bool:
    """As opposed to a stack of frames."""
    if pixel_format in ("rgb", "bgr") or array.ndim != 3:
        return array.ndim < 4
    return array.shape[2] <= 4


def to_rgb(array: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    if pixel_format == "rgb":
        return array
    if pixel_format == "bgr":
        order = {(3,): [2, 1, 0], (4,): [2, 1, 0, 3]}.get(array.shape[2:])
        return array if order is None else array[..., order]
    luma, *chroma = map(Image.fromarray, _planes(array, pixel_format))
    planes = [luma, *(plane.resize(luma.size, Image.Resampling.NEAREST) for plane in chroma)]
    return np.asarray(Image.merge("RGB", planes).convert("RGB", _YUV_TO_RGB))


def to_image(array: object) -> Image.Image:
    """For an array that is already in RGB(A) order."""
    if not isinstance(array, np.ndarray):
        raise PhotoError(f"a {type(array).__name__}; give a path, a Pillow image or a NumPy array")
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PhotoError(
            f"a {array.dtype} array of shape {array.shape}; give uint8 of shape (height, width) "
            "or (height, width, channels), with 1, 3 or 4 channels"
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _planes(array: np.ndarray, pixel_format: PixelFormat) -> tuple[np.ndarray, ...]:
    """Y, then U and V at half the size."""
    rows, width = array.shape[:2] if array.ndim > 1 and array.shape[2:] in ((), (1,)) else (0, 0)
    if array.dtype != np.uint8 or not rows * width or rows % 3 or width % 2:
        raise PhotoError(
            f"a {array.dtype} array of shape {array.shape}; give {pixel_format} as uint8 of shape "
            "(height * 3 // 2, width), for an even height and width"
        )
    height = rows * 2 // 3
    if pixel_format == "i420":
        u, v = array[height:].reshape(2, height // 2, width // 2)
    else:
        u, v = array[height:].reshape(height // 2, width // 2, 2).transpose(2, 0, 1)
    luma = array[:height].reshape(height, width)
    return (luma, v, u) if pixel_format == "nv21" else (luma, u, v)
