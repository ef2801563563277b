from types import SimpleNamespace

import pytest

import gap_edge
from gap_edge.bundle.reader import Bundle
from gap_edge.demo import digits as demo_digits

DEVICES, PHOTOS = 10, 40


@pytest.fixture(scope="session")
def ten(digits, tmp_path_factory):
    """Ten devices that have each adapted once, on photos of their own. Read only."""
    folder, bundle = tmp_path_factory.mktemp("ten"), digits / "model.gap"
    handwritten = demo_digits.handwritten()
    settings = gap_edge.Settings(cache_dir=folder, epochs=1, threads=1)
    rolls, devices = [], [folder / "devices" / str(at) for at in range(DEVICES)]
    for at, device in enumerate(devices):
        own = handwritten[600 + at * PHOTOS :][:PHOTOS]
        rolls.append(demo_digits.save(own, folder / "rolls" / str(at), labelled=False))
        gap_edge.adapt(rolls[-1], bundle, device, settings)
    with Bundle(bundle) as opened:
        yield SimpleNamespace(
            bundle=bundle,
            opened=opened,
            settings=settings,
            folder=folder / "devices",
            devices=devices,
            rolls=rolls,
        )
