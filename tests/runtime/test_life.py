"""A seeded state machine: any order of what may befall a device. scripts/soak runs a year of it."""

import os

import pytest

from tests.runtime.device import Device
from tests.runtime.support import frames_of

LIVES = int(os.environ.get("GAP_EDGE_LIVES", "2"))


@pytest.mark.parametrize("seed", range(LIVES))
def test_a_device_keeps_its_model_and_its_frames_whatever_happens(
    bundle, roll, killer, tmp_path, seed
):
    device = Device(tmp_path / "device", bundle, frames_of(roll), killer, seed, max_images=20)
    some = device.chance.randrange
    steps = 3 * [
        lambda: device.add(some(1, 24)),
        lambda: device.add(some(1, 24), at_change=some(20)),
        lambda: device.run(),
        lambda: device.run(max_steps=some(1, 30)),
        lambda: device.run(max_steps=some(30, 60)),
        lambda: device.run_and_kill(at_change=some(36), below=device.out),
        lambda: device.run_and_kill(at_change=some(20), below=device.cache),
        lambda: device.delete_photos(some(1, 24)),
        *[device.flip_a_byte] * 3,
        device.jump_clock,
        device.rollback,
        lambda: device.rollback(at_change=some(24)),
        device.release,
        lambda: device.ship(new_layers=some(2)),
    ]
    device.chance.shuffle(steps)
    for step in steps:
        step()
        device.check()
    assert device.run().outcome != "paused"
    device.check()
    assert device.counts["kills"]
