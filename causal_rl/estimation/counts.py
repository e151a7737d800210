"""The one-step model that a log's counts give, with its unseen cells left empty."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from causal_rl.arrays import Bools, Floats, Ints
from causal_rl.errors import UndefinedValue
from causal_rl.estimation.question import Question
from causal_rl.estimation.tally import END, Tally
from causal_rl.model.dynamics import Outcomes, Table
from causal_rl.planning.backup import Backup, compile_backup
from causal_rl.planning.chains import Resolvent, mixing, settle

WORST, BEST = 0, 1


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and 0 where nothing was counted."""
    quotient: Floats = top / np.where(bottom > 0, bottom, np.inf)
    return quotient


class Tail(NamedTuple):
    """Going on as the logger did. ``known`` is the part of each context's value that the log shows.

    ``unknown`` is the discounted chance of reaching a context that it says nothing of, and ``span`` the least and
    greatest value of such a one: what any row did, and then the value of any other context.
    ``policy`` (S, A) is empty in such contexts.
    """

    known: Floats
    unknown: Floats
    span: tuple[float, float]
    policy: Floats
    chain: Resolvent | None

    def filled(self, value: float) -> Floats:
        return self.known + self.unknown * value


class CountModel:
    """The counts of all episodes, or of those in some ``blocks``. Arrays over kinds follow the tally's order."""

    def __init__(self, tally: Tally, question: Question, blocks: Bools | None = None) -> None:
        self.tally, self.question = tally, question
        self.chosen = chosen = np.ones(tally.survey.blocks) if blocks is None else blocks.astype(float)
        self.shape = (len(tally.base), len(tally.survey.action_counts))
        self.cell = tally.context * self.shape[1] + tally.action
        self.count: Floats = tally.counts @ chosen
        self.reward = tally.rewards
        if tally.paid is not None:
            self.reward = np.where(self.count > 0, ratio(tally.paid @ chosen, self.count), tally.rewards)
        self.visits = self.by_cell(self.count)
        self.starts: Floats = tally.starts @ chosen
        self.start = ratio(self.starts, self.starts.sum(keepdims=True))

        # A cut-off row with no next state tells that the episode went on. The cell's other rows tell where to.
        self.goes_on = tally.following != END
        blind = tally.following == self.shape[0] - 1
        self.reweight = np.ones(len(blind))
        if blind.any():
            sighted = self.by_cell(self.count * (self.goes_on & ~blind)).ravel()[self.cell]
            going = self.by_cell(self.count * self.goes_on).ravel()[self.cell]
            self.reweight = np.where(self.goes_on & (sighted > 0), ratio(going, sighted) * ~blind, 1.0)
        self.chance = self.count * self.reweight / np.maximum(self.visits, 1).ravel()[self.cell]
        self.mean_reward = ratio(self.by_cell(self.count * self.reward), self.visits)

    def by_cell(self, weights: Floats) -> Floats:
        return np.bincount(self.cell, weights, self.shape[0] * self.shape[1]).reshape(self.shape).astype(float)

    @cached_property
    def units(self) -> Ints:
        """The blocks that hold any of this model's episodes."""
        return np.flatnonzero(self.tally.counts.sum(axis=0) * self.chosen)

    @cached_property
    def _listed(self) -> Ints:
        """The kind of each of the table's outcomes."""
        order = self.tally.by_context
        return order.compress(self.chance[order] > 0)

    @cached_property
    def outcome_variances(self) -> Floats:
        return self.tally.reward_variances[self._listed]

    @cached_property
    def table(self) -> Table:
        order = self._listed
        offsets = np.searchsorted(self.cell[order], np.arange(self.visits.size + 1))
        # Reweighting must not move a cell's mean reward.
        reward = self.reward + (self.mean_reward - self.by_cell(self.chance * self.reward)).ravel()[self.cell]
        following = np.maximum(self.tally.following[order], 0)
        outcomes = Outcomes(offsets, following, self.chance[order], reward[order], ~self.goes_on[order])
        return Table.from_outcomes(outcomes, *self.shape)

    @cached_property
    def backup(self) -> Backup:
        return compile_backup(self.question.recursion, self.table, self.question.discount)

    def pessimistic_backup(self) -> Backup:
        """The operator in which an unseen cell ends the episode with the worst value."""
        rewards = np.where(self.visits > 0, self.table.rewards, self.spans[:-1, WORST].min())
        table = Table(self.table.continuing, rewards, self.table.source)
        return compile_backup(self.question.recursion, table, self.question.discount)

    @cached_property
    def policy(self) -> Floats:
        """The logger's chance of each action in each context."""
        return ratio(self.visits, self.visits.sum(axis=1, keepdims=True))

    @cached_property
    def tail(self) -> Tail:
        contexts = self.shape[0]
        if self.question.then == "stop":
            return Tail(np.zeros(contexts), np.zeros(contexts), (0.0, 0.0), self.policy, None)
        backup = self.backup
        moves = backup.discount * mixing(self.policy) @ self.table.continuing
        rewards = (self.policy * backup.rewards).sum(axis=1)
        blank = self.visits.sum(axis=1) == 0
        if backup.discount >= 1:
            moves, endless = settle(moves, (rewards != 0) | blank)
            blank |= endless
        chain = Resolvent(moves)
        known, unknown = chain.solve(np.stack([rewards * ~blank, blank.astype(float)], axis=1)).T
        unknown = np.where(unknown > 1e-11, unknown, 0)
        values = (known / np.maximum(1 - unknown, 1e-9))[unknown < 0.95]
        span = self._step_before((values.min(), values.max())) if len(values) else self._endless_span()
        return Tail(known, unknown, span, self.policy * ~blank[:, None], chain)

    def _endless_span(self) -> tuple[float, float]:
        survey, discount = self.tally.survey, min(self.backup.discount, 1 - 1e-9)
        rewards = [reward for reward in (*survey.ending, *survey.going_on, 0) if np.isfinite(reward)]
        return min(rewards) / (1 - discount), max(rewards) / (1 - discount)

    def require_an_end(self) -> None:
        survey, question = self.tally.survey, self.question
        never_ends = not np.isfinite(survey.ending[WORST]) and self.start @ self.tail.unknown > 0.5
        if question.then == "logged" and question.discount == 1 and never_ends:
            raise UndefinedValue(
                "No episode in this log ends: each was only cut off, so the undiscounted value of going on has "
                "no limit. Give a discount below 1, or set `then` to 'stop' to count the plan's steps only."
            )

    @cached_property
    def spans(self) -> Floats:
        """(horizon + 1, 2): the worst and best value from each step on, if a cell can do what any row did."""
        return self._spans(self.tail.span)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """What no plan's value can pass, where the log shows all the values that the reward takes."""
        survey = self.tally.survey
        if survey.levels is None:
            return -np.inf, np.inf
        after = (0.0, 0.0)
        if self.question.then == "logged":
            after = (
                -np.inf if survey.going_on[WORST] < 0 else min(survey.ending[WORST], 0),
                np.inf if survey.going_on[BEST] > 0 else max(survey.ending[BEST], 0),
            )
        worst, best = self._spans(after)[0].tolist()
        return worst, best

    def _spans(self, after: tuple[float, float]) -> Floats:
        spans = [after]
        for _ in range(self.question.horizon):
            spans.append(self._step_before(spans[-1]))
        return np.array(spans[::-1])

    def _step_before(self, after: tuple[float, float]) -> tuple[float, float]:
        survey, discount = self.tally.survey, self.backup.discount
        worst, best = (discount * float(value) if discount else 0.0 for value in after)
        return (
            min(survey.ending[WORST], survey.going_on[WORST] + worst),
            max(survey.ending[BEST], survey.going_on[BEST] + best),
        )
