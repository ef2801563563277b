"""Checkpoints that gap-edge did not write: torchvision and timm classifiers as people save them."""

from gap_edge.importers.reading import read_file
from gap_edge.importers.restoring import Foreign, restore

__all__ = ["Foreign", "read_file", "restore"]
