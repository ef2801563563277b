"""Predict a run's peak memory from its manifest, and fit it into a limit."""

import math
from dataclasses import dataclass

import numpy as np

from gap_edge.bundle.manifest import Graph, Manifest, Port
from gap_edge.bundle.program import Epoch, Method, Run, Sweep
from gap_edge.bundle.reader import prefix_chain
from gap_edge.errors import InputError
from gap_edge.interpreter.sessions import available_cores, into_lanes
from gap_edge.runtime.settings import DEFAULT_BATCH_SIZE, Settings

MB = 1_000_000
# Allowances for what the manifest cannot tell, set above what benchmarks/memory.py measures.
RUNTIME_BYTES = 30 * MB
SESSION_BYTES = 2 * MB
BOOKKEEPING_PER_PHOTO = 2000
FRAGMENTATION = 1.5
# While a session loads, it holds its weights as bytes, as a graph, and repacked.
LOADING_COPIES = 4
# Enough for a camera's ordinary JPEGs.
LEAST_DECODE_BYTES = 16 * MB


@dataclass(frozen=True)
class Fit:
    batch_size: int
    decode_budget: int | None


def resident_bytes() -> int:
    import psutil  # Only a run under a limit need wait for this.

    return psutil.Process().memory_info().rss


def peak_bytes(
    manifest: Manifest, method: Method, batch_size: int, photos: int, threads: int | None = None
) -> int:
    """What a run adds to its process at the most, if its photos are ordinary JPEGs."""
    reading = _reading_bytes(manifest, photos, threads) + LEAST_DECODE_BYTES
    return max(reading, _adapting_bytes(manifest, method, batch_size, photos))


def fit(manifest: Manifest, method: Method, settings: Settings, photos: int) -> Fit:
    wanted = settings.batch_size or DEFAULT_BATCH_SIZE
    if settings.memory_limit is None:
        return Fit(wanted, None)
    resident = resident_bytes()
    room = settings.memory_limit - resident
    # Halving keeps the choice, and so a saved run, the same from one process to the next.
    halves = {max(wanted >> shift, method.min_batch_size) for shift in range(wanted.bit_length())}
    # Where a step is one batch, a smaller batch would give another model, and a worse one.
    decides = any(isinstance(stage, Epoch) and not stage.step_size for stage in method.stages())
    sizes = [wanted] if settings.batch_size or decides else sorted(halves, reverse=True)
    for size in sizes:
        if peak_bytes(manifest, method, size, photos, settings.threads) <= room:
            return Fit(size, room - _reading_bytes(manifest, photos, settings.threads))
    # The slack is for the next process, which will not start at quite this size.
    peak = peak_bytes(manifest, method, sizes[-1], photos, settings.threads)
    least = math.ceil((resident + peak) / MB) + 3
    raise InputError(
        f"Adapting on {photos:,} photos at batch size {sizes[-1]} does not fit in "
        f"{settings.memory_limit / MB:,.0f}MB. The least that would do is "
        f"--memory-limit {least}MB. A bundle exported at a shallower --depth needs less."
    )


def _reading_bytes(manifest: Manifest, photos: int, threads: int | None) -> int:
    pieces = [manifest.graphs[name] for name in prefix_chain(manifest)]
    weights = [sum(_loaded_bytes(manifest, n) for n in piece.constants) for piece in pieces]
    # The last piece loads first.
    loading = max(sum(weights[at + 1 :]) + LOADING_COPIES * own for at, own in enumerate(weights))
    lanes, _ = into_lanes(threads or available_cores())
    working = sum(weights) + lanes * sum(_working_bytes(piece, 1, 0) for piece in pieces)
    overhead = RUNTIME_BYTES + SESSION_BYTES * len(pieces) + BOOKKEEPING_PER_PHOTO * photos
    return overhead + max(loading, working)


def _loaded_bytes(manifest: Manifest, name: str) -> int:
    """A narrower weight may be widened to float32 as it loads. The witness computes in its int8."""
    tensor = manifest.tensors[name]
    if name.startswith("witness.") and tensor.dtype == "int8":
        return tensor.nbytes
    return max(tensor.nbytes, 4 * math.prod(tensor.shape))


def _adapting_bytes(manifest: Manifest, method: Method, batch_size: int, photos: int) -> int:
    graphs = {name: manifest.graphs[name] for name in method.graphs()}
    names = {name for graph in graphs.values() for name in graph.inputs}
    shipped = sum(manifest.tensors[name].nbytes for name in names & manifest.tensors.keys())
    tables = {
        (stage.into if isinstance(stage, Sweep) else "") + name: _port_bytes(port, photos)
        for stage in method.stages()
        if isinstance(stage, Run | Sweep)
        for name, port in graphs[stage.graph].outputs.items()
        if name not in manifest.tensors
    }
    working = max(_working_bytes(graph, batch_size, photos) for graph in graphs.values())
    previous = max(
        (
            _working_bytes(graphs[stage.graph], batch_size, photos)
            + sum(_port_bytes(port, batch_size) for port in graphs[stage.graph].inputs.values())
            for stage in method.stages()
            if isinstance(stage, Sweep) and stage.weights == "previous"
        ),
        default=0,
    )
    held = shipped + sum(tables.values()) + batch_size * manifest.activation.nbytes
    overhead = RUNTIME_BYTES + SESSION_BYTES * len(graphs) + BOOKKEEPING_PER_PHOTO * photos
    return overhead + held + max(working, previous)


def _working_bytes(graph: Graph, batch_size: int, photos: int) -> int:
    working = graph.working_bytes
    varying = working.per_batch_photo * (batch_size - 1) + working.per_roll_photo * photos
    return int(FRAGMENTATION * (working.fixed + varying))


def _port_bytes(port: Port, varying: int) -> int:
    sizes = (varying if size is None else size for size in port.shape)
    return math.prod(sizes) * np.dtype(port.dtype).itemsize
