import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causal_rl as cr
from causal_rl.model.checks import Labels
from causal_rl.model.dynamics import Outcomes
from causal_rl.model.step_nodes import Ended
from causal_rl.model.unroll import Confounder

RETURN = {f"R_{t}": 0.9**t for t in range(3)}


def actions(plan):
    return {f"A_{t}": action for t, action in enumerate(plan)}


def awkward_mdp(random):
    """Next states repeat with other rewards, and states are entered both with and without an ending."""
    chances = random.dirichlet(np.ones(4), 8).ravel()
    listed = random.integers(4, size=32), chances, random.integers(-2, 3, 32), random.random(32) < 0.2
    return cr.MDP.from_outcomes(
        Outcomes(np.arange(0, 33, 4), *listed), Labels("state", 4), Labels("action", 2), 0.9, [3]
    )


@given(st.integers(0, 10**6))
def test_answers_equal_the_plan_values(seed):
    random = np.random.default_rng(seed)
    mdp, policy, plan = awkward_mdp(random), random.dirichlet([1, 1], 4), random.integers(2, size=3)
    policy[3] *= seed % 2
    for start in (None, 1, 3):
        scm = cr.unroll_mdp(mdp, policy, 3, start=start)
        assert scm.mean(RETURN, do=actions(plan)) == pytest.approx(cr.causal_value(mdp, start, plan))
        assert scm.mean(RETURN, given=actions(plan)) == pytest.approx(cr.conditional_value(mdp, start, plan, policy))


def test_the_thesis_example():
    policy = [[0.95, 0.05], [0.95, 0.05], [0.05, 0.95], [0, 0]]
    scm = cr.unroll_mdp(cr.domains.figure_3_1(), policy, 2, start="S0")
    plans = list(map(actions, itertools.product(["A0", "A1"], repeat=2)))
    assert [scm.mean(["R_0", "R_1"], do=plan) for plan in plans] == pytest.approx([9, 0.1, 6, 5.9])
    seen = [scm.mean(["R_0", "R_1"], given=plan) for plan in plans]
    assert seen == pytest.approx([9.941860, 0.678571, 11.785714, 5.994186], abs=1e-6)
    assert scm.graph == cr.mdp_template().unroll(2)


def dense_mdp(random, states=3):
    chances = random.dirichlet(np.ones(states), (states, 2))
    return cr.MDP.from_arrays(chances, random.normal(size=chances.shape), 0.9), random.dirichlet([1, 1], states)


def test_long_plans_with_a_reward_for_each_transition():
    random = np.random.default_rng(0)
    (mdp, policy), plan = dense_mdp(random, 30), random.integers(2, size=1500)
    scm, weights = cr.unroll_mdp(mdp, policy, 1500), {f"R_{t}": 0.9**t for t in range(1500)}
    assert scm.mean(weights, given=actions(plan)) == pytest.approx(cr.conditional_value(mdp, None, plan, policy))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("drives", ["a", "r", "n", "ar", "an", "rn", "arn"])
def test_confounders_equal_enumeration(persistent, drives):
    random = np.random.default_rng(0)
    moves, pay = random.dirichlet([1, 1], (2, 2, 2)), random.normal(size=(2, 2, 2, 2))
    policies, chances, plan = random.dirichlet([1, 1], (2, 2)), [0.3, 0.7], [1, 0, 1]
    roles = {"actions": policies, "rewards": pay, "next_states": moves}
    roles = {role: variants for role, variants in roles.items() if role[0] in drives}
    mdp = cr.MDP.from_arrays(moves[0], pay[0], 0.9)
    scm = cr.unroll_mdp(mdp, policies[0], 3, Confounder(chances, persistent=persistent, **roles))
    totals = np.zeros((2, 2))
    for hidden in itertools.product(range(2), repeat=1 if persistent else 3):
        for path in itertools.product(range(2), repeat=4):
            chance, logged, gain = np.prod(np.take(chances, hidden)), 1, 0
            for t, action in enumerate(plan):
                a, r, n = (hidden[0 if persistent else t] * (role in drives) for role in "arn")
                chance *= moves[n, path[t], action, path[t + 1]]
                logged *= policies[a, path[t], action]
                gain += 0.9**t * pay[r, path[t], action, path[t + 1]]
            totals += chance * np.outer([1, logged], [gain, 1])
    answers = [scm.mean(RETURN, do=actions(plan)), scm.mean(RETURN, given=actions(plan))]
    np.testing.assert_allclose(answers, totals[:, 0] / totals[:, 1])
    name = "U" if persistent else "U[t]"
    edges = [(name, {"a": "A[t]", "r": "R[t]", "n": "S[t+1]"}[role]) for role in drives]
    unrolled = cr.Template([*mdp.graph.directed, *edges], latent="U").unroll(3)
    assert scm.graph == cr.Graph(set(unrolled.directed) - {("U", "S_0")}, latent=unrolled.latent)


def test_a_confounder_of_a_factored_mdp():
    def model(step):
        rules = {"x": (["x", "A"], lambda x, a: min(x + a * step, 4)), "y": (["y"], lambda y: 1 - y)}
        return cr.factored_mdp({"x": 5, "y": 2}, 2, rules, (["x[t+1]"], abs), terminal=(["x"], lambda x: x == 4))

    models, policies = [model(1), model(2)], [[[0.9, 0.1]] * 10, [[0.5, 0.5]] * 10]
    hidden = Confounder([0.5, 0.5], persistent=True, actions=policies, next_states=models)
    scm = cr.unroll_mdp(models[0], None, 3, hidden, start=(0, 0))
    assert set(scm.graph.children["U"]) == {"A_0", "A_1", "A_2", "x_1", "x_2", "x_3"}
    plan, rewards = actions([1, 1, 1]), list(RETURN)[1:]
    assert scm.mean(rewards, do=plan) == pytest.approx(0.5 * (2 + 3) + 0.5 * 4)
    assert scm.mean(rewards, given=plan) == pytest.approx((0.1**3 * 5 + 0.5**3 * 4) / (0.1**3 + 0.5**3))


@pytest.mark.parametrize("noise", ["gumbel", "inverse_cdf"])
def test_replaying_an_episode(noise):
    mdp, policy = dense_mdp(np.random.default_rng(1))
    scm = cr.unroll_mdp(mdp, policy, 3)
    episode = scm.sample(1).to_dict("records")[0]
    taken = {name: value for name, value in episode.items() if name.startswith("A")}
    earned = sum(weight * episode[name] for name, weight in RETURN.items())
    assert scm.counterfactual_mean(RETURN, taken, episode, noise) == pytest.approx(earned)
    # Averaged over what could have been seen, a counterfactual is the intervention.
    seen, plan = scm.query(["A_0", "S_2"]), actions([1, 0, 1])
    parts = [
        chance * scm.counterfactual_mean(RETURN, plan, {"A_0": a, "S_2": s}, noise)
        for (a, s), chance in np.ndenumerate(seen)
    ]
    assert sum(parts) == pytest.approx(cr.causal_value(mdp, None, [1, 0, 1]))


def test_an_unavailable_action_has_no_value():
    mdp = cr.MDP.from_arrays([[[0, 1], [1, 0]], [[0, 1], [0, 0]]], [[1, 2], [3, 0]], 1, available=[[1, 1], [1, 0]])
    scm = cr.unroll_mdp(mdp, [0, 0], 2, start=0)
    assert scm.mean(["R_0", "R_1"], do=actions([1, 1])) == 4
    assert scm.values["S_2"][scm.query("S_2", do=actions([0, 1])).argmax()] is None
    with pytest.raises(cr.UndefinedValue, match="unavailable"):
        scm.mean(["R_0", "R_1"], do=actions([0, 1]))


def test_an_ending_in_a_state_that_also_goes_on():
    outcomes = Outcomes(np.array([0, 2]), np.zeros(2, int), np.full(2, 0.5), np.ones(2), np.array([True, False]))
    scm = cr.unroll_mdp(cr.MDP.from_outcomes(outcomes, Labels("state", 1), Labels("action", 1)), [0], 2)
    assert dict(zip(scm.values["S_2"], scm.query("S_2"), strict=True)) == {0: 0.25, Ended(0): 0.75}


@pytest.mark.parametrize(
    ("confounders", "message"),
    [
        (Confounder([0.5, 0.5], actions=[[0, 0]]), "each of the 2 values"),
        (Confounder([1], name="S"), "already has"),
        (Confounder([1], name="S_1", persistent=True), "Rename"),
        ([Confounder([1]), Confounder([1], persistent=True)], "named U"),
        (Confounder([1], rewards=[[1, 2, 3]]), "arrays"),
        (Confounder([1], next_states=[[[[1, 0]], [[1, 0]]]]), "no reward for that"),
        (Confounder([1], next_states=[[[[1]]]]), "states"),
        ("U", "Confounder"),
    ],
)
def test_mistakes_are_named(confounders, message):
    mdp = cr.MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], [[[1, 2]], [[3, 4]]])
    with pytest.raises(cr.InvalidInput, match=message):
        cr.unroll_mdp(mdp, [0, 0], 2, confounders)
