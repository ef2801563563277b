import numpy as np
import pytest

from tests.method.world import World

MIXES = {
    "even": [20] * 12,
    "long tail": [60, 45, 30, 20, 15, 10, 8, 6, 4, 3, 2, 2],
    "three classes": [50] * 3,
    "one class at 80%": [160, 2, 10, 10, 9, 9],
}


@pytest.mark.parametrize("mix", MIXES)
def test_a_shifted_roll_gains_and_its_class_mix_is_found(mix):
    world = World()
    features, labels = world.photos(MIXES[mix])
    adapted = world.adapt(features)
    shares = np.bincount(labels, minlength=12) / len(labels)
    assert world.gain(features, labels, adapted) > 0.02
    assert abs(adapted.tensors["class_mix"] - shares).sum() / 2 < 0.15


@pytest.mark.parametrize(
    ("classes", "counts"),
    [(12, [80]), (12, [2] * 8), (2, [95, 5]), (2, [50, 50]), (3, [60, 30]), (200, [15] * 6)],
)
def test_an_awkward_roll_is_not_made_worse(classes, counts):
    world = World(classes, seed=1)
    features, labels = world.photos(counts)
    assert world.gain(features, labels, world.adapt(features)) >= -0.01


def test_absent_classes_are_not_forgotten():
    gains = []
    for world in (World(seed=seed) for seed in range(3)):
        adapted = world.adapt(world.photos([50] * 3)[0])
        gains.append(world.unguarded_gain(*world.photos([0] * 3 + [100] * 9), adapted))
    assert np.mean(gains) > -0.02


def test_a_rare_class_is_not_swallowed_by_a_common_one():
    world = World()
    features, labels = world.photos([200, 4])
    adapted = world.adapt(features)
    assert world.unguarded_gain(features[labels == 1], labels[labels == 1], adapted) >= 0
    assert world.unguarded_gain(*world.photos([0, 200]), adapted) > -0.05


def test_a_burst_counts_as_one_photo():
    world = World()
    features, labels = world.photos([15] * 12)
    burst = features[0] + 0.1 * world.random.standard_normal((200, features.shape[1]), np.float32)
    adapted = world.adapt(np.concatenate([features, burst]))
    assert adapted.tensors["class_mix"].max() < 0.15
    assert world.gain(features, labels, adapted) > 0.04


def test_foreign_photos_do_not_drag_it_off():
    world = World()
    features, labels = world.photos([18] * 12)
    adapted = world.adapt(np.concatenate([features, world.junk(90)]))
    assert world.gain(features, labels, adapted) > 0.04


def test_batch_size_changes_nothing_even_with_batch_norm_in_the_tail():
    world = World(batch_norm=True)
    features, _ = world.photos([6] * 12)
    one, sixteen = (world.adapt(features, batch_size=size).tensors for size in (1, 16))
    for name in ("tail.1.running_mean", "tail.0.weight", "classifier.weight"):
        assert abs(one[name] - world.shipped[name]).max() > 1e-4
        np.testing.assert_allclose(one[name], sixteen[name], atol=5e-3)


def test_statistics_follow_a_broad_roll_and_a_narrow_one_leaves_the_tail_alone():
    world = World(batch_norm=True)
    features, _ = world.photos([20] * 12)
    means = world.adapt(features).tensors["tail.1.running_mean"]
    np.testing.assert_allclose(means, 0.9 * features.mean(0).ravel(), atol=0.5)
    narrow = world.shipped | world.adapt(world.photos([60], camera="lab")[0]).tensors
    for name in ("tail.1.running_mean", "tail.0.weight"):
        np.testing.assert_array_equal(narrow[name], world.shipped[name])


def test_no_photo_is_given_a_class_that_the_prior_leaves_out():
    world = World()
    features, labels = world.photos([60, 40, 10])
    adapted = world.adapt(features, prior=np.array([1.0] * 3 + [0.0] * 9))
    assert adapted.tensors["class_mix"][3:].sum() == 0
    assert world.accuracy(features, labels, adapted) > 0.95


def test_a_weighted_prior_recovers_a_class_that_the_model_overlooks():
    world = World()
    world.shipped["classifier.bias"][0] -= 8
    features, labels = world.photos([100, 30, 20])
    told = world.adapt(features, prior=np.array([100.0, 30, 20] + [0] * 9))
    assert world.accuracy(features, labels) < 0.5
    assert world.accuracy(features, labels, told) > 0.9
