"""Write the fuzzer's first inputs into a folder, and the words that it may use beside that."""

import hashlib
import json
import re
import sys
import zipfile
from pathlib import Path

from onnx import TensorProto, helper

PORTS = {"w": {"dtype": "float32", "shape": [2]}}
WEIGHT = helper.make_tensor("c", TensorProto.FLOAT, [2], bytes(8), raw=True)
NODES = [
    helper.make_node("Constant", [], ["k"], value=WEIGHT),
    helper.make_node("Add", ["c", "k"], ["y"]),
]
GRAPH = helper.make_model(helper.make_graph(NODES, "g", [], [], [WEIGHT])).SerializeToString()
STAGES = [
    {"stage": "run", "graph": "infer", "when": "w"},
    {"stage": "sweep", "graph": "infer", "over": "check", "into": "a.", "weights": "previous"},
    {"stage": "epoch", "graph": "infer", "updates": ["infer"], "step_size": 4, "min_steps": 2},
]
METHOD = {
    "blocks": [{"stages": STAGES, "rounds": "epochs"}],
    "verdicts": [{"use": "adapted", "reason_code": "a", "reason": "b"}],
    **{"epochs": 1, "min_photos": 2, "min_batch_size": 1, "revision": 2},
    **{"options": ["prior", "check"], "takes_labels": True, "contributes": ["w"]},
}
MANIFEST = {
    **{"format": 1, "requires": ["fleet"], "origin": "<checksum>", "unrounded": ["a", None]},
    "classes": ["a", "b"],
    "preprocessing": {
        **{"size": [4, 3], "resize": 5, "fit": "crop", "interpolation": "bicubic"},
        **{"channels": "rgb", "mean": [0.5] * 3, "std": [0.2] * 3},
    },
    "activation": {"dtype": "float16", "shape": [2]},
    "tensors": {**PORTS, "b": {"dtype": "uint8", "shape": [len(GRAPH)], "member": "graph"}},
    "draws": {"noise": {"shape": [2, 3], "per_photo": True}},
    "graphs": {
        name: {"member": "graph", "inputs": PORTS, "outputs": PORTS, **more}
        for name, more in {
            "prefix": {"constants": ["b"]},
            "infer": {"in_place": ["w"]},
            "model": {"constants": ["b", "w"]},
        }.items()
    },
    "methods": {"auto": METHOD},
    "members": {"graph": "<checksum>"},
}
VALUES = "null true [] {} -1 0 1e308 2147483648 float16 int8 int32 int64 bool grey bgr pad stretch"
VALUES += " nearest box hamming lanczos bilinear source in-use ort-training curves"

corpus, text = Path(sys.argv[1]), json.dumps(MANIFEST, separators=",:")
corpus.mkdir(parents=True, exist_ok=True)
(corpus / "parts").write_bytes(text.encode() + b"\0" + GRAPH)
for compression in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(corpus / f"zip-{compression}", "w", compression) as archive:
        archive.writestr("graph", GRAPH)
        archive.writestr(
            "manifest.json", text.replace("<checksum>", hashlib.sha256(GRAPH).hexdigest())
        )
words = {*re.findall(r"\w+", text), *VALUES.split()}
(corpus.parent / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))
