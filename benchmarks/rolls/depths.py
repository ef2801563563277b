"""Compare the depths of `train` and `export` through the real commands, on each family.

    python -m benchmarks.rolls.depths

Each finished run is a line of benchmark-runs/rolls/depths.jsonl, and is not run again.
"""

from functools import partial

import click

from benchmarks.rolls.confirm import bundle_of, chosen_rolls, confirm
from benchmarks.rolls.log import Log
from benchmarks.rolls.tables import markdown

DEPTHS = (("bottleneck", "bottleneck"), ("bottleneck", "tail"), ("tail", "bottleneck"))
"""Of `train`, and of `export`."""


@click.command(help=__doc__)
def main() -> None:
    log, rolls = Log("depths"), {}
    for roll in chosen_rolls():
        if roll.task.model.recipe != "car-park":
            rolls.setdefault(roll.task.family, roll)
    rows = []
    for roll in rolls.values():
        rows.append([str(roll.task)])
        for trained, exported in DEPTHS:
            bundle = bundle_of(roll.task.model, trained, exported)
            run = log.once(partial(confirm, roll, bundle), roll=str(roll), bundle=bundle.name)
            rows[-1].append(f"{run['before']['accuracy']:.1f} → {run['new']['accuracy']:.1f}")
    click.echo(markdown(["", *(f"train {a}, export {b}" for a, b in DEPTHS)], rows))


if __name__ == "__main__":
    main()
