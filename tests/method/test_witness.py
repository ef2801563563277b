import numpy as np
import pytest

from gap_edge.method.auto import Tuning
from gap_edge.training.witness import LEAST_SKILL
from tests.method.world import World

EVEN = [50] * 4


def misled(witness):
    """On this camera the head takes each class for the next, in a way that no roll shows."""
    world = World(4, witness=witness)
    world.photos([1])
    world.cameras["phone"][:, :24] = (np.roll(world.centres, 1, 0) - world.centres)[:, :24] * 0.6
    return world


def test_a_witness_mends_what_the_model_alone_cannot():
    gains = []
    for world in (misled(None), misled(1.0)):
        run = world.adapt(world.photos(EVEN)[0])
        gains.append(world.gain(*world.photos([200] * 4), run))
    assert gains[0] < 0.1 and gains[1] > 0.4


def test_a_poor_witness_has_little_say_and_spoils_nothing():
    world = World(witness=4.0)
    assert LEAST_SKILL < world.shipped["witness.skill"] < 0.6
    run = world.adapt(world.photos([20] * 12)[0])
    assert run.tensors["say"] < 0.15
    assert world.gain(*world.photos([100] * 12), run) > 0.02


def test_on_the_source_s_own_camera_the_model_is_kept():
    world = World(witness=2.0)
    world.shipped["classifier.bias"][0] += 5  # So that a vote would relabel some photos.
    runs = [world.adapt(world.photos([20] * 12, camera)[0]) for camera in ("lab", "phone")]
    assert [run.reason_code for run in runs] == ["no-shift", "more-consistent"]


def test_the_witness_tells_the_foreign_photos():
    world = misled(1.0)
    run = world.adapt(np.concatenate([world.photos(EVEN)[0], world.junk(60)]))
    assert run.tensors["foreign"][:200].mean() < 0.05 < 0.9 < run.tensors["foreign"][200:].mean()
    assert world.adapt(world.junk(100)).reason_code == "unrecognised"


def test_the_adapted_model_does_not_read_the_witness():
    world = misled(1.0)
    run, (rows, _) = world.adapt(world.photos(EVEN)[0], epochs=1), world.photos([5] * 4)
    blinded = rows * (np.arange(rows.shape[1]) < 96)
    np.testing.assert_array_equal(world.answers(rows, run), world.answers(blinded, run))


def test_a_model_that_gives_every_photo_one_answer_is_mended_and_told_of():
    world = World(3, witness=1.0)
    world.shipped["classifier.bias"][0] += 50
    run = world.adapt(world.photos([70] * 3)[0], epochs=5)
    assert run.tensors["shipped.accuracy"][0] == pytest.approx(1 / 3, abs=0.1)
    assert world.gain(*world.photos([200] * 3), run) > 0.5


@pytest.mark.parametrize(("skill", "code"), [(1.0, "more-consistent"), (0.0, "no-evidence")])
def test_a_good_witness_s_clear_vote_is_adopted_when_no_held_out_photo_shows_the_gain(skill, code):
    world = World(4, witness=1.0, tuning=Tuning(held_out=1, say_for_skill=0))  # None is held out.
    world.shipped["classifier.bias"][0] += 3
    world.shipped["witness.skill"][...] = skill
    run = world.adapt(world.photos(EVEN)[0])
    assert run.tensors["trusted"] and run.tensors["held_gain"] == 0
    assert run.reason_code == code
