"""Test the log against the plain graph: given the state and the action, does anything else predict what follows?"""

import numpy as np
from scipy.special import chdtrc

from causal_rl.arrays import Floats, Ints
from causal_rl.estimation.counts import CountModel, ratio
from causal_rl.estimation.sums import group


def misfit(longer: CountModel, worth: Floats) -> float:
    """The p-value for: within each state and action, reward plus ``worth`` of the next state ignores the context.

    This is an analysis of variance for each cell of the plain model. The sum has an exact mean under permutation,
    however thin the contexts are, and its variance allows for heavy tails.
    """
    tally = longer.tally
    count, noise = longer.count, tally.reward_variances
    cell = group([tally.base[tally.context], tally.action])[0]
    context, cell_of = group([cell, tally.context])

    def total(code: Ints, weights: Floats) -> Floats:
        return np.bincount(code, weights).astype(float)

    # A row with no next state gets its cell's usual one. Leaving it out would make its step seem to end too often.
    later, blind = worth[tally.base[np.maximum(tally.following, 0)]], tally.following == longer.shape[0] - 1
    sighted = count * (longer.goes_on & ~blind)
    later = np.where(blind, ratio(total(cell, sighted * later), total(cell, sighted))[cell], later)
    outcome = longer.reward + longer.goes_on * later
    scale = max(np.abs(outcome).max(), noise.max() ** 0.5) or 1.0
    outcome, noise, rows = outcome / scale, noise / scale**2, total(cell, count)
    gap = outcome - (total(cell, count * outcome) / rows)[cell]
    squares = total(cell, count * (gap**2 + noise))
    varies = squares > 1e-18 * total(cell, count * outcome**2)
    fourths = total(cell, count * (gap**4 + 6 * gap**2 * noise + 3 * noise**2))
    sizes = total(context, count)
    between = total(cell_of[:, 0], total(context, count * gap) ** 2 / sizes)
    freedom = (np.bincount(cell_of[:, 0]) - 1) * varies
    heavy = np.maximum(ratio(rows * fourths, squares**2) - 3, 0) * total(cell_of[:, 0], 1 / sizes) * (freedom > 0)
    if not freedom.any():
        return 1.0
    statistic = (varies * (rows - 1)) @ ratio(between, squares)
    inflation = 1 + heavy.sum() / (2 * freedom.sum())
    return float(chdtrc(freedom.sum() / inflation, statistic / inflation))
