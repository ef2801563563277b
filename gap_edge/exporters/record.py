"""Run PyTorch code on tensors that hold no values, and write down each op in ONNX as it comes.

That is several times faster than torch.export, which reasons about sizes in symbols. Here a size
that may vary is a large prime, so a number that it divides is known to vary with it. Code may
therefore multiply such a size, and do no other arithmetic on it outside a tensor.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.export import Dim
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from gap_edge.errors import ExportError, GapEdgeError
from gap_edge.exporters.translate import Writer, decomposition, is_translated, promoted
from gap_edge.surgery.capture import capture, first_line, quietly

PRIMES = (1_000_003, 1_000_033, 1_000_037, 1_000_039)

aten = torch.ops.aten
Function = Callable[..., Sequence[Tensor]]


def record(function: Function, inputs: Sequence[Tensor], sizes: Mapping[int, str]) -> ir.Model:
    """`inputs` are on the meta device, and `sizes` names the primes among their dimensions."""
    try:
        with quietly():
            try:
                return _Recorder(inputs, sizes).run(function)
            except _Tangled:
                return _Recorder(inputs, sizes).run(_untangled(function, inputs, sizes))
    except GapEdgeError:
        raise
    except Exception as error:  # The model's own code runs here, and may raise anything.
        raise ExportError(
            f"PyTorch cannot write the model as ONNX: {first_line(error)}\n"
            "It must use only ops that torch.onnx.export supports, and not branch on values."
        ) from error


class _Tangled(Exception):
    """Recording cannot follow this, such as a write through a view."""


def _untangled(function: Function, inputs: Sequence[Tensor], sizes: Iterable[int]) -> Function:
    """The same with no writes: slowly, by torch.export, on small tensors."""

    class Whole(nn.Module):
        def forward(self, *tensors: Tensor) -> Sequence[Tensor]:
            return function(*tensors)

    small = {prime: 2 + index for index, prime in enumerate(sizes)}
    blanks = tuple(torch.empty([small.get(n, n) for n in x.shape], dtype=x.dtype) for x in inputs)
    axes = ({i: Dim.DYNAMIC for i, n in enumerate(x.shape) if n in small} for x in inputs)
    return capture(Whole(), blanks, (tuple(axes),)).run_decompositions({}).module()


class _Recorder(TorchDispatchMode):
    def __init__(self, inputs: Sequence[Tensor], sizes: Mapping[int, str]) -> None:
        super().__init__()
        self._inputs, self._sizes, self._writer = inputs, sizes, Writer()
        # Tensors hash by identity, and so do their storages.
        self._values: dict[Tensor, ir.Value] = {}
        self._constants: dict[Tensor, ir.Value] = {}
        self._read: set[torch.UntypedStorage] = set()
        self._writes: dict[torch.UntypedStorage, int] = {}
        self._writes_seen: dict[Tensor, int] = {}
        for tensor in inputs:
            self._bind(tensor, self._writer.input())
        self._given = dict(self._values)

    def run(self, function: Function) -> ir.Model:
        # Below autograd, ops such as `linear` come whole.
        with torch._C._AutoDispatchBelowADInplaceOrView(), self:
            results = function(*self._inputs)
        return self._writer.finish([self._value(result) for result in results])

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        varies = any(map(self._varies, tree_leaves((args, kwargs))))
        if func._schema.is_mutable and (varies or args[0].untyped_storage() in self._read):
            return self._overwrite(func, args, kwargs)
        if not varies or func is aten.sym_size.int:
            return func(*args, **kwargs)
        if not func._schema.returns:  # It only asserts something.
            return None
        if is_translated(func):
            return self._write(func, args, kwargs)
        with self:
            return decomposition(func)(*args, **kwargs)

    def _write(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        blanks, settings = tree_map_only(Tensor, lambda each: each.to("meta"), (args, kwargs))
        if any(each.name == "device" and each.kwarg_only for each in op._schema.arguments):
            settings["device"] = "meta"
        result = op(*blanks, **settings)
        operands, options = tree_map(self._operand, (list(args), kwargs))
        for place, dtype in promoted(op, args, kwargs).items():
            where = operands if isinstance(place, int) else options
            where[place] = tree_map(lambda x, to=dtype: self._writer.cast(x, to), where[place])
        values = self._writer.call(op, operands, options)
        if isinstance(result, list) and len(values) < len(result):
            values = self._writer.items(values[0], len(result))
        for tensor, value in zip(tree_leaves(result), values, strict=True):
            self._bind(tensor, value)
        return result

    def _overwrite(self, op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        """As the op that returns a copy, which the tensor stands for from then on."""
        name, _, overload = op.__name__.partition("_.")
        copying = getattr(getattr(aten, name, None), overload, None)
        if copying is None or torch.Tag.inplace_view in op.tags or args[0] not in self._values:
            raise _Tangled(op)
        with self:
            result = copying(*args, **kwargs)
        value, storage = self._value(result), args[0].untyped_storage()
        self._writes[storage] = self._writes.get(storage, 0) + 1
        self._bind(args[0], self._writer.cast(value, args[0].dtype))
        return args[0]

    def _varies(self, argument: object) -> bool:
        if isinstance(argument, Tensor):
            return argument in self._values
        return type(argument) is int and bool(self._factors(argument)[1])

    def _operand(self, argument: object) -> object:
        if isinstance(argument, Tensor):
            return self._value(argument)
        if not (type(argument) is int and self._varies(argument)):
            return argument
        rest, primes = self._factors(argument)
        places = {size: (v, i) for t, v in self._given.items() for i, size in enumerate(t.shape)}
        return self._writer.product(rest, [places[prime] for prime in primes])

    def _value(self, tensor: Tensor) -> ir.Value:
        if self._writes_seen.get(tensor, 0) != self._writes.get(tensor.untyped_storage(), 0):
            raise _Tangled
        if tensor not in self._values and tensor not in self._constants:
            if tensor.is_meta:  # A constant that was made on its input's device has no values.
                raise _Tangled
            self._constants[tensor] = self._writer.constant(tensor.detach().numpy())
            self._read.add(tensor.untyped_storage())
        return self._values.get(tensor) or self._constants[tensor]

    def _bind(self, tensor: Tensor, value: ir.Value) -> None:
        self._writer.describe(value, tensor.dtype, [*map(self._dimension, tensor.shape)])
        self._values[tensor] = value
        self._writes_seen[tensor] = self._writes.get(tensor.untyped_storage(), 0)

    def _dimension(self, size: int) -> int | str:
        rest, primes = self._factors(size)
        factors = [*([str(rest)] if rest != 1 else []), *map(self._sizes.__getitem__, primes)]
        return "*".join(factors) if primes else size

    def _factors(self, number: int) -> tuple[int, list[int]]:
        """What is left of the number, and the sizes that it is a multiple of."""
        primes = []
        for prime in self._sizes:
            while number and number % prime == 0:
                number //= prime
                primes.append(prime)
        return number, primes
