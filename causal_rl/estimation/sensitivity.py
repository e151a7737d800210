"""Bounds on a plan's value under hidden confounding, by a marginal sensitivity model.

At each step a fresh hidden cause may drive both the action and that step's outcome, and may change the odds of the
action, given the state, by at most the factor ``strength``. The outcome's law under do(a) is then its logged law
times a weight between p + (1 - p) / strength and p + (1 - p) * strength, where p is the logger's chance of a.
"""

import numpy as np
from scipy import sparse

from causal_rl.arrays import Floats, Ints
from causal_rl.estimation.counts import BEST, CountModel, ratio
from causal_rl.estimation.question import Plan
from causal_rl.estimation.rollout import Rollout
from causal_rl.estimation.sums import run_starts

_HALVINGS = 10
_PAST_ONE = 1 + 1e-9  # exact ties are common, and rounding must not decide them
_MOST_OUTCOMES = 32


def confounded_bound(model: CountModel, plan: Plan, strengths: Floats, side: int) -> Floats:
    """The least (WORST) or greatest (BEST) value of the plan at each strength."""
    sign = 1 if side == BEST else -1
    backup, fills = model.backup, model.spans[:, side]
    beliefs = Rollout.of_plans(model, np.array([plan])).beliefs
    values = np.repeat(model.tail.filled(fills[-1])[:, None], len(strengths), axis=1)
    for step, action in reversed(list(enumerate(plan))):
        contexts = np.flatnonzero(beliefs[step][:, 0] * model.visits[:, action])
        later, values = values, np.full_like(values, fills[step])
        if len(contexts):
            payoff, variance, chance, owner = _payoffs(
                model, contexts * model.shape[1] + action, backup.discount * later
            )
            mean = backup.step(later, action)[contexts]
            tilted = (1 - model.policy[contexts, action, None]) * (1 - 1 / strengths)
            top = _upper_tail(sign * payoff, variance, chance, owner, strengths)
            values[contexts] = mean + tilted * (sign * top - mean)
    return np.clip(model.start @ values, *model.limits)


def _payoffs(model: CountModel, cells: Ints, later: Floats) -> tuple[Floats, Floats, Floats, Ints]:
    """The outcomes of these cells: the mean and variance of reward plus ``later``, the chance, and whose they are.

    A cell with many outcomes has those of like payoff merged. Their spread joins the variance, so the bound holds.
    """
    outcomes = model.table.outcomes
    entries, owner = outcomes.select(cells)
    chance, following, goes_on = outcomes.probability[entries], outcomes.next_state[entries], ~outcomes.ends[entries]
    usual = later.mean(axis=1)
    payoff, apart = outcomes.reward[entries] + goes_on * usual[following], later - usual[:, None]

    # Endings stay apart from the rest, whose payoffs move away from theirs as the strength grows.
    first, run = run_starts([owner, goes_on])
    sizes = np.diff(first, append=len(run))
    kept = np.minimum(sizes, _MOST_OUTCOMES)
    least, greatest = np.minimum.reduceat(payoff, first), np.maximum.reduceat(payoff, first)
    band = (payoff - least[run]) * ratio(kept - 1.0, greatest - least)[run] + 0.5
    place = np.where((sizes > kept)[run], band.astype(int), np.arange(len(run)) - first[run])
    merged, shape = (kept.cumsum() - kept)[run] + place, (kept.sum(), len(later))

    def total(weights: Floats) -> Floats:
        return np.bincount(merged, weights, shape[0]).astype(float)[:, None]

    mass = total(chance)
    share = chance / mass[merged, 0]
    centre = total(share * payoff)
    off = payoff - centre[merged, 0]
    moves, skew = (sparse.coo_array((goes_on * w, (merged, following)), shape) for w in (share, share * off))
    drift = moves @ apart
    variance = total(share * (off**2 + model.outcome_variances[entries])) + 2 * (skew @ apart)
    variance += moves @ apart**2 - drift**2
    used = mass[:, 0] > 0
    return (centre + drift)[used], variance[used].clip(min=0), mass[used], np.repeat(owner[first], kept)[used]


def _upper_tail(payoff: Floats, variance: Floats, chance: Floats, owner: Ints, strengths: Floats) -> Floats:
    """For each cell, the mean of the top 1 / (1 + strength) of its payoffs.

    That is the least q + (1 + strength) E[(payoff - q)+]. Where an outcome's reward varies, Scarf's bound on that
    expectation stands in, so the result errs to the wide side.
    """
    first = run_starts([owner])[0]
    by_cell = sparse.csr_array((chance[:, 0] / 2, np.arange(len(owner)), np.append(first, len(owner))))
    reach, variance = np.sqrt(variance * strengths), variance + 1e-300
    low, high = np.minimum.reduceat(payoff - reach, first), np.maximum.reduceat(payoff + reach, first)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        gap = payoff - middle.take(owner, axis=0)
        too_low = (0.5 + by_cell @ (gap / np.sqrt(variance + gap**2))) * (1 + strengths) > _PAST_ONE
        low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
    # Any q gives a bound. Where no reward varies, the best one is a payoff: the last that the bisection has not passed.
    atom = np.maximum.reduceat(np.where(payoff <= high[owner], payoff, low[owner]), first)
    bounds = []
    for q in (middle, atom):
        gap = payoff - q.take(owner, axis=0)
        bounds.append(q + (1 + strengths) * (by_cell @ (gap + np.sqrt(variance + gap**2))))
    top: Floats = np.minimum(*bounds)
    return top
