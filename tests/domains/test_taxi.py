import copy

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import causal_rl as cr


@pytest.mark.parametrize("make", [cr.domains.Taxi, cr.domains.GridWorld, lambda: cr.domains.Taxi(8, 5, 0.2)])
def test_they_are_gymnasium_environments(make):
    check_env(make(), skip_render_check=True)


@given(st.integers(4, 15), st.floats(0, 1), st.integers(0, 1000))
def test_every_map_is_connected(size, share, seed):
    walls = int(share * ((size - 2) ** 2 - 3))
    env = cr.domains.Taxi(size, walls)
    env.reset(seed=seed)
    assert env.grid[1:-1, 1:-1].sum() == walls
    assert ndimage.label(~env.grid)[1] == 1
    cells = {env.state[0:2], env.state[2:4], env.state[4:6]}
    assert len(cells) == 3 and not any(env.grid[cell] for cell in cells)


def test_the_true_rules_describe_the_steps():
    env = cr.domains.Taxi(slip=0.3)
    steps = cr.explore(env, steps=6000, strategy="random")
    for (action, effect), rule in env.true_rules().items():
        rows = steps[steps["action"] == action]
        happened, holds = rows["effect"] == effect, rule.holds(rows)
        assert happened[holds].mean() == pytest.approx(rule.probability, abs=0.06 * (rule.probability < 1))
        assert happened[~holds].mean() == pytest.approx(rule.otherwise, abs=0.06 * (rule.otherwise > 0))
        assert set(rows["reward"][happened]) == {rule.reward}


def test_renderings_and_copies():
    env = cr.domains.Taxi(size=5, walls=0)
    env.state = (1, 1, 3, 1, 3, 3, 0, 0)
    twin = copy.deepcopy(env)
    twin.step("north")
    assert env.render() == "#####\n#..D#\n#...#\n#T.P#\n#####\n"
    assert twin.render().splitlines()[2] == "#T..#"
    env.render_mode = "rgb_array"
    picture = env.render()
    assert picture.shape == (400, 400, 3) and picture.dtype == np.uint8
    assert tuple(picture[280, 120]) == (240, 200, 40)


@pytest.mark.parametrize("options", [{"size": 3}, {"walls": 14}, {"slip": 1}, {"slip": -1}, {"size": 10**6}])
def test_impossible_maps_are_refused(options):
    with pytest.raises(cr.CausalRLError, match=next(iter(options))):
        cr.domains.Taxi(**options)
