"""Choose the guard's two thresholds with one family left out, and judge that family by them."""

from collections.abc import Sequence
from itertools import product

from benchmarks.rolls.log import Run

CANDIDATES = list(product([n / 20 for n in range(10, 19)], [n / 20 for n in range(4, 13)]))
DECIDED_BY_THRESHOLDS = ("more-consistent", "needs-labels", "no-evidence")
HARM = 50
"""The points of gain, on one roll, that are given up to avoid one loss of over 3 points."""


def gain(run: Run, score: str = "accuracy") -> float:
    return round(run["new"][score] - run["before"][score], 2) if run["adopted"] else 0.0


def choose(runs: Sequence[Run]) -> tuple[float, float]:
    """The least consistency and the least gain."""

    def worth(thresholds: tuple[float, float]) -> float:
        gains = [gain(_judged(run, *thresholds)) for run in runs]
        return sum(gains) - HARM * sum(each < -3 for each in gains)

    return max(CANDIDATES, key=worth)


def held_out(runs: Sequence[Run], family: str) -> tuple[tuple[float, float], list[Run]]:
    thresholds = choose([run for run in runs if run["family"] != family])
    return thresholds, [_judged(run, *thresholds) for run in runs if run["family"] == family]


def _judged(run: Run, least_consistency: float, least_gain: float) -> Run:
    passes = run["consistency"] > least_consistency and run["gain"] > least_gain * (
        1 + run["splits"]
    )
    return run | {"adopted": passes and run["reason_code"] in DECIDED_BY_THRESHOLDS}
