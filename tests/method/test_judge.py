from dataclasses import replace

import numpy as np
import pytest
import torch

from gap_edge.method.auto import Tuning, judge
from tests.method.world import World

EVEN = [20] * 12


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.fixture(scope="module")
def roll(world):
    return world.photos(EVEN)[0]


@pytest.fixture(scope="module")
def in_use(world, roll):
    return world.adapt(roll)


def test_a_model_that_is_already_right_is_kept(world):
    assert world.adapt(world.photos(EVEN, camera="lab")[0]).reason_code == "no-evidence"


def test_a_student_that_gains_nothing_on_held_out_photos_is_not_adopted():
    world = World(tuning=Tuning(bottleneck_rate=0, start_spread=100))
    run = world.adapt(world.photos(EVEN)[0], epochs=1)
    assert run.tensors["trusted"]
    assert (run.use, run.reason_code) == ("in-use", "no-evidence")


def test_one_frame_over_and_over_changes_nothing(world, roll):
    assert world.adapt(np.repeat(roll[:1], len(roll), axis=0)).reason_code == "too-few"


def test_a_covered_lens_has_its_own_reason(world):
    frames = world.blank + world.random.normal(0, 0.1, (100, world.blank.shape[1]))
    assert world.adapt(frames.astype(np.float32)).reason_code == "blank-roll"


def test_a_few_photos_are_too_few_to_tell(world, roll):
    assert world.adapt(roll[::15]).reason_code == "too-few"


def test_one_class_teaches_nothing(world):
    assert world.adapt(world.photos([120], camera="lab")[0]).reason_code == "maybe-one-class"


def test_a_model_whose_labels_ignore_the_looks_needs_labels():
    world = World(3)
    features = np.tile(world.centres.mean(0), (200, 1)) + world.random.normal(0, 1, (200, 96))
    assert world.adapt(features.astype(np.float32)).reason_code == "needs-labels"


def test_drift_tells_another_camera_from_the_same_one(world, in_use):
    same, other = (
        world.adapt(world.photos(EVEN, camera)[0], previous=in_use).tensors["drift"]
        for camera in ("phone", "another")
    )
    assert same < 0.2 < 0.5 < other


def test_to_relabel_whole_groups_of_like_photos_is_no_evidence(in_use):
    tensors = {name: torch.tensor(value) for name, value in in_use.tensors.items()}
    assert judge.vet(Tuning())(tensors)["trusted"]
    tensors["shipped.labels"] = (tensors["votes"].argmax(1) + 1) % 12
    assert not judge.vet(Tuning())(tensors)["trusted"]


@pytest.mark.parametrize(("kept", "merges"), [(20, True), (60, False)])
def test_a_model_that_gives_an_even_roll_mostly_to_one_class_is_not_trusted(in_use, kept, merges):
    tensors = {name: torch.tensor(value) for name, value in in_use.tensors.items()}
    places = torch.arange(len(tensors["weights"]))
    tensors["weights"] = torch.ones(len(places))
    tensors["shipped.labels"] = (places < 100).long()
    tensors["votes"] = torch.eye(12)[(places < kept).long()]
    assert judge.vet(Tuning())(tensors)["one_class"] == merges


def test_junk_is_not_learned(world):
    assert world.adapt(world.junk(150)).reason_code == "unrecognised"


def test_the_same_roll_again_keeps_the_model_in_use(world, roll, in_use):
    again = world.adapt(roll, previous=in_use)
    assert again.reason_code == "previous-as-good" and not again.tensors["teaches"]
    assert again.tensors["changed_share"] == in_use.tensors["changed_share"] > 0


def test_a_model_in_use_that_learned_from_far_fewer_photos_is_replaced(world):
    roll = world.photos([40] * 12)[0]
    small = world.adapt(roll[::5])
    assert small.use == "adapted"
    assert world.adapt(roll, previous=small).reason_code == "more-consistent"


def test_a_model_in_use_that_does_harm_gives_way_to_the_shipped_one(world, in_use):
    assert world.adapt(world.photos(EVEN, "lab")[0], previous=in_use).use == "in-use"
    turned = {
        name: np.roll(in_use.tensors[name], 1, 0)
        for name in ("classifier.weight", "classifier.bias")
    }
    run = world.adapt(
        world.photos(EVEN, "lab")[0], previous=replace(in_use, tensors=in_use.tensors | turned)
    )
    assert (run.use, run.reason_code) == ("source", "previous-worse")


def test_a_check_photo_of_no_class_is_right_if_the_model_does_not_know_it(world, roll):
    photos = np.concatenate([world.junk(7), world.photos([5], "lab")[0]])
    assert (
        world.adapt(roll, check=(photos, np.full(12, 12)), epochs=1).tensors["shipped.right"] == 7
    )


def test_labelled_photos_overrule_the_roll(world, roll, in_use):
    features, _ = world.photos([5] * 12)
    logits = features @ world.shipped["classifier.weight"].T + world.shipped["classifier.bias"]
    shipped_is_right = features, logits.argmax(1)
    assert world.adapt(roll, check=shipped_is_right).reason_code == "check-worse"
    assert world.adapt(roll, check=shipped_is_right, previous=in_use).use == "source"


def test_labelled_photos_confirm_a_gain(world, roll):
    assert world.adapt(roll, check=world.photos([5] * 12)).reason_code == "check-better"


def test_over_six_drifting_rolls_the_model_in_use_never_gets_clearly_worse():
    world, model, uses = World(seed=2), None, []
    for camera in ("phone", "new phone"):
        world.photos(EVEN, camera)
    world.cameras["worn"] = 0.7 * world.cameras["phone"] + 0.5 * world.cameras["new phone"]
    rolls = [
        ("phone", EVEN),
        ("phone", [40] * 3),
        ("phone", "junk"),
        ("worn", [4] * 12),
        ("worn", EVEN),
        ("new phone", EVEN),
    ]
    for camera, counts in rolls:
        features = world.junk(150) if counts == "junk" else world.photos(counts, camera)[0]
        run, later = world.adapt(features, previous=model), world.photos([60] * 12, camera)
        before = world.accuracy(*later, model)
        model = {"adapted": run, "source": None, "in-use": model}[run.use]
        assert world.accuracy(*later, model) > before - 0.02
        uses.append(run.use)
    assert uses[:3] == ["adapted", "in-use", "in-use"]
    assert uses[-1] == "adapted"
