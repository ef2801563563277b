"""The text files that users write: class names, priors, labels and preprocessing.

A file has one reading, or it is refused with its readings named. `preprocessing` needs the export
extra, so it is not imported here.
"""

from gap_edge.userfiles.classes import read_classes
from gap_edge.userfiles.prior import read_prior

__all__ = ["read_classes", "read_prior"]
