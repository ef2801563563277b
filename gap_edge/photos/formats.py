"""Tell a photo's format from its first bytes, and read its header."""

import re
from typing import BinaryIO

from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from gap_edge.errors import PhotoError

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
}

# Image.open would refuse a 200 MP photo unless we raised a limit that belongs to the host.
_READERS: dict[str, type[ImageFile.ImageFile]] = {
    "JPEG": JpegImagePlugin.JpegImageFile,
    "PNG": PngImagePlugin.PngImageFile,
    "WebP": WebPImagePlugin.WebPImageFile,
    "AVIF": AvifImagePlugin.AvifImageFile,
    "GIF": GifImagePlugin.GifImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
    "TIFF": TiffImagePlugin.TiffImageFile,
}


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


def open_image(file: BinaryIO, name: str) -> ImageFile.ImageFile:
    """Read the header of a photo in the format `name`, and leave its pixels for later."""
    file.seek(0)
    return (_heic_reader() if name == "HEIC" else _READERS[name])(file)


def _heic_reader() -> type[ImageFile.ImageFile]:
    # Imported late, so that an app which cannot accept the decoder's licence can uninstall it.
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise PhotoError(
            "a HEIC photo, and its decoder is not installed; run `pip install pillow-heif`"
        ) from None
    reader: type[ImageFile.ImageFile] = HeifImageFile
    return reader
