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
    known = ~longer.goes_on | (tally.following < longer.shape[0] - 1)
    if not known.any():
        return 1.0
    outcome = (longer.reward + longer.goes_on * worth[tally.base[np.maximum(tally.following, 0)]])[known]
    count, noise = longer.count[known], longer.reward_variances[known]
    cell = group([tally.base[tally.context[known]], tally.action[known]])[0]
    context, cell_of = group([cell, tally.context[known]])

    def total(code: Ints, weights: Floats) -> Floats:
        return np.bincount(code, weights).astype(float)

    rows = total(cell, count)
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
    scale = 1 + heavy.sum() / (2 * freedom.sum())
    return float(chdtrc(freedom.sum() / scale, statistic / scale))
