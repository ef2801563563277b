"""Pool what many devices learn, and watch them all on one page."""

from gap_edge.fleet.health import Device, Model, Problem, Survey, survey
from gap_edge.fleet.page import write_report

__all__ = [
    "Device",
    "Model",
    "Problem",
    "Survey",
    "survey",
    "write_report",
]
