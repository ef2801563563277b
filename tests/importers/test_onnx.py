"""Each imported graph is compared with ONNX Runtime, on a larger batch than its own."""

import warnings

import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import numpy_helper, parser
from torchvision.models import SwinTransformer, VisionTransformer

from gap_edge.errors import CheckpointError, InputError
from gap_edge.importers import examine, read_file, restore
from gap_edge.importers.onnx_file.ops import OPS
from gap_edge.photos import Preprocessing
from gap_edge.surgery.cut import cut
from gap_edge.surgery.head import split_head

RANDOM = np.random.default_rng(0)
WEIGHTS = {"w": (3, 3, 3, 3), "c": (3,), "p": (3, 1, 1), "n": (7,), "fc": (3, 4), "b": (4,)}
WEIGHTS |= {"token": (1, 3, 1, 7), "one": (3, 1)}
HEAD = "g = GlobalAveragePool(y) f = Flatten(g) m = MatMul(f, fc) z = Add(m, b) out = Softmax(z)"


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>() "


def number(name, value):
    return f"{name} = Constant<value = float {{{value}}}>() "


@pytest.fixture
def saved(tmp_path):
    def save(body, opset=20, head=HEAD, source="float[1, 3, 6, 7]", **metadata):
        model = parser.parse_model(
            f'<ir_version: 10, opset_import: ["": {opset}]> '
            f"g ({source} x) => (float[?, ?] out) {{ {body} {head} }}"
        )
        for name, shape in WEIGHTS.items():
            values = RANDOM.uniform(0.1, 1, shape).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(values, name))
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, tmp_path / "model.onnx")
        return read_file(tmp_path / "model.onnx")

    return save


def assert_same_answers(found):
    images = torch.randn(3, *found.preprocessing.shape)
    torch.testing.assert_close(list(found.model(images)), found.original(images))


UNARY = "Abs Erf Exp Gelu HardSwish Neg Relu Sigmoid Softplus Tanh Elu Identity LeakyRelu Mish"
UNARY += " GlobalMaxPool HardSigmoid Softmax LogSoftmax Dropout"
WINDOW = "kernel_shape = [3, 3], strides = [2, 2]"
CASES = [
    *((f"y = {op}(x)", 20) for op in UNARY.split()),
    *((f"y = {op}(x, p)", 20) for op in ["Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "PRelu"]),
    *((f"e = Exp(x) y = {op}(e)", 20) for op in ("Log", "Sqrt", "Reciprocal")),
    *((f"y = Reduce{op}<axes = [2]>(x)", 11) for op in ("Mean", "Sum", "Max", "L2")),
    (ints("a", -1, -2) + "y = ReduceMean(x, a)", 18),
    ("y = Swish<alpha = 0.5>(x)", 24),
    ("y = Softmax(x)", 9),
    ("y = HardSigmoid<alpha = 0.16666667>(x)", 11),
    ("y = Clip<min = 0.0, max = 0.5>(x)", 9),
    (number("top", 0.5) + 'y = Clip(x, "", top)', 13),
    (number("two", 2) + "y = Pow(x, two)", 13),
    ("bad = IsNaN(x) y = Where(bad, p, x)", 13),
    ("y = Cast<to = 1>(x)", 13),
    ("y = Conv<pads = [0, 1, 2, 0], dilations = [2, 1]>(x, w, c)", 9),
    *(
        (f'y = Conv<auto_pad = "{pad}", {WINDOW}>(x, w)', 11)
        for pad in ("SAME_UPPER", "SAME_LOWER")
    ),
    (f"y = MaxPool<{WINDOW}, pads = [0, 0, 1, 1]>(x)", 9),
    (f"y = MaxPool<{WINDOW}, ceil_mode = 1>(x)", 11),
    (f'y = AveragePool<{WINDOW}, auto_pad = "SAME_UPPER">(x)', 11),
    (f"y = AveragePool<{WINDOW}, pads = [1, 1, 1, 1], count_include_pad = 1>(x)", 11),
    ("y = BatchNormalization<epsilon = 0.1>(x, c, c, c, c)", 9),
    ("i = InstanceNormalization(x, c, c) y = Relu(i)", 11),
    ("y = LayerNormalization(x, n, n)", 17),
    ("y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.0>(x)", 9),
    (ints("a", 0, 0, 1, 0, 0, 0, 0, 2) + 'y = Pad<mode = "edge">(x, a)', 13),
    ("y = Slice<starts = [1], ends = [-1], axes = [3]>(x)", 9),
    ("l, y = Split<axis = 2>(x)", 11),
    (ints("a", 2, 0, -1) + "y = Gather<axis = 1>(x, a)", 13),
    ("y = Concat<axis = 2>(token, x)", 13),
    (ints("a", 1) + "u = Unsqueeze(x, a) y = Squeeze(u, a)", 13),
    (ints("a", 1, 3, 7, 6) + "t = Transpose<perm = [0, 3, 1, 2]>(x) y = Reshape(t, a)", 13),
    ("s = Shape(x) r = GlobalMaxPool(x) y = Expand(r, s)", 13),
    ("t = Transpose<perm = [0, 1, 3, 2]>(x) q = MatMul(x, t) y = Tanh(q)", 13),
]


@pytest.mark.parametrize(("body", "opset"), CASES)
def test_each_op_computes_what_onnx_runtime_does(saved, body, opset):
    assert_same_answers(restore(saved(body, opset)))


def test_every_op_has_a_case():
    written = HEAD + " ".join(body for body, _ in CASES)
    assert [op for op in OPS if f"= {op}(" not in written and f"= {op}<" not in written] == ["Gemm"]
    # Gemm is what MatMul becomes in every head above, and stands as itself in PyTorch's files.


def vit():
    model = VisionTransformer(16, 8, 1, 2, 8, 8, num_classes=3)
    torch.nn.init.normal_(model.heads.head.weight)
    return model


@pytest.mark.parametrize(
    ("build", "batch"),
    [
        (vit, 1),
        (lambda: SwinTransformer([2, 2], 4, [2], [2], [4, 4], num_classes=3), 1),
        (
            lambda: timm.create_model(
                "test_convnext", depths=(1,) * 4, dims=(4,) * 4, patch_size=1
            ),
            4,
        ),
    ],
    ids=["tokens first", "windows", "a fixed batch of 4"],
)
def test_pytorchs_files_take_any_batch_and_can_be_cut(tmp_path, build, batch):
    model, images = build().eval(), torch.randn(3, 3, 16, 16)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.zeros(batch, 3, 16, 16),), tmp_path / "m", dynamo=False)
    found = restore(read_file(tmp_path / "m"))
    assert_same_answers(found)
    backbone, head = split_head(found.model, (3, 16, 16))
    prefix, _ = cut(backbone, (3, 16, 16), "bottleneck")
    torch.testing.assert_close(head(prefix(images)).softmax(1), model(images).softmax(1))


def test_a_keras_file_has_its_channels_last_and_may_end_in_one_sigmoid(saved):
    head = "f = ReduceMean<axes = [1, 2], keepdims = 0>(x) z = MatMul(f, one) out = Sigmoid(z)"
    found = restore(saved("", 11, head, "float[N, 6, 7, 3]"))
    assert (found.preprocessing.shape, found.classes) == ((3, 6, 7), 2)
    assert "sigmoid" in found.assumed[0]
    assert_same_answers(found)


def test_the_size_is_the_files_own_or_else_the_users(saved):
    free = saved("y = Relu(x)", source="float[N, 3, H, W]")
    assert examine(free, None, {"size": (8, 9)}).preprocessing.size == (8, 9)
    with pytest.raises(InputError, match=r"states \(6, 7\)"):
        examine(saved("y = Relu(x)"), None, {"size": (8, 9)})


def test_ultralytics_metadata_gives_the_classes_and_the_preprocessing(saved):
    metadata = {"author": "Ultralytics", "task": "classify", "names": str(dict(enumerate("abcd")))}
    found = restore(saved("y = Relu(x)", source="float[1, 3, 8, 8]", **metadata))
    assert found.preprocessing == Preprocessing((8, 8), mean=(0, 0, 0), std=(1, 1, 1))
    assert (found.class_names, found.assumed) == (list("abcd"), [])


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ("s = Sin(x) y = Cos(s)", {}, "uses Cos, Sin"),
        (number("s", 0.1) + "q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", {}, "quantized"),
        ("y = ReduceMean<axes = [0]>(x)", {"opset": 11}, "ReduceMean.*mixes the photos"),
        ("y = Cast<to = 1>(x)", {"source": "uint8[1, 3, 6, 7]"}, "float32 images"),
        ("y = Relu(x)", {"opset": 8}, "opset 8"),
        ("y = Relu(x)", {"author": "Ultralytics", "task": "detect"}, "made to detect"),
    ],
)
def test_a_file_that_cannot_be_imported_names_the_cause(saved, body, options, cause):
    with pytest.raises(CheckpointError, match=cause):
        restore(saved(body, **options))


def test_a_truncated_file_is_refused(saved):
    file = saved("y = Relu(x)")
    file.path.write_bytes(file.path.read_bytes()[:200])
    with pytest.raises(CheckpointError, match="Copy it again"):
        restore(file)
