"""Running graphs, and comparing their results with PyTorch's."""

import numpy as np
import onnx_ir as ir
import onnxruntime
import torch

from gap_edge.exporters.autodiff.builder import Builder
from gap_edge.exporters.autodiff.op import dims


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString(), options)


def run(model, tensors):
    """The outputs by name, without `out/`. Gradients start from zero unless they are given."""
    feed = {}
    for value in model.graph.inputs:
        if value.name in tensors:
            feed[value.name] = torch.as_tensor(tensors[value.name]).detach().numpy()
        else:
            feed[value.name] = np.zeros_like(feed[value.name.removeprefix("gradient/")])
    names = [value.name.removeprefix("out/") for value in model.graph.outputs]
    return dict(zip(names, session(model).run(None, feed), strict=True))


def assert_close(actual, expected, tolerance=1e-4, name=""):
    """The largest error must be within `tolerance` of the largest value, which must not be 0."""
    expected = torch.as_tensor(expected).detach().numpy()
    assert actual.shape == expected.shape, name
    scale = np.abs(expected).max()
    assert scale > 0, f"{name} is all zeros, so the comparison would prove nothing"
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=name)


def build(shapes, forward):
    """A model from `forward(g, *inputs)`, which gives `y`, and whose loss is a random sum over y.

    `shapes` names the float inputs. A size of None is the batch.
    """
    inputs = [
        ir.val(name, ir.DataType.FLOAT, ["n" if size is None else size for size in shape])
        for name, shape in shapes.items()
    ]
    graph = ir.Graph(inputs, [], nodes=[], opset_imports={"": 21}, name="test")
    g = Builder(graph, "test")
    y = forward(g, *inputs)
    probe = np.random.default_rng(0).standard_normal(np.abs(dims(y)))
    loss = g.ReduceSum(g.Mul(y, probe), keepdims=0)
    y.name, loss.name = "out/y", "out/loss"
    graph.outputs.extend([y, loss])
    return ir.Model(graph, ir_version=10)


def random_inputs(model, batch, seed=0):
    rng = np.random.default_rng(seed)
    return {
        value.name: rng.standard_normal([batch if n < 0 else n for n in dims(value)], np.float32)
        for value in model.graph.inputs
    }


def op_types(model):
    return [node.op_type for node in model.graph]
