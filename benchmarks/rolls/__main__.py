"""Run the grid on cached features at bottleneck depth, then print its tables.

    python -m benchmarks.rolls

Each finished run is a line of runs.jsonl, and is not run again.
"""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import click
import torch

from benchmarks.rolls import methods, tables
from benchmarks.rolls.kinds import CLASS_MIXES, KINDS
from benchmarks.rolls.scores import score_classifier, score_labels
from benchmarks.rolls.tasks import HELD_OUT, TUNING, Task

DRAWS = 2


def grid(method: str) -> Iterator[tuple[str, int]]:
    """The kinds and draws on which a method runs. The slower side studies take a part of them."""
    if method in methods.BATCHES:
        return product(["few", "ten"], [0])
    if method in methods.TRAINING_ABLATIONS:
        return product(CLASS_MIXES[:5], [0])
    return product(KINDS, range(1 if method in methods.VOTE_ABLATIONS else DRAWS))


def measure(task: Task, method: str, kind: str, draw: int) -> dict[str, object]:
    roll = task.roll(kind, draw)
    result = methods.METHODS[method](task, roll.features, draw)
    before = score_classifier(task.source.classifier(), roll)
    if result.classifier:
        trained = score_classifier(result.classifier, roll)
    else:
        assert result.labels is not None
        trained = score_labels(result.labels, roll)
    return {
        "photos": len(roll.labels),
        "reason_code": result.reason_code,
        "adopted": result.adopted,
        "before": before,
        "unguarded": trained,
        "after": trained if result.adopted else before,
    }


@click.command(help=__doc__)
@click.option("--out", default="benchmark-runs/rolls", type=click.Path(path_type=Path))
@click.option("--method", "chosen", multiple=True, type=click.Choice(list(methods.METHODS)))
@click.option("--tables-only", is_flag=True, help="Run nothing.")
def main(out: Path, chosen: tuple[str, ...], tables_only: bool) -> None:
    torch.set_num_threads(1)
    out.mkdir(parents=True, exist_ok=True)
    log = out / "runs.jsonl"
    log.touch()
    runs = [json.loads(line) for line in log.read_text().splitlines()]
    done = {(tuple(run["task"]), run["method"], run["kind"], run["draw"]) for run in runs}
    tasks = {names: Task(*names, out) for names in (*TUNING, *HELD_OUT)}
    for method, names in product(() if tables_only else chosen or methods.METHODS, tasks):
        click.echo(f"{method}: {' '.join(names)}", err=True)
        for kind, draw in grid(method):
            if (names, method, kind, draw) not in done:
                run = {"task": names, "method": method, "kind": kind, "draw": draw}
                runs.append(run | measure(tasks[names], method, kind, draw))
                with log.open("a") as file:
                    file.write(json.dumps(runs[-1]) + "\n")
    click.echo(tables.report(runs))


if __name__ == "__main__":
    main()
