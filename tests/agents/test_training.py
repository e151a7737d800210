import dataclasses

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import causal_rl as cr
from causal_rl.agents.spaces import Numbering
from causal_rl.planning.backup import backup_of

AGENTS = ["q", "conditional", "causal", "causal-exact", "projected"]
every_agent = pytest.mark.parametrize("agent", AGENTS)


class Corridor(gymnasium.Env):
    """No table, and spaces that do not start at 0. Walking right to the end pays 1."""

    observation_space, action_space = spaces.Discrete(4, start=10), spaces.Discrete(2, start=-1)

    def __init__(self, prize=1.0, info=dict):
        self.prize, self.info = prize, info

    def reset(self, *, seed=None, options=None):
        self.place = 10
        return self.place, self.info()

    def step(self, action):
        self.place = max(self.place + (1 if action == 0 else -1), 10)
        return self.place, self.prize if self.place == 14 else 0, self.place == 14, False, self.info()


@every_agent
@pytest.mark.parametrize("lookahead", [2, 3, 4])
def test_with_no_wind_every_agent_learns_the_river(agent, lookahead):
    training = cr.train(cr.domains.windy_river(0), agent, lookahead, points=2)
    shortest = -(1 - 0.99**7) / 0.01
    assert training.greedy_returns[-1] == pytest.approx(shortest)
    assert training.estimates[-1] == pytest.approx(shortest, abs=0.01)


def test_the_conditional_agent_falls_for_figure_3_1():
    mdp = cr.domains.figure_3_1()
    first = {agent: cr.train(mdp, agent, 2, epsilon=0.1).plan_values("S0") for agent in ("conditional", "causal")}
    assert first["causal"] == pytest.approx(cr.plan_values(mdp, "S0", 2), abs=0.7)
    assert first["conditional"][1, 0] > 9.1


def test_only_ranks_escape_the_cost_of_committing_in_figure_3_4():
    results = {agent: cr.train(cr.domains.figure_3_4(), agent, 2) for agent in AGENTS[2:]}
    assert [result.act("S0") for result in results.values()] == ["A1", "A1", "A0"]
    assert [result.values[0] for result in results.values()] == pytest.approx([13, 13, 15], abs=0.3)


def test_the_exact_agent_learns_the_causal_values_under_its_own_policy():
    mdp = cr.domains.random_mdp(5, 2, seed=3, discount=0.8)
    training = cr.train(mdp, "causal-exact", 3, steps=300_000, epsilon=1.0)
    tail = cr.policy_value(mdp, training.policy)
    for state in range(5):
        assert training.plan_values(state) == pytest.approx(cr.plan_values(mdp, state, 3, tail), abs=0.05)


@pytest.mark.parametrize("lookahead", [2, 5])
def test_the_projected_agent_is_near_optimal_and_knows_it(lookahead):
    for seed in range(3):
        mdp = cr.domains.random_mdp(seed=seed)
        optimum = mdp.start @ cr.solve(mdp).values
        training = cr.train(mdp, "projected", lookahead, points=1)
        assert training.greedy_returns[-1] == pytest.approx(optimum, rel=0.02)
        assert training.estimates[-1] == pytest.approx(optimum, rel=0.05)


def test_the_defaults_learn_taxi():
    taxi = cr.from_gymnasium("Taxi-v4")
    training = cr.train(taxi, "causal", lookahead=4, steps=100_000, seed=0)
    assert taxi.start @ cr.policy_value(taxi, training.policy) > 0.95 * taxi.start @ cr.solve(taxi).values
    assert training.returns[0] < -100 < -5 < training.returns[-1]


@every_agent
@pytest.mark.parametrize("stepped", [False, True])
def test_truncation_is_not_termination(agent, stepped):
    mdp = cr.MDP.from_arrays(np.ones((1, 1, 1)), [[1]], discount=0.9)
    source, options = (cr.to_gymnasium(mdp, horizon=2), {"discount": 0.9}) if stepped else (mdp, {"horizon": 2})
    training = cr.train(source, agent, 3, steps=1000, **options)
    assert training.values == pytest.approx([10], abs=1e-3)
    assert training.returns == pytest.approx(1.9)


@every_agent
@pytest.mark.parametrize("stepped", [False, True])
def test_unavailable_actions_are_never_taken(agent, stepped):
    available = np.array([[False, True], [True, False]])
    mdp = cr.MDP.from_arrays(np.full((2, 2, 2), 0.5), [[9, -1], [-1, 9]], discount=0.5, available=available)
    training = cr.train(cr.to_gymnasium(mdp) if stepped else mdp, agent, 2, steps=1500, discount=0.5)
    assert training.policy.tolist() == [1, 0]
    assert not training.visits[~available].any()
    assert training.values == pytest.approx([-2, -2], abs=0.05)


@every_agent
def test_an_environment_without_a_table(agent):
    training = cr.train(Corridor(), agent, 2, steps=2000, discount=0.5)
    assert [training.act(place) for place in range(10, 14)] == [0] * 4
    assert training.estimates[-1] == pytest.approx(0.5**3, abs=0.01)
    with pytest.raises(cr.InvalidInput, match="take a model"):
        _ = training.greedy_returns


def test_blackjack_has_tuples_for_observations():
    training = cr.train(gymnasium.make("Blackjack-v1"), "q", steps=4000, discount=1.0)
    assert training.act((20, 10, 0)) == 0
    assert training.q.shape == (32 * 11 * 2, 2)


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[5, -1], [0, 0]]),
        spaces.Dict(a=spaces.MultiBinary(2), b=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Discrete(2)])),
    ],
)
def test_every_point_of_a_space_has_one_number(space):
    numbering = Numbering(space, "action")
    points = [numbering.point(number) for number in range(numbering.size)]
    assert all(map(space.contains, points))
    assert list(map(numbering.number, points)) == list(range(numbering.size))


@pytest.mark.parametrize("build", [cr.domains.windy_river, lambda: gymnasium.make("FrozenLake-v1")])
def test_a_seed_fixes_the_result(build):
    first, again, other = (cr.train(build(), "conditional", 2, 3000, seed) for seed in (1, 1, 2))
    assert first.to_frame().equals(again.to_frame())
    assert (first.visits != other.visits).any()
    assert first.visits.sum() == first.steps[-1] == 3000


def test_the_formula_sets_the_discount_and_the_rewards():
    mdp = cr.MDP.from_arrays(np.ones((1, 1, 1)), [[1]], discount=0.9)
    mdp.compiled["backup"] = dataclasses.replace(backup_of(mdp), discount=0.5, reward_scale=2.0, reward_shift=1.0)
    assert cr.train(mdp, "q", steps=1000).values == pytest.approx([6], abs=1e-3)


def test_a_graph_that_forbids_the_recursion_is_refused():
    graph = cr.Template(cr.mdp_template().directed, bidirected=[("A[t]", "R[t]")])
    with pytest.raises(cr.NotDerivable):
        cr.train(cr.MDP.from_arrays(np.ones((1, 1, 1)), [[1]], graph=graph), "q")


@pytest.mark.parametrize("agent", AGENTS[1:])
def test_a_table_too_large_is_refused(agent):
    with pytest.raises(cr.TooLarge, match="shorter lookahead"):
        cr.train(cr.domains.random_mdp(), agent, lookahead=40)


def shifting_masks(masks):
    return Corridor(info=lambda: {"action_mask": masks.pop()})


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (cr.domains.figure_3_1, {"agent": "casual"}, "Did you mean 'causal'"),
        (cr.domains.figure_3_1, {"lookahead": 0}, "lookahead"),
        (cr.domains.figure_3_1, {"steps": 0}, "steps"),
        (cr.domains.figure_3_1, {"alpha": 0}, "nothing is learned"),
        (cr.domains.figure_3_1, {"epsilon": (1, 2)}, "epsilon"),
        (cr.domains.figure_3_1, {"discount": 0.5}, "has the discount 1"),
        (lambda: "Taxi-v4", {}, "from_gymnasium"),
        (lambda: gymnasium.make("CartPole-v1"), {}, "discrete observations"),
        (lambda: Corridor(prize=np.nan), {}, "must be finite"),
        (lambda: shifting_masks([[1, 1], [1, 0]]), {}, "changed between visits"),
        (lambda: shifting_masks([[0, 0]]), {}, "must allow"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(cr.InvalidInput, match=message):
        cr.train(source(), **options)
