import numpy as np
import pytest

from gap_edge.trial.intervals import mean_and_margin


def scores(random, photos, spell):
    """Right four times in five, in spells of alike photos."""
    return (random.random(photos // spell) < 0.8).repeat(spell).astype(float)


@pytest.mark.parametrize("spell", [1, 20])
def test_the_margin_holds_new_photos_also_where_neighbours_share_their_luck(spell):
    random, held, margins = np.random.default_rng(0), [], []
    later = np.arange(1000) >= np.linspace(400, 800, 5)[:, None]
    for _ in range(300):
        mean, margin = mean_and_margin(np.where(later, scores(random, 1000, spell), np.nan))
        held.append(abs(scores(random, 1000, spell).mean() - mean) <= margin)
        margins.append(margin)
    assert 0.85 < np.mean(held) < 0.99
    assert np.mean(margins) / np.sqrt(spell) == pytest.approx(0.05, abs=0.01)


def test_runs_that_differ_widen_it_and_no_score_is_certain():
    steady = np.zeros((2, 1000))
    assert 0 < mean_and_margin(steady)[1] < 0.005
    assert mean_and_margin(steady + np.array([[0], [0.1]]))[1] > 0.1
