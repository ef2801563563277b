"""Random changes to source images, which are possible only when the whole network learns."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

DIGIT_SHIFT = 2 / 28
DIGIT_TURN = math.radians(10)


def crop_and_flip(images: Tensor, size: tuple[int, int]) -> Tensor:
    crops = []
    for image in images:
        top, left = (int(torch.randint(image.shape[i + 1] - size[i] + 1, ())) for i in (0, 1))
        crop = image[:, top : top + size[0], left : left + size[1]]
        crops.append(crop.flip(2) if torch.rand(()) < 0.5 else crop)
    return torch.stack(crops)


def jitter(images: Tensor) -> Tensor:
    """A small shift, turn and shrinking. Digits must not be flipped."""
    turn, across, down, shrink = torch.rand(4, len(images)) * 2 - 1
    zoom = 1.15 + 0.25 * shrink
    cos, sin = zoom * (turn * DIGIT_TURN).cos(), zoom * (turn * DIGIT_TURN).sin()
    rows = [cos, -sin, 2 * DIGIT_SHIFT * across, sin, cos, 2 * DIGIT_SHIFT * down]
    grid = F.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), False)
    # The corner's value is the background.
    background = images[:, :, :1, :1]
    return F.grid_sample(images - background, grid, align_corners=False) + background
