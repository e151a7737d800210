import json

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import causal_rl as cr

TOY_TEXT = [
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
    ("FrozenLake-v1", {}),
    ("FrozenLake8x8-v1", {}),
    ("CliffWalking-v1", {}),
    ("CliffWalkingSlippery-v1", {}),
]


class Tabled(gymnasium.Env):
    def __init__(self, table, actions=1, first=0):
        self.P = table
        self.observation_space = gymnasium.spaces.Discrete(len(table), start=first)
        self.action_space = gymnasium.spaces.Discrete(actions, start=first)


def restricted():
    transitions = [[[0.5, 0.5], [0, 0]], [[1, 0], [0, 1]]]
    return cr.MDP.from_arrays(transitions, [[-1, 0], [-2, -3]], 0.9, available=[[1, 0], [1, 1]])


@pytest.mark.parametrize(("name", "options"), TOY_TEXT)
def test_optimal_values_satisfy_the_environments_own_table(name, options):
    core = gymnasium.make(name, **options).unwrapped
    mdp = cr.from_gymnasium(name, 0.9, **options)
    values = cr.solve(mdp, tol=1e-9).values
    backed_up = [
        max(sum(p * (r + 0.9 * values[after] * (not ends)) for p, after, r, ends in cell) for cell in row.values())
        for _, row in sorted(core.P.items())
    ]
    assert values == pytest.approx(backed_up, abs=1e-7)
    assert mdp.start == pytest.approx(core.initial_state_distrib)


def test_repeated_next_states_add_up():
    mdp = cr.from_gymnasium("FrozenLake-v1", desc=["SFF", "FHG"])
    assert mdp.transitions.toarray()[0] == pytest.approx([2 / 3, 0, 0, 1 / 3, 0, 0])
    assert np.flatnonzero(mdp.terminal).tolist() == [4, 5]


def test_an_ending_belongs_to_the_transition():
    table = {0: {0: [(0.5, 1, 0, True), (0.5, 1, 0, False)]}, 1: {0: [(1, 1, 1, False)]}}
    assert cr.solve(cr.from_gymnasium(Tabled(table), 0.5)).values == pytest.approx([0.5, 2], abs=1e-5)
    assert cr.solve(cr.from_gymnasium("CliffWalking-v1", 1.0)).values[36] == pytest.approx(-13)


def test_spaces_that_start_at_one_and_missing_actions():
    table = {1: {2: [(1, 2, -5, False)]}, 2: {1: [(1, 2, 0, True)], 2: [(1, 2, 0, True)]}}
    mdp = cr.from_gymnasium(Tabled(table, actions=2, first=1))
    assert mdp.available.tolist() == [[False, True], [True, True]]
    assert mdp.terminal.tolist() == [False, True]
    assert cr.causal_value(mdp, 1, [2]) == -5


def test_reported_faults(outside_cases):
    cases = {case["input"].get("env"): case for case in json.loads((outside_cases / "faults.json").read_text())}
    given, answer = cases["FrozenLake-v1"]["input"], cases["FrozenLake-v1"]["answer"]
    lake = cr.from_gymnasium(given["env"], given["gamma"], **given["kwargs"])
    assert lake.transitions.toarray()[0] == pytest.approx(answer["row"])
    assert cr.solve(lake).values == pytest.approx(answer["optimal_values"], abs=1e-6)
    answer = cases["CliffWalking-v1"]["answer"]
    for discount, value in answer["start_value"].items():
        cliff = cr.from_gymnasium("CliffWalking-v1", float(discount))
        assert cr.solve(cliff).values[answer["start_state"]] == pytest.approx(value, abs=1e-6)
        assert cliff.transitions[:, answer["unreachable_states"]].nnz == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cr.from_gymnasium("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: cr.from_gymnasium("CartPole-v1"), "no transition table"),
        (lambda: cr.from_gymnasium("Taxy-v4"), "Did you mean 'Taxi-v4'"),
        (lambda: cr.from_gymnasium("Taxi-v4", is_sunny=True), "is_sunny"),
        (lambda: cr.from_gymnasium(gymnasium.make("Taxi-v4"), is_rainy=True), "already made"),
        (lambda: cr.from_gymnasium(gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), 0, 1)), "ClipReward"),
        (lambda: cr.from_gymnasium(3), "not int"),
        (lambda: cr.from_gymnasium(Tabled({0: {0: [(1, 0, 0)]}})), "must list"),
        (lambda: cr.from_gymnasium(Tabled({0: {0: [(0.5, 0, 1, False)]}})), "sum to 0.5"),
        (lambda: cr.from_gymnasium(Tabled({0: {0: [(1, 7, 1, False)]}})), "is no state"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cr.InvalidInput, match=message):
        call()


@pytest.mark.parametrize(
    "build", [cr.domains.figure_3_1, cr.domains.windy_river, restricted, lambda: cr.from_gymnasium("Taxi-v4", 0.9)]
)
def test_a_model_passes_check_env_and_comes_back(build):
    mdp = build()
    check_env(cr.to_gymnasium(mdp), skip_render_check=True, skip_close_check=True)
    back = cr.from_gymnasium(cr.to_gymnasium(mdp, horizon=5), mdp.discount)
    assert abs(back.transitions - mdp.transitions).max() < 1e-12
    assert back.rewards == pytest.approx(mdp.rewards)
    assert (back.available == mdp.available).all()
    assert (back.terminal == mdp.terminal).all()


def test_steps_follow_the_model():
    env = cr.to_gymnasium(cr.domains.figure_3_1())
    env.reset(seed=0)
    reached = []
    for _ in range(2000):
        assert env.reset()[0] == 0
        state, reward, ended, _, _ = env.step(1)
        assert (reward, ended) == (5, False)
        assert env.step(0)[1:3] == (10 if state == 1 else 0, True)
        reached.append(state == 1)
    assert np.mean(reached) == pytest.approx(0.1, abs=0.025)


def test_unavailable_actions_are_masked_and_never_pay():
    env = cr.to_gymnasium(restricted(), horizon=2)
    info = next(info for state, info in (env.reset(seed=seed) for seed in range(50)) if state == 0)
    assert info["action_mask"].tolist() == [1, 0]
    assert env.step(1)[:4] == (0, -4, False, False)
    assert env.step(1)[:4] == (0, -4, False, True)
    with pytest.raises(cr.InvalidInput, match="from 0 to 1"):
        env.step(2)
