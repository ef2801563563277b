"""ONNX Runtime sessions, set up to share a small machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import onnxruntime

from gap_edge.errors import BundleError, GapEdgeError

FATAL_ONLY = 4
PROVIDERS = ["CPUExecutionProvider"]
MOST_LANES = 4

# The variable does nothing on Windows, or if the app loaded ONNX Runtime before gap-edge set it.
if os.environ.get("ORT_DISABLE_TELEMETRY") != "0":
    onnxruntime.disable_telemetry_events()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def into_lanes(threads: int) -> tuple[int, int]:
    """How many photos to pass through a session at once, and the threads to open it with.

    Threads that each take a photo never wait for one another, but each needs working memory.
    """
    lanes = min(threads, MOST_LANES)
    return lanes, threads - lanes + 1


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_ONLY
    # The exporter orders nodes to keep memory low, and this order follows the file's.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.enable_mem_pattern = False
    # A buffer that is planned for reuse stays taken while it waits for its next value.
    options.enable_mem_reuse = False
    # Each session has its own threads, which must not spin while another one works.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def open_session(model: bytes, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    # With the fallback on, a failure prints to stdout before it raises.
    session = onnxruntime.InferenceSession(model, options, PROVIDERS, enable_fallback=False)
    session._model_bytes = None  # A second copy of the weights, kept only for that fallback.
    return session


@contextmanager
def running(what: str) -> Iterator[None]:
    """Report ONNX Runtime's failures, which share no base class, as a BundleError."""
    try:
        yield
    except GapEdgeError:
        raise
    except Exception as error:
        raise BundleError(
            f"ONNX Runtime {onnxruntime.__version__} cannot run {what}: {error!r}. "
            "If the device has memory to spare, upgrade onnxruntime or export the bundle again."
        ) from error
