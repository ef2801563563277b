"""The default method. `program.py` runs its parts in order, with the numbers of `settings.py`.

1. survey: both witnesses look at each photo. Bursts and foreign photos get little weight.
2. vote: their logits, the roll's clusters, a fleet and any labels give each photo a target.
3. teach: the extractor learns the targets, and equation 3, under the frozen head.
4. judge: the result is used if it also holds up on photos that were held out.
"""

from gap_edge.method.auto.program import auto
from gap_edge.method.auto.settings import Tuning

__all__ = ["Tuning", "auto"]
