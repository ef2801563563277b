"""The grid's results, as the Markdown tables of docs/method.md."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from benchmarks.rolls import methods
from benchmarks.rolls.kinds import CLASS_MIXES, KINDS
from benchmarks.rolls.tasks import HELD_OUT, TUNING

Run = dict[str, Any]
SAFETY = ("Lose > 1", "Lose > 3", "Worst")


def report(runs: Sequence[Run]) -> str:
    ours = _where(runs, method="auto")
    sections = {
        "Gain on the tuning tasks": _gains(_of_tasks(runs, TUNING), methods.COMPARED),
        "Gain on the held-out tasks": _gains(_of_tasks(runs, HELD_OUT), methods.COMPARED),
        "Gain on full rolls": _full_rolls(runs),
        "Side effects of auto": _side_effects(ours),
        "The guard": _guard(ours),
        "Batch size": _batches(runs),
        "Ablation of the vote": _gains(runs, methods.VOTE_ABLATIONS),
        "Ablation of training": _training(runs),
    }
    return "\n\n".join(f"### {title}\n\n{table}" for title, table in sections.items())


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _gains(runs: Sequence[Run], names: Iterable[str]) -> str:
    rows = []
    for name in names:
        if own := _where(runs, method=name):
            by_kind = [_mean_gain(_where(own, kind=kind)) for kind in KINDS]
            six = _mean_gain([run for run in own if run["kind"] in CLASS_MIXES])
            rows.append([name, *by_kind[:6], six, *by_kind[6:], *_safety(own)])
    before = [
        _mean(run["before"]["accuracy"] for run in _where(runs, kind=k, method="auto"))
        for k in KINDS
    ]
    rows.insert(0, ["Source accuracy", *before[:6], None, *before[6:], None, None, None])
    return markdown(["", *KINDS[:6], "Mean of six", *KINDS[6:], *SAFETY], rows)


def _safety(runs: Sequence[Run]) -> list[object]:
    gains = [_gain(run) for run in runs]
    lose = [f"{sum(gain < -limit for gain in gains)}/{len(gains)}" for limit in (1, 3)]
    return [*lose, min(gains)]


def _full_rolls(runs: Sequence[Run]) -> str:
    names, full = ("SHOT", "GAP", "auto"), _where(runs, kind="full")
    groups = {"{}, {} to {}".format(*task): [task] for task in (*TUNING, *HELD_OUT)}
    rows = [
        [title, *(_mean_gain(_where(_of_tasks(full, tasks), method=name)) for name in names)]
        for title, tasks in (groups | {"Mean": [*TUNING, *HELD_OUT]}).items()
    ]
    return markdown(["", *names], rows)


def _side_effects(runs: Sequence[Run]) -> str:
    by_kind = [_where(runs, kind=kind) for kind in KINDS]
    rows = [
        [f"Gain: {score}", *(_mean_gain(own, score) for own in by_kind)]
        for score in ("recall", "later", "absent")
    ]
    for score in ("accuracy", "confidence", "later", "later confidence", "foreign confidence"):
        for moment in ("before", "after"):
            means = (_mean(r[moment][score] for r in own if score in r[moment]) for own in by_kind)
            rows.append([f"{score}, {moment}", *means])
    return markdown(["", *KINDS], rows)


def _guard(runs: Sequence[Run]) -> str:
    rows = []
    for title, adopted in (("Adopted", True), ("Refused", False)):
        gains = [_gain(run, moment="unguarded") for run in _where(runs, adopted=adopted)]
        better, worse = sum(gain > 1 for gain in gains), sum(gain < -1 for gain in gains)
        extremes = (max(gains), min(gains)) if gains else (None, None)
        rows.append([title, better, len(gains) - better - worse, worse, *extremes])
    return markdown(["", "Gains > 1", "Within 1", "Loses > 1", "Best", "Worst"], rows)


def _batches(runs: Sequence[Run]) -> str:
    usual = {_roll(run): _gain(run) for run in _where(runs, method="auto")}
    rows = []
    for name in methods.BATCHES:
        if gaps := [abs(_gain(r) - usual[_roll(r)]) for r in _where(runs, method=name)]:
            rows.append([name, len(gaps), max(gaps)])
    return markdown(["", "Runs", "Largest difference from batch 16"], rows)


def _training(runs: Sequence[Run]) -> str:
    shared = {_roll(run) for run in runs if run["method"] in methods.TRAINING_ABLATIONS}
    rows = []
    for name in ("auto", *methods.TRAINING_ABLATIONS):
        if own := [run for run in _where(runs, method=name) if _roll(run) in shared]:
            narrow = [run for run in own if run["kind"] in ("ten", "three")]
            gains = _mean_gain(own), _mean_gain(own, "later"), _mean_gain(narrow, "absent")
            rows.append([name, *gains, *_safety(own)])
    return markdown(["", "On the roll", "Later photos", "Absent classes", *SAFETY], rows)


def _where(runs: Sequence[Run], **wanted: object) -> list[Run]:
    return [run for run in runs if all(run[key] == value for key, value in wanted.items())]


def _of_tasks(runs: Sequence[Run], tasks: Sequence[tuple[str, ...]]) -> list[Run]:
    return [run for run in runs if tuple(run["task"]) in tasks]


def _roll(run: Run) -> tuple[object, ...]:
    return *run["task"], run["kind"], run["draw"]


def _gain(run: Run, score: str = "accuracy", moment: str = "after") -> float:
    return round(run[moment][score] - run["before"][score], 2)


def _mean_gain(runs: Sequence[Run], score: str = "accuracy") -> float | None:
    return _mean(_gain(run, score) for run in runs if score in run["after"])


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{round(value, 1) + 0:.1f}"
    return "" if value is None else str(value)
