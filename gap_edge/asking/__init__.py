"""Pick the photos whose labels would teach most, and put them to a person."""

from gap_edge.asking.questions import Question, Questions, ask

__all__ = ["Question", "Questions", "ask"]
