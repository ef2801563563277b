"""Engines run a bundle's graphs. They differ only in how a loss becomes gradients."""

from gap_edge.bundle.reader import Bundle
from gap_edge.interpreter.engines.base import Engine
from gap_edge.interpreter.engines.standard import StandardEngine


def open_engine(bundle: Bundle, threads: int) -> Engine:
    if bundle.manifest.engine == "ort-training":
        from gap_edge.interpreter.engines.ort_training import OrtTrainingEngine

        return OrtTrainingEngine(bundle, threads)
    return StandardEngine(bundle, threads)
