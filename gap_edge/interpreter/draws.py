"""The random generator. It has no state, so a resumed run and any other host draw the same."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Words = TypeVar("Words", int, np.ndarray)
MASK = 0xFFFFFFFF
GOLDEN_RATIO = 0x9E3779B9


def key(name: str, *words: int) -> int:
    """The 32-bit key of one stream."""
    state = 0
    for word in (*words, *name.encode()):
        state = _mix((state + word + GOLDEN_RATIO) & MASK)
    return state


def uniform(key: int, shape: Sequence[int], start: int = 0) -> np.ndarray:
    """Numbers strictly between 0 and 1, from place `start` of the stream."""
    bits = _bits(key, start, math.prod(shape)) >> 9
    return ((bits.astype(np.float32) + 0.5) / 2**23).reshape(shape)


def shuffle(key: int, count: int) -> np.ndarray:
    """A permutation of range(count). The stream never repeats a word, so there are no ties."""
    return np.argsort(_bits(key, 0, count)).astype(np.int64)


def _bits(key: int, start: int, count: int) -> np.ndarray:
    places = np.arange(start, start + count, dtype=np.uint32)
    return _mix(_mix(places + np.uint32(key)) ^ np.uint32(key))


def _mix(x: Words) -> Words:
    """MurmurHash3's 32-bit finalizer."""
    x = (x ^ x >> 16) * 0x85EBCA6B & MASK
    x = (x ^ x >> 13) * 0xC2B2AE35 & MASK
    return x ^ x >> 16
