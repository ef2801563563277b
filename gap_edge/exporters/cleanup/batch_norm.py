"""Fold frozen BatchNorm into the convolution before it."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common


def fold_batch_norm(model: ir.Model) -> None:
    """Only where all the weights are constants and nothing else reads the convolution."""
    for norm in model.graph:
        if norm.op_type != "BatchNormalization" or (result := norm.inputs[0]) is None:
            continue
        conv = result.producer()
        if conv is None or conv.op_type != "Conv":
            continue
        operands = [value for value in (*norm.inputs[1:], *conv.inputs[1:]) if value is not None]
        constants = [v.const_value.numpy() for v in operands if v.const_value is not None]
        if len(constants) < len(operands) or len(result.uses()) > 1 or result.is_graph_output():
            continue
        gain, shift, mean, variance, weight, *bias = constants
        scale = gain / np.sqrt(variance + norm.attributes.get_float("epsilon", 1e-5))
        folded = (
            weight * scale.reshape(-1, *[1] * (weight.ndim - 1)),
            ((bias[0] if bias else 0) - mean) * scale + shift,
        )
        conv.resize_inputs(3)
        for position, array in enumerate(folded, start=1):
            value = ir.val(f"{conv.name}_folded_{position}", const_value=ir.tensor(array))
            model.graph.register_initializer(value)
            conv.replace_input_with(position, value)
        norm.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
        model.graph.remove(norm, safe=True)
        result.name = norm.outputs[0].name
    common.RemoveUnusedNodesPass()(model)
