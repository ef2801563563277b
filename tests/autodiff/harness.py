"""Running graphs, and comparing their results with PyTorch's."""

import numpy as np
import onnx_ir as ir
import onnxruntime
import torch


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
            feed[value.name] = np.zeros(value.shape.numpy(), np.float32)
    names = [value.name.removeprefix("out/") for value in model.graph.outputs]
    return dict(zip(names, session(model).run(None, feed), strict=True))


def assert_close(actual, expected, tolerance=1e-4, name=""):
    """The largest error must be within `tolerance` of the largest value, which must not be 0."""
    expected = torch.as_tensor(expected).detach().numpy()
    assert actual.shape == expected.shape, name
    scale = np.abs(expected).max()
    assert scale > 0, f"{name} is all zeros, so the comparison would prove nothing"
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=name)
