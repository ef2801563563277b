"""Rounds of "correct 20 mistakes, and adapt" through the real commands, on `confirm`'s whole rolls.

python -m benchmarks.rolls.corrections
"""

import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.rolls import confirm
from benchmarks.rolls.kinds import Roll, generator
from benchmarks.rolls.labels import ROUNDS
from benchmarks.rolls.log import Log, Run
from benchmarks.rolls.scores import score_labels
from benchmarks.rolls.tables import markdown


def measure(roll: Roll) -> Run:
    """The rounds end early once no photo of the roll is wrong."""
    bundle, random = confirm.bundle_of(roll.task.model), generator(str(roll), "rounds")
    given, accuracies = np.zeros(0, int), []
    with tempfile.TemporaryDirectory() as name:
        confirm.lay_out(roll, folder := Path(name))
        record = confirm.adapt(folder, bundle)
        while True:
            now, later = (
                confirm.predict(roll, folder / part, folder / "adapted")
                for part in ("roll", "later")
            )
            accuracies.append(score_labels(later, roll)["accuracy"])
            wrong = np.setdiff1d(np.flatnonzero(now != roll.labels), given)
            if len(accuracies) > ROUNDS or not len(wrong):
                return {
                    "rounds": accuracies,
                    "met": [len(given) - len(record["labels_unmet"]), len(given)],
                }
            given = np.append(given, random.permutation(wrong)[:20])
            sheet = confirm.write_labels(roll, given, folder / "labels.csv")
            record = confirm.adapt(folder, bundle, "--labels", sheet)


@click.command(help=__doc__)
def main() -> None:
    log, rows = Log("corrections"), []
    for roll in (roll for roll in confirm.chosen_rolls() if roll.kind == "full"):
        run = log.once(partial(measure, roll), roll=str(roll))
        rounds = run["rounds"] + [""] * (ROUNDS + 1 - len(run["rounds"]))
        rows.append([str(roll.task), *rounds, "{} of {}".format(*run["met"])])
    click.echo(markdown(["", *map(str, range(ROUNDS + 1)), "Labels met"], rows))


if __name__ == "__main__":
    main()
