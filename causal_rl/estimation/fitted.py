"""Plan values by regression, for states with continuous or many columns."""

import itertools
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from causal_rl.arrays import Bools, Floats
from causal_rl.calculus.recursion import Recursion
from causal_rl.errors import InvalidInput
from causal_rl.estimation.fitted_beam import promising_plans
from causal_rl.estimation.fitted_models import FOLDS, Balance
from causal_rl.estimation.fitted_recursion import Fit, FittedRecursion, Scored, Target
from causal_rl.limits import fraction, whole_number
from causal_rl.logs.logs import Logs
from causal_rl.planning.backup import read_formula
from causal_rl.records import Record

LEAST_EPISODES = 20
LEAST_START_EPISODES = 30
MAX_FITTED_HORIZON = 1_000
MAX_ROWS = 200_000
_SEARCH_ROWS, _WIDEST_BEAM = 30_000, 256
_CACHE_BYTES = 200e6
# A column with no more values than this holds labels, whatever their type.
_FEW_VALUES = 20


def needs_regression(logs: Logs) -> str | None:
    """Why a table of this log's states would be mostly empty, or None where a table will do."""
    states = logs.states
    if len(states) <= _FEW_VALUES:
        return None
    visits = np.bincount(logs.state)
    for name, column in states.head(100_000).items():
        if column.dtype.kind != "f" or not (column.dropna() % 1).any() or (values := column.nunique()) <= _FEW_VALUES:
            continue
        if values >= 1_000 or visits[visits < 5 * len(logs.actions)].sum() > 0.05 * len(logs):
            met = np.count_nonzero(visits)
            return f"The state column {name!r} is continuous: {len(logs):,} rows have {met:,} different states."
    # One column of whole numbers or text names its states, and nearby names need not be alike.
    if states.shape[1] > 1 and (rare := visits[visits < 5].sum() / len(logs)) > 0.5:
        return f"The state has {states.shape[1]} columns, and {rare:.0%} of the rows are in a state seen under 5 times."
    return None


@dataclass(frozen=True, repr=False, eq=False)
class Scores(Record):
    """Doubly robust scores ``per_episode``, whose mean is the estimate and whose spread gives its standard error.

    ``unsupported`` is the chance of reaching a state where the log has practically no overlap with the action. The
    regression's guess stands in there, and ``slack`` is what the worst and the best case would add to the estimate.
    """

    per_episode: Floats
    unsupported: float
    slack: tuple[float, float]

    @property
    def value(self) -> float:
        return float(self.per_episode.mean())

    @property
    def standard_error(self) -> float:
        return float(self.per_episode.std(ddof=1) / math.sqrt(len(self.per_episode)))

    def __str__(self) -> str:
        return f"{self.value:.4g} with standard error {self.standard_error:.2g}, {self.unsupported:.1%} unsupported"


class FittedValues:
    """The derived recursion, fitted by regression, cross-fitted by episode and doubly robust.

    ``then`` is "logged" or "stop". ``start`` is None for the first states, or the code of an often visited state.
    ``regressor`` is any scikit-learn regressor, by default ridge on splines. With ``history`` above 0, that many
    earlier states and actions join the features, and the models may differ by step. They also may where the log
    shows that steps differ. ``notes`` says so, and says when only a sample of a large log is used.
    """

    def __init__(
        self,
        logs: Logs,
        recursion: Recursion,
        horizon: int,
        discount: float,
        then: str,
        start: int | None,
        regressor: Any = None,
        seed: int = 0,
        history: int = 0,
    ) -> None:
        if then not in ("logged", "stop"):
            raise InvalidInput(f'then must be "logged" or "stop", not {then!r}.')
        if logs.n_episodes < LEAST_EPISODES:
            raise InvalidInput(
                f"An estimate by regression needs at least {LEAST_EPISODES} episodes, and the log has "
                f"{logs.n_episodes}. Log more, or round the state's columns so that states repeat."
            )
        horizon = whole_number(horizon, "horizon", least=1, most=MAX_FITTED_HORIZON)
        weights = read_formula(recursion, fraction(discount, "discount"))[1:]
        history = whole_number(history, "history")
        self._question = Target(horizon, *weights, then == "logged", start, history, timed=history > 0)
        self._logs, self._seed = logs, whole_number(seed, "seed")
        self._regressor = _seeded(regressor, self._seed)
        self._model = self._fitted_on(np.ones(logs.n_episodes, bool), MAX_ROWS)
        visitors = len(np.unique(self._model.points.episode[self._model.starts]))
        if start is not None and visitors < LEAST_START_EPISODES:
            raise InvalidInput(
                f"Only {visitors} of the episodes used visit the state {logs.state_label(start)!r}, and an interval by "
                f"regression needs {LEAST_START_EPISODES}. Leave out the start, or keep only the episodes that begin "
                "near that state."
            )
        self.notes: tuple[str, ...] = ()
        if history == 0 and self._model.design.steps_differ(horizon):
            self._question = replace(self._question, timed=True)
            self._model = self._fitted_on(np.ones(logs.n_episodes, bool), MAX_ROWS)
            self.notes += ("What follows a state and action changes with the step, so the regressions use it too.",)
        self._fits: dict[tuple[int, ...], Fit] = {}
        used = int(self._model.points.acted.sum())
        whole = logs.lengths.clip(max=horizon).sum() if self._question.by_step and then == "stop" else len(logs)
        if used < whole:
            self.notes += (f"The regressions use a sample of {used:,} rows, and the intervals allow for that.",)

    def _fitted_on(self, episodes: Bools, most_rows: int) -> FittedRecursion:
        columns = self._logs.states.shape[1] * (1 + min(self._question.history, self._question.horizon))
        most_rows = most_rows * 100 // max(columns, 100)
        return FittedRecursion(
            self._logs, np.flatnonzero(episodes), self._question, self._regressor, self._seed, most_rows
        )

    def plan(self, actions: tuple[int, ...]) -> Scores:
        """The value of taking these actions, whatever happens."""
        return self._follow(self._checked(actions))

    def logger(self) -> Scores:
        """The value of acting as the logger did."""
        return self._follow((len(self._logs.actions),) * self._question.horizon)

    def going_on(self) -> Floats:
        """The logger's value of each state in which an episode was cut off; the mean of those for all others."""
        points, tail = self._model.points, self._model.tail
        values = np.zeros(len(self._logs.states) + 1)
        if tail is not None and tail.cut.any():
            values[:] = tail.final_values[tail.cut].mean()
            values[points.state[~points.acted][tail.cut]] = tail.final_values[tail.cut]
        return values

    def best_policy(self) -> Scores:
        """The value of the best policy that reacts to the state. Each fold scores the one learned on the others."""
        model, steps = self._model, range(self._question.horizon)
        learned, later = [], model.last_values
        for step in reversed(steps):
            learned.append(model.choose(step, later))
            later = learned[-1][0].values
        fits, choices = zip(*reversed(learned), strict=True)
        by_fold = [
            model.score(fits, (model.stage(step).balance_for(choices[step][:, fold]) for step in steps))
            for fold in range(FOLDS)
        ]
        own = model.design.fold[model.points.step == 0]
        shares = np.choose(own, [scored.shares for scored in by_fold])
        unsupported = float(np.mean([scored.unsupported for scored in by_fold]))
        slack = np.mean([scored.slack for scored in by_fold], axis=0)
        return self._scores(Scored(by_fold[0].centre, shares, unsupported, slack))

    def candidates(self, episodes: Bools, most: int) -> list[tuple[int, ...]]:
        """All plans if there are at most ``most``, or else the best from a beam search on these episodes alone."""
        actions, horizon = len(self._logs.actions), self._question.horizon
        if actions**horizon <= whole_number(most, "most", least=1):
            return list(itertools.product(range(actions), repeat=horizon))
        if np.shape(episodes) != (self._logs.n_episodes,) or not np.any(episodes):
            raise InvalidInput("episodes must be a Boolean mask over the log's episodes that selects at least one.")
        return promising_plans(self._fitted_on(episodes, _SEARCH_ROWS), min(most, _WIDEST_BEAM))

    def plan_bounds(self, actions: tuple[int, ...], strength: float) -> tuple[float, float]:
        """The least and the most that the plan is worth under hidden confounding, without sampling error.

        A hidden cause, fresh at each step, may change the odds of the logger's action by the factor ``strength``.
        """
        if not isinstance(strength, Real) or not 1 <= float(strength) < math.inf:
            raise InvalidInput(f"strength must be a finite number of at least 1, not {strength!r}.")
        model, actions, value = self._model, self._checked(actions), self.plan(actions).value
        if strength == 1:
            return value, value
        bounds = []
        for tilt in (1 / strength, strength):
            fits, later = [], model.last_values
            for step in reversed(range(len(actions))):
                fits.append(model.fit(step, actions[step], later, tilt))
                later = fits[-1].values
            bounds.append(self._scores(model.score(fits[::-1], self._balances(actions))).value)
        low, high = np.clip(bounds, *model.ranges[0]).tolist()
        return min(low, value), max(high, value)

    def _checked(self, actions: tuple[int, ...]) -> tuple[int, ...]:
        if len(actions) != self._question.horizon or not all(0 <= a < len(self._logs.actions) for a in actions):
            raise InvalidInput(f"A plan must have {self._question.horizon} of the log's action numbers, not {actions}.")
        return tuple(map(int, actions))

    def _balances(self, actions: tuple[int, ...]) -> list[Balance]:
        return [self._model.stage(step).balance(action) for step, action in enumerate(actions)]

    def _follow(self, actions: tuple[int, ...]) -> Scores:
        fits, later = [], self._model.last_values
        for step in reversed(range(len(actions))):
            # Plans that end alike share those fits. Putting one back keeps the dictionary in order of use.
            fit = self._fits.pop(actions[step:], None) or self._model.fit(step, actions[step], later)
            self._fits[actions[step:]], later = fit, fit.values
            fits.append(fit)
        while len(self._fits) * later.nbytes > _CACHE_BYTES:
            del self._fits[next(iter(self._fits))]
        return self._scores(self._model.score(fits[::-1], self._balances(actions)))

    def _scores(self, scored: Scored) -> Scores:
        # Episodes outside the sample get the estimate itself, which leaves the mean and its error as they are.
        used, total = self._model.points.episodes, self._logs.n_episodes
        per_episode = np.full(total, scored.centre + scored.shares.sum())
        per_episode[used] += total * (scored.shares - scored.shares.mean())
        return Scores(per_episode, scored.unsupported, (float(scored.slack[0]), float(scored.slack[1])))


def _seeded(regressor: Any, seed: int) -> Any:
    """A copy of the regressor that gives the same answer each time."""
    if regressor is None:
        return None
    from sklearn.base import clone, is_classifier

    methods = ("fit", "predict", "get_params")
    if isinstance(regressor, type) or not all(hasattr(regressor, name) for name in methods) or is_classifier(regressor):
        raise InvalidInput(f"regressor must be a scikit-learn regressor, such as Ridge(), not {regressor!r}.")
    unset = [name for name, value in regressor.get_params().items() if name.endswith("random_state") and value is None]
    return clone(regressor).set_params(**dict.fromkeys(unset, seed % 2**32))
