"""A log's one-step counts, kept apart for blocks of whole episodes.

The blocks are independent, which gives intervals and held-out folds without a second look at the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from causal_rl.arrays import Floats, Ints, Matrix
from causal_rl.estimation.question import Memory
from causal_rl.estimation.sums import Source, Sums, added, distinct, fingerprint, summed
from causal_rl.estimation.survey import MOST_LEVELS, Survey
from causal_rl.logs.logs import UNKNOWN, Logs
from causal_rl.logs.ranking import rank_rows

END = -2  # stands for the next state of a row that ends its episode


@dataclass(frozen=True)
class Tally:
    """The T kinds of transition in a log, sorted by action and then by context.

    A context is a state with whatever history joins it. ``base`` gives the state's code for each context; the last
    context stands for a next state that the log does not give. ``counts`` is (T, blocks), and so is ``paid``, the
    rewards, unless each kind has one ``level`` of reward. ``starts`` counts where plans start, (contexts, blocks).
    """

    survey: Survey
    base: Ints
    action: Ints
    context: Ints
    following: Ints
    level: Ints
    counts: Matrix
    paid: Matrix | None
    squares: Floats | None
    starts: Matrix

    @classmethod
    def of(cls, source: Source, survey: Survey, memories: Sequence[Memory], start: int | None) -> list["Tally"]:
        """One tally for each memory, from one pass over the log.

        Each memory must hold the ones before it. The plain state is counted by itself.
        """
        sums = summed(source, partial(_count, survey, memories, start))
        views = (sums.by([0, 2 + 2 * place, 3 + 2 * place, 1]) for place in range(len(memories)))
        return [cls._numbered(view, survey, len(source.states)) for view in views]

    @classmethod
    def _numbered(cls, kinds: Sums, survey: Survey, states: int) -> "Tally":
        action, key, next_key, level = map(np.ascontiguousarray, kinds.keys.T)
        known = next_key >= 0
        both = np.concatenate([key, next_key[known]])
        number, example = rank_rows([both])
        context, following = number[: len(key)].astype(np.intp), np.where(next_key == UNKNOWN, len(example), END)
        following[known] = number[len(key) :]
        counts, first_counts, *rewards = kinds.totals
        starts = added(context, np.arange(len(key)), None, (len(example) + 1, len(key))) @ first_counts
        paid, squares = (rewards[0], rewards[1].sum(axis=1)) if rewards else (None, None)
        base = np.append(both[example] & _state_bits(states), UNKNOWN)
        return cls(survey, base, action, context, following, level, counts, paid, squares, starts)

    @cached_property
    def rewards(self) -> Floats:
        """The mean reward of each kind."""
        levels: Any = self.survey.levels
        means: Floats = levels[self.level] if self.paid is None else self.paid.sum(axis=1) / self.counts.sum(axis=1)
        return means

    @cached_property
    def reward_variances(self) -> Floats:
        if self.squares is None:
            return np.zeros(len(self.action))
        variances: Floats = np.maximum(self.squares / self.counts.sum(axis=1) - self.rewards**2, 0)
        return variances

    @cached_property
    def by_context(self) -> Ints:
        """The order that sorts the kinds by context, and then by action."""
        return np.argsort(self.context, kind="stable")


def start_rows(logs: Logs, start: int | None) -> Ints:
    return logs.offsets[:-1] if start is None else np.flatnonzero(logs.state == start)


def _count(survey: Survey, memories: Sequence[Memory], start: int | None, logs: Logs) -> Sums:
    level = np.zeros(len(logs), np.int8)
    for threshold in () if survey.levels is None else survey.levels[1:]:
        level += logs.reward >= threshold
    following = logs.next_state.copy()
    following[logs.offsets[1:][logs.terminated] - 1] = END
    if memories[-1] == Memory():
        code, rows = distinct([logs.action, logs.state, following, level])
        contexts = [logs.state[rows].astype(np.int64), following[rows]]
    else:
        # A token stands for a row's state, action and reward.
        tokens = logs.state * np.int64(len(logs.actions) * MOST_LEVELS) + (logs.action * MOST_LEVELS + (level + 1))
        code, rows = distinct([tokens, following, *_history(logs, memories[-1], tokens, slice(None))])
        contexts = [
            _context_keys(logs, _history(logs, memory, tokens, rows, ahead), states)
            for memory in memories
            for ahead, states in enumerate((logs.state[rows], following[rows]))
        ]
    keys = [logs.action[rows], level[rows], *contexts]

    block, firsts = np.repeat(survey.block_of(logs), logs.lengths), start_rows(logs, start)
    shape = (len(rows), survey.blocks)
    totals = [added(code, block, None, shape), added(code[firsts], block[firsts], None, shape)]
    if survey.levels is None:
        totals += [added(code, block, logs.reward, shape), added(code, 0 * block, logs.reward**2, (len(rows), 1))]
    return Sums(np.stack(keys, axis=1), tuple(totals))


def _state_bits(states: int) -> int:
    return (1 << states.bit_length()) - 1


def _history(logs: Logs, memory: Memory, tokens: Ints, rows: Any, ahead: int = 0) -> list[Ints]:
    """Columns that hold what is remembered at these rows, or one step ``ahead``."""
    step = logs.step[rows] + ahead
    if memory.depth is None:
        marks = fingerprint([tokens, logs.step])
        before = marks.cumsum() - marks
        before -= np.repeat(before[logs.offsets[:-1]], logs.lengths)
        return [(before + marks if ahead else before)[rows]]
    earlier = [np.roll(tokens, lag - ahead)[rows] * (step >= lag) for lag in range(1, memory.depth + 1)]
    return [np.minimum(step, memory.steps), *earlier]


def _context_keys(logs: Logs, history: list[Ints], states: Ints) -> Ints:
    """A hash of the history, with the state's code in the low bits. An end and an unknown state keep their codes."""
    high = (fingerprint(history) >> np.uint64(1)).view(np.int64) & ~_state_bits(len(logs.states))
    return high | states  # the negative codes have all their high bits set
