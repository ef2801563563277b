"""The default with labels, against the same network fine-tuned whole on them in PyTorch.

    python -m benchmarks.rolls.finetuning

Fine-tuning gets the better of two recipes, as judged on the later photos, which favours it.
"""

import copy
from dataclasses import replace
from functools import partial

import click
import numpy as np
import torch
from torch import nn

from benchmarks import plain_finetune
from benchmarks.rolls.device import Device
from benchmarks.rolls.kinds import Roll, draw_roll
from benchmarks.rolls.log import Log, Run
from benchmarks.rolls.models import Model, images_of
from benchmarks.rolls.scores import score_labels
from benchmarks.rolls.tables import markdown
from benchmarks.rolls.tasks import Task

CAMERAS = (
    ("office", "amazon", "webcam"),
    ("fruit", "turntable", "shops"),
    ("meters", "mixed", "water_techem"),
    ("meters", "mixed", "gas_gmt"),
    ("parking", "cnrpark_A", "cnrpark_B"),
    ("waste", "trashnet", "aquatrash"),
    ("maize", "plantvillage", "plantdoc"),
)
STEPS = {"20": 30, "100": 60, "all": 120}
RECIPES = ((1e-3, True), (2e-4, False))
"""The rate, and whether BatchNorm follows the batches."""


def fine_tuned(roll: Roll, rows: np.ndarray, steps: int) -> float:
    model, camera = roll.task.model, roll.task.camera
    images, later = (
        images_of(camera, model.preprocessing, r) for r in (roll.rows[rows], roll.later)
    )

    def accuracy(rate: float, batch_statistics: bool) -> float:
        torch.manual_seed(0)
        network = copy.deepcopy(nn.Sequential(model.trained.backbone, model.trained.head))
        plain_finetune.fit(network.train(batch_statistics), images, roll.labels[rows], steps, rate)
        with torch.no_grad():
            labels = torch.cat([network.eval()(batch).argmax(1) for batch in later.split(32)])
        return score_labels(labels, roll)["accuracy"]

    return max(accuracy(*recipe) for recipe in RECIPES)


def measure(roll: Roll) -> Run:
    """The 20 are those that `ask` picks, for both."""
    device, places = Device(roll, depth=None), np.arange(len(roll.rows))
    shipped, first = device.accuracy(), device.adapt()
    chosen = device.ask(first), places[:100], places
    run: Run = {"shipped": shipped, "none": device.accuracy()}
    for (name, steps), rows in zip(STEPS.items(), chosen, strict=True):
        taught = replace(device)
        taught.adapt(np.where(np.isin(places, rows), roll.labels.numpy(), -1))
        met = (taught.predict(taught.rows) == roll.labels)[rows].float().mean()
        run[name] = [taught.accuracy(), fine_tuned(roll, np.array(rows), steps), 100 * float(met)]
    return run


@click.command(help=__doc__)
def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    log, rows = Log("finetuning"), []
    for family, origin, camera in CAMERAS:
        roll = draw_roll(Task(family, Model("careless", origin), camera), "full", 0)
        assert roll
        run = log.once(partial(measure, roll.thinned()), roll=str(roll))
        pairs = ("{:.1f} / {:.1f}".format(*run[name]) for name in STEPS)
        rows.append([camera, run["shipped"], run["none"], *pairs, min(run[n][2] for n in STEPS)])
    click.echo(markdown(["", "Shipped", "No labels", *STEPS, "Labels met, at least"], rows))


if __name__ == "__main__":
    main()
