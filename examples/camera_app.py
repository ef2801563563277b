"""An app that labels each frame from its camera, and adapts to that camera in the background.

    python examples/camera_app.py model.gap camera_roll

A folder of photos stands in for the camera. The app prints how long a prediction takes with and
without adaptation running.
"""

import itertools
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import gap_edge

FRAMES_TO_KEEP = 300
FRAMES_PER_SECOND = 30


def camera(folder: Path) -> Iterator[np.ndarray]:
    for path in itertools.cycle(sorted(folder.iterdir())):
        time.sleep(1 / FRAMES_PER_SECOND)
        with Image.open(path) as image:
            yield np.asarray(image.convert("RGB"))


def label(classifier: gap_edge.Classifier, frame: np.ndarray) -> float:
    """Returns the milliseconds that it took. A real app would show the prediction."""
    started = time.perf_counter()
    classifier.predict(frame)
    return 1000 * (time.perf_counter() - started)


def main(bundle: Path, photos: Path, storage: Path) -> None:
    frames, out = camera(photos), storage / "adapted"
    # One thread each, so that on two cores neither waits for the other.
    settings = gap_edge.Settings(threads=1, cache_dir=storage)
    classifier = gap_edge.Classifier(out if (out / "model.onnx").exists() else bundle, threads=1)
    latencies: dict[str, list[float]] = {"idle": [], "adapting": []}
    quitting = threading.Event()

    with gap_edge.Adaptation(bundle, out, settings) as adaptation, ThreadPoolExecutor(1) as worker:
        for frame in itertools.islice(frames, FRAMES_TO_KEEP):
            latencies["idle"].append(label(classifier, frame))
            adaptation.add(frame)
        run = worker.submit(adaptation.run, cancel=quitting)
        try:
            while not run.done():
                latencies["adapting"].append(label(classifier, next(frames)))
        finally:
            quitting.set()  # On Ctrl-C the run pauses and is saved.

    print(f"{run.result().outcome}: {run.result().reason}")
    classifier = gap_edge.Classifier(out, threads=1)
    print(f"The next frame shows: {classifier.predict(next(frames)).label}")
    for state, times in latencies.items():
        median, slow = statistics.median(times), np.percentile(times, 95)
        print(f"Latency while {state}: median {median:.1f} ms, 95th percentile {slow:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder))
