"""Try adaptation on a pilot camera's labelled photos, before shipping it."""

from gap_edge.trial.pilot import trial
from gap_edge.trial.results import Camera, Trial

__all__ = ["Camera", "Trial", "trial"]
