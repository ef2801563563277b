from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from gap_edge.bundle import wire
from gap_edge.interpreter.engines import standard
from tests.support import rewrite_bundle

SESSIONS, CHECKED = {}, set()


@contextmanager
def graphs_remembered():
    """Check and load each graph once, since that is half of a short run. Graphs hold no state."""
    load, check = standard.open_session, wire.require_self_contained

    def open_session(model, options):
        if (key := (model, options.intra_op_num_threads)) not in SESSIONS:
            SESSIONS[key] = load(model, options)
        return SESSIONS[key]

    def require_self_contained(message, *rest):
        if (key := (hash(bytes(message)), rest)) not in CHECKED:
            check(message, *rest)
            CHECKED.add(key)

    with (
        mock.patch.object(standard, "open_session", open_session),
        mock.patch.object(wire, "require_self_contained", require_self_contained),
    ):
        yield


def frames_of(folder):
    return [np.asarray(Image.open(path)) for path in sorted(folder.iterdir())]


def comparable(record):
    return record.outcome, record.model_sha256, record.class_mix, record.curves


def overwrite(path, at, content):
    """In place, as flash decays. A fraction counts from the file's start to its end."""
    with Path(path).open("r+b") as file:
        file.seek(int(at * file.seek(0, 2)) if isinstance(at, float) else at)
        file.write(content)


def flip(path, at=0.5, bit=0):
    content = Path(path).read_bytes()
    place = int(at * len(content)) if isinstance(at, float) else at % len(content)
    overwrite(path, place, bytes([content[place] ^ 1 << bit]))


def variant(bundle, target, *, use=None, code=None, revision=None, shade=0.0):
    """Another bundle of the same graphs. With a `shade`, its activations are others too."""

    def edit(manifest, _):
        auto = manifest["methods"]["auto"]
        manifest["exporter"] = target.name
        manifest["preprocessing"]["mean"][0] += shade
        auto["revision"] = revision or auto.get("revision", 1)
        for verdict in auto["verdicts"]:
            verdict.update(use=use or verdict["use"], reason_code=code or verdict["reason_code"])
        for block in auto["blocks"] if use == "adapted" else ():
            # What is always adopted must always be taught.
            block["stages"] = [each for each in block["stages"] if each.get("when") != "settled"]
            for stage in block["stages"]:
                if stage.get("when") in ("teaches", "teaches_vote", "renews"):
                    del stage["when"]

    return rewrite_bundle(bundle, target, edit)


def estimating(bundle, target, **estimates):
    """A bundle whose runs end with these (estimate, low, high), by the model's name."""
    from onnx import helper

    values = {f"{model}.accuracy": three for model, three in estimates.items()}
    nodes = [helper.make_node("Constant", [], [f"out/{n}"], value_floats=values[n]) for n in values]
    outputs = [helper.make_tensor_value_info(f"out/{name}", 1, [3]) for name in values]
    graph = helper.make_graph(nodes, "estimates", [], outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def edit(manifest, members):
        members["estimates.onnx"] = model.SerializeToString()
        ports = {name: {"dtype": "float32", "shape": [3]} for name in values}
        stand_in = {"member": "estimates.onnx", "inputs": {}, "outputs": ports}
        manifest["graphs"]["estimates"] = stand_in
        stages = [{"stage": "run", "graph": "estimates"}]
        manifest["methods"]["auto"]["blocks"].append({"stages": stages, "rounds": 1})

    return rewrite_bundle(bundle, target, edit)
