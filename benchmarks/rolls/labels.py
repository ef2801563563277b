"""What a few labels gain, on cached features.

    python -m benchmarks.rolls.labels

A device adapts without labels, is given some, and adapts again. The roll's true labels answer.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import click
import numpy as np
import torch

from benchmarks.rolls.device import Device
from benchmarks.rolls.kinds import Roll, draw_roll, generator
from benchmarks.rolls.log import Log, Run
from benchmarks.rolls.tables import markdown
from benchmarks.rolls.tasks import TASKS

SETS = ("asked 20", "two wrong", "corrections", "random 100")
ROUNDS = 5


def rolls() -> list[Roll]:
    """Whole rolls of real other cameras."""
    real = (task for task in TASKS if task.family not in ("digits", "subsets"))
    tasks = (
        t for t in real if t.is_shifted and "+" not in t.camera and t.model.recipe != "careful"
    )
    return [roll for task in tasks if (roll := draw_roll(task, "full", 0))]


def answer_sets(device: Device, asked: np.ndarray) -> dict[str, np.ndarray]:
    """Each has a label for some photos, and -1 for the rest."""
    truth, random = device.roll.labels.numpy(), generator(str(device.roll), "labels")
    shuffled, places = random.permutation(len(truth)), np.arange(len(truth))
    mistakes = shuffled[(device.predict(device.rows).numpy() != truth)[shuffled]]
    chosen = zip(SETS, (asked, asked, mistakes[:20], shuffled[:100]), strict=True)
    sets = {name: np.where(np.isin(places, rows), truth, -1) for name, rows in chosen}
    classes, slips = len(device.roll.task.model.classes), random.choice(asked, 2, replace=False)
    sets["two wrong"][slips] = (truth[slips] + random.integers(1, classes, 2)) % classes
    return sets


def measure(roll: Roll) -> Run:
    device = Device(roll)
    shipped, first = device.accuracy(), device.adapt()
    unlabelled, added, met = device.accuracy(), {}, {}
    for name, labels in answer_sets(device, device.ask(first)).items():
        taught = replace(device)
        taught.adapt(labels)
        added[name] = taught.accuracy() - unlabelled
        met[name] = [
            int((taught.predict(taught.rows).numpy() == labels).sum()),
            int((labels >= 0).sum()),
        ]
    return {
        "rounds": corrected(device),
        "family": roll.task.family,
        "shipped": shipped,
        "none": unlabelled,
        "added": added,
        "met": met,
    }


def corrected(device: Device) -> list[float]:
    """Accuracy before and after each round of correcting 20 more mistakes."""
    truth, random = device.roll.labels.numpy(), generator(str(device.roll), "rounds")
    labels, accuracies = np.full(len(truth), -1), [device.accuracy()]
    for _ in range(ROUNDS):
        wrong = (device.predict(device.rows).numpy() != truth) & (labels < 0)
        if len(rows := random.permutation(np.flatnonzero(wrong))[:20]):
            labels[rows] = truth[rows]
            device.adapt(labels.copy())
        accuracies.append(device.accuracy())
    return accuracies


def rounds_table(runs: Sequence[Run]) -> str:
    accuracies = np.array([run["rounds"] for run in runs])
    steps = np.diff(accuracies)
    rows = [
        ["Accuracy", *accuracies.mean(0)],
        [f"Of {len(runs)}, lose over 1", "", *map(int, (steps < -1).sum(0))],
        ["Worst", "", *steps.min(0)],
    ]
    return markdown(["Rounds of 20 corrections", *map(str, range(ROUNDS + 1))], rows)


def table(runs: Sequence[Run]) -> str:
    def row(name: str, own: Sequence[Run]) -> list[object]:
        before = (fmean(run[key] for run in own) for key in ("shipped", "none"))
        return [name, len(own), *before, *(fmean(run["added"][s] for run in own) for s in SETS)]

    families = dict.fromkeys(run["family"] for run in runs)
    rows = [row(name, [run for run in runs if run["family"] == name]) for name in families]
    rows += [row("All", runs), row("Under 90% with none", [r for r in runs if r["none"] < 90])]
    added = [np.array([run["added"][name] for run in runs]) for name in SETS]
    met = [np.sum([run["met"][name] for run in runs], 0) for name in SETS]
    rows += [
        ["Runs over 2 below none", "", "", "", *(int((each < -2).sum()) for each in added)],
        ["Worst", "", "", "", *(each.min() for each in added)],
        ["Labels met, %", "", "", "", *(100 * right / given for right, given in met)],
    ]
    return markdown(["", "Runs", "Shipped", "No labels", *SETS], rows)


@click.command(help=__doc__)
def main() -> None:
    torch.set_num_threads(1)
    log = Log("labels")
    runs = [log.once(partial(measure, roll), roll=str(roll)) for roll in rolls()]
    click.echo(table(runs) + "\n\n" + rounds_table(runs))


if __name__ == "__main__":
    main()
