"""The conformance kit: what a host in any language must make of a bundle. See docs/bundle.md."""

from gap_edge.conformance.kit import Kit, write_kit

__all__ = ["Kit", "write_kit"]
