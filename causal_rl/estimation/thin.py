"""What a thin cell may hide: outcomes that it has not shown, though the log makes them plausible."""

import numpy as np

from causal_rl.arrays import Floats
from causal_rl.estimation.counts import BEST, WORST, CountModel, ratio
from causal_rl.estimation.sums import run_starts

# With fewer rows than this, a state may do what any state did, and a reward is not yet known to be constant.
_ENOUGH_ROWS = 20
# As in the Agresti-Coull interval, z^2 / 2 imagined rows at each extreme, here shared out among the cells.
_IMAGINED_ROWS = 1.92
DOUBT = 0.5
_EXTREMES = np.minimum, np.maximum


class Extremes:
    """A cell may lead wherever any action has led from its state, with any reward that the log leaves open."""

    def __init__(self, model: CountModel) -> None:
        self.model = model
        tally = model.tally
        # Only the least and the greatest reward on the way from each context to each next one matter.
        order = np.argsort(tally.context * (model.shape[0] + 2) + tally.following, kind="stable")
        moves = run_starts([tally.context[order], tally.following[order]])[0]
        example = order[moves]
        self._contexts, self._first = np.unique(tally.context[example], return_index=True)
        self._thin = model.visits.sum(axis=1) < _ENOUGH_ROWS
        self._following = np.maximum(tally.following[example], 0)
        self._carried = model.backup.discount * model.goes_on[example, None]
        # A reward is `anchor` of the cell that is in doubt, plus what a kind paid beyond the anchor of its own cell.
        self.anchor = model.mean_reward
        beyond = (model.reward - model.mean_reward.ravel()[model.cell]) * (model.count > 0)
        if tally.survey.levels is None:
            noise = 2 * self._reward_noise()
            rewards = [beyond - noise, beyond + noise]
        elif self._rewards_are_fixed():
            rewards = [beyond, beyond]
        else:
            self.anchor = np.zeros(model.shape)
            survey = tally.survey
            rewards = [np.where(model.goes_on, survey.going_on[side], survey.ending[side]) for side in (WORST, BEST)]
        self._rewards = [
            extreme.reduceat(reward[order], moves)[:, None] for reward, extreme in zip(rewards, _EXTREMES, strict=True)
        ]

    def _reward_noise(self) -> float:
        model = self.model
        variances, repeats = model.tally.reward_variances, model.count.sum() - len(model.count)
        if repeats >= _ENOUGH_ROWS:
            return float(np.sqrt(model.count @ variances / repeats))
        around_mean = (model.reward - np.average(model.reward, weights=model.count)) ** 2
        return float(np.sqrt(np.average(variances + around_mean, weights=model.count)))

    def _rewards_are_fixed(self) -> bool:
        """Whether no transition has paid two amounts, while well-tried ones differ from each other."""
        model = self.model
        transitions = run_starts([model.cell, model.tally.following])[0]
        well_tried = np.unique(model.tally.level[model.count >= _ENOUGH_ROWS])
        return len(transitions) == len(model.cell) and len(well_tried) > 1

    def of(self, later: Floats) -> tuple[Floats, Floats]:
        """The worst and best outcome from each context, less the anchor, given the values (S, P) that follow."""
        carried = self._carried * later.take(self._following, axis=0)
        found = []
        for rewards, extreme in zip(self._rewards, _EXTREMES, strict=True):
            own = extreme.reduceat(rewards + carried, self._first, axis=0)
            outcome = np.zeros_like(later)
            outcome[self._contexts] = own
            outcome[self._thin] = extreme.reduce(own, axis=0)
            found.append(outcome)
        return found[WORST], found[BEST]


def allowance(down: Floats, up: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The shift and the added variance of P estimates.

    ``down`` and ``up`` (cells, P) are how far each would move if all the ``rows`` of a cell had its worst or its
    best outcome.
    """
    potential = (down + up) ** 2 / rows[:, None]
    imagined = _IMAGINED_ROWS * ratio(potential, potential.sum(axis=0))
    shift = ((up - down) * imagined / (rows[:, None] + 2 * imagined)).sum(axis=0)
    return shift, DOUBT * (potential / rows[:, None]).sum(axis=0)
