import json

import msgspec
import numpy as np
import onnx.parser
import pytest
from click.testing import CliRunner
from PIL import Image

from gap_edge import Preprocessing
from gap_edge.cli import main
from gap_edge.runtime.folder.model_file import sealed

# The logits are ten times a photo's red and green, and `known` is how little blue it has.
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
colours (float[N, 3, 1, 1] images) => (float[N, 2] logits, float[N, 2] probabilities {known})
<float[3, 2] weights = {{{gain}, 0, 0, {gain}, 0, 0}},
 float[3] blue = {{0, 0, 1}}, float one = {{1}}>
{{
    colour = Flatten(images)
    logits = MatMul(colour, weights)
    probabilities = Softmax(logits)
    blueness = MatMul(colour, blue)
    known = Sub(one, blueness)
}}
"""


@pytest.fixture
def colour_model(tmp_path):
    """Writes a model whose every output can be worked out by hand."""

    def write(classes=("red", "green"), known=True, gain=10):
        graph = GRAPH.format(known=", float[N] known" if known else "", gain=gain)
        model = onnx.parser.parse_model(graph)
        plain = Preprocessing((1, 1), "stretch", mean=(0, 0, 0), std=(1, 1, 1))
        metadata = {"classes": json.dumps(classes), "preprocessing": msgspec.json.encode(plain)}
        onnx.helper.set_model_props(model, metadata | {"bundle_sha256": "0", "weights": "adapted"})
        (tmp_path / "colours.onnx").write_bytes(b"".join(sealed([model.SerializeToString()])))
        return tmp_path / "colours.onnx"

    return write


@pytest.fixture
def swatches(tmp_path):
    """Writes a folder of one-colour photos for each class."""

    def write(**colours):
        for name, values in colours.items():
            (tmp_path / "photos" / name).mkdir(parents=True)
            for index, colour in enumerate(values):
                picture = Image.fromarray(np.full((4, 4, 3), colour, np.uint8))
                picture.save(tmp_path / "photos" / name / f"{index}.png")
        return tmp_path / "photos"

    return write


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words])
