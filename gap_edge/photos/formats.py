"""Tell a photo's format from its first bytes, and read its header."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import BinaryIO

from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    ImageFile,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from gap_edge.errors import PhotoError
from gap_edge.photos.jpeg import JpegFile
from gap_edge.photos.png import PngFile

SIGNATURE_BYTES = 64

# An MPO is a JPEG with more frames. AVIF comes before HEIC, whose generic brand it shares.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WebP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....)+?avi[fs])",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "PPM": rb"P[1-6]\s+(#|\d+\s+\d+\s)",
}

# Image.open would refuse a 200 MP photo unless we raised a limit that belongs to the host.
_READERS: dict[str, type[ImageFile.ImageFile]] = {
    "JPEG": JpegFile,
    "PNG": PngFile,
    "WebP": WebPImagePlugin.WebPImageFile,
    "GIF": GifImagePlugin.GifImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
    "TIFF": TiffImagePlugin.TiffImageFile,
    "PPM": PpmImagePlugin.PpmImageFile,
}
_SETTINGS_LOCK = threading.Lock()


def identify(start: bytes) -> str | None:
    """The format of a file that starts with these bytes, if it is one that we read."""
    matches = (name for name, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL))
    return next(matches, None)


def format_of(file: BinaryIO) -> str:
    """The format of a file that is meant to be a photo."""
    start = file.read(SIGNATURE_BYTES)
    if not start:
        raise PhotoError("the file is empty")
    name = identify(start)
    if name is None:
        raise PhotoError(f"not a photo in any of the formats {', '.join(_SIGNATURES)}")
    return name


def open_image(file: BinaryIO, name: str, threads: int = 1) -> ImageFile.ImageFile:
    """Read the header of a photo in the format `name`, and leave its pixels for later."""
    file.seek(0)
    try:
        image = _open(file, name, threads)
    except SyntaxError as error:  # Pillow's word for a header that it cannot follow
        raise PhotoError(
            f"damaged or truncated, or a kind of {name} that is not supported: "
            + " ".join(str(error).split())
        ) from None
    image.info.pop("xmp", None)  # a TIFF would turn itself by it, as no viewer does
    return image


def _open(file: BinaryIO, name: str, threads: int) -> ImageFile.ImageFile:
    if name == "AVIF":
        with _setting(AvifImagePlugin, "DEFAULT_MAX_THREADS", threads):
            return AvifImagePlugin.AvifImageFile(file)
    if name != "HEIC":
        return _READERS[name](file)
    try:
        import pillow_heif
    except ImportError:
        raise PhotoError(
            'a HEIC photo, which needs the heic extra: run `pip install ".[heic]"` in a checkout '
            "of gap-edge"
        ) from None
    # This counts the threads that it starts beside the caller's.
    with _setting(pillow_heif.options, "DECODE_THREADS", threads if threads > 1 else 0):
        image: ImageFile.ImageFile = pillow_heif.HeifImageFile(file)
    return image


@contextmanager
def _setting(module: ModuleType, name: str, value: int) -> Iterator[None]:
    """These decoders read a global as they open a file. It is the host's, so put it back."""
    with _SETTINGS_LOCK:
        before = getattr(module, name)
        setattr(module, name, value)
        try:
            yield
        finally:
            setattr(module, name, before)
