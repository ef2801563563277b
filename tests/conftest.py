import gc
import os
from pathlib import Path

import filelock
import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
gc.set_threshold(100_000)  # As `export` does, and for its reason.


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which is not part of the repository."""
    folder = os.environ.get("GAP_EDGE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set GAP_EDGE_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    """No test reads or fills the user's own cache."""
    monkeypatch.setenv("GAP_EDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """A folder with printed/, camera_roll/, handwritten/, src.pt and model.gap. Read only.

    It is built once, by whichever of pytest's workers asks first.
    """
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "digits"
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / "model.gap").exists():
            _build_digits(folder)
    return folder


def _build_digits(folder):
    from gap_edge.demo import digits
    from gap_edge.exporters.api import export_checkpoint
    from gap_edge.training.source import train

    handwritten = digits.handwritten()
    digits.save(handwritten[:200], folder / "camera_roll", labelled=False)
    digits.save(handwritten[200:400], folder / "handwritten", labelled=True)
    printed = digits.save(digits.printed(40), folder / "printed", labelled=True)
    train(printed, "lenet", epochs=15).checkpoint.save(folder / "src.pt")
    export_checkpoint(folder / "src.pt", folder / "model.gap", depth="tail")
