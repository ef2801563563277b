import shutil
from contextlib import closing

import pytest

import gap_edge
from gap_edge.bundle.reader import Bundle
from gap_edge.conformance.short_bundle import write_short_bundle
from tests.runtime.killer import Killer
from tests.runtime.support import frames_of, graphs_remembered, variant


@pytest.fixture(scope="session")
def bundle(digits, tmp_path_factory):
    """The digits' graphs under short programs, whose every verdict adopts the new model."""

    folder = tmp_path_factory.mktemp("bundle")
    with Bundle(digits / "model.gap") as whole:
        write_short_bundle(whole, folder / "short.gap")
    return variant(folder / "short.gap", folder / "model.gap", use="adapted")


@pytest.fixture(scope="session")
def killer(bundle, digits):
    with closing(Killer(bundle, frames_of(digits / "camera_roll")[:32])) as started:
        yield started


@pytest.fixture(autouse=True)
def quick_loading():
    with graphs_remembered():
        yield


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
    def make(**changes):
        return gap_edge.Settings(**{"threads": 1, "cache_dir": tmp_path / "cache"} | changes)

    return make


@pytest.fixture
def adapt(bundle, roll, tmp_path, settings):
    def run(images=roll, out="adapted", bundle=bundle, on_progress=None, **changes):
        chosen = settings(**changes)
        return gap_edge.adapt(images, bundle, tmp_path / out, chosen, on_progress=on_progress)

    return run


@pytest.fixture
def adaptation(bundle, tmp_path, settings):
    def open_(out="adapted", bundle=bundle, **changes):
        return gap_edge.Adaptation(bundle, tmp_path / out, settings(**changes))

    return open_
