"""The default method. `program.py` runs its parts in order, with the numbers of `settings.py`.

1. survey: place each photo among the others, and give bursts and foreign photos little weight.
2. vote: label the roll from the shipped logits, the roll's own clusters and its neighbours.
3. student: fit a correction of the logits to those labels.
4. fleet: in a fleet's bundle, a correction from the pooled class means may take its place.
5. labels: if the user gave any, fit a second correction to them.
6. territory: mark out the photos that the correction applies to.
7. confidence: equation 3, with the vote's prior, makes the posteriors as sure as the source's.
8. guard: use the result only on evidence of a gain. `verdicts.py` lists what it can say.
"""

from gap_edge.method.auto.program import auto
from gap_edge.method.auto.settings import Tuning

__all__ = ["Tuning", "auto"]
