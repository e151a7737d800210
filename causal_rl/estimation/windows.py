"""How plans look in a log: the windows whose actions happen to be the plan."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from causal_rl.arrays import Floats, Ints
from causal_rl.estimation.question import Plan, Question
from causal_rl.estimation.sums import Source, Sums, added, group, returns, rounded, summed
from causal_rl.estimation.survey import Survey
from causal_rl.estimation.tally import start_rows
from causal_rl.logs.logs import Logs

_ENDED = -1


class Look(NamedTuple):
    """``share`` is the weight that whole windows have in ``conditional``."""

    seen: int
    logged_mean: float | None
    conditional: float | None
    share: float


@dataclass(frozen=True)
class Windows:
    """Each distinct window's actions, padded where the episode ended, with the count and sums of its returns.

    ``unpaid`` is what its cut-off episodes still had to earn. A window that is itself cut short is left out.
    """

    actions: Ints
    count: Floats
    total: Floats
    squares: Floats
    unpaid: Floats
    frequency: Floats

    @classmethod
    def of(cls, source: Source, survey: Survey, question: Question, going_on: Floats) -> "Windows":
        """``going_on`` is the logger's value of each state, and last that of an unknown one."""
        sums = summed(source, partial(_count, question)).by(range(question.horizon))
        moments, cut_off = sums.totals
        count, total, squares = moments.toarray().T
        return cls(sums.keys, count, total, squares, cut_off @ going_on, survey.action_counts / len(source))

    def look(self, plan: Plan) -> Look:
        # The rows are sorted, so those that start with a prefix are one stretch, led by the one that ends there.
        first, last = 0, len(self.actions)
        rows, weights = [], []
        remaining = np.cumprod(self.frequency[list(plan[::-1])])[::-1]
        for step, action in enumerate(plan):
            column = self.actions[first:last, step]
            if len(column) and column[0] == _ENDED:
                rows.append(first)
                weights.append(remaining[step])
            first, last = (first + column.searchsorted([action, action + 1])).tolist()
        seen = int(self.count[first:last].sum())
        if seen:
            rows.append(first)
            weights.append(1.0)
        mass = float(self.count[rows] @ weights)
        conditional = float((self.total[rows] + self.unpaid[rows]) @ weights) / mass if mass else None
        return Look(seen, float(self.total[first]) / seen if seen else None, conditional, seen / mass if mass else 0.0)

    @property
    def _whole(self) -> Ints:
        return np.flatnonzero(self.actions[:, -1] != _ENDED)

    def most_seen(self, most: int) -> list[Plan]:
        return self._top(self.count, most)

    def best_looking(self, most: int) -> list[Plan]:
        return self._top(self.total / self.count, most)

    def _top(self, score: Floats, most: int) -> list[Plan]:
        whole = self._whole
        order = np.lexsort((-self.count[whole], -rounded(score[whole])))
        return list(map(tuple, self.actions[whole[order[:most]]].tolist()))

    def luck(self, plan: Plan) -> float:
        """How much of a plan's logged mean is expected to be noise: its empirical-Bayes shrinkage."""
        whole, look = self._whole, self.look(plan)
        count, total = self.count[whole], self.total[whole]
        if look.logged_mean is None or len(whole) < 2:
            return 0.0
        size, grand = count.sum(), total.sum() / count.sum()
        between = count @ (total / count - grand) ** 2
        repeats = size - len(whole)
        within = max(self.squares[whole].sum() - total @ (total / count), 0) / repeats if repeats else np.inf
        spread = max(between - within * (len(whole) - 1), 0) / (size - count @ count / size)
        return float((look.logged_mean - grand) * (within / (within + look.seen * spread) if spread else 1.0))


def _count(question: Question, logs: Logs) -> Sums:
    rows = start_rows(logs, question.start)
    episode = logs.episode[rows]
    left = logs.offsets[episode + 1] - rows
    usable = (left >= question.horizon) | logs.terminated[episode]
    rows, episode, left = rows[usable], episode[usable], left[usable]
    columns = []
    earned: Floats = np.zeros(len(rows))
    for step in range(question.horizon):
        inside = step < left
        row = rows + step * inside
        columns.append(np.where(inside, logs.action[row], _ENDED))
        if question.then == "stop":
            earned += question.discount**step * inside * logs.reward[row]
    if question.then == "logged":
        earned = returns(logs.reward, logs.lengths.astype(np.int32)[logs.episode] - logs.step, question.discount)[rows]
    code, keys = group(columns)
    moments = np.stack([np.bincount(code, weights, len(keys)) for weights in (None, earned, earned**2)], axis=1)
    cut = ~logs.terminated[episode] & (question.then == "logged")
    states = len(logs.states) + 1
    weights = question.discount ** left[cut].astype(float)
    cut_off = added(code[cut], logs.final_state[episode[cut]] % states, weights, (len(keys), states))
    return Sums(keys, (sparse.csr_array(moments.astype(float)), cut_off))
