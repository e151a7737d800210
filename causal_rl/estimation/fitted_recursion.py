"""The recursion on a sample of episodes: regressions run backwards, and the weights that correct them forwards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from causal_rl.arrays import Floats, Ints
from causal_rl.estimation.fitted_features import encode, expand
from causal_rl.estimation.fitted_models import FOLDS, Balance, Design, Stage
from causal_rl.estimation.fitted_rows import gather
from causal_rl.estimation.fitted_tail import LoggedTail
from causal_rl.limits import require_memory
from causal_rl.logs.logs import Logs


@dataclass(frozen=True)
class Target:
    """What is estimated. ``discount``, ``reward_scale`` and ``reward_shift`` are read off the derived formula."""

    horizon: int
    discount: float
    reward_scale: float
    reward_shift: float
    logged_tail: bool
    start: int | None
    history: int
    timed: bool  # whether the models may differ by step

    @property
    def by_step(self) -> bool:
        """Whether each step of a plan is learned only from the rows of that step."""
        return self.timed and self.start is None


class Fit(NamedTuple):
    """One step's ``values`` (points, FOLDS), and the residual of each row under the model that never saw it."""

    values: Floats
    residuals: Floats


class Scored(NamedTuple):
    """The estimate is ``centre`` plus the sum of ``shares``, which has one term for each episode."""

    centre: float
    shares: Floats
    unsupported: float
    slack: Floats


class FittedRecursion:
    def __init__(self, logs: Logs, episodes: Ints, question: Target, regressor: Any, seed: int, most_rows: int) -> None:
        self.question, rng = question, np.random.default_rng(seed)
        most_steps = question.horizon if question.by_step and not question.logged_tail else None
        self.points = points = gather(logs, episodes, most_rows, most_steps, rng)
        size = 8 * len(points) * (3 * len(logs.actions) + (FOLDS + 3) * question.horizon)
        require_memory(size, f"Fitting {question.horizon:,} steps on {len(points):,} rows", "Use a shorter horizon.")
        inputs = self._inputs(logs)
        basis = expand(inputs, len(points.episodes) if question.by_step else int(points.acted.sum()), rng)
        fold = (rng.permutation(len(points.episodes)) % FOLDS)[points.episode]
        self.design = Design(points, inputs, basis, fold, len(logs.actions), regressor)
        starting = points.step == 0 if question.start is None else (points.state == question.start) & points.acted
        self.starts: Ints = np.flatnonzero(starting)
        self.rewards = question.reward_scale * points.reward + question.reward_shift
        self.onward = question.discount * ~points.ends
        self.tail = LoggedTail(self.design, self.rewards, question.discount) if question.logged_tail else None
        after = self.tail.values if self.tail else np.zeros(len(points))
        self.last_values = np.broadcast_to(after[:, None], (len(points), FOLDS))
        self.ranges = self._ranges(after)
        self._stages: dict[tuple[int, bool], Stage] = {}

    def _inputs(self, logs: Logs) -> Floats:
        question, points = self.question, self.points
        lags = min(question.history, question.horizon - 1 if question.by_step else int(points.step.max()))
        inputs = encode(points.columns(logs.states, lags))
        if question.start is None:
            return inputs
        clock = [np.log1p(points.step), points.step >= points.step.max() - 1] if question.timed else []
        return np.column_stack([inputs, points.state == question.start, *clock])

    def _ranges(self, after: Floats) -> Floats:
        """The least and the most that can be earned from each step on, going by the rewards in the log."""
        ending, going = self.rewards[self.points.ends], self.rewards[self.points.acted & ~self.points.ends]
        ranges = np.empty((self.question.horizon + 1, 2))
        ranges[-1] = after.min(), after.max()
        ending, going = (np.array([part.min(), part.max()]) if len(part) else part for part in (ending, going))
        for step in reversed(range(self.question.horizon)):
            reached = np.concatenate([ending, np.add.outer(going, self.question.discount * ranges[step + 1]).ravel()])
            ranges[step] = reached.min(), reached.max()
        return ranges

    def stage(self, step: int) -> Stage:
        question, points = self.question, self.points
        # A last step needs only its reward, so it can also use the rows whose next state is lost.
        lenient = step == question.horizon - 1 and not self.tail and bool((points.acted != points.complete).any())
        key = (step * question.by_step, lenient)
        if key not in self._stages:
            where = points.step == step if question.by_step else np.ones(len(points), bool)
            self._stages[key] = Stage(self.design, where, points.acted if lenient else points.complete)
        return self._stages[key]

    def targets(self, rows: Ints, later: Floats) -> Floats:
        return self.rewards[rows, None] + self.onward[rows, None] * later[rows + 1]

    def fit(self, step: int, action: int, later: Floats, tilt: float = 1.0) -> Fit:
        """The value of ``action`` followed by ``later``. A ``tilt`` other than 1 gives a bound under confounding."""
        stage = self.stage(step)
        regression = stage.regression(action)
        rows = regression.rows
        targets = self.targets(rows, later)
        if tilt != 1 and len(rows):
            usual = regression.predict(targets)[rows]
            targets = _tilted(targets, usual, stage.propensity[rows, action], tilt)
        values = regression.predict(targets).clip(*self.ranges[step])
        residuals, own = np.zeros(len(values)), self.design.fold[rows]
        residuals[rows] = targets[np.arange(len(rows)), own] - values[rows, own]
        return Fit(values, residuals)

    def choose(self, step: int, later: Floats) -> tuple[Fit, Ints]:
        """The value of the best supported action at each point, and that action (points, FOLDS)."""
        supported = self.stage(step).supported
        best, values, chosen = np.full(later.shape, -np.inf), np.zeros(later.shape), np.zeros(later.shape, np.int32)
        residuals = np.zeros(len(later))
        for action in range(self.design.actions):
            fit = self.fit(step, action, later)
            better = (rank := np.where(supported[:, [action]], fit.values, np.finfo(float).min)) > best
            best[better], values[better], chosen[better] = rank[better], fit.values[better], action
            residuals += fit.residuals
        return Fit(values, residuals), chosen

    def score(self, fits: Sequence[Fit], balances: Iterable[Balance]) -> Scored:
        """The fitted value of the starts, plus each step's weighted residuals."""
        points, fold, discount = self.points, self.design.fold, self.question.discount
        at, mass = self.starts, np.full(len(self.starts), 1 / len(self.starts))
        first = fits[0].values[at, fold[at]]
        terms = np.zeros(len(points))
        terms[at] = mass * (first - first.mean())
        unsupported, slack = 0.0, np.zeros(2)
        for step, (fit, balance) in enumerate(zip(fits, balances, strict=True)):
            outside = ~balance.supported[at]
            lost, stuck = mass[outside], at[outside]
            unsupported += max(float(lost.sum()), 0.0)
            slack += discount**step * _slack(lost, fit.values[stuck, fold[stuck]], self.ranges[step])
            weights = balance.weights(at, mass)
            terms[balance.rows] += discount**step * weights * fit.residuals[balance.rows]
            going = ~points.ends[balance.rows]
            at, mass = balance.rows[going] + 1, weights[going]
        shares = np.bincount(points.episode, terms).astype(float)
        if self.tail and self.tail.cut.any():
            cut_mass, foreign, fading = self.tail.cut_mass(at, mass), self.tail.foreign, discount ** len(fits)
            shares += fading * self.tail.correction(cut_mass)
            unsupported += max(float(cut_mass[foreign].sum()), 0.0)
            slack += fading * _slack(cut_mass[foreign], self.tail.final_values[foreign], self.ranges[-1])
        return Scored(float(first.mean()), shares, min(unsupported, 1.0), slack)


def _slack(mass: Floats, guessed: Floats, extremes: Floats) -> Floats:
    """What changes if this mass earns the least or the most, in place of the regression's guess."""
    low, high = mass @ (extremes - guessed[:, None])
    return np.array([min(low, 0.0), max(high, 0.0)])


def _tilted(targets: Floats, usual: Floats, propensity: Floats, tilt: float) -> Floats:
    """Targets whose mean bounds the action's value, from above where ``tilt`` > 1 and from below where it is < 1.

    Had the other rows taken the action too, their outcomes Y would follow the seen ones, reweighted by at most the
    strength either way. For any threshold q, their mean is then at most E[q + tilt (Y - q)+ - (q - Y)+ / tilt].
    That is tightest at the quantile tilt / (1 + tilt), which is taken to be the mean plus a constant.
    """
    threshold = usual + np.quantile(targets - usual, tilt / (1 + tilt), axis=0)
    excess = targets - threshold
    unseen = threshold + excess * np.where(excess > 0, tilt, 1 / tilt)
    return targets + (1 - propensity[:, None]) * (unseen - targets)
