"""Compare the native host's C example with `gap-edge adapt`, from the same photo files.

    python -m benchmarks.native native/build/release/examples/gap-edge-example model.gap webcam

The photos lie in one folder per class, and each host's own `predict` scores its model on them.
The two take turns, from empty folders and on all cores. It needs Linux and GNU time.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import click

from benchmarks.commands import EXISTING, Ran, run, typical
from gap_edge.photos import find_photos


def run_native(example: Path, *arguments: object) -> Ran:
    started = time.perf_counter()
    command = ["time", "--format=%M", example, *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds, peak_kb = time.perf_counter() - started, int(ran.stderr.split()[-1])
    rows = [line.split("\t") for line in ran.stdout.splitlines()]
    lines = [dict(zip(("path", "label"), row, strict=False)) for row in rows]
    return Ran(lines, ran.stderr, seconds, peak_kb * 1024 / 1e6)


@click.command(help=__doc__)
@click.argument("example", type=EXISTING)
@click.argument("bundle", type=EXISTING)
@click.argument("images", type=EXISTING)
@click.option("--rounds", default=5, show_default=True)
def main(example: Path, bundle: Path, images: Path, rounds: int) -> None:
    photos, python, native = find_photos(images), [], []
    with tempfile.TemporaryDirectory() as work:
        for number in range(rounds):
            theirs, ours, private = (Path(work, f"{name}{number}") for name in ("py", "c", "own"))
            options = ("--bundle", bundle, "--out", theirs, "--cache-dir", private)
            python.append(run("adapt", "--images", images, *options))
            native.append(run_native(example, "adapt", bundle, ours, private, *photos))
        hosts = {
            "Python": (typical(python), run("predict", "--images", images, "--model", theirs)),
            "C": (typical(native), run_native(example, "predict", ours, *photos)),
        }
    for name, (adapt, predict) in hosts.items():
        right = sum(Path(line["path"]).parent.name == line["label"] for line in predict.lines)
        click.echo(
            f"{name}: {right / len(photos):.2%} right, {adapt.seconds:.2f} s "
            f"({adapt.seconds / typical(python).seconds:.2f} of Python's), {adapt.peak_mb:.0f} MB; "
            f"predict peaks at {predict.peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()
