"""One HTML page that shows what an adaptation did. Needs the `report` extra."""

from gap_edge.report.page import write_report

__all__ = ["write_report"]
