"""Reverse-mode differentiation of ONNX graphs, written in standard ONNX ops."""

from gap_edge.exporters.autodiff import rules as rules
from gap_edge.exporters.autodiff.backward import add_gradients
from gap_edge.exporters.autodiff.registry import RULES, NoGradientRule
from gap_edge.exporters.autodiff.schedule import without_waits

__all__ = ["RULES", "NoGradientRule", "add_gradients", "without_waits"]
