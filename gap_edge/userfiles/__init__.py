"""The text files that users write: class names, priors and preprocessing."""

from gap_edge.userfiles.classes import read_classes
from gap_edge.userfiles.preprocessing import read_preprocessing
from gap_edge.userfiles.prior import read_prior

__all__ = ["read_classes", "read_preprocessing", "read_prior"]
