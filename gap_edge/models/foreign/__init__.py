"""Checkpoints that gap-edge did not write: torchvision and timm classifiers as people save them."""

from gap_edge.models.foreign.reading import read_file
from gap_edge.models.foreign.restoring import Foreign, restore

__all__ = ["Foreign", "read_file", "restore"]
