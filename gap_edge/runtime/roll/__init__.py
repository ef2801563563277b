"""Which photos a run uses, their cached activations, and added frames."""
