"""Plan search beside listing every plan, projections, and the fitted estimator."""

import math
from functools import partial

import numpy as np

import causal_rl as cr
from benchmarks import continuous
from benchmarks.harness import COMMAND, Case, shell
from causal_rl.estimation.fitted import FittedValues, needs_regression
from causal_rl.planning.commitment import cost_of_committing, receding_policy
from causal_rl.planning.conditional import best_conditional_plan
from causal_rl.planning.projections import (
    learn_projection,
    policy_projection,
    project,
    projected_transitions,
    real_policy,
)


def _best_values(mdp, states, horizon, tail):
    return [cr.best_plan(mdp, state, horizon, tail).value for state in states]


def _listed_values(mdp, states, horizon, tail):
    return [cr.plan_values(mdp, state, horizon, tail).max() for state in states]


def _search_case(name, mdp, states, horizon, tail=None):
    listing = {"listing every plan": partial(_listed_values, mdp, states, horizon, tail)}
    return Case(
        "best_plan",
        f"{name}, {len(states)} starts, {mdp.n_actions}^{horizon} plans",
        partial(_best_values, mdp, states, horizon, tail),
        listing if horizon * math.log10(mdp.n_actions) < 7.3 else None,
        agree=np.allclose,
    )


def _search_cases():
    taxi = cr.from_gymnasium("Taxi-v4", is_rainy=True)
    solution = cr.solve(taxi)
    starts = np.random.default_rng(0).choice(taxi.n_states, 5, replace=False, p=taxi.start).tolist()
    for horizon in (4, 6, 8, 9, 12, 14, 16, 18):
        yield _search_case("rainy Taxi", taxi, starts, horizon, solution.values)
    for states, horizon in ((100, 8), (100, 12), (100, 24), (1_000, 8)):
        yield _search_case(f"dense {states:,} states", cr.domains.random_mdp(states, 4), [0, 1], horizon)
    for states in (1_000, 10_000):
        yield _search_case(f"sparse {states:,} states", cr.domains.random_mdp(states, 4, successors=3), [0, 1], 10)
    logger = cr.epsilon_greedy(solution.q, 0.1)
    for horizon in (4, 8):
        size = f"rainy Taxi, {horizon} steps"
        looking = partial(best_conditional_plan, taxi, 328, horizon, logger, solution.values)
        yield Case("best_conditional_plan", size, looking)
        yield Case("cost_of_committing", size, partial(cost_of_committing, taxi, 328, horizon))
        yield Case("receding_policy", size, partial(receding_policy, taxi, horizon, solution.values))
        command = shell(COMMAND, "plan", "Taxi-v4", "is_rainy=True", "--state", 328, "--horizon", horizon)
        yield Case("causal-rl plan", size, command, interface="command")


def _projection_cases():
    for states in (1_000, 10_000):
        mdp, size = cr.domains.random_mdp(states, 4, successors=5), f"sparse {states:,} states, 4 actions"
        policy = np.random.default_rng(0).dirichlet(np.ones(4), states)
        matrices = policy_projection(mdp, policy)
        yield Case("learn_projection", size, partial(learn_projection, mdp))
        yield Case("policy_projection", size, partial(policy_projection, mdp, policy))
        yield Case("project", size, partial(project, mdp, matrices))
        for equation in (real_policy, projected_transitions):
            yield Case(equation.__name__, size, partial(equation, mdp, matrices, policy))


def _fitted_answers(logs, horizon):
    values = FittedValues(logs, cr.derive_recursion(), horizon, 1.0, "logged", None)
    plans = values.candidates(np.arange(logs.n_episodes) % 2 == 0, 8)
    return [*map(values.plan, plans), values.logger(), values.best_policy(), values.plan_bounds(plans[0], 2)]


def _fitted_cases():
    for episodes, horizon in ((1_000, 3), (10_000, 3), (1_000, 12), (100_000, 3)):
        logs = cr.read_logs(continuous.log(episodes, 0, horizon), state=continuous.STATE)
        size = f"{episodes:,} episodes, {horizon} steps"
        yield Case("Fitted values: 8 plans, logger, best policy, bounds", size, partial(_fitted_answers, logs, horizon))
    yield Case("needs_regression", f"{len(logs):,} rows", partial(needs_regression, logs))


def cases():
    yield from _search_cases()
    yield from _projection_cases()
    yield from _fitted_cases()
