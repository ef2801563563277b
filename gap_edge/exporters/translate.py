"""ATen ops in ONNX, by the tables of torch.onnx.export."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript
import torch
from onnxscript import opset18, version_converter
from torch._ops import OpOverload
from torch.onnx._internal.exporter import _building, _core, _ir_passes, _registration, _tensors
from torch.onnx._internal.fx.passes.type_promotion import TypePromotionTable
from torch.utils._pytree import tree_map_only

from gap_edge.surgery.capture import LAYER, current_layer

OPSET = 21
IR_VERSION = 10

aten = torch.ops.aten
_PROMOTIONS = TypePromotionTable()


def is_translated(op: OpOverload) -> bool:
    return _translations().is_registered(op)


def decomposition(op: OpOverload) -> Callable[..., Any]:
    """The op in terms of others."""
    if op is aten.adaptive_avg_pool2d.default:
        return _adaptive_pool
    if op._can_decompose():
        return op.decompose
    if op not in torch._decomp.decomposition_table:
        raise NotImplementedError(f"{op} has no translation")
    return torch._decomp.decomposition_table[op]


def promoted(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Any, Any]:
    """The types to which PyTorch would silently convert arguments, by their place or name."""
    rule = _PROMOTIONS.get_rule(op.overloadpacket)
    types = rule and rule.preview_type_promotion(args, kwargs)
    return {**types.args_dtypes, **types.kwargs_dtypes} if types else {}


class Writer:
    """One model, to which each call adds nodes. Their only note is their layer."""

    def __init__(self) -> None:
        self._graph = ir.Graph([], [], nodes=[], name="main_graph")
        self._tape: Any = _building.OpRecorder(onnxscript.opset20, {})  # type: ignore[abstract]

    def input(self) -> ir.Value:
        value = _tensors.SymbolicTensor(self._tape.opset, f"Input_{len(self._graph.inputs)}")
        self._graph.inputs.append(value)
        return value

    def constant(self, array: np.ndarray) -> ir.Value:
        name, tensor = f"Constant_{len(self._graph.initializers)}", ir.tensor(array)
        value = _tensors.SymbolicTensor(self._tape.opset, name, const_value=tensor)
        value.dtype, value.shape = tensor.dtype, ir.Shape(array.shape)
        self._graph.register_initializer(value)
        return value

    def describe(self, value: ir.Value, dtype: torch.dtype, shape: Sequence[int | str]) -> None:
        value.dtype, value.shape = _onnx_type(dtype), ir.Shape(shape)

    def call(self, op: OpOverload, args: list[Any], kwargs: dict[str, Any]) -> Sequence[ir.Value]:
        args, kwargs = tree_map_only(torch.dtype, _onnx_type, (args, kwargs))
        settings = (torch.device, torch.memory_format, torch.layout)
        args, kwargs = tree_map_only(settings, str, (args, kwargs))
        forms = _translations().get_decomps(op)
        form = next(form for form in forms if not form.is_complex)
        results = self._add(form.onnx_function, *args, **kwargs)
        return results if isinstance(results, Sequence) else [results]

    def items(self, sequence: ir.Value, count: int) -> list[ir.Value]:
        return [self._add(opset18.SequenceAt, sequence, index) for index in range(count)]

    def cast(self, operand: Any, dtype: torch.dtype) -> Any:
        if not isinstance(operand, ir.Value):
            return torch.tensor(operand).to(dtype).item() if operand is not None else None
        if operand.dtype == (wanted := _onnx_type(dtype)):
            return operand
        result = self._add(opset18.Cast, operand, to=wanted)
        result.dtype, result.shape = wanted, operand.shape
        return result

    def product(self, factor: int, sizes: Sequence[tuple[ir.Value, int]]) -> ir.Value:
        """Of a number and the sizes of some values along some axes."""
        result: Any = factor
        for value, axis in sizes:
            (size,) = self.call(aten.sym_size.int, [value, axis], {})
            self.describe(size, torch.int64, [])
            result = size if result == 1 else self._add(opset18.Mul, size, result)
            self.describe(result, torch.int64, [])
        return result

    def finish(self, outputs: Sequence[ir.Value]) -> ir.Model:
        self._graph.extend(self._tape.nodes)
        self._graph.outputs.extend(outputs)
        called = self._tape.functions.values()
        functions = [ir.serde.deserialize_function(each.to_function_proto()) for each in called]
        model = ir.Model(self._graph, ir_version=IR_VERSION, functions=functions)
        _ir_passes.add_opset_imports(model)
        version_converter.convert_version(model, OPSET)
        return model

    def _add(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        before = len(self._tape.nodes)
        with onnxscript.evaluator.default_as(self._tape):
            results = function(*args, **kwargs)
        if layer := current_layer():
            for node in self._tape.nodes[before:]:
                node.metadata_props[LAYER] = layer
        return results


def _adaptive_pool(x: torch.Tensor, size: list[int]) -> torch.Tensor:
    """PyTorch's own form goes on to change the strides of the mean."""
    return x.mean((-2, -1), True) if size == [1, 1] else aten._adaptive_avg_pool2d(x, size)


def _onnx_type(dtype: torch.dtype) -> ir.DataType:
    return _core.torch_dtype_to_onnx_dtype(dtype)


@cache
def _translations() -> _registration.ONNXRegistry:
    # Opset 21's table adds only GroupNormalization, which neither engine can differentiate.
    registry = _registration.ONNXRegistry.from_torchlib(opset_version=20)
    registry.register_op(aten.batch_norm.default, _frozen_batch_norm)
    return registry


def _frozen_batch_norm(
    x: Any,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Any:
    if training:
        raise ValueError("BatchNorm on batch statistics, in a part of the model that is frozen")
    weight = opset18.Constant(value_floats=[1.0] * x.shape[1]) if weight is None else weight
    bias = opset18.Constant(value_floats=[0.0] * x.shape[1]) if bias is None else bias
    return opset18.BatchNormalization(x, weight, bias, mean, variance, epsilon=eps)
