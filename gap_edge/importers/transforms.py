"""Read a torchvision transform as a Preprocessing, or refuse it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from gap_edge.errors import InputError
from gap_edge.photos import Preprocessing

_LIBRARIES = ("torchvision.transforms", "timm.data.transforms", "torch.nn")
_NO_EFFECT = {"RGB", "Identity", "ToPureTensor"}


def from_compose(compose: object) -> Preprocessing:
    """The Preprocessing that does what an evaluation transform does.

    It takes a Compose of `transforms` or `transforms.v2` steps, `weights.transforms()`, or timm's
    evaluation transform. A step that the device could not reproduce raises InputError.
    """
    pipeline = _Pipeline()
    for step in _steps(compose):
        pipeline.add(step)
    return pipeline.finish()


@dataclass
class _Pipeline:
    """The sum of the steps so far."""

    resize: int | tuple[int, int] | None = None
    crop: tuple[int, int] | None = None
    interpolation: Any = "bilinear"
    grey_channels: int | None = None
    is_tensor: bool = False
    is_float: bool = False
    white: float = 255
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()

    def add(self, step: Any) -> None:
        match _kind(step):
            case "Resize":
                self._resize(step, step.size, step.max_size)
            case "CenterCrop":
                self._crop(step, step.size)
            case "Grayscale" if not self.mean:
                self.grey_channels = step.num_output_channels
            case "ToPILImage" if not self.is_tensor:
                pass
            case "PILToTensor" | "ToImage" | "MaybePILToTensor":
                self.is_tensor = True
            case "ToTensor" | "MaybeToTensor":
                self._to_float(scale=True)
            case "ConvertImageDtype" | "ToDtype" if step.dtype == torch.float32:
                self._to_float(scale=getattr(step, "scale", True))
            case "ToDtype" if step.dtype == torch.uint8 and not self.is_float:
                pass
            case "Normalize" if not self.mean:
                self.mean, self.std = _floats(step.mean), _floats(step.std)
            case "ImageClassification":
                self._resize(step, step.resize_size, None)
                self._crop(step, step.crop_size)
                self._to_float(scale=True)
                self.mean, self.std = _floats(step.mean), _floats(step.std)
            case kind if kind in _NO_EFFECT:
                pass
            case _:
                _refuse(step, "it knows Resize, CenterCrop, Grayscale, ToTensor and Normalize")

    def finish(self) -> Preprocessing:
        size = self.crop or self.resize
        if not isinstance(size, tuple):
            raise InputError(
                "The transform gives no fixed size. Use Resize((height, width)), or Resize(side) "
                "and CenterCrop."
            )
        if not self.is_float:
            raise InputError("The transform gives no float tensor. Add ToTensor().")
        channels = self.grey_channels or 3
        mean, std = (
            tuple(value / self.white for value in values) * (channels if len(values) == 1 else 1)
            for values in (self.mean or (0.0,), self.std or (1.0,))
        )
        return Preprocessing(
            size=size,
            fit="crop" if isinstance(self.resize, int) else "stretch",
            resize=self.resize if self.crop else None,
            interpolation=self.interpolation,
            mean=mean,
            std=std,
            channels="grey" if self.grey_channels else "rgb",
        )

    def _resize(self, step: Any, size: Any, max_size: int | None) -> None:
        if self.resize or max_size:
            _refuse(step, "there can be one Resize, with no max_size")
        mode = getattr(step.interpolation, "value", step.interpolation)
        # On tensors, these two pick other pixels than Pillow does.
        if self.is_tensor and (mode == "nearest" or not (step.antialias or "nearest" in mode)):
            _refuse(step, "a tensor must be resized with antialias=True, or NEAREST_EXACT")
        self.interpolation = mode.removesuffix("-exact")
        sides = [size] if isinstance(size, int) else list(size)
        self.resize = sides[0] if len(sides) == 1 else (sides[0], sides[1])

    def _crop(self, step: Any, size: Any) -> None:
        if self.crop or not self.resize:
            _refuse(step, "there can be one CenterCrop, after the Resize")
        self.crop = (size[0], size[-1])

    def _to_float(self, scale: bool) -> None:
        if scale and not self.is_float:
            self.white = 1
        self.is_tensor = self.is_float = True


def _steps(transform: Any) -> Iterator[Any]:
    if _kind(transform) in ("Compose", "Sequential"):
        for step in getattr(transform, "transforms", transform):
            yield from _steps(step)
    else:
        yield transform


def _kind(step: object) -> str | None:
    """The name of a library's own class. A user's class of the same name could do anything."""
    return type(step).__name__ if type(step).__module__.startswith(_LIBRARIES) else None


def _floats(values: Any) -> tuple[float, ...]:
    # Seven digits undo float32's rounding, where timm has made the numbers a tensor.
    flat = torch.as_tensor(values, dtype=torch.float64).flatten().tolist()
    return tuple(float(f"{value:.7g}") for value in flat)


def _refuse(step: object, rule: str) -> NoReturn:
    raise InputError(
        f"The device cannot reproduce the step {type(step).__name__}: {rule}. Give the transform "
        "that you evaluate with, or state a Preprocessing."
    )
