import shutil

import pytest

import gap_edge


@pytest.fixture
def roll(digits, tmp_path):
    """A small roll that the test may change."""
    folder = tmp_path / "roll"
    folder.mkdir()
    for photo in sorted((digits / "camera_roll").iterdir())[:64]:
        shutil.copy(photo, folder)
    return folder


@pytest.fixture
def settings(tmp_path):
    """Quick settings, under which a run always ends with a new model."""

    def make(**changes):
        quick = {"method": "gap", "epochs": 2, "threads": 1, "cache_dir": tmp_path / "cache"}
        return gap_edge.Settings(**quick | changes)

    return make


@pytest.fixture
def adapt(digits, roll, tmp_path, settings):
    def run(images=roll, out="adapted", bundle=digits / "model.gap", on_progress=None, **changes):
        chosen = settings(**changes)
        return gap_edge.adapt(images, bundle, tmp_path / out, chosen, on_progress=on_progress)

    return run
