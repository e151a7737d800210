import numpy as np
import pytest

import causal_rl as cr


def test_the_calm_river_takes_seven_steps():
    river = cr.domains.windy_river(0, discount=1.0)
    assert river.start @ cr.solve(river).values == pytest.approx(-7)
    assert cr.causal_value(river, None, ["up", *["right"] * 5, "down", "up", "up"]) == -7


def test_wind_blows_down_and_the_river_leads_back():
    moves = cr.domains.windy_river(0.25, width=3, height=2).transitions.toarray().reshape(6, 4, 6)
    up, down, _, right = range(4)
    assert moves[1, right].tolist() == [0, 0, 0.75, 0.25, 0, 0]
    assert moves[2, up].tolist() == [0, 0, 0.75, 0, 0, 0.25]
    assert moves[1, down, 3] == moves[3, right, 3] == 1


def test_random_mdps_are_seeded():
    first, again, other = (cr.domains.random_mdp(6, 3, seed=seed) for seed in (1, 1, 2))
    assert (first.transitions != again.transitions).nnz == 0
    assert (first.rewards == again.rewards).all()
    assert (first.rewards != other.rewards).all()


def test_few_successors_keep_a_random_mdp_sparse():
    transitions = cr.domains.random_mdp(20_000, 2, successors=3).transitions
    assert np.diff(transitions.indptr).max() == 3
    assert np.allclose(transitions.sum(axis=1), 1)


def test_refusals():
    for call in (lambda: cr.domains.random_mdp(10**7, 4), lambda: cr.domains.windy_river(0, 10**7, 10**7)):
        with pytest.raises(cr.TooLarge):
            call()
    for call in (lambda: cr.domains.random_mdp(0), lambda: cr.domains.windy_river(1.5)):
        with pytest.raises(cr.InvalidInput):
            call()
