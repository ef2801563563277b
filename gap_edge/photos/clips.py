"""Frames of video clips, which OpenCV decodes if the `video` extra is installed."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from PIL import Image

from gap_edge.errors import MissingDependencyError, PhotoError
from gap_edge.photos import limits

DEFAULT_EVERY = 1.0

_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".h264", ".264", ".h265", ".265", ".hevc"),
    *(".mjpg", ".mjpeg"),
}
# FFmpeg goes by content, and would follow a playlist under a clip's name to other files.
_SIGNATURE = re.compile(
    rb"....(ftyp|styp|moov|mdat|wide|free)|\x1aE\xdf\xa3|RIFF....AVI |0&\xb2u|FLV\x01"
    rb"|(....)?G.{187}(....)?G[\0-\x1f\x40-\x5f]|\0\0\0?\x01|\xff\xd8\xff",
    re.DOTALL,
)
_SIGNATURE_BYTES = 200
# A seek decodes from the key frame before, and those are commonly up to this many frames apart.
_WORTH_A_SEEK = 250
_DAMAGED_FRAMES_IN_A_ROW = 30


@dataclass(frozen=True, slots=True)
class Still:
    """One frame of a clip. Like a path, it holds no pixels."""

    clip: Path
    index: int
    """The frame's number, were the clip's frames evenly spaced."""
    seconds: float


def is_clip(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in (".ts", ".mts"):
        return suffix in _SUFFIXES
    try:
        return _starts_like_a_clip(path)  # TypeScript has these extensions too
    except OSError:
        return False


def opencv() -> ModuleType:
    # The library prints nothing, and these are read once.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    try:
        import cv2
    except ImportError:
        raise MissingDependencyError(
            'a video clip, which needs the video extra: run `pip install ".[video]"` in a '
            "checkout of gap-edge"
        ) from None
    return cv2


def stills(path: Path, every: float) -> Iterator[Still]:
    """One frame every so many seconds, from the first on, and none of them twice."""
    clip = _Clip(path)
    count, rate = clip.stated_frames or _count_frames(path), clip.rate
    step = max(every, 1 / rate)
    moments = max(1, math.ceil((count - 0.5) / rate / step))
    return (Still(path, round(k * step * rate), round(k * step, 3)) for k in range(moments))


class ClipReader:
    """Keeps the last clip open, so that its stills, read in order, take one pass."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._clip: _Clip | None = None

    def read(self, still: Still, budget: int | None = None) -> Image.Image:
        if self._clip is None or self._clip.path != still.clip:
            self.close()
            self._clip = _Clip(still.clip, self._threads)
        limits.check_pixels(self._clip.size)
        limits.check_budget(limits.clip_bytes(self._clip.size, self._threads), budget)
        return self._clip.frame(still.index)

    def close(self) -> None:
        self._clip = None


class _Clip:
    def __init__(self, path: Path, threads: int = 1) -> None:
        self.path, self._threads, self._cv2 = path, threads, opencv()
        self._start_over()
        cv2, get = self._cv2, self._capture.get
        self.size = int(get(cv2.CAP_PROP_FRAME_WIDTH)), int(get(cv2.CAP_PROP_FRAME_HEIGHT))
        self.rate: float = get(cv2.CAP_PROP_FPS)
        # A bare stream or an unfinished recording states no length, and cannot be searched.
        self.stated_frames = max(0, int(get(cv2.CAP_PROP_FRAME_COUNT)))
        self._asked = -1
        if not 0 < self.rate < math.inf:
            raise PhotoError("the clip states no frame rate")
        limits.check_clip_length(self.stated_frames / self.rate)

    def frame(self, index: int) -> Image.Image:
        """The first frame that is shown no earlier than `index` says."""
        if index < self._asked or (self.stated_frames and index > self._asked + _WORTH_A_SEEK):
            self._seek_before(index)
        self._asked = index
        while self._at < index and self._advance():
            pass
        pixels = self._capture.retrieve()[1] if self._at >= index else None
        if pixels is None and self._at < 0:
            raise PhotoError("the clip is damaged, or in a codec that OpenCV cannot decode")
        if pixels is None:
            raise PhotoError(f"the clip breaks off after {self._at / self.rate:.1f} s")
        # OpenCV's own conversion would take every core.
        return Image.frombytes("RGB", pixels.shape[1::-1], pixels, "raw", "BGR")

    def _seek_before(self, index: int) -> None:
        # OpenCV overshoots where the frame rate varies, so see where it has landed.
        margin = 1
        while self.stated_frames and margin < index:
            self._capture.set(self._cv2.CAP_PROP_POS_FRAMES, index - margin)
            if self._advance() and self._at < index:
                return
            margin *= 4
        self._start_over()

    def _start_over(self) -> None:
        self._capture = _capture(self.path, self._cv2.CAP_PROP_N_THREADS, self._threads)
        self._at = -1

    def _advance(self) -> bool:
        if not any(self._capture.grab() for _ in range(_DAMAGED_FRAMES_IN_A_ROW)):
            return False
        seconds = self._capture.get(self._cv2.CAP_PROP_POS_MSEC) / 1000
        # A bare H.264 stream has no time stamps.
        self._at = round(seconds * self.rate) if seconds > 0 else self._at + 1
        return True


def _count_frames(path: Path) -> int:
    packets = _capture(path, opencv().CAP_PROP_FORMAT, -1)  # this leaves them undecoded
    return sum(iter(packets.grab, False))


def _capture(path: Path, *settings: int) -> Any:
    if not _starts_like_a_clip(path):
        raise PhotoError("empty, or not a video clip")
    cv2 = opencv()
    capture = cv2.VideoCapture(os.fsencode(path.absolute()), cv2.CAP_FFMPEG, settings)
    if not capture.isOpened():
        raise PhotoError("the clip is damaged, has no video, or is still being recorded")
    return capture


def _starts_like_a_clip(path: Path) -> bool:
    if path.exists() and not path.is_file():
        return False  # reading a pipe or a device could block for ever
    with path.open("rb") as file:
        return bool(_SIGNATURE.match(file.read(_SIGNATURE_BYTES)))
