import logging
import warnings

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional

from gap_edge.errors import ExportError
from gap_edge.exporters.compose import compose
from gap_edge.exporters.trace import trace, trace_frozen
from gap_edge.surgery.cut import cut


def run(model, tensors):
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    feed = {value.name: tensors[value.name].detach().numpy() for value in model.graph.inputs}
    names = [value.name.removeprefix("out/") for value in model.graph.outputs]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_equal_to_piece(model, piece, tensors):
    actual, expected = run(model, tensors), piece(tensors)
    assert list(actual) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value.detach().numpy(), atol=1e-4, strict=True)


def ops(model):
    return [node.op_type for node in model.graph]


def names(values):
    return [value.name for value in values]


def example(batch, roll=11):
    return {
        "unused": torch.zeros(batch),
        "x": torch.randn(batch, 6),
        "roll": torch.randn(roll, 6).half(),
        "rows": torch.randint(roll, (batch,)),
        "step": torch.tensor(3),
    }


EXAMPLES = [example(2, 11), example(3, 13)]


def vote(t):
    similarity = t["x"] @ t["roll"].float().T
    top, nearest = similarity.topk(3, dim=1)
    votes = torch.zeros_like(similarity).scatter_add(1, nearest, top).cumsum(1)
    winner = (similarity.argmax(1)[:, None] == torch.arange(similarity.shape[1])).float()
    return {
        "votes": torch.where(votes > 0, votes, winner),
        "gathered": similarity.gather(1, nearest).sum() / similarity.shape[0],
        "rows": t["roll"][t["rows"]],
        "step": t["step"] + 1,
        "rate": (1 + 0.1 * t["step"]) ** -0.75,
        "halves": t["x"].chunk(2, 1)[1].type_as(t["roll"]).to(torch.float32).log_softmax(1),
    }


def test_a_traced_piece_holds_at_other_sizes_down_to_one():
    model = trace(vote, EXAMPLES)
    assert names(model.graph.inputs) == ["x", "roll", "rows", "step"]
    assert all(value.shape is not None and value.type for n in model.graph for value in n.outputs)
    for sizes in [(1, 5), (7, 7), (4, 20)]:
        assert_equal_to_piece(model, vote, example(*sizes))


def test_writes_through_a_view_are_kept():
    def piece(t):
        y = t["x"] * 2
        y[:, 1] += 1
        return {"y": y.relu_()}

    assert_equal_to_piece(trace(piece, EXAMPLES), piece, example(1))


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y[:, :2].mul_(2),
        lambda y: y.transpose_(2, 3),
        lambda y: torch.add(y, 1, out=y),
        lambda y: y.masked_fill_(y > 0, 2),
    ],
)
def test_writes_between_layers_are_kept_and_change_no_weight(write):
    first = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval()
    last, offset = nn.Linear(4, 2), torch.ones(2)

    @torch.no_grad()
    def piece(t):
        write(y := first(t["x"]))
        total = offset.clone()
        total += last(y).sum((0, 1, 2))
        return {"y": last(y), "total": total}

    model = trace(piece, [{"x": torch.ones(n, 3, 6, 6)} for n in (2, 3)])
    assert offset.tolist() == [1, 1]
    assert_equal_to_piece(model, piece, {"x": torch.randn(5, 3, 6, 6)})


def test_a_constant_may_change_between_its_uses():
    def piece(t):
        scale = torch.ones(6).mul_(2)
        first = t["x"] * scale
        scale[0] += 1
        return {"y": first + t["x"] * scale}

    assert_equal_to_piece(trace(piece, EXAMPLES), piece, example(4))


def test_multiples_and_products_of_sizes_follow_them():
    def piece(t):
        rows, roll = len(t["x"]), len(t["roll"])
        pairs = (t["x"] @ t["roll"].float().T).reshape(rows * roll)
        return {"y": pairs / (6 * rows), "z": torch.ones(2 * roll), "w": t["step"] * rows}

    assert_equal_to_piece(trace(piece, EXAMPLES), piece, example(4, 7))


def test_inputs_that_are_one_tensor_stay_apart_and_outputs_may_repeat():
    def piece(t):
        difference = t["a"] - t["b"]
        return {"a": t["a"], "c": difference, "d": difference}

    same = torch.ones(2)
    model = trace(piece, [{"a": same, "b": same}] * 2)
    assert_equal_to_piece(model, piece, {"a": torch.randn(2), "b": torch.randn(2)})


def test_reshapes_need_no_shape_arithmetic():
    def piece(t):
        return {"y": t["x"][:].reshape(t["x"].shape[0], 2, 3)}

    assert ops(trace(piece, EXAMPLES)) == ["Reshape"]


def test_tracing_is_silent_and_restores_logging(capfd):
    filters = list(warnings.filters)
    model = trace(lambda t: {"y": t["x"] + 1}, EXAMPLES)
    assert capfd.readouterr() == ("", "")
    assert logging.root.manager.disable == 0
    assert warnings.filters == filters
    assert __file__.encode() not in ir.to_proto(model).SerializeToString()


def test_branching_on_values_is_refused():
    with pytest.raises(ExportError, match="not branch"):
        trace(lambda t: {"y": t["x"] if t["x"].sum() > 0 else -t["x"]}, EXAMPLES)


def test_fused_training_batch_norm_is_refused_rather_than_frozen():
    with pytest.raises(ExportError, match="batch statistics"):
        trace(lambda t: {"y": functional.batch_norm(t["x"], None, None, training=True)}, EXAMPLES)


def small_backbone():
    torch.manual_seed(0)
    backbone = nn.Sequential(
        nn.Conv2d(3, 4, 3, 2),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Conv2d(4, 5, 3, 2, bias=False),
        nn.BatchNorm2d(5, affine=False),
        nn.Dropout2d(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.BatchNorm1d(5),
    )
    backbone(torch.randn(4, 3, 12, 12) + 1)
    return backbone


def test_a_frozen_graph_folds_batch_norm_into_convolutions():
    backbone = small_backbone()
    model = trace_frozen(cut(backbone, (3, 12, 12), "bottleneck").prefix, (3, 12, 12))
    images = torch.randn(1, 3, 12, 12)
    assert ops(model).count("BatchNormalization") == 1
    assert_equal_to_piece(
        model, lambda t: {"activations": backbone.eval()(t["images"])}, {"images": images}
    )


def test_a_traced_tail_trains_as_the_eager_one_and_remembers_its_layers():
    tail = cut(small_backbone(), (3, 12, 12), "tail").tail

    def tensors(batch):
        noise = {name: torch.rand(batch, *shape) for name, shape in tail.noise.items()}
        return tail.weights | tail.statistics | noise | {"activations": torch.randn(batch, 4, 5, 5)}

    model = trace(tail.train, [tensors(2), tensors(3)])
    assert [n.metadata_props["layer"] for n in model.graph if n.op_type == "Conv"] == ["3"]
    for batch in (1, 6):
        assert_equal_to_piece(model, tail.train, tensors(batch))


def test_compose_chains_by_name_prunes_and_leaves_its_arguments_alone():
    first = trace(lambda t: {"x": t["x"] * 2, "step": t["step"] + 1}, EXAMPLES)
    second = trace(lambda t: {"y": t["x"] + 1, "z": t["roll"].float()}, EXAMPLES)
    before = [ir.to_proto(model) for model in (first, second)]
    model = compose([first, first, second], ["y", "x"])
    assert names(model.graph.inputs) == ["x"]
    assert_equal_to_piece(model, lambda t: {"y": t["x"] * 4 + 1, "x": t["x"] * 4}, example(1))
    assert before == [ir.to_proto(model) for model in (first, second)]
