"""One row per op: how to draw a random use of it, and what PyTorch calls the same function."""

import functools

import numpy as np
import torch
from torch.nn import functional as F

BATCH = 19  # Sizes that are multiples of this one are declared dynamic.


class Case:
    """Arrays are graph inputs, differentiated if they are floats. Other operands are constants."""

    def __init__(self, reference, *operands, **attributes):
        self.reference, self.operands, self.attributes = reference, operands, attributes


class Draw:
    def __init__(self, seed):
        self.seed = seed
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, low, high, count):
        return [self.int(low, high) for _ in range(count)]

    def turn(self, *options):
        """Each option in turn, so that the seeds leave none out."""
        return options[self.seed % len(options)]

    def shape(self, rank=None):
        return [BATCH, *self.ints(2, 5, (rank or self.int(2, 4)) - 1)]

    def normal(self, shape=None):
        return 2 * self.rng.standard_normal(self.shape() if shape is None else shape, np.float32)

    def positive(self, shape=None):
        return np.abs(self.normal(shape)) + 0.2

    def axis(self, x):
        return self.int(-x.ndim, x.ndim - 1)

    def broadcast_from(self, shape):
        return [size if self.int(0, 2) else 1 for size in shape][self.int(0, len(shape) - 1) :]

    def broadcastable(self, count, fill=None):
        shape = self.shape()
        return [(fill or self.normal)(self.broadcast_from(shape)) for _ in range(count)]


def unary(function, **attributes):
    return lambda d: Case(function, d.normal(), **attributes)


def along_axis(function):
    def case(d):
        x = d.normal()
        axis = d.axis(x)
        return Case(lambda x: function(x, axis), x, axis=axis)

    return case


def reduction(function):
    def case(d):
        x, keep = d.normal().round(1), d.int(0, 1)  # Rounding makes ties.
        axes = (d.rng.permutation(x.ndim)[: d.int(1, x.ndim)] - d.turn(0, x.ndim)).tolist()
        return Case(lambda x: function(x, dim=axes, keepdim=bool(keep)), x, axes, keepdims=keep)

    return case


def extreme(function):
    def case(d):
        x = d.normal().round()  # Rounding makes ties.
        return Case(function, x, d.normal(d.broadcast_from(x.shape)).round().clip(-1, 1))

    return case


def power(d):
    if exponent := d.turn(2.0, 3, -0.5, None):
        return Case(lambda x: x**exponent, d.positive(), exponent)
    return Case(torch.pow, *(np.sqrt(x) for x in d.broadcastable(2, d.positive)))


def where(d):
    shape = d.shape()
    return Case(
        torch.where, d.normal(shape) > 0, *(d.normal(d.broadcast_from(shape)) for _ in "ab")
    )


def clip(d):
    low, high = d.turn((0.0, 3.0), (1e-12, None), (None, -0.3), (-0.7, 1.1))
    return Case(lambda x: x.clamp(low, high), d.normal(), low, high)


def gelu(d):
    kind = d.turn("none", "tanh")
    return Case(lambda x: F.gelu(x, approximate=kind), d.normal(), approximate=kind)


def prelu(d):
    x = d.normal(d.shape(4))
    return Case(lambda x, a: F.prelu(x, a.flatten()), x, d.normal([x.shape[1], 1, 1]))


def gemm(d):
    m, k, n = d.rng.permutation(d.shape(3)).tolist()
    flip_a, flip_b = d.turn((0, 0), (0, 1), (1, 0), (1, 1))
    a, b = d.normal([k, m] if flip_a else [m, k]), d.normal([n, k] if flip_b else [k, n])

    def reference(a, b, c):
        return 0.5 * (a.T if flip_a else a) @ (b.T if flip_b else b) + 2 * c

    c = d.normal(d.broadcast_from([m, n]))
    return Case(reference, a, b, c, transA=flip_a, transB=flip_b, alpha=0.5, beta=2.0)


def matmul(d):
    batch, (m, k, n) = d.shape(2), d.ints(2, 5, 3)
    left, right = [*d.broadcast_from(batch), m, k], [*d.broadcast_from(batch), k, n]
    a, b = d.turn((left, right), (left, [k, n]), ([m, k], right), (left, [k]), ([k], right))
    return Case(torch.matmul, d.normal(a), d.normal(b))


def convolution(d):
    rank = d.turn(2, 2, 2, 1, 2)
    groups, inputs, outputs = d.turn((1, 3, 4), (5, 1, 1), (2, 3, 2), (3, 1, 2))
    kernel, strides, dilations = d.ints(1, 4, rank), d.ints(1, 3, rank), d.ints(1, 2, rank)
    pads = d.ints(0, 2, 2 * rank)

    def reference(x, weight, bias):
        x = F.pad(x, [pad for axis in range(rank)[::-1] for pad in pads[axis::rank]])
        return (F.conv1d, F.conv2d)[rank - 1](x, weight, bias, strides, 0, dilations, groups)

    x = d.normal([BATCH, groups * inputs, *d.ints(7, 12, rank)])
    weight, bias = d.normal([groups * outputs, inputs, *kernel]), d.normal([groups * outputs])
    settings = {"strides": strides, "dilations": dilations, "pads": pads, "group": groups}
    return Case(reference, x, weight, bias, **settings)


def pool(function, **attributes):
    def case(d):
        kernel, strides, ceil = d.ints(2, 4, 2), d.ints(1, 2, 2), d.int(0, 1)
        pads = [d.int(0, (size - 1) // 2) for size in kernel]
        chosen = {name: d.turn(*options) for name, options in attributes.items()}
        x = d.normal([BATCH, 3, *d.ints(7, 12, 2)]).round()
        settings = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "ceil_mode": ceil}
        return Case(
            lambda x: function(x, kernel, strides, pads, *chosen.values(), bool(ceil)),
            x,
            **settings,
            **chosen,
        )

    return case


def average_pool(x, kernel, strides, pads, count_padding, ceil):
    return F.avg_pool2d(x, kernel, strides, pads, ceil, bool(count_padding))


def batch_norm(d):
    x = d.normal()
    scale, bias, mean, variance = (d.positive(x.shape[1:2]) for _ in range(4))
    statistics = torch.tensor(mean), torch.tensor(variance)

    def reference(x, scale, bias):
        return F.batch_norm(x, *statistics, scale, bias, eps=0.1)

    return Case(reference, x, scale, bias, mean.tolist(), variance.tolist(), epsilon=0.1)


def layer_norm(d):
    x = d.normal()
    axis = d.int(1 - x.ndim, -1)
    shape = x.shape[axis:]
    affine = [d.normal(shape) for _ in range(d.turn(1, 2))]
    return Case(
        lambda x, *a: F.layer_norm(x, shape, *a, eps=0.1), x, *affine, axis=axis, epsilon=0.1
    )


def instance_norm(d):
    x = d.normal(d.shape(d.turn(3, 4)))
    affine = [d.normal(x.shape[1:2]) for _ in range(2)]
    return Case(lambda x, *a: F.instance_norm(x, None, None, *a, eps=0.1), x, *affine, epsilon=0.1)


def transpose(d):
    x = d.normal()
    order = d.rng.permutation(x.ndim).tolist()
    return Case(lambda x: x.permute(order), x, perm=order)


def expand(d):
    shape = d.shape()
    return Case(lambda x: x.expand(shape), d.normal(d.broadcast_from(shape)), shape)


def concat(d):
    shape, axis = d.shape(3), d.turn(0, 1, -1)
    longer = [size * (2 if i == axis % 3 else 1) for i, size in enumerate(shape)]
    return Case(lambda *xs: torch.cat(xs, axis), *map(d.normal, (shape, longer, shape)), axis=axis)


def split(d):
    sizes = d.ints(1, 4, 3)
    return Case(lambda x: x.split(sizes, 1), d.normal([BATCH, sum(sizes), 2]), sizes, axis=1)


def pad(d):
    top, left, bottom, right = d.ints(d.turn(0, -1), 2, 4)
    x = d.normal([BATCH, 4, 5])
    pads = [0, top, left, 0, bottom, right]
    return Case(lambda x: F.pad(x, [left, right, top, bottom], value=1.5), x, pads, 1.5)


def slice_(d):
    axes = d.turn([1, 2], [0, 2], [-1, 1])
    starts, ends, steps = d.ints(0, 2, 2), d.ints(-3, -1, 2), d.ints(1, 2, 2)
    ranges = [slice(None)] * 3
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        ranges[axis] = slice(*bounds)
    return Case(lambda x: x[tuple(ranges)], d.normal([BATCH, 8, 9]), starts, ends, axes, steps)


def gather(d):
    x, axis = d.normal(d.shape(3)), d.turn(0, 1, 2, 1, 2)
    indices = d.rng.integers(-x.shape[axis], x.shape[axis], d.turn([], [6], [3, 4]))

    def reference(x, *_):
        return x[(*[slice(None)] * axis, torch.tensor(indices))]

    return Case(reference, x, d.turn(indices.tolist(), np.asarray(indices)), axis=axis)


def gather_elements(d):
    x = d.normal()
    axis = d.axis(x)
    indices = d.rng.integers(0, x.shape[axis], x.shape)
    return Case(lambda x, indices: x.gather(axis, indices), x, indices, axis=axis)


def gather_nd(d):
    indices = d.rng.integers(-2, 2, [7, d.turn(1, 2)])
    return Case(lambda x, indices: x[indices.unbind(1)], d.normal(d.shape(3)), indices)


CASES = {
    "Abs": unary(torch.abs),
    "Add": lambda d: Case(torch.add, *d.broadcastable(2)),
    "AveragePool": pool(average_pool, count_include_pad=(0, 1)),
    "BatchNormalization": batch_norm,
    "Cast": unary(torch.Tensor.float, to=1),
    "Clip": clip,
    "Concat": concat,
    "Conv": convolution,
    "Div": lambda d: Case(torch.div, *d.broadcastable(2, d.positive)),
    "Elu": unary(functools.partial(F.elu, alpha=0.7), alpha=0.7),
    "Erf": unary(torch.erf),
    "Exp": unary(torch.exp),
    "Expand": expand,
    "Flatten": unary(lambda x: x.flatten(1)),
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "Gelu": gelu,
    "Gemm": gemm,
    "GlobalAveragePool": lambda d: Case(lambda x: x.mean((2, 3), True), d.normal(d.shape(4))),
    "HardSigmoid": unary(F.hardsigmoid, alpha=1 / 6),
    "HardSwish": unary(F.hardswish),
    "Identity": unary(torch.clone),
    "InstanceNormalization": instance_norm,
    "LayerNormalization": layer_norm,
    "LeakyRelu": unary(lambda x: F.leaky_relu(x, 0.2), alpha=0.2),
    "Log": lambda d: Case(torch.log, d.positive()),
    "LogSoftmax": along_axis(torch.log_softmax),
    "MatMul": matmul,
    "Max": extreme(torch.maximum),
    "MaxPool": pool(F.max_pool2d, dilations=([1, 1], [2, 1])),
    "Min": extreme(torch.minimum),
    "Mul": lambda d: Case(torch.mul, *d.broadcastable(2)),
    "Neg": unary(torch.neg),
    "PRelu": prelu,
    "Pad": pad,
    "Pow": power,
    "Reciprocal": lambda d: Case(torch.reciprocal, d.positive()),
    "ReduceL2": reduction(torch.linalg.vector_norm),
    "ReduceLogSumExp": reduction(torch.logsumexp),
    "ReduceMax": reduction(torch.amax),
    "ReduceMean": reduction(torch.mean),
    "ReduceMin": reduction(torch.amin),
    "ReduceSum": reduction(torch.sum),
    "ReduceSumSquare": reduction(lambda x, **settings: x.square().sum(**settings)),
    "Relu": lambda d: Case(torch.relu, d.normal().round()),
    "Reshape": lambda d: Case(lambda x: x.reshape(-1, 2), d.normal([*d.shape(), 4]), [-1, 2]),
    "Sigmoid": unary(torch.sigmoid),
    "Slice": slice_,
    "Softmax": along_axis(torch.softmax),
    "Softplus": unary(F.softplus),
    "Split": split,
    "Sqrt": lambda d: Case(torch.sqrt, d.positive()),
    "Squeeze": lambda d: Case(lambda x: x.squeeze(-1), d.normal([*d.shape(), 1]), [-1]),
    "Sub": lambda d: Case(torch.sub, *d.broadcastable(2)),
    "Sum": lambda d: Case(lambda *xs: sum(xs), *d.broadcastable(3)),
    "Tanh": unary(torch.tanh),
    "TopK": lambda d: Case(lambda x: tuple(x.topk(2)), d.normal(), [2]),
    "Transpose": transpose,
    "Unsqueeze": lambda d: Case(lambda x: x.unsqueeze(1), d.normal(), [1]),
    "Where": where,
}
