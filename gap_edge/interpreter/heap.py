"""Keep glibc from holding on to memory that has been freed. Other C libraries need no help."""

import ctypes
import platform

M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def trim() -> None:
    """Return freed pages to the system, or each phase of a run would add to the last one's peak."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def share_between_threads() -> None:
    """Each HEIC decoder thread would keep its own 20 MB. Global, so only for the command."""
    if _GLIBC:
        _GLIBC.mallopt(M_ARENA_MAX, 1)
