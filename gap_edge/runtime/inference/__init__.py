"""Predicting with a model, and scoring it on labelled photos."""
