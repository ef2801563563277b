"""Which photos to ask about: the most typical of each group that look alike."""

from collections.abc import Mapping

import numpy as np

TABLES = ("looks", "weights", "adapted.labels")
"""What `choose` reads of the state that the default method leaves."""
ROUNDS = 20


def choose(tables: Mapping[str, np.ndarray], labels: np.ndarray, count: int) -> np.ndarray:
    """Rows of the roll, most useful first. `labels` is -1 for a photo that has none yet.

    It is k-means, in which each labelled photo is a centre that does not move.
    """
    looks, weights = tables["looks"], tables["weights"] + 1e-6
    known = np.flatnonzero(labels >= 0)
    count = min(count, len(looks) - len(known))
    covered = (looks @ looks[known].T).max(1, initial=-1)
    random, nearest, seeds = np.random.default_rng(0), covered, []
    for _ in range(count):
        odds = (weights * (1 - nearest).clip(1e-6)).astype(np.float64)
        seeds.append(random.choice(len(looks), p=odds / odds.sum()))
        nearest = np.maximum(nearest, looks @ looks[seeds[-1]])
    centres = looks[seeds]
    for _ in range(ROUNDS):
        fits = looks @ centres.T
        members = (fits >= np.maximum(fits.max(1, initial=-1), covered)[:, None]) * weights[:, None]
        centres = members.T @ looks + 1e-6 * centres
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-30
    free, chosen = labels < 0, []
    for group in np.argsort(-members.sum(0), kind="stable"):
        chosen.append(np.where(free, looks @ centres[group], -2).argmax())
        free[chosen[-1]] = False
    return np.array(chosen, np.int64)
