"""Decode photos on several threads, within a budget of memory."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from gap_edge.errors import PhotoError
from gap_edge.photos.decode import Photo, load
from gap_edge.photos.preprocessing import Preprocessing

SHARED_DECODE_BYTES = 48_000_000
LOOK_AHEAD_PER_WORKER = 2


def load_many(
    photos: Iterable[Photo],
    preprocessing: Preprocessing,
    workers: int = 1,
    decode_budget: int | None = None,
) -> Generator[np.ndarray | PhotoError, None, None]:
    """Each photo's input, or the reason why it has none, in order.

    The decodes under way share `decode_budget` bytes, and a photo that needs more is refused.
    Without a budget they share `SHARED_DECODE_BYTES`, and a photo that needs more runs alone.
    """
    workers = max(1, workers)
    budget = _Budget(decode_budget)

    def attempt(photo: Photo) -> np.ndarray | PhotoError:
        try:
            return load(photo, preprocessing, budget.reserve)
        except PhotoError as error:
            return error.with_traceback(None)

    pending: deque[Future[np.ndarray | PhotoError]] = deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="gap-edge-decode")
    try:
        for photo in photos:
            pending.append(pool.submit(attempt, photo))
            if len(pending) > LOOK_AHEAD_PER_WORKER * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class _Budget:
    """A semaphore that counts bytes."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._shared = SHARED_DECODE_BYTES if limit is None else limit
        self._in_use = 0
        self._freed = threading.Condition()

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        if self._limit is not None and size > self._limit:
            raise PhotoError(
                f"too large for the memory limit: decoding it takes {size / 1e6:.0f} MB, and "
                f"{self._limit / 1e6:.0f} MB is left for that"
            )
        with self._freed:
            self._freed.wait_for(lambda: not self._in_use or self._in_use + size <= self._shared)
            self._in_use += size
        try:
            yield
        finally:
            with self._freed:
                self._in_use -= size
                self._freed.notify_all()
