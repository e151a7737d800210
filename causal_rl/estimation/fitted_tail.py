"""The logger's return after a plan, which goes on past the point where an episode was cut off."""

import numpy as np
from scipy import sparse

from causal_rl.arrays import Floats, Ints
from causal_rl.errors import UndefinedValue
from causal_rl.estimation.fitted_models import Design
from causal_rl.estimation.sums import returns

_PENALTY = 0.3


class LoggedTail:
    """``values`` holds the return from each point: the logged rewards, then a fitted value where the log stops.

    That value is linear in the basis, and is the fixed point of regressing these same returns on it.
    """

    def __init__(self, design: Design, rewards: Floats, discount: float) -> None:
        points, basis = design.points, design.basis
        self._episode = points.episode
        counted = np.bincount(points.episode, points.complete).astype(np.int64)
        stop = np.flatnonzero(points.step == 0) + counted
        self.cut = cut = (counted == 0) | ~points.ends[stop - 1]
        remaining = counted[points.episode] - points.step
        fading = np.where(remaining >= 0, discount ** remaining.clip(min=0), 0.0)
        self.values: Floats = returns(rewards, remaining, discount)
        self._reach = fading * cut[points.episode]
        if not cut.any():
            return
        if discount >= 1 and cut.all():
            raise UndefinedValue(
                "No episode is seen to end, so the return after the plan has no finite value. "
                'Use a discount below 1, or then="stop".'
            )
        rows = np.flatnonzero(points.complete)
        seen, self._final = basis[rows], basis[stop]

        def by_episode(weights: Floats) -> Floats:
            owners = sparse.csr_array((weights, (points.episode[rows], np.arange(len(rows)))), (len(stop), len(rows)))
            return np.asarray(owners @ seen)

        system = seen.T @ seen - by_episode(self._reach[rows]).T @ self._final + _PENALTY * np.eye(basis.shape[1])
        inverse = np.linalg.inv(system)
        coefficients = inverse @ (seen.T @ self.values[rows])
        self.final_values = self._final @ coefficients
        self.values += self._reach * self.final_values[points.episode]
        self._influence = by_episode(self.values[rows] - seen @ coefficients) @ inverse.T
        self.foreign = cut & design.foreign(rows, stop)

    def cut_mass(self, points: Ints, mass: Floats) -> Floats:
        """How much of this mass arrives, discounted, where each episode was cut off."""
        return np.bincount(self._episode[points], mass * self._reach[points], len(self._final)).astype(float)

    def correction(self, cut_mass: Floats) -> Floats:
        """Each episode's share in the error of the fitted values that this mass meets."""
        shares: Floats = self._influence @ (cut_mass @ self._final)
        return shares
