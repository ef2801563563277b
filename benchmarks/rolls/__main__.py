"""Run the grid on cached features at bottleneck depth, then print its tables.

    python -m benchmarks.rolls

Each finished run is a line of benchmark-runs/rolls/runs.jsonl, and is not run again.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import click
import torch

from benchmarks.rolls import methods, tables
from benchmarks.rolls.foreign import Mixed, mixed_rolls
from benchmarks.rolls.kinds import Roll, rolls_of
from benchmarks.rolls.log import Log
from benchmarks.rolls.scores import measure
from benchmarks.rolls.tasks import TASKS, WITH_FOREIGN

ABLATION_STRIDE = 5


def grid(method: str) -> Iterator[Roll | Mixed]:
    """The side studies take a part of the rolls."""
    rolls = (roll for task in TASKS for roll in rolls_of(task))
    mixed = (roll for task in WITH_FOREIGN for roll in mixed_rolls(task))
    if method in methods.RIVALS:
        yield from (roll for roll in rolls if roll.draw == 0 and roll.kind in ("full", "90/10"))
    elif method in methods.ABLATIONS:
        yield from islice(chain(rolls, mixed), 0, None, ABLATION_STRIDE)
    elif method == methods.ALIGNED:
        yield from mixed
    else:
        yield from chain(rolls, mixed)


@click.command(help=__doc__)
@click.option("--method", "chosen", multiple=True, type=click.Choice(list(methods.METHODS)))
@click.option("--tables-only", is_flag=True, help="Run nothing.")
def main(chosen: tuple[str, ...], tables_only: bool) -> None:
    torch.set_num_threads(1)
    log = Log("runs")
    for method in () if tables_only else chosen or methods.METHODS:
        click.echo(method, err=True)
        for roll in grid(method):
            log.once(partial(measure, method, roll), method=method, roll=str(roll))
    click.echo(tables.report(log.runs))


if __name__ == "__main__":
    main()
