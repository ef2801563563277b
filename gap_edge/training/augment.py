"""Random changes to source images, which are possible only when the whole network learns."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from gap_edge.surgery import cropping

DIGIT_SHIFT = 2 / 28
DIGIT_TURN = math.radians(10)
DIGIT_ZOOM, DIGIT_STRETCH, DIGIT_SLANT, DIGIT_GAMMA = 1.45, 1.2, 0.3, 2.0


def crop_and_flip(images: Tensor, size: tuple[int, int]) -> Tensor:
    return cropping.crop_and_flip(images, size, torch.rand(len(images), 3))


def vary_digits(images: Tensor) -> Tensor:
    """Another hand and pen: place, size, slant, sharpness and weight. Values span -1 to 1."""
    turn, across, down, zoom, stretch, slant, gamma, blur = torch.rand(8, len(images)) * 2 - 1
    height = DIGIT_ZOOM**zoom
    images = warp(images, turn, across, down, height * DIGIT_STRETCH**stretch, height, slant)
    blurred = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    levels = (images.lerp(blurred, (blur.view(-1, 1, 1, 1) + 1) / 2) + 1) / 2
    return 2 * levels.clamp(1e-6, 1) ** (DIGIT_GAMMA**gamma).view(-1, 1, 1, 1) - 1


def warp(
    images: Tensor,
    turn: Tensor,
    across: Tensor,
    down: Tensor,
    width: Tensor,
    height: Tensor,
    slant: Tensor | float = 0.0,
) -> Tensor:
    """`width` and `height` scale the field of view. The others run from -1 to 1."""
    cos, sin = (turn * DIGIT_TURN).cos(), (turn * DIGIT_TURN).sin()
    rows = [
        *(width * cos, width * DIGIT_SLANT * slant - height * sin, 2 * DIGIT_SHIFT * across),
        *(width * sin, height * cos, 2 * DIGIT_SHIFT * down),
    ]
    grid = F.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), False)
    # The corner's value is the background.
    background = images[:, :, :1, :1]
    return F.grid_sample(images - background, grid, align_corners=False) + background
