"""A seeded state machine: any mix of what may befall a device. scripts/soak runs a year of it."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.runtime.device import Device
from tests.runtime.support import frames_of

LIVES = int(os.environ.get("GAP_EDGE_LIVES", "3"))
FATES = st.just({}) | st.builds(dict, at_change=st.integers(0, 20))


def test_a_device_keeps_its_model_and_its_frames_whatever_happens(
    bundle, roll, killer, tmp_path_factory
):
    scenes = frames_of(roll)

    class Life(RuleBasedStateMachine):
        @initialize(seed=st.integers(0, 999))
        def start(self, seed):
            home = tmp_path_factory.mktemp("life")
            self.device = Device(home, bundle, scenes, killer, seed, max_images=20, save_every=0.02)
            self.device.run()

        @rule(count=st.integers(1, 24), fate=FATES)
        def add(self, count, fate):
            self.device.add(count, **fate)

        @rule(steps=st.none() | st.integers(1, 50))
        def run(self, steps):
            self.device.run(steps)

        @rule(change=st.integers(0, 36), in_folder=st.booleans())
        def kill(self, change, in_folder):
            below = self.device.out if in_folder else self.device.cache
            self.device.run_and_kill(at_change=change, below=below)

        @rule(count=st.integers(1, 24))
        def replace_photos(self, count):
            self.device.delete_photos(count)

        @rule()
        def flip_a_byte(self):
            self.device.flip_a_byte()

        @rule()
        def jump_clock(self):
            self.device.jump_clock()
            self.device.take_photos(8)

        @rule(fate=FATES)
        def rollback(self, fate):
            self.device.rollback(**fate)

        @rule()
        def release(self):
            self.device.release()

        @rule(new_layers=st.booleans())
        def ship(self, new_layers):
            self.device.ship(new_layers)

        @invariant()
        def keeps_its_promises(self):
            self.device.check()

        def teardown(self):
            if hasattr(self, "device"):
                assert self.device.run().outcome != "paused"
                self.device.check()

    limits = settings(
        max_examples=LIVES,
        stateful_step_count=25,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Life, settings=limits)
