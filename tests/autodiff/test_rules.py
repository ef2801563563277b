import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch

from gap_edge.exporters.autodiff import RULES, add_gradients
from gap_edge.exporters.autodiff.builder import Builder
from tests.autodiff.cases import BATCH, CASES, Draw
from tests.autodiff.harness import assert_close, run

SEEDS = range(12)


def declared(name, tensor):
    shape = [f"n{size}" if size % BATCH == 0 else size for size in tensor.shape]
    return ir.val(name, ir.DataType.from_numpy(tensor.detach().numpy().dtype), shape)


def one_op_graph(op_type, case, tensors, results, probes):
    """The op alone. The loss weighs each element of each float output by a random probe."""
    inputs = {name: declared(name, tensor) for name, tensor in tensors.items()}
    graph = ir.Graph(inputs.values(), [], nodes=[], opset_imports={"": 21}, name=op_type)
    g = Builder(graph, "test")
    operands = [
        inputs.get(f"x{index}") or (None if operand is None else g.constant(operand))
        for index, operand in enumerate(case.operands)
    ]
    outputs = [declared(f"out/y{index}", result) for index, result in enumerate(results)]
    graph.append(ir.node(op_type, operands, case.attributes, outputs=outputs))
    terms = (g.Mul(outputs[index], probe.numpy()) for index, probe in probes.items())
    loss = g.Sum(*(g.ReduceSum(term, keepdims=0) for term in terms))
    loss.name = "out/loss"
    graph.outputs.extend([*outputs, loss])
    return ir.Model(graph, ir_version=10)


def test_every_rule_has_a_row_in_the_table():
    assert RULES.keys() == CASES.keys()


@pytest.mark.parametrize("op_type", CASES)
def test_gradients_match_pytorch(op_type):
    for seed in SEEDS:
        draw = Draw(seed)
        case = CASES[op_type](draw)
        tensors = {
            f"x{index}": torch.tensor(operand, requires_grad=operand.dtype == np.float32)
            for index, operand in enumerate(case.operands)
            if isinstance(operand, np.ndarray)
        }
        results = case.reference(*tensors.values())
        results = results if isinstance(results, tuple) else (results,)
        probes = {
            index: torch.tensor(draw.normal(result.shape))
            for index, result in enumerate(results)
            if result.requires_grad and index != 1  # Leaves one part of a Split unused.
        }
        sum((results[index] * probe).sum() for index, probe in probes.items()).backward()
        weights = [name for name, tensor in tensors.items() if tensor.requires_grad]

        model = add_gradients(
            one_op_graph(op_type, case, tensors, results, probes), "loss", weights
        )

        onnx.checker.check_model(ir.to_proto(model), full_check=True)
        outputs = run(model, tensors)
        assert_close(outputs["y0"], results[0], name=f"the output, seed {seed}")
        for name in weights:
            assert_close(
                outputs[f"gradient/{name}"], tensors[name].grad, name=f"{name}, seed {seed}"
            )
