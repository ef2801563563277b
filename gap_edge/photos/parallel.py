"""Decode photos on several threads, within a budget of memory.

The allocator keeps, for each thread, the most memory that it ever held. Taking turns would
therefore not bound the total, so every large photo goes to the same thread. So do the stills
of clips, which are read in order.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from gap_edge.errors import PhotoError
from gap_edge.photos.clips import Still
from gap_edge.photos.decode import Decoder, Photo, with_reason
from gap_edge.photos.limits import OverBudget
from gap_edge.photos.preprocessing import Preprocessing

SMALL_PHOTO_BYTES = 12_000_000  # a camera's JPEG, drafted for a 224-pixel input, takes half
MAX_WORKERS = 8
LOOK_AHEAD_PER_WORKER = 1

Item = TypeVar("Item")
Result = TypeVar("Result")


def load_many(
    photos: Iterable[Photo],
    preprocessing: Preprocessing,
    workers: int = 1,
    decode_budget: int | None = None,
) -> Generator[np.ndarray | PhotoError, None, None]:
    """Each photo's input, or the reason why it has none, in order.

    Up to `workers` small photos are decoded at once, and one large one. Together they stay within
    `decode_budget` bytes, of which small ones get at most a quarter. A larger photo is refused.
    """
    threads = max(1, min(workers, MAX_WORKERS))
    workers, large_budget = _share(threads, decode_budget)
    small = ThreadPoolExecutor(workers, "gap-edge-decode")
    large = ThreadPoolExecutor(1, "gap-edge-decode-large")
    decode_small = Decoder(preprocessing, SMALL_PHOTO_BYTES, threads=1).decode
    decode_large = Decoder(preprocessing, large_budget, threads).decode

    def try_as_small(photo: Photo) -> np.ndarray | PhotoError:
        result = with_reason(decode_small, photo)
        if isinstance(result, OverBudget):
            return large.submit(with_reason, decode_large, photo).result()
        return result

    pending: deque[Future[np.ndarray | PhotoError]] = deque()
    try:
        for photo in photos:
            if workers == 1 or isinstance(photo, Still):
                pending.append(large.submit(with_reason, decode_large, photo))
            else:
                pending.append(small.submit(try_as_small, photo))
            if len(pending) > LOOK_AHEAD_PER_WORKER * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        small.shutdown(wait=False, cancel_futures=True)
        large.shutdown(cancel_futures=True)
        small.shutdown()


def side_by_side(
    function: Callable[[Item], Result], items: Iterable[Item], lanes: int
) -> Generator[Result, None, None]:
    """`map`, for up to `lanes` items at once."""
    if lanes == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(lanes, "gap-edge-lane") as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > lanes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _share(workers: int, budget: int | None) -> tuple[int, int | None]:
    """The number of threads for small photos, and the bytes that this leaves for a large one."""
    if budget is None:
        return workers, None
    workers = min(workers, budget // 4 // SMALL_PHOTO_BYTES)
    return (workers, budget - workers * SMALL_PHOTO_BYTES) if workers > 1 else (1, budget)
