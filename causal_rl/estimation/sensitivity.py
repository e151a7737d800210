"""Bounds on a plan's value under hidden confounding, by a marginal sensitivity model.

At each step a fresh hidden cause may drive both the action and that step's outcome, and may change the odds of the
action, given the state, by at most the factor ``strength``. The outcome's law under do(a) is then its logged law
times a weight between p + (1 - p) / strength and p + (1 - p) * strength, where p is the logger's chance of a.
"""

import numpy as np

from causal_rl.arrays import Floats, Ints
from causal_rl.estimation.counts import BEST, CountModel
from causal_rl.estimation.question import Plan
from causal_rl.estimation.rollout import Rollout
from causal_rl.estimation.thin import reward_variances

_HALVINGS = 24


def confounded_bound(model: CountModel, plan: Plan, strengths: Floats, side: int) -> Floats:
    """The least (WORST) or greatest (BEST) value of the plan at each strength."""
    sign = 1 if side == BEST else -1
    outcomes, backup, fills = model.table.outcomes, model.backup, model.spans[:, side]
    variances = reward_variances(model)[model.by_context[model.chance[model.by_context] > 0]]
    beliefs = Rollout.of_plans(model, np.array([plan])).beliefs
    values = np.repeat(model.tail.filled(fills[-1])[:, None], len(strengths), axis=1)
    for step, action in reversed(list(enumerate(plan))):
        contexts = np.flatnonzero(beliefs[step][:, 0] * model.visits[:, action])
        later, values = values, np.full_like(values, fills[step])
        if len(contexts):
            entries, owner = outcomes.select(contexts * model.shape[1] + action)
            carried = backup.discount * later[outcomes.next_state[entries]] * ~outcomes.ends[entries, None]
            payoff = sign * (outcomes.reward[entries, None] + carried)
            mean = backup.step(later, action)[contexts]
            top = _upper_tail(payoff, variances[entries, None], outcomes.probability[entries, None], owner, strengths)
            tilted = (1 - model.policy[contexts, action, None]) * (1 - 1 / strengths)
            values[contexts] = mean + tilted * (sign * top - mean)
    return np.clip(model.start @ values, *model.limits)


def _upper_tail(payoff: Floats, variance: Floats, chance: Floats, owner: Ints, strengths: Floats) -> Floats:
    """For each cell, the mean of the top 1 / (1 + strength) of its payoffs.

    That is the least q + (1 + strength) E[(payoff - q)+]. Where an outcome's reward varies, Scarf's bound on that
    expectation stands in, so the result errs to the wide side.
    """
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    reach = np.sqrt(variance * strengths)
    low, high = np.minimum.reduceat(payoff - reach, first), np.maximum.reduceat(payoff + reach, first)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        gap = payoff - middle[owner]
        above = np.add.reduceat(chance * (1 + gap / np.sqrt(variance + gap**2 + 1e-300)) / 2, first)
        too_low = above * (1 + strengths) > 1
        low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
    gap = payoff - high[owner]
    top: Floats = high + (1 + strengths) * np.add.reduceat(chance * (gap + np.sqrt(variance + gap**2)) / 2, first)
    return top
