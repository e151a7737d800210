"""Run the compiled recursion on a log's counts, for many plans at once, and follow each episode's influence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causal_rl.arrays import Bools, Floats, Ints
from causal_rl.estimation.counts import BEST, WORST, CountModel, ratio
from causal_rl.estimation.influence import Influence
from causal_rl.estimation.intervals import Side, Values
from causal_rl.estimation.thin import DOUBT, Extremes, allowance


class Choice(NamedTuple):
    """In these ``columns`` the ``action`` is taken, with the chance ``share`` (S, 1) in each context."""

    action: int
    columns: Any
    share: Floats


@dataclass(frozen=True)
class Rule:
    """How one step is taken. Where the chances are the logger's own, they are estimates too."""

    choices: list[Choice]
    logged: bool = False

    @classmethod
    def fixed(cls, model: CountModel, actions: Ints) -> "Rule":
        """One action for each column. No chance is given to a cell that the log never shows."""
        return cls([Choice(a, _places(actions == a), 1.0 * (model.visits[:, [a]] > 0)) for a in set(actions)])

    @classmethod
    def reactive(cls, model: CountModel, policy: Floats, logged: bool = False) -> "Rule":
        """The same (S, A) policy in every column."""
        shown = policy * (model.visits > 0)
        return cls([Choice(a, slice(None), shown[:, [a]]) for a in range(model.shape[1])], logged)


def _places(chosen: Bools) -> Any:
    """Where ``chosen`` holds: as a slice if the places are evenly spaced, since numpy then copies nothing."""
    places = np.flatnonzero(chosen)
    gaps = set(np.diff(places)) or {1}
    return slice(places[0], places[-1] + 1, gaps.pop()) if len(gaps) == 1 else places


class Rollout:
    """``width`` ways of acting, each a column, that follow ``rules`` and then the question's tail."""

    def __init__(self, model: CountModel, rules: Sequence[Rule], width: int) -> None:
        self.model, self.rules, self.width = model, rules, width
        self.beliefs = [np.repeat(model.start[:, None], width, axis=1)]
        self.lost = np.zeros((len(rules), width))
        self.earned = np.zeros(width)
        backup = model.backup
        for step, rule in enumerate(rules):
            belief, moved = self.beliefs[-1], np.zeros_like(self.beliefs[-1])
            self.lost[step] = belief.sum(axis=0)
            for action, columns, share in rule.choices:
                taken = belief[:, columns] * share
                moved[:, columns] += backup.dynamics.advance(taken.T, action).T
                self.lost[step, columns] -= taken.sum(axis=0)
                self.earned[columns] += backup.discount**step * (backup.action_rewards[action] @ taken)
            self.beliefs.append(moved)
        self.lost[self.lost < 1e-13] = 0

    @classmethod
    def of_plans(cls, model: CountModel, plans: Ints) -> "Rollout":
        return cls(model, [Rule.fixed(model, actions) for actions in plans.T], len(plans))

    @cached_property
    def unsupported(self) -> Floats:
        share: Floats = self.lost.sum(axis=0) + self.model.tail.unknown @ self.beliefs[-1]
        return np.minimum(share, 1)

    def _filled(self, fills: Floats) -> Floats:
        """The values, if what is unsupported at each step is worth that step's fill."""
        weights = self.model.backup.discount ** np.arange(len(fills))
        after = self.model.tail.filled(fills[-1]) @ self.beliefs[-1]
        values: Floats = self.earned + (weights * fills)[:-1] @ self.lost + weights[-1] * after
        return values

    def bound(self, side: int) -> Floats:
        return self._filled(self.model.spans[:, side])

    @property
    def point(self) -> Floats:
        shown = self._filled(np.zeros(len(self.rules) + 1))
        return np.clip(ratio(shown, 1 - self.unsupported), self.bound(WORST), self.bound(BEST))

    @cached_property
    def tail_visits(self) -> Floats:
        """The discounted visits to each context after the last rule. They only weigh errors, so need few digits."""
        assert self.model.tail.chain is not None
        arrivals = self.model.backup.discount ** len(self.rules) * self.beliefs[-1]
        return self.model.tail.chain.solve(arrivals, transposed=True, tol=1e-6)

    def values(self, noise: "Noise") -> Values:
        lower = _Errors(self, noise).side(WORST)
        upper = _Errors(self, noise).side(BEST) if self.unsupported.any() else lower
        return Values(self.point, self.unsupported, lower, upper, self.model.limits)


class Noise:
    """What the intervals of all rollouts on one model share."""

    def __init__(self, model: CountModel) -> None:
        self.extremes, self.influence = Extremes(model), Influence(model)


class _Errors:
    """One backward pass, which adds up the leverage of each cell on each value."""

    def __init__(self, rollout: Rollout, noise: Noise) -> None:
        self.rollout, self.model = rollout, rollout.model
        self.extremes, self.influence = noise.extremes, noise.influence
        shape = (len(self.influence.context), rollout.width)
        self.leverage, self.expected, self.usual, self.down, self.up = np.zeros((5, *shape))
        self.carried = np.zeros((len(self.influence.link_cell), rollout.width))
        self.doubt = np.zeros(rollout.width)

    def side(self, side: int) -> Side:
        rollout, model = self.rollout, self.model
        fills = model.spans[:, side]
        values = model.tail.filled(fills[-1])[:, None]
        if model.tail.chain is not None:
            self._step(Rule.reactive(model, model.tail.policy, logged=True), rollout.tail_visits, values, fills[-1])
        values = np.repeat(values, rollout.width, axis=1)
        for step, rule in reversed(list(enumerate(rollout.rules))):
            values = self._step(rule, model.backup.discount**step * rollout.beliefs[step], values, fills[step])
        value = model.start @ values
        influence = self.influence.of(self.leverage, self.expected, self.usual, self.carried)
        influence += model.tally.starts.T @ (values - value) / model.starts.sum()
        shift, doubt = allowance(self.down, self.up, self.influence.rows)
        return Side(value, influence[model.units], shift, doubt + self.doubt)

    def _step(self, rule: Rule, weights: Floats, later: Floats, fill: float) -> Floats:
        """The values of a step that is reached with these weights and followed by ``later``."""
        model, backup, influence = self.model, self.model.backup, self.influence
        q = [backup.step(later[:, columns], action) for action, columns, _ in rule.choices]
        values = np.full_like(later, fill)
        for (_, columns, share), worth in zip(rule.choices, q, strict=True):
            values[:, columns] += share * (worth - fill)
        worst, best = self.extremes.of(later)
        for (action, columns, share), worth in zip(rule.choices, q, strict=True):
            cells, links = influence.cells[action], influence.links[action]
            shown = influence.context[cells]
            taken = (weights[:, columns] * share)[shown]
            leverage = taken / influence.rows[cells, None]
            usual = ratio(worth[shown] - backup.rewards[shown, action, None], influence.going_chance[cells, None])
            self.leverage[cells, columns] += leverage
            self.expected[cells, columns] += leverage * (values if rule.logged else worth)[shown]
            self.usual[cells, columns] += leverage * usual
            carried = (backup.discount * leverage).take(influence.link_cell[links] - cells.start, axis=0)
            carried *= later[:, columns].take(influence.link_next[links], axis=0)
            self.carried[links, columns] += carried
            if not rule.logged:
                centre = worth[shown] - self.extremes.anchor[shown, action, None]
                self.down[cells, columns] += taken * np.maximum(centre - worst[:, columns][shown], 0)
                self.up[cells, columns] += taken * np.maximum(best[:, columns][shown] - centre, 0)
        if rule.logged:
            self.doubt += DOUBT * (ratio(weights * (best - worst), model.visits.sum(axis=1)[:, None]) ** 2).sum(axis=0)
        return values
