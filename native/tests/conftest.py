"""scripts/test-native runs these, and names the library, the demo's folder and its kit."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from native.tests.binding import Adaptation
from tests.support import rewrite_bundle


@pytest.fixture(scope="session")
def demo():
    return Path(os.environ["GAP_EDGE_DEMO"])


@pytest.fixture(scope="session")
def photos(demo):
    paths = sorted((demo / "camera_roll").iterdir())[:200]
    return [np.asarray(Image.open(path).convert("L")) for path in paths]


@pytest.fixture(scope="session")
def variant(tmp_path_factory):
    """Makes the kit's quick bundle with a chosen verdict, so that no test depends on the guard."""
    folder, numbers = tmp_path_factory.mktemp("bundles"), itertools.count()

    def make(use="adapted", edit=lambda manifest, members: None):
        def decided(manifest, members):
            for verdict in manifest["methods"]["auto"]["verdicts"]:
                verdict["use"] = use
            edit(manifest, members)

        source = Path(os.environ["GAP_EDGE_KIT"]) / "model.gap"
        return rewrite_bundle(source, folder / f"{next(numbers)}.gap", decided)

    return make


@pytest.fixture(scope="session")
def bundle(variant):
    return variant()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "adapted"


@pytest.fixture
def start(bundle, tmp_path):
    """Opens an adaptation as an app that starts does: the one before it is closed."""
    opened = []

    def open_(bundle=bundle, out="adapted", **settings):
        while opened:
            opened.pop().close()
        opened.append(Adaptation(bundle, tmp_path / out, tmp_path / "frames", **settings))
        return opened[0]

    yield open_
    while opened:
        opened.pop().close()
