import numpy as np
from scipy import stats

from gap_edge.interpreter import draws


def test_draws_are_uniform_and_never_reach_either_end():
    values = draws.uniform(draws.key("noise", 0, 1, 2, 3), (100_000,))
    assert values.dtype == np.float32
    assert 0 < values.min() < values.max() < 1
    assert stats.kstest(values, "uniform").pvalue > 0.01


def test_neighbouring_steps_and_places_are_unrelated():
    first, second = (draws.uniform(draws.key("noise", 0, 0, step), (50_000,)) for step in (0, 1))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.02


def test_a_stream_can_be_entered_anywhere():
    np.testing.assert_array_equal(draws.uniform(7, (4, 3))[2:], draws.uniform(7, (2, 3), start=6))


def test_a_shuffle_is_a_permutation_that_depends_on_its_key():
    assert sorted(draws.shuffle(1, 100)) == list(range(100))
    assert list(draws.shuffle(1, 100)) != list(draws.shuffle(2, 100))
