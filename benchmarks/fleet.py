"""Measure `gap-edge fleet merge` and `report` on many devices, as `python -m benchmarks.fleet`."""

import os
import shutil
import tempfile
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace

from benchmarks.commands import run
from gap_edge.bundle.reader import Bundle
from gap_edge.fleet.folders import device_folders
from gap_edge.runtime.folder.contribution import contribution_parts, read_contribution
from gap_edge.runtime.folder.files import CONTRIBUTION, HISTORY, MODEL, RECORD
from gap_edge.runtime.folder.history import MOST_EVENTS, History, stored_history

EXISTING = click.Path(exists=True, path_type=Path)


def imitate(real: Path, bundle: Bundle, folder: Path, shrink: np.float32) -> None:
    """A device like a real one, with a full history and a contribution that no other has."""
    folder.mkdir()
    (folder / MODEL).symlink_to(os.path.realpath(real / MODEL))
    shutil.copy(real / RECORD, folder)
    history = stored_history(real) or History()
    full = replace(history, events=(history.events * MOST_EVENTS)[-MOST_EVENTS:])
    (folder / HISTORY).write_bytes(full.encode())
    tensors = {name: values * shrink for name, values in read_contribution(real, bundle).items()}
    (folder / CONTRIBUTION).write_bytes(b"".join(contribution_parts(bundle, tensors)))


@click.command(help=__doc__)
@click.argument("bundle", type=EXISTING)
@click.argument("devices", type=EXISTING)
@click.option("--count", "counts", multiple=True, default=[10, 1000, 3000], show_default=True)
def main(bundle: Path, devices: Path, counts: tuple[int, ...]) -> None:
    real = device_folders(devices)
    print("| Devices | Contributions | `merge` | `report` |\n| --- | --- | --- | --- |")
    for count in counts:
        with tempfile.TemporaryDirectory() as work, Bundle(bundle) as opened:
            for at, shrink in enumerate(np.linspace(0.99, 1, count, dtype="float32")):
                imitate(real[at % len(real)], opened, Path(work, str(at)), shrink)
            size = count * Path(work, "0", CONTRIBUTION).stat().st_size / 1e6
            merge = run("fleet", "merge", work, "--bundle", bundle, "--out", f"{work}/fleet.gap")
            report = run("fleet", "report", work, "--out", f"{work}/fleet.html")
        assert len(merge.result["merged"]) == len(report.result["devices"]) == count
        cells = (f"{ran.peak_mb:.0f} MB, {ran.seconds:.1f} s" for ran in (merge, report))
        print(f"| {count:,} | {size:.1f} MB |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
