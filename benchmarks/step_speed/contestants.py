"""Time one contestant in this process, and print what was measured as JSON.

Each contestant imports what it needs, then gives a function that loads the case and returns its
step. The memory in use between the two is that of the imports.
"""

import functools
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.step_speed.case import Case

WARM_UP_STEPS = 2
FEWEST_STEPS = 5
FEWEST_SECONDS = 3.0
SGEMM_SIZE = 2048
SGEMM_SECONDS = 8.0

Step = Callable[[], float]
Load = Callable[[Case], Step]


def engine(name: str, threads: int) -> Load:
    from gap_edge.bundle.reader import Bundle
    from gap_edge.interpreter.engines import open_engine

    if name == "ort-training":
        from gap_edge.interpreter.engines.ort_training import training_api

        training_api()

    def load(case: Case) -> Step:
        bundle = Bundle(case.bundle(name))
        runner = open_engine(bundle, threads)
        tensors = dict(bundle) | dict(np.load(case.folder / "batch.npz"))

        def step() -> float:
            for graph in ("gradient", "update"):
                tensors.update(runner.run(graph, tensors))
            return float(tensors["loss"])

        return step

    return load


def pytorch(compiled: bool, threads: int) -> Load:
    import torch

    from benchmarks.step_speed import work
    from gap_edge.method.optimizers import MOMENTUM, WEIGHT_DECAY

    torch.set_num_threads(threads)

    def load(case: Case) -> Step:
        layers = work.load_layers(case.folder, case.arch, case.depth)
        layers.train(case.statistics == "batch").to(memory_format=torch.channels_last)
        batch = {key: torch.from_numpy(a) for key, a in np.load(case.folder / "batch.npz").items()}
        # PyTorch is handed its input ready to use. The engines widen theirs on every step.
        inputs = batch.pop("activations").to(torch.float32, memory_format=torch.channels_last)
        optimizer = torch.optim.SGD(
            layers.parameters(), work.RATE, MOMENTUM, weight_decay=WEIGHT_DECAY, fused=True
        )
        forward = torch.compile(layers) if compiled else layers

        def step() -> float:
            optimizer.zero_grad()
            loss = work.cross_entropy(forward(inputs), batch["head"], batch["targets"])
            loss.backward()
            optimizer.step()
            return loss.item()

        return step

    return load


CONTESTANTS = {
    "gap-edge": functools.partial(engine, "onnxruntime"),
    "pytorch": functools.partial(pytorch, False),
    "pytorch-compiled": functools.partial(pytorch, True),
    "ort-training": functools.partial(engine, "ort-training"),
}


def measure(contestant: str, threads: int, case: Case) -> dict[str, object]:
    load = CONTESTANTS[contestant](threads)
    imports = _megabytes("VmRSS")
    step = load(case)
    losses = [step() for _ in range(WARM_UP_STEPS)]
    seconds: list[float] = []
    cpu_seconds = []
    while len(seconds) < FEWEST_STEPS or sum(seconds) < FEWEST_SECONDS:
        started, cpu_started = time.perf_counter(), time.process_time()
        step()
        seconds.append(time.perf_counter() - started)
        cpu_seconds.append(time.process_time() - cpu_started)
    peak = _megabytes("VmHWM")
    return {
        "seconds": median(seconds),
        "cpu_seconds": median(cpu_seconds),
        "steps": len(seconds),
        "peak_mb": peak,
        "above_imports_mb": peak - imports,
        "losses": losses,
    }


def sgemm_rate() -> float:
    """The best FLOP/s of NumPy's BLAS on a large product, with the threads set for this process."""
    matrix = np.ones((SGEMM_SIZE, SGEMM_SIZE), np.float32)
    other, product, seconds = matrix.copy(), matrix.copy(), []
    while sum(seconds) < SGEMM_SECONDS:
        started = time.perf_counter()
        np.matmul(matrix, other, out=product)
        seconds.append(time.perf_counter() - started)
    return 2 * SGEMM_SIZE**3 / min(seconds)


def _megabytes(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    if sys.argv[1] == "sgemm":
        print(json.dumps(sgemm_rate()))
    else:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), Case.from_arguments(sys.argv[3:]))))
