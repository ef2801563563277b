"""The default method. `program.py` runs five parts in order, with the numbers of `settings.py`.

1. survey: place each photo among the others, and give bursts and foreign photos little weight.
2. vote: label the roll from the shipped logits, the roll's own clusters and its neighbours.
3. student: fit a correction to those labels, which applies only to photos like the roll's.
4. confidence: equation 3, with the vote's prior, makes the posteriors as sure as the source's.
5. guard: use the result only if it labels photos that look alike much more consistently.
"""

from gap_edge.method.auto.program import auto
from gap_edge.method.auto.settings import Tuning

__all__ = ["Tuning", "auto"]
