"""The models of one step: who takes which action, what follows it, and the weights that correct that regression."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causal_rl.arrays import Bools, Floats, Ints
from causal_rl.errors import InvalidInput
from causal_rl.estimation.fitted_rows import Points

FOLDS = 5
_OUTCOME_PENALTY, _BALANCE_PENALTY = 1.0, 0.3
_LEAST_TRAINING_ROWS = 10
_MOST_PROPENSITY_ROWS = 50_000
# A row of the sample has a leverage under 1. A state far above that is unlike all of them.
_MOST_LEVERAGE = 2.0
_SIGNIFICANT = 4.0  # standard errors


@dataclass(frozen=True, eq=False)
class Design:
    """The points with their ``inputs``, for a user's regressor, their ``basis``, and the fold of their episode."""

    points: Points
    inputs: Floats
    basis: Floats
    fold: Ints
    actions: int
    regressor: Any

    def foreign(self, rows: Ints, others: Ints) -> Bools:
        """Which of the ``others`` lie where the ``rows`` say nothing."""
        if not len(others):
            return np.zeros(0, bool)
        known, asked = self.basis[rows], self.basis[others]
        leverage = (asked @ _inverse(known.T @ known, _BALANCE_PENALTY) * asked).sum(axis=1)
        return np.asarray(leverage > _MOST_LEVERAGE)

    def steps_differ(self, horizon: int) -> bool:
        """Whether, given the state and action, endings, rewards or next states are off at a first step or the last."""
        points, rows = self.points, np.flatnonzero(self.points.complete)
        if not len(rows):
            return False
        going = ~points.ends[rows, None]
        left = np.column_stack([~going, points.reward[rows], self.inputs[rows + 1] * going])
        least = 1e-6 * left.var(axis=0) + 1e-18  # what rounding and the penalty leave of an exact fit
        for action in range(self.actions):
            taken = points.action[rows] == action
            basis = self.basis[rows[taken]]
            left[taken] -= basis @ (_inverse(basis.T @ basis, _BALANCE_PENALTY) @ (basis.T @ left[taken]))
        usual = np.maximum((left**2).mean(axis=0), least)
        last = int(points.step[rows].max())
        for step in (*range(min(horizon, last)), last):
            part = left[points.step[rows] == step]
            if (part.sum(axis=0) ** 2 > _SIGNIFICANT**2 * np.maximum((part**2).sum(axis=0), len(part) * usual)).any():
                return True
        return False


def _inverse(gram: Floats, penalty: float) -> Floats:
    return np.linalg.inv(gram + penalty * np.eye(gram.shape[-1]))


class Regression:
    """Predicts a target of some ``rows`` at the points ``where``, once for each fold and without its episodes."""

    def __init__(self, design: Design, rows: Ints, where: Ints | slice) -> None:
        self.design, self.rows, self.where = design, rows, where
        self._training = design.fold[rows, None] != np.arange(FOLDS)

    @cached_property
    def _ridge(self) -> tuple[Floats, Floats]:
        basis = self.design.basis[self.rows]
        grams = np.stack([part.T @ part for part in (basis[~used] for used in self._training.T)])
        return basis, _inverse(grams.sum(axis=0) - grams, _OUTCOME_PENALTY)

    def predict(self, targets: Floats) -> Floats:
        """From ``targets`` (rows, FOLDS) to (points, FOLDS), with zero outside ``where``."""
        predicted = np.zeros((len(self.design.basis), FOLDS))
        if self.design.regressor is None:
            basis, inverses = self._ridge
            coefficients = np.einsum("fij,jf->if", inverses, basis.T @ (targets * self._training))
            predicted[self.where] = self.design.basis[self.where] @ coefficients
        else:
            for fold, used in enumerate(self._training.T):
                predicted[self.where, fold] = self._fit_regressor(self.rows[used], targets[used, fold])
        return predicted

    def _fit_regressor(self, rows: Ints, targets: Floats) -> Any:
        from sklearn.base import clone

        if len(rows) < _LEAST_TRAINING_ROWS:
            return targets.sum() / max(len(rows), 1)
        inputs, regressor = self.design.inputs, self.design.regressor
        try:
            predicted = np.ravel(clone(regressor).fit(inputs[rows], targets).predict(inputs[self.where]))
        except ValueError as error:
            raise InvalidInput(f"The regressor {type(regressor).__name__} cannot fit this log: {error}") from None
        if not np.isfinite(predicted).all():
            raise InvalidInput(f"The regressor {type(regressor).__name__} predicted NaN or infinity. Use another.")
        return predicted


class Balance:
    """Weights on ``rows`` under which they stand for a given mass of points.

    A weight is h(x) / propensity. The function h of the basis is fitted so that the weighted rows match the points
    in every feature: it estimates the ratio of the two densities of states. ``supported`` marks the points that
    these rows can stand for.
    """

    def __init__(self, design: Design, rows: Ints, propensity: Floats, supported: Bools) -> None:
        self.rows, self.supported, self._all = rows, supported, design.basis
        self._scaled = design.basis[rows] / propensity[:, None]
        self._inverse = _inverse(self._scaled.T @ design.basis[rows], _BALANCE_PENALTY)

    def weights(self, points: Ints, mass: Floats) -> Floats:
        """For ``mass`` (points,) or (points, n), which is left out where it is not supported."""
        totals = self._all[points].T @ (mass.T * self.supported[points]).T
        return self._scaled @ (self._inverse @ totals)


class Stage:
    """All models of one step of a plan, which is taken at the points ``where`` and learned from ``rows``.

    The action after the last, number A, stands for "whatever the logger does".
    """

    def __init__(self, design: Design, where: Bools, rows: Bools) -> None:
        self.design, self.rows = design, np.flatnonzero(where & rows)
        self._where = slice(None) if where.all() else np.flatnonzero(where)
        self.propensity = np.ones((len(where), design.actions + 1))
        self.propensity[self._where, :-1] = _propensity(design, self.rows, self._where)
        # More rows can tell a smaller chance from none.
        least = min(1.5 / math.sqrt(max(len(self.rows), 1) * design.actions), 0.2 / design.actions)
        self.supported = (self.propensity >= least) & where[:, None] & (len(self.rows) > 0)
        ended = np.roll(design.points.ends, 1)
        others = np.flatnonzero(where & ~rows & ~ended)
        self.supported[others[design.foreign(self.rows, others)]] = False
        self._regressions: dict[int, Regression] = {}
        self._balances: dict[int, Balance] = {}

    def regression(self, action: int) -> Regression:
        if action not in self._regressions:
            taken = (self.design.points.action[self.rows] == action) | (action == self.design.actions)
            self._regressions[action] = Regression(self.design, self.rows[taken], self._where)
        return self._regressions[action]

    def balance(self, action: int) -> Balance:
        if action not in self._balances:
            self._balances[action] = self.balance_for(np.full(len(self.supported), action))
        return self._balances[action]

    def balance_for(self, chosen: Ints) -> Balance:
        """For a rule that takes the action ``chosen`` at each point."""
        supported = self.supported[np.arange(len(chosen)), chosen]
        agrees = (self.design.points.action == chosen) | (chosen == self.design.actions)
        rows = self.rows[(agrees & supported)[self.rows]]
        supported &= len(rows) >= FOLDS
        return Balance(self.design, rows, self.propensity[rows, chosen[rows]], supported)


def _propensity(design: Design, rows: Ints, where: Ints | slice) -> Floats:
    """The logger's chance of each action, by logistic regression on the basis."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    if len(rows) > _MOST_PROPENSITY_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MOST_PROPENSITY_ROWS, replace=False)
    taken, features = design.points.action[rows], design.basis[where][:, 1:]
    seen = np.unique(taken)
    chances = np.zeros((len(features), design.actions))
    if len(seen) < 2:
        chances[:, seen] = 1.0
        return chances
    solver = "newton-cholesky" if len(seen) * features.shape[1] <= 600 else "lbfgs"
    with warnings.catch_warnings():
        # The weights balance the features whatever the propensity, so a rough fit will do.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # such actions count as unsupported
        model = LogisticRegression(C=0.5, solver=solver, tol=1e-3).fit(design.basis[rows, 1:], taken)
    chances[:, seen] = model.predict_proba(features)
    return chances
