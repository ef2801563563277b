"""Statistics and matrix functions, in the ops that every ONNX Runtime has."""

import torch
from torch import Tensor

TINY = 1e-9
NEWTON_STEPS = 12
POLAR_STEPS = 20


def mean(table: Tensor, weights: Tensor) -> Tensor:
    """Over photos, of a table with a row for each."""
    return (weights[None] @ table)[0] / (weights.sum() + TINY)


def average(values: Tensor, weights: Tensor) -> Tensor:
    return (weights * values).sum() / (weights.sum() + TINY)


def deviation(values: Tensor, weights: Tensor) -> Tensor:
    return (average((values - average(values, weights)).square(), weights) + TINY).sqrt()


def second_moments(points: Tensor, weights: Tensor) -> Tensor:
    return (points * weights[:, None]).T @ points / (weights.sum() + TINY)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    return (labels[:, None] == torch.arange(classes)).float()


def centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(1, keepdim=True)


def sharpened(votes: Tensor, power: float) -> Tensor:
    return ((votes.clamp(min=0) + TINY).log() * power).softmax(1)


def inverse_root(matrix: Tensor) -> Tensor:
    """(I + matrix)^-½ by Newton's iteration, since ONNX has no eigendecomposition."""
    identity = torch.eye(matrix.shape[0])
    bound = 1 + (matrix.square().sum() + TINY).sqrt()
    left, root = (identity + matrix) / bound, identity
    for _ in range(NEWTON_STEPS):
        change = identity.addmm(root, left, beta=1.5, alpha=-0.5)
        left, root = left @ change, change @ root
    return root / bound.sqrt()


def orthonormal(columns: Tensor) -> Tensor:
    """A basis of the same space. Directions that are there only by rounding stay near zero."""
    identity = torch.eye(columns.shape[1])
    columns = columns / (columns.square().sum() + TINY).sqrt()
    for _ in range(POLAR_STEPS):
        columns = columns @ identity.addmm(columns.T, columns, beta=1.5, alpha=-0.5)
    return columns
