"""Where gap-edge's step spends its time, by ONNX Runtime's profiler, as one line."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.step_speed.case import Case
from gap_edge.bundle.reader import Bundle
from gap_edge.interpreter.sessions import open_session, session_options

STEPS = 3
PRODUCTS = {"Gemm", "FusedGemm", "MatMul", "FusedMatMul"}
COPIES = {"Gather", "Pad", "Concat", "Slice", "Transpose", "Reshape", "Expand"}
POOLING = {"MaxPool", "ScatterElements", "ConstantOfShape"}
KINDS = {"products": PRODUCTS, "copies": COPIES, "max pooling": POOLING}


def microseconds_by_op(case: Case, graph: str, threads: int) -> Counter[str]:
    bundle = Bundle(case.bundle("onnxruntime"))
    tensors = dict(bundle) | dict(np.load(case.folder / "batch.npz"))
    options = session_options(threads)
    options.enable_profiling, options.profile_file_prefix = True, str(case.folder / graph)
    session = open_session(b"".join(bundle.graph(graph)), options)
    for _ in range(STEPS):
        session.run(None, {name: tensors[name] for name in bundle.manifest.graphs[graph].inputs})
    trace = Path(session.end_profiling())
    nodes = defaultdict(list)
    for event in json.loads(trace.read_text()):
        if event["cat"] == "Node":
            nodes[event["name"], event["args"]["op_name"]].append(event["dur"])
    trace.unlink()
    totals: Counter[str] = Counter()
    for (_, op), durations in nodes.items():
        totals[op] += median(durations)
    return totals


def breakdown(case: Case, threads: int) -> str:
    kinds = Counter(update=microseconds_by_op(case, "update", threads).total())
    for op, spent in microseconds_by_op(case, "gradient", threads).items():
        kinds[next((kind for kind, ops in KINDS.items() if op in ops), "elementwise")] += spent
    shares = (f"{kind} {spent / kinds.total():.0%}" for kind, spent in kinds.most_common())
    return f"{case.folder.name}: {', '.join(shares)}"


if __name__ == "__main__":
    print(breakdown(Case.from_arguments(sys.argv[2:]), int(sys.argv[1])), end="")
