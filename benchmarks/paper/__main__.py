"""Run one of the paper's experiments on DATA, which is laid out as domain/class/image.

Each finished run is a line of a runs.jsonl in --out, and is not run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations, product
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import click
import onnxruntime
import torch

from benchmarks.paper import display, source_present
from benchmarks.paper.on_device import adapt_pair
from benchmarks.paper.on_features import adapt_features
from benchmarks.paper.study import BATCH_SIZE, Pair, Study
from gap_edge.interpreter.sessions import available_cores
from gap_edge.surgery.cut import Depth
from gap_edge.training.supervised import LABEL_SMOOTHING

SMOOTHINGS = {"": 0.0, " + LS": LABEL_SMOOTHING}
BATCH_SIZES = (64, 32, 16, 8, 4, 2)
batch_size_option = click.option("--batch-size", default=BATCH_SIZE)
seeds_option = click.option("--seeds", default=1, help="Give the mean of this many runs.")


@dataclass(frozen=True)
class Chosen:
    study: Study
    pairs: Sequence[Pair]

    @property
    def columns(self) -> list[str]:
        return [f"{source} → {target}" for source, target in self.pairs]

    def on_features(self, seeds: int, **run: Any) -> list[float]:
        """Each pair's accuracy."""
        if self.study.depth != "bottleneck":
            raise click.UsageError("This experiment runs at --depth bottleneck.")

        def accuracy(**run: Any) -> float:
            return self.study.once(partial(adapt_features, self.study, **run), **run)["accuracy"]

        return [
            fmean(accuracy(pair=pair, seed=seed, **run) for seed in range(seeds))
            for pair in self.pairs
        ]


@click.group(help=__doc__, context_settings={"show_default": True})
@click.option("--data", type=click.Path(True, file_okay=False, path_type=Path), required=True)
@click.option("--arch", default="resnet50")
@click.option("--depth", type=click.Choice(get_args(Depth)), default="bottleneck")
@click.option("--source-epochs", default=100)
@click.option("--pair", "pairs", nargs=2, multiple=True, help="SOURCE TARGET.  [default: all]")
@click.option("--threads", default=available_cores())
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
@click.option("--out", type=click.Path(path_type=Path), default="benchmark-runs/paper")
@click.pass_context
def main(context: click.Context, pairs: Sequence[Pair], threads: int, **settings: Any) -> None:
    torch.set_num_threads(threads)
    study = Study(**settings)
    if study.device == "cuda" and not (
        torch.cuda.is_available() and onnxruntime.get_device() == "GPU"
    ):
        raise click.UsageError("--device cuda needs a GPU, and onnxruntime-gpu for onnxruntime.")
    if unknown := {domain for pair in pairs for domain in pair}.difference(study.domains):
        raise click.UsageError(f"{study.data} has {study.domains}, but not {sorted(unknown)}.")
    context.obj = Chosen(study, pairs or list(permutations(study.domains, 2)))


@main.command()
@click.option("--method", "methods", multiple=True, default=("gap", "auto"))
@click.option("--epochs", type=int, help="[default: the method's own]")
@batch_size_option
@click.option("--per-class", is_flag=True, help="Give the mean over classes, as for VisDA-C.")
@click.pass_obj
def adapt(chosen: Chosen, methods: Sequence[str], per_class: bool, **settings: Any) -> None:
    """Tables 1 to 4, through export and the device runtime."""
    study, metric = chosen.study, "mean_recall" if per_class else "accuracy"
    rows = {}
    for method in methods:
        runs = [{"pair": pair, "method": method, **settings} for pair in chosen.pairs]
        measure = partial(adapt_pair, study, threads=torch.get_num_threads())
        results = [study.once(partial(measure, **run), **run) for run in runs]
        rows["Source + LS"] = [result["before"][metric] for result in results]
        rows[method] = [result["after"][metric] for result in results]
    click.echo(display.table(chosen.columns, rows))


@main.command()
@batch_size_option
@seeds_option
@click.pass_obj
def losses(chosen: Chosen, batch_size: int, seeds: int) -> None:
    """Table 5: label smoothing, and least squares against cross-entropy."""
    methods = {"No alignment": "source", "BCE": "gap-bce", "MSE": "gap"}
    rows = {
        name + suffix: chosen.on_features(
            seeds, method=method, smoothing=smoothing, batch_size=batch_size
        )
        for (suffix, smoothing), (name, method) in product(SMOOTHINGS.items(), methods.items())
    }
    click.echo(display.table(chosen.columns, rows))


@main.command()
@click.option("--plot", type=click.Path(path_type=Path), default="benchmark-runs/batch-size.svg")
@seeds_option
@click.pass_obj
def batch_sizes(chosen: Chosen, plot: Path, seeds: int) -> None:
    """Figure 4: accuracy against batch size, as the mean over the pairs."""
    methods = {"GAP": "gap", "SHOT-IM": "shot-im", "Source": "source"}
    accuracies = partial(chosen.on_features, seeds, smoothing=LABEL_SMOOTHING)
    rows = {
        name: [fmean(accuracies(method=method, batch_size=size)) for size in BATCH_SIZES]
        for name, method in methods.items()
    }
    plot.parent.mkdir(parents=True, exist_ok=True)
    display.plot(BATCH_SIZES, rows, ", ".join(chosen.columns), plot)
    click.echo(display.table([str(size) for size in BATCH_SIZES], rows, mean=False))


@main.command("source-present")
@click.pass_obj
def with_source(chosen: Chosen) -> None:
    """Tables 6 and 7: training with both domains at hand, for --source-epochs."""
    study, rows = chosen.study, {}
    for (suffix, smoothing), method in product(SMOOTHINGS.items(), source_present.METHODS):
        runs = [{"pair": pair, "method": method, "smoothing": smoothing} for pair in chosen.pairs]
        results = (study.once(partial(source_present.train_pair, study, **r), **r) for r in runs)
        rows[method + suffix] = [result["accuracy"] for result in results]
    click.echo(display.table(chosen.columns, rows))


if __name__ == "__main__":
    main()
