"""The one sentence with which a trial ends."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from gap_edge.asking.questions import DEFAULT_COUNT
from gap_edge.trial.results import Camera, Conclusion, Interval, Score
from gap_edge.trial.runs import FEWEST_EARLIER, FEWEST_LATER

HEADLINES: dict[Conclusion, str] = {
    "worth-shipping": "Worth shipping",
    "needs-labels": "Needs labels",
    "too-few": "Too few photos to tell",
}
LABELS = f"{DEFAULT_COUNT} labels"
LEAST_POINTS = 1.0
ODDS = 3
"""A change is clear if its interval reaches this many times as far on its side of 0."""
GOOD_ALREADY = 0.95
WORTHWHILE_POINTS = 5.0
"""While an interval allows such a gain, more photos may show it."""


def of_camera(camera: Camera) -> tuple[Conclusion, str]:
    return _sentence(*_reason(camera))


def of_all(cameras: Sequence[Camera]) -> tuple[Conclusion, str]:
    """It goes by most of the cameras that can be told, unless one loses."""
    if len(cameras) == 1:
        return cameras[0].verdict, cameras[0].summary
    counts, total = Counter(camera.verdict for camera in cameras), len(cameras)
    if losing := sum(_loses(camera.adapted) for camera in cameras if camera.adapted):
        reason = f"without them, adapting loses accuracy on {losing} of the {total} cameras"
        return _sentence("needs-labels", reason)
    if 2 * counts["too-few"] > total:
        reason = f"{counts['too-few']} of the {total} cameras need more, taken over a longer time"
        return _sentence("too-few", reason)
    gain = fmean(camera.gain for camera in cameras if camera.gain is not None)
    average = f"adapting without labels changes accuracy by {signed(gain)} points on average"
    verdict: Conclusion = "needs-labels"
    if counts["worth-shipping"] > counts["needs-labels"]:
        verdict = "worth-shipping"
    return verdict, f"{HEADLINES[verdict]} on {counts[verdict]} of the {total} cameras: {average}."


def signed(points: float) -> str:
    return f"{points:+.1f}" if round(points, 1) else "0.0"


def span(interval: Interval) -> str:
    return " to ".join(map(signed, interval))


def _reason(camera: Camera) -> tuple[Conclusion, str]:
    shipped, adapted, taught = camera.shipped, camera.adapted, camera.with_labels
    if not (shipped and adapted):
        least = f"{FEWEST_EARLIER} to adapt on and then {FEWEST_LATER} of a class to score"
        return "too-few", f"a trial takes {least}, and works best with several hundred"
    labels_help = taught is not None and _gains(taught) and taught.gain > adapted.gain
    if _gains(adapted):
        added = camera.labels_add or 0
        more = f", and {LABELS} would add {added:.1f}" if added >= LEAST_POINTS else ""
        return "worth-shipping", f"adapting gains {_amount(adapted)}{more}"
    if _loses(adapted):
        mended = f", and with {LABELS} it gains {taught.gain:.1f}" if taught and labels_help else ""
        return "needs-labels", f"without them, adapting loses {_amount(adapted)}{mended}"
    if shipped.accuracy >= GOOD_ALREADY and adapted.gain_interval[0] > -WORTHWHILE_POINTS:
        already = f"the model already gets {shipped.accuracy:.1%} right"
        return "worth-shipping", f"{already}, and adapting changes little"
    if 2 * sum(run.reason_code == "too-few" for run in camera.runs) > len(camera.runs):
        return "too-few", "most runs had too few distinct ones to adapt on, so take more"
    if taught and labels_help:
        return (
            "needs-labels",
            f"{LABELS} gain {_amount(taught)}, while adapting alone shows no clear gain",
        )
    open_ = max(filter(None, [adapted, taught]), key=lambda score: score.gain_interval[1])
    if open_.gain_interval[1] >= WORTHWHILE_POINTS:
        which = "the gain" if open_ is adapted else f"the gain with {LABELS}"
        may_be = f"{which} may be anywhere from {span(open_.gain_interval)} points"
        return "too-few", f"{may_be}, so take more, over a longer time"
    neither = f", nor do {LABELS}, so give more or train on this camera" if taught else ""
    return "needs-labels", f"adapting alone shows no gain{neither}"


def _sentence(verdict: Conclusion, reason: str) -> tuple[Conclusion, str]:
    return verdict, f"{HEADLINES[verdict]}: {reason}."


def _gains(score: Score) -> bool:
    low, high = score.gain_interval
    return score.gain >= LEAST_POINTS and high >= -ODDS * low


def _loses(score: Score) -> bool:
    low, high = score.gain_interval
    return score.gain <= -LEAST_POINTS and -low >= ODDS * high


def _amount(score: Score) -> str:
    return f"{abs(score.gain):.1f} points ({span(score.gain_interval)})"
