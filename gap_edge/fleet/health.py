"""Who runs which model, and who needs attention."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from gap_edge.fleet.folders import Folders, device_folders, device_names
from gap_edge.fleet.records import Records, read_records
from gap_edge.photos.skipped import path_text
from gap_edge.runtime.folder.history import Event
from gap_edge.runtime.rulings import BLANK_ROLL, DIVERGED

State = Literal[
    "failed", "unreadable", "silent", "held", "drifted", "other-bundle", "shipped", "ok"
]
STATES: tuple[State, ...] = get_args(State)
"""Worst first."""
Weights = Literal["adapted", "shipped"]
DRIFTED = 0.5
"""Halfway between the same scene and another."""
SILENT = timedelta(days=7)
MOST_LETTERS = 400
FLEET_BETTER = "fleet-better"
ALARMS: dict[str | None, State] = {
    BLANK_ROLL: "failed",
    DIVERGED.reason_code: "failed",
    "unrecognised": "drifted",
}
"""By a run's reason code."""


class Problem(msgspec.Struct, frozen=True):
    state: State
    reason: str


class Device(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    path: str
    state: State = "ok"
    """That of its worst problem."""
    problems: tuple[Problem, ...]
    model_sha256: str | None
    weights: Weights | None
    bundle_sha256: str | None
    """These three are of the model in use, which need not be the last run's."""
    fleet_sha256: str | None
    """Only if that model is the fleet's, and not the device's own."""
    last_run: Event | None


class Model(msgspec.Struct, frozen=True):
    """Devices whose models came about in the same way."""

    weights: Weights | None
    bundle_sha256: str | None
    fleet_sha256: str | None
    devices: int


class Survey(msgspec.Struct, frozen=True):
    states: dict[State, int]
    latest_run: datetime | None
    """Of any device whose clock is not ahead."""
    models: list[Model]
    """The commonest first."""
    devices: list[Device]
    """Worst first."""


def survey(folders: Folders) -> Survey:
    """From each device's run.json and history.json. `folders` may also hold device folders."""
    found = device_folders(folders)
    devices = list(map(_alone, device_names(found), found))
    runs = [device.last_run for device in devices if device.last_run]
    now = datetime.now(UTC)
    latest = max((time for run in runs if (time := time_of(run)) and time <= now), default=None)
    usual_bundles = Counter(run.bundle_sha256 for run in runs).most_common(1)
    for at, device in enumerate(devices):
        problems = list(device.problems)
        if device.last_run:
            problems += _beside_the_rest(device.last_run, latest, usual_bundles[0][0])
        problems.sort(key=lambda problem: STATES.index(problem.state))
        state = problems[0].state if problems else "ok"
        devices[at] = replace(device, problems=tuple(problems), state=state)
    devices.sort(key=_worst_first)
    states = Counter(device.state for device in devices)
    models = Counter(
        (device.weights, device.bundle_sha256, device.fleet_sha256) for device in devices
    )
    return Survey(
        {state: states[state] for state in STATES},
        latest,
        [Model(*origin, count) for origin, count in models.most_common()],
        devices,
    )


def time_of(event: Event) -> datetime | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(event.time).astimezone(UTC)
    return None


def _alone(name: str, folder: Path) -> Device:
    records = read_records(folder)
    record, history = records.record, records.history
    runs = [event for event in history.events if event.kind == "run"]
    in_use = history.model_sha256 or (record and record.model_sha256) or None
    # A rollback rewrites the record, so it stands in where the model's own run is not known.
    told = [*runs, *([Event.of_run(record, "")] if record else [])]
    made = next((run for run in told if run.model_sha256 == in_use), None)
    weights: Weights | None = None
    if made:
        weights = "shipped" if made.outcome == "kept-source" else "adapted"
    last_run = replace(runs[-1], reason=_short(runs[-1].reason)) if runs else None
    problems = _problems(records, last_run, weights)
    return Device(
        name=path_text(name),
        path=path_text(folder),
        problems=tuple(Problem(state, _short(reason)) for state, reason in problems),
        model_sha256=in_use,
        weights=weights,
        bundle_sha256=made.bundle_sha256 if made else None,
        fleet_sha256=made.fleet_sha256 if made and made.reason_code == FLEET_BETTER else None,
        last_run=last_run,
    )


def _problems(
    records: Records, last_run: Event | None, weights: Weights | None
) -> Iterator[tuple[State, str]]:
    events = records.history.events
    if records.failure:
        yield "failed", records.failure
    # A run mends the folder as it begins, so the repair comes just before it.
    yield from (("failed", event.reason) for event in events[-2:] if event.kind == "repair")
    yield from (("unreadable", fault) for fault in records.faults)
    if records.history.hold == "held":
        yield "held", "Its runs keep the model in use."
    if last_run is None:
        if not (records.failure or records.faults):
            yield "silent", "It has finished no run."
        return
    if last_run.reason_code in ALARMS:
        yield ALARMS[last_run.reason_code], last_run.reason
    elif (last_run.drift or 0) > DRIFTED:
        since = "It has adapted to them." if last_run.outcome == "adapted" else last_run.reason
        yield "drifted", f"Its photos are unlike those that its model had learned from. {since}"
    elif weights == "shipped" and records.history.hold != "held":
        yield "shipped", last_run.reason


def _beside_the_rest(
    run: Event, latest: datetime | None, usual_bundle: str | None
) -> Iterator[Problem]:
    """By the fleet's own time, so that old copies of the records give the same report."""
    if latest and (time := time_of(run)) and latest - time > SILENT:
        days = (latest - time).days
        yield Problem("silent", f"By its own clock, it last ran {days:,} days before the latest.")
    if run.bundle_sha256 != usual_bundle:
        yield Problem("other-bundle", f"It last ran with the bundle {run.bundle_sha256!s:.12}.")


def _worst_first(device: Device) -> tuple[object, ...]:
    ranks = [STATES.index(problem.state) for problem in device.problems]
    drift = (device.last_run and device.last_run.drift) or 0
    return [*ranks, len(STATES)], -drift, device.name


def _short(text: str) -> str:
    return text if len(text) <= MOST_LETTERS else f"{text[:MOST_LETTERS]}..."
