"""What a few labels gain, on cached features.

    python -m benchmarks.rolls.labels

A device adapts without labels, is given some, and adapts again. The roll's true labels answer.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import click
import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.rolls.device import Device
from benchmarks.rolls.kinds import Roll, generator, rolls_of
from benchmarks.rolls.log import Log, Run
from benchmarks.rolls.scores import score_labels
from benchmarks.rolls.tables import markdown
from benchmarks.rolls.tasks import TASKS
from gap_edge.asking.choice import TABLES, choose

COUNTS = (5, 10, 20, 50)
USUAL = ("none", "asked 20", "random 20", "two wrong", "corrections")
FIELD = ("parking", "waste", "maize")


def rolls() -> list[Roll]:
    """Whole and 90/10 rolls that leave something to ask about."""
    every = (roll for task in TASKS for roll in rolls_of(task))
    chosen = (
        roll for roll in every if roll.kind == "full" or (roll.kind, roll.draw) == ("90/10", 0)
    )
    return [roll for roll in chosen if len(roll.rows) > 40]


def is_field(roll: Roll) -> bool:
    """Another real camera than the source's, with all its early photos."""
    task = roll.task
    is_another = task.camera != task.model.origin and "+" not in task.camera
    return task.family in FIELD and roll.kind == "full" and is_another


def answer_sets(roll: Roll, device: Device, asked: np.ndarray) -> dict[str, np.ndarray]:
    """Each has a label for some photos, and -1 for the rest."""
    truth, random = roll.labels.numpy(), generator(str(roll), "labels")
    shuffled = random.permutation(len(truth))
    mistakes = shuffled[(device.predict(device.features).numpy() != truth)[shuffled]]
    chosen = {"two wrong": asked[:20], "corrections": mistakes[:20]}
    for count in COUNTS if is_field(roll) else (20,):
        chosen |= {f"asked {count}": asked[:count], f"random {count}": shuffled[:count]}
    places = np.arange(len(truth))
    sets = {name: np.where(np.isin(places, rows), truth, -1) for name, rows in chosen.items()}
    classes, slips = len(roll.task.model.classes), random.choice(asked[:20], 2, replace=False)
    sets["two wrong"][slips] = (truth[slips] + random.integers(1, classes, 2)) % classes
    return sets


def measure(roll: Roll) -> Run:
    device = Device(roll.task.model.source, roll.features())
    later = roll.later_features()

    def accuracy(of: Device) -> float:
        return score_labels(of.predict(later), roll)["accuracy"]

    shipped, first = accuracy(device), device.adapt()
    gains = {"none": accuracy(device) - shipped}
    tables = {name: first.tensors[name].numpy() for name in TABLES}
    asked = choose(tables, np.full(len(roll.rows), -1), max(COUNTS))
    for name, labels in answer_sets(roll, device, asked).items():
        taught = replace(device)
        taught.adapt(labels)
        gains[name] = accuracy(taught) - shipped
    return {"family": roll.task.family, "field": is_field(roll), "shipped": shipped, "gains": gains}


def table(runs: Sequence[Run]) -> str:
    def row(name: str, own: Sequence[Run]) -> list[object]:
        means = [fmean(run["gains"][answers] for run in own) for answers in USUAL]
        return [name, len(own), fmean(run["shipped"] for run in own), *means]

    families = dict.fromkeys(run["family"] for run in runs)
    rows = [row(name, [run for run in runs if run["family"] == name]) for name in families]
    return markdown(["", "Runs", "Shipped", *USUAL], [*rows, row("All", runs)])


def losses(runs: Sequence[Run]) -> str:
    gains = [np.array([run["gains"][answers] for run in runs]) for answers in USUAL]
    rows = [
        ["Runs over 2 below shipped", *(int((each < -2).sum()) for each in gains)],
        ["Worst", *(each.min() for each in gains)],
    ]
    return markdown(["", *USUAL], rows)


def curve(runs: Sequence[Run], how: str) -> list[float]:
    """Each family counts once, however many runs it has."""
    families = [[run["gains"] for run in runs if run["family"] == name] for name in FIELD]
    sets = ("none", *(f"{how} {count}" for count in COUNTS))
    return [fmean(fmean(run[name] for run in own) for own in families if own) for name in sets]


def plot(runs: Sequence[Run], path: Path) -> None:
    figure = Figure((9, 2.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, 4, sharey=True), (*FIELD, "mean"), strict=True):
        own = [run for run in runs if name in (run["family"], "mean")]
        for how, style in (("asked", "o-"), ("random", "s--")):
            axes.plot((0, *COUNTS), curve(own, how), style, label=how, markersize=4)
        axes.set(title=name, xlabel="Labels", xticks=(0, *COUNTS))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Points gained on later photos")
    figure.axes[0].legend()
    figure.savefig(path)


@click.command(help=__doc__)
@click.option("--plot", "path", type=Path, default="benchmark-runs/labels.svg", show_default=True)
def main(path: Path) -> None:
    torch.set_num_threads(1)
    log = Log("labels")
    runs = [log.once(partial(measure, roll), roll=str(roll)) for roll in rolls()]
    field = [run for run in runs if run["field"]]
    curves = [[how, *curve(field, how)] for how in ("asked", "random")]
    counts = markdown(["Labels", "0", *map(str, COUNTS)], curves)
    click.echo("\n\n".join([table(field), counts, table(runs), losses(runs)]))
    plot(field, path)


if __name__ == "__main__":
    main()
