"""Time a training step in gap-edge, PyTorch and onnxruntime-training, one after the other.

A step is the forward pass, the backward pass and SGD with momentum, on 16 photos of 224x224.
Each contestant has a process of its own, with the same threads, weights and batch, and must reach
the same losses. Steps are exported on first use and kept in the cache folder. Needs Linux.
"""

import itertools
import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from benchmarks.step_speed.case import Case

ARCHS = ("mobilenetv3_large_100", "resnet18", "resnet50")
DEPTHS = ("tail", "all")
ENGINES = {"gap-edge": "onnxruntime", "ort-training": "ort-training"}
ROOT = Path(__file__).parents[2]
ORT_TRAINING_PYTHON = ROOT / ".venv-ort-training/bin/python"
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
HEADER = """\
| Model | Depth | Contestant | Step, ms | Time / gap-edge's | Peak, MB | Above imports, MB | SGEMM |
| --- | --- | --- | --: | --: | --: | --: | --: |"""


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--arch", "archs", type=click.Choice(ARCHS), multiple=True, default=ARCHS)
@click.option("--depth", "depths", type=click.Choice(DEPTHS), multiple=True, default=DEPTHS)
@click.option("--statistics", type=click.Choice(["frozen", "batch"]), default="frozen")
@click.option("--threads", type=click.IntRange(1), default=len(os.sched_getaffinity(0)))
@click.option("--compile", "compiled", is_flag=True, help="Time torch.compile too. Takes minutes.")
@click.option("--skip-ort-training", is_flag=True, help="Do without its separate environment.")
@click.option("--cache", type=click.Path(path_type=Path), default="benchmark-runs/step-speed")
@click.option("--fresh", is_flag=True, help="Export again, as after a change to the exporter.")
@click.option("--prepare-only", is_flag=True, help="Export, and time nothing.")
def main(
    archs: tuple[str, ...],
    depths: tuple[Any, ...],
    statistics: Any,
    threads: int,
    compiled: bool,
    skip_ort_training: bool,
    cache: Path,
    fresh: bool,
    prepare_only: bool,
) -> None:
    contestants = ["gap-edge", "pytorch", *["pytorch-compiled"] * compiled]
    if not skip_ort_training:
        if not ORT_TRAINING_PYTHON.exists():
            raise click.UsageError("Run scripts/make-ort-training-env, or add --skip-ort-training.")
        contestants.append("ort-training")
    cases = [Case(str(cache.resolve()), a, d, statistics) for a in archs for d in depths]

    for case, (contestant, engine) in itertools.product(cases, ENGINES.items()):
        if contestant in contestants and (fresh or not case.bundle(engine).exists()):
            click.echo(f"Exporting {case.arch} at depth {case.depth} for {contestant}", err=True)
            _in_own_process("prepare", contestant, threads, engine, *case.arguments())
    if prepare_only:
        return

    sgemm = json.loads(_in_own_process("contestants", "sgemm", threads, "sgemm"))
    click.echo(f"Threads: {threads}. Statistics: {statistics}. SGEMM: {sgemm / 1e9:.0f} GFLOP/s.")
    click.echo("The SGEMM share counts direct convolution's FLOPs, so Winograd can pass 100%.\n")
    click.echo(HEADER)
    for case in cases:
        _time(case, contestants, threads, sgemm)


def _time(case: Case, contestants: list[str], threads: int, sgemm: float) -> None:
    flops = json.loads((case.folder / "flops.json").read_text())
    results = {}
    for contestant in contestants:
        arguments = (contestant, str(threads), *case.arguments())
        output = _in_own_process("contestants", contestant, threads, *arguments)
        result = results[contestant] = json.loads(output.splitlines()[-1])
        ours = results["gap-edge"]
        _require_same_work(contestant, result["losses"], ours["losses"])
        click.echo(
            f"| {case.arch} | {case.depth} | {contestant} | {result['seconds'] * 1e3:,.0f} "
            f"| {result['seconds'] / ours['seconds']:.2f} | {result['peak_mb']:,.0f} "
            f"| {result['above_imports_mb']:,.0f} | {flops / result['seconds'] / sgemm:.0%} |"
        )
    (case.folder / "results.json").write_text(json.dumps(results, indent=2))


def _require_same_work(contestant: str, losses: list[float], ours: list[float]) -> None:
    """The first loss checks the forward pass, and its fall the gradients and the update."""
    same_fall = math.isclose(losses[0] - losses[1], ours[0] - ours[1], rel_tol=0.05)
    if not (same_fall and math.isclose(losses[0], ours[0], rel_tol=1e-3)):
        raise click.ClickException(f"{contestant} reached the losses {losses}, gap-edge {ours}.")


def _in_own_process(module: str, contestant: str, threads: int, *arguments: str) -> str:
    python = ORT_TRAINING_PYTHON if contestant == "ort-training" else sys.executable
    command = [str(python), "-m", f"benchmarks.step_speed.{module}", *arguments]
    environment = os.environ | dict.fromkeys(THREAD_SETTINGS, str(threads))
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


if __name__ == "__main__":
    main()
