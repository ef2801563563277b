import numpy as np
import pytest

from gap_edge.asking.choice import choose
from tests.method.world import Adapted, World


def only(rows, truth):
    return np.where(np.isin(np.arange(len(truth)), rows), truth, -1)


def asked(run, count=20, labels=None):
    none = np.full(len(run.tensors["weights"]), -1)
    return choose(run.tensors, none if labels is None else labels, count)


@pytest.fixture(scope="module")
def confused():
    """A camera on which one class looks to the model like another, which no vote can mend."""
    world = World(3)
    world.photos([1])
    world.cameras["phone"][0, :8] = (world.centres[1] - world.centres[0])[:8] * 1.3
    features, truth = world.photos([80] * 3)
    return world, features, truth, world.adapt(features), world.photos([300] * 3)


def test_twenty_answers_mend_what_unlabeled_photos_cannot(confused):
    world, features, truth, first, later = confused
    run = world.adapt(features, labels=only(asked(first), truth))
    assert run.reason_code == "learned-labels"
    assert world.gain(*later, run) > world.gain(*later, first) + 0.1


def test_they_inform_the_prior(confused):
    world, features, truth, first, _ = confused
    run = world.adapt(features, labels=only(asked(first), truth))
    errors = [abs(each.tensors["prior"] - 1 / 3).sum() for each in (run, first)]
    assert errors[0] < errors[1] / 2


def test_two_wrong_answers_leave_most_of_the_gain(confused):
    world, features, truth, first, later = confused
    rows = asked(first)
    labels = only(rows, truth)
    right = world.gain(*later, world.adapt(features, labels=labels))
    labels[rows[:2]] = (labels[rows[:2]] + 1) % 3
    assert world.gain(*later, world.adapt(features, labels=labels)) > right / 2


def test_the_same_labels_again_keep_the_model_in_use(confused):
    world, features, truth, first, _ = confused
    labels = only(asked(first), truth)
    in_use = world.adapt(features, labels=labels)
    assert world.adapt(features, labels=labels, previous=in_use).use == "in-use"


def test_one_class_filled_down_every_row_is_not_adopted():
    world = World(2)
    features, _ = world.photos([100, 100])
    run = world.adapt(features, labels=only(asked(world.adapt(features)), np.zeros(200, int)))
    assert (run.use, run.reason_code) == ("in-use", "labels-one-answer")


def test_two_swapped_keys_are_not_adopted():
    world = World(2, witness=1.0)
    features, truth = world.photos([100, 100], "lab")
    run = world.adapt(features, labels=only(asked(world.adapt(features)), 1 - truth))
    assert (run.use, run.reason_code) == ("in-use", "labels-contradict")


def test_nor_is_a_column_of_labels_that_was_sorted_alone(confused):
    world, features, truth, _, _ = confused
    runs = [world.adapt(features, labels=each) for each in (truth, world.random.permutation(truth))]
    assert [run.reason_code for run in runs] == ["learned-labels", "labels-contradict"]


def test_corrections_are_learned_by_a_model_that_is_already_adapted(confused):
    world, features, truth, first, _ = confused
    in_use = first if first.use == "adapted" else None
    mistakes = np.flatnonzero(world.answers(features, in_use)[0] != truth)[:20]
    run = world.adapt(features, labels=only(mistakes, truth), previous=in_use, epochs=5)
    assert run.reason_code == "learned-labels"
    assert world.accuracy(features[mistakes], truth[mistakes], run) == 1


def test_asking_again_picks_other_photos(confused):
    _, _, truth, first, _ = confused
    rows = asked(first)
    again = asked(first, len(truth), only(rows, truth))
    assert sorted([*rows, *again]) == list(range(len(truth)))


def test_a_burst_is_asked_about_once():
    world = World(3)
    features, _ = world.photos([30] * 3)
    burst = features[0] + 0.05 * world.random.standard_normal((150, 96), np.float32)
    assert (asked(world.adapt(np.concatenate([features, burst]))) >= 90).sum() <= 1


def test_labels_add_to_the_unlabeled_result():
    world = World()
    (features, truth), later = world.photos([20] * 12), world.photos([100] * 12)
    first = world.adapt(features)
    run = world.adapt(features, labels=only(asked(first), truth))
    assert world.unguarded_gain(*later, run) > world.gain(*later, first) - 0.01 > 0.02


@pytest.mark.parametrize("seed", range(3))
def test_corrections_are_no_sample_of_the_class_mix(seed):
    world = World(2, seed)
    world.shipped["classifier.bias"][0] += 2.5  # So that its mistakes are of the rare class.
    (features, truth), later = world.photos([360, 40]), world.photos([1800, 200])
    mistakes = np.flatnonzero(world.answers(features)[0] != truth)[::-1][:20]
    run = world.adapt(features, labels=only(mistakes, truth))
    assert truth[mistakes].mean() > 0.4
    assert run.tensors["prior"][1] < (0.1 + truth[mistakes].mean()) / 2  # Nearer the true mix.
    assert world.gain(*later, run) > -0.02


def test_a_few_corrections_do_not_replace_a_model_that_learned_from_many_photos():
    world = World()
    in_use = world.adapt(world.photos([20] * 12)[0])
    features, truth = world.photos([100] * 12)
    mistakes = np.flatnonzero(world.answers(features, in_use)[0] != truth)[:5]
    rows = np.union1d(mistakes, np.arange(0, 1200, 40))
    run = world.adapt(features[rows], labels=only(mistakes, truth)[rows], previous=in_use)
    assert run.tensors["labels_won"] > 0
    assert run.use == "in-use"


def test_a_photo_of_no_class_has_no_say_and_nor_have_its_copies():
    world = World(3)
    features, _ = world.photos([40] * 3)
    features[:4] = features[0] + 0.05 * world.random.standard_normal((4, 96), np.float32)
    labels = only([0], np.full(120, 3))
    assert world.adapt(features).tensors["foreign"][:4].max() < 0.5
    assert world.adapt(features, labels=labels).tensors["foreign"][:4].min() > 0.9


def test_a_label_that_its_like_contradict_counts_less_than_one_that_they_bear_out(confused):
    world, features, truth, first, _ = confused
    rows = asked(first, 40)
    labels = only(rows, truth)
    labels[rows[0]] = (labels[rows[0]] + 1) % 3
    expected = world.adapt(features, labels=labels).tensors["expected"][rows, labels[rows]]
    assert expected[0] < np.quantile(expected[1:], 0.1)


def test_only_a_model_that_learned_labels_keeps_a_say(confused):
    world, features, truth, first, _ = confused
    labels = only(asked(first), truth)
    untaught = world.adapt(features, labels=labels, previous=first)
    taught = world.adapt(features, labels=labels, previous=untaught)
    assert untaught.tensors["loyalty"] < 0.1 < 0.2 < taught.tensors["loyalty"]


def test_labels_that_look_random_are_taken_once_the_model_in_use_has_learned_most(confused):
    world, features, truth, _, _ = confused
    labels = world.random.permutation(truth)
    refused = world.adapt(features, labels=labels, epochs=1)
    assert refused.tensors["contradict"]
    weight = np.linalg.lstsq(features[:90], np.eye(3, dtype=np.float32)[labels[:90]])[0].T
    in_use = Adapted(
        {"classifier.weight": weight, "classifier.bias": np.zeros(3, np.float32)}, "", ""
    )
    runs = (
        world.adapt(features, labels=only(range(100), labels), previous=p, epochs=1)
        for p in (None, in_use)
    )
    assert [bool(run.tensors["contradict"]) for run in runs] == [True, False]
