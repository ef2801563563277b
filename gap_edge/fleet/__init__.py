"""Pool what many devices learn, and watch them all on one page."""

from gap_edge.fleet.health import Device, Model, Problem, Survey, survey
from gap_edge.fleet.merging import Contributor, Merge, NothingToMergeError, merge
from gap_edge.fleet.page import write_report

__all__ = [
    "Contributor",
    "Device",
    "Merge",
    "Model",
    "NothingToMergeError",
    "Problem",
    "Survey",
    "merge",
    "survey",
    "write_report",
]
