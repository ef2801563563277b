"""Split a classifier into its backbone and its head, the last linear layer."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from gap_edge.errors import ExportError
from gap_edge.surgery.capture import evaluating, first_line

_REMEDY = "Export a model that returns the logits of a final nn.Linear, or their softmax."


def split_head(model: nn.Module, image_shape: Sequence[int]) -> tuple[nn.Module, nn.Linear]:
    """Copies of the backbone, from images to (N, D) features, and of the head, in eval mode.

    The head is a plain `nn.Linear` with a bias, whatever form it has in the model.
    """
    images = torch.randn(2, *image_shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad(), evaluating(model):
        output, calls = _run(model, images)
        if not calls:
            raise ExportError(f"The model has no linear layer to serve as its head. {_REMEDY}")
        layer, logits = calls[-1]
        name = next(name for name, module in model.named_modules() if module is layer)
        forms = (logits, logits.softmax(1), logits.log_softmax(1))
        matches = [_same(output, form) for form in forms]
        once = sum(called is layer for called, _ in calls) == 1
        if not (any(matches) and once and logits.shape == (len(images), layer.out_features)):
            raise ExportError(
                f"The model's output is not that of its last linear layer, '{name}'. {_REMEDY}"
            )
        gap = nn.Identity()
        backbone = copy.deepcopy(model, memo={id(layer): gap})
        if not matches[0]:
            backbone = _StopAt(backbone, name)
        return backbone.eval(), _plain_copy(layer).eval()


class _StopAt(nn.Module):
    """Returns what reaches one layer of a model, and so skips the softmax after it."""

    def __init__(self, model: nn.Module, layer: str) -> None:
        super().__init__()
        self.model = model
        self.layer = layer

    def forward(self, images: Tensor) -> Tensor:
        seen: list[Tensor] = []
        layer = self.model.get_submodule(self.layer)
        with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            self.model(images)
        return seen[0].flatten(1)


def _run(model: nn.Module, images: Tensor) -> tuple[object, list[tuple[nn.Linear, Tensor]]]:
    """The model's output, and each call of a linear layer with its result."""
    calls: list[tuple[nn.Linear, Tensor]] = []

    def record(layer: nn.Linear, _: object, result: Tensor) -> None:
        calls.append((layer, result.reshape(len(result), -1).clone()))

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(record))
        try:
            return model(images), calls
        except Exception as error:  # The model's own code runs here, and may raise anything.
            raise ExportError(
                f"The model fails on float32 images of shape {tuple(images.shape[1:])}: "
                f"{first_line(error)}\nCheck the preprocessing's size and channels, and that the "
                "model is in float32 on the CPU."
            ) from error


def _same(output: object, expected: Tensor) -> bool:
    return (
        isinstance(output, Tensor)
        and output.shape == expected.shape
        and torch.allclose(output, expected, atol=1e-7, equal_nan=True)
    )


def _plain_copy(layer: nn.Linear) -> nn.Linear:
    head = nn.Linear(layer.in_features, layer.out_features, device="meta")
    bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
    head.weight, head.bias = nn.Parameter(layer.weight.clone()), nn.Parameter(bias.clone())
    return head
