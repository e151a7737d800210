"""Run the compiled recursion on a log's counts, for many plans at once, and follow each episode's influence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causal_rl.arrays import Floats, Ints
from causal_rl.estimation.counts import BEST, WORST, CountModel, ratio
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
        return cls([Choice(a, np.flatnonzero(actions == a), 1.0 * (model.visits[:, [a]] > 0)) for a in set(actions)])

    @classmethod
    def reactive(cls, model: CountModel, policy: Floats, logged: bool = False) -> "Rule":
        """The same (S, A) policy in every column."""
        shown = policy * (model.visits > 0)
        return cls([Choice(a, slice(None), shown[:, [a]]) for a in range(model.shape[1])], logged)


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
        """The discounted visits to each context after the last rule."""
        assert self.model.tail.chain is not None
        arrivals = self.model.backup.discount ** len(self.rules) * self.beliefs[-1]
        return self.model.tail.chain.solve(arrivals, transposed=True)

    def values(self, extremes: Extremes) -> Values:
        lower = _Errors(self, extremes).side(WORST)
        upper = _Errors(self, extremes).side(BEST) if self.unsupported.any() else lower
        return Values(self.point, self.unsupported, lower, upper, self.model.limits)


class _Errors:
    """One backward pass, which adds up how much a row of each kind moves each value (the delta method)."""

    def __init__(self, rollout: Rollout, extremes: Extremes) -> None:
        self.rollout, self.model, self.extremes = rollout, rollout.model, extremes
        model, width = rollout.model, rollout.width
        self.effect = np.zeros((len(model.count), width))
        self.leverage = None if model.tally.paid is None else np.zeros_like(self.effect)
        self.kinds = np.searchsorted(model.tally.action, np.arange(model.shape[1] + 1))
        # The cells that the log shows, in the same order as the kinds.
        self.cell_action, self.cell_context = np.nonzero(model.visits.T)
        self.cells = np.searchsorted(self.cell_action, np.arange(model.shape[1] + 1))
        self.down, self.up = np.zeros((2, len(self.cell_action), width))
        self.doubt = np.zeros(width)

    def side(self, side: int) -> Side:
        rollout, model, tally = self.rollout, self.model, self.model.tally
        fills = model.spans[:, side]
        values = model.tail.filled(fills[-1])[:, None]
        if model.tail.chain is not None:
            self._step(Rule.reactive(model, model.tail.policy, logged=True), rollout.tail_visits, values, fills[-1])
        values = np.repeat(values, rollout.width, axis=1)
        for step, rule in reversed(list(enumerate(rollout.rules))):
            values = self._step(rule, model.backup.discount**step * rollout.beliefs[step], values, fills[step])
        value = model.start @ values
        influence = tally.counts.T @ self.effect + tally.starts.T @ (values - value) / model.starts.sum()
        if self.leverage is not None and tally.paid is not None:
            influence += tally.paid.T @ self.leverage - tally.counts.T @ (self.leverage * model.reward[:, None])
        shift, doubt = allowance(self.down, self.up, model.visits[self.cell_context, self.cell_action])
        return Side(value, influence[model.units], shift, doubt + self.doubt)

    def _step(self, rule: Rule, weights: Floats, later: Floats, fill: float) -> Floats:
        """The values of a step that is reached with these weights and followed by ``later``."""
        model, tally, backup = self.model, self.model.tally, self.model.backup
        q = [backup.step(later[:, columns], action) for action, columns, _ in rule.choices]
        values = np.full_like(later, fill)
        for (_, columns, share), worth in zip(rule.choices, q, strict=True):
            values[:, columns] += share * (worth - fill)
        worst, best = self.extremes.of(later)
        for (action, columns, share), worth in zip(rule.choices, q, strict=True):
            kinds = slice(*self.kinds[action : action + 2])
            context, taken = tally.context[kinds], weights[:, columns] * share
            leverage = ratio(taken[context], model.cell_visits[kinds, None])
            carried = backup.discount * later[:, columns][np.maximum(tally.following[kinds], 0)]
            usual = ratio(worth[context] - backup.rewards[context, action, None], model.going_chance[kinds, None])
            carried = model.goes_on[kinds, None] * (usual + model.reweight[kinds, None] * (carried - usual))
            expected = (values if rule.logged else worth)[context]
            self.effect[kinds, columns] += leverage * (model.reward[kinds, None] + carried - expected)
            if self.leverage is not None:
                self.leverage[kinds, columns] += leverage
            if not rule.logged:
                cells = slice(*self.cells[action : action + 2])
                shown = self.cell_context[cells]
                centre = worth[shown] - self.extremes.anchor[shown, action, None]
                self.down[cells, columns] += taken[shown] * np.maximum(centre - worst[:, columns][shown], 0)
                self.up[cells, columns] += taken[shown] * np.maximum(best[:, columns][shown] - centre, 0)
        if rule.logged:
            self.doubt += DOUBT * (ratio(weights * (best - worst), model.visits.sum(axis=1)[:, None]) ** 2).sum(axis=0)
        return values
