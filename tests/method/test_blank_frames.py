import numpy as np
import pytest

import gap_edge


@pytest.mark.parametrize("side", [64, 96, 480])
def test_dark_noisy_frames_of_any_size_are_a_blank_roll(digits, tmp_path, side):
    noise = np.random.default_rng(0).standard_normal((20, side, side, 3))
    frames = list((10 + 3 * noise).clip(0, 255).astype(np.uint8))
    record = gap_edge.adapt(frames, digits / "model.gap", tmp_path / "adapted")
    assert record.reason_code == "blank-roll"
