"""Read a PNG however much text it carries. Pillow refuses one with over 1 MB in a chunk."""

import zlib
from contextlib import suppress
from typing import Any

from PIL import PngImagePlugin

from gap_edge.photos.limits import MAX_PROFILE_BYTES

_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_EXIF_AS_TEXT = b"Raw profile type exif\0"


class _Chunks(PngImagePlugin.PngStream):
    def call(self, cid: bytes, pos: int, length: int) -> bytes:
        if cid not in (*_TEXT, b"iCCP"):
            return super().call(cid, pos, length)
        assert self.fp is not None
        data = self.fp.read(length)
        with suppress(ValueError, zlib.error):  # viewers show the picture without these
            if cid == b"iCCP":
                packed = data.partition(b"\0")[2][1:]
                profile = zlib.decompressobj().decompress(packed, MAX_PROFILE_BYTES)
                self.im_info["icc_profile"] = profile
            elif data.startswith(_EXIF_AS_TEXT):
                self.fp.seek(pos)
                super().call(cid, pos, length)
        return data


class PngFile(PngImagePlugin.PngImageFile):
    def __setattr__(self, name: str, value: Any) -> None:
        # Pillow's limits are the host's to set, and it has no other way to change its parser.
        if isinstance(value, PngImagePlugin.PngStream):
            assert value.fp is not None
            value = _Chunks(value.fp)
        super().__setattr__(name, value)
