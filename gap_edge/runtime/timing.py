"""Time a bundle's training step on this device."""

import statistics
import time

import numpy as np

from gap_edge.bundle.program import Epoch
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import BundleError
from gap_edge.interpreter import draws
from gap_edge.interpreter.engines import open_engine
from gap_edge.interpreter.loop import Loop, initial_state
from gap_edge.interpreter.sessions import available_cores, running
from gap_edge.runtime.settings import DEFAULT_BATCH_SIZE

WARM_UP_STEPS = 1
TIMED_STEPS = 5


def seconds_per_step(bundle: Bundle, method: str) -> float:
    """The median time of a step on 16 made-up photos, with its updates, on all cores."""
    program, activation = bundle.manifest.methods[method], bundle.manifest.activation
    count = max(program.min_photos, DEFAULT_BATCH_SIZE)
    roll = draws.uniform(0, (count, *activation.shape)).astype(activation.dtype)
    engine = open_engine(bundle, available_cores())
    loop = Loop(program, bundle.manifest.draws, bundle, engine, roll, DEFAULT_BATCH_SIZE, epochs=1)
    visits = loop.visits
    # The costliest epoch is the one that reaches deepest into the model.
    epochs = [index for index, visit in enumerate(visits) if isinstance(visit.stage, Epoch)]
    if not epochs:
        raise BundleError(f"The method {method!r} of {bundle.path} takes no training steps.")
    graphs = bundle.manifest.graphs
    timed = max(epochs, key=lambda index: len(graphs[visits[index].stage.graph].in_place))
    state, seconds = initial_state(0), []
    with running(f"the program of {bundle.path}"):
        while state.visit < timed:
            loop.advance(state)
        if condition := visits[timed].stage.when:
            state.tensors[condition] = np.ones_like(loop.read(state, condition))
        for _ in range(WARM_UP_STEPS + TIMED_STEPS):
            state.visit, state.step, started = timed, 0, time.perf_counter()
            loop.advance(state)
            seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[WARM_UP_STEPS:])
