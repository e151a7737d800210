"""A log's one-step counts, kept apart for blocks of whole episodes.

The blocks are independent, which gives intervals and held-out folds without a second look at the rows.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from causal_rl.arrays import Floats, Ints, Matrix
from causal_rl.estimation.question import Memory
from causal_rl.estimation.sums import Source, Sums, added, fingerprint, group, summed
from causal_rl.logs.logs import UNKNOWN, Logs

END = -2  # stands for the next state of a row that ends its episode
MOST_LEVELS = 20


@dataclass(frozen=True)
class Survey:
    """What must be known of a whole log before its pieces are counted.

    ``levels`` lists the reward's values where it has few. ``ending`` and ``going_on`` are the least and greatest
    reward of the rows that end an episode and of the others; each is (inf, -inf) where there are no such rows.
    """

    longest: int
    levels: Floats | None
    ending: tuple[float, float]
    going_on: tuple[float, float]
    action_counts: Ints
    blocks: int

    @classmethod
    def of(cls, source: Source) -> "Survey":
        longest, rewards, least, greatest, counts = zip(*source.map(_survey_piece), strict=True)
        levels = np.unique(np.concatenate(rewards))
        ending, going_on = zip(np.min(least, axis=0).tolist(), np.max(greatest, axis=0).tolist(), strict=True)
        # A reward that hardly repeats is a measurement, however short the log.
        few = len(levels) <= min(MOST_LEVELS, max(2, len(source) // 4))
        blocks = 1000 if len(source) <= 1_000_000 else 200
        return cls(max(longest), levels if few else None, ending, going_on, np.sum(counts, axis=0), blocks)


def _survey_piece(logs: Logs) -> tuple[int, Floats, list[float], list[float], Ints]:
    rewards = pd.unique(logs.reward[:1000])
    if len(rewards) <= MOST_LEVELS:
        rewards = pd.unique(logs.reward)
    kinds = logs.reward[logs.ends], logs.reward[~logs.ends]
    least, greatest = [kind.min(initial=np.inf) for kind in kinds], [kind.max(initial=-np.inf) for kind in kinds]
    counts = np.bincount(logs.action, minlength=len(logs.actions))
    return int(logs.lengths.max()), rewards[: MOST_LEVELS + 1], least, greatest, counts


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
    def of(cls, source: Source, survey: Survey, memory: Memory, start: int | None) -> "Tally":
        kinds, starts = summed(source, partial(_count, survey, memory, start))
        action, key, next_key, level = kinds.keys.T
        keys = np.unique(np.concatenate([key, next_key[next_key >= 0]]))
        following = np.where(next_key >= 0, np.searchsorted(keys, next_key), next_key)
        following[next_key == UNKNOWN] = len(keys)
        place = np.searchsorted(keys, starts.keys[:, 0])
        spread = added(place, np.arange(len(place)), None, (len(keys) + 1, len(place)))
        counts, *rewards = kinds.totals
        paid, squares = (rewards[0], rewards[1].sum(axis=1)) if rewards else (None, None)
        base = np.append(keys & _state_bits(len(source.states)), UNKNOWN)
        context = np.searchsorted(keys, key)
        return cls(survey, base, action, context, following, level, counts, paid, squares, spread @ starts.totals[0])


def start_rows(logs: Logs, start: int | None) -> Ints:
    return logs.offsets[:-1] if start is None else np.flatnonzero(logs.state == start)


def _count(survey: Survey, memory: Memory, start: int | None, logs: Logs) -> tuple[Sums, Sums]:
    level = np.zeros(len(logs), np.int8)
    for threshold in () if survey.levels is None else survey.levels[1:]:
        level += logs.reward >= threshold
    key, next_key = _context_keys(logs, memory, level)
    block = np.repeat(episode_blocks(logs, survey.blocks), logs.lengths)
    code, kinds = group([logs.action, key, next_key, level])
    shape = (len(kinds), survey.blocks)
    totals = [added(code, block, None, shape)]
    if survey.levels is None:
        totals += [added(code, block, logs.reward, shape), added(code, 0 * block, logs.reward**2, (len(kinds), 1))]
    rows = start_rows(logs, start)
    place, firsts = group([key[rows]])
    return Sums(kinds, tuple(totals)), Sums(firsts, (added(place, block[rows], None, (len(firsts), survey.blocks)),))


def _state_bits(states: int) -> int:
    return (1 << states.bit_length()) - 1


def _context_keys(logs: Logs, memory: Memory, level: Ints) -> tuple[Ints, Ints]:
    """Each row's context and its next one: a hash of the history, with the state's code in the low bits."""
    key, next_key = logs.state.astype(np.int64), logs.next_state.astype(np.int64)
    if memory != Memory():
        step = logs.step
        if memory.depth is None:
            tokens = fingerprint([logs.state, logs.action, level, step])
            running = tokens.cumsum()
            history = running - np.repeat((running - tokens)[logs.offsets[:-1]], logs.lengths)
        else:
            columns = [np.minimum(step + 1, memory.steps)]
            tokens = (key * len(logs.actions) + logs.action) * MOST_LEVELS + level + 1
            columns += [np.roll(tokens, lag) * (step >= lag) for lag in range(memory.depth)]
            history = fingerprint(columns)
        high = (history >> np.uint64(1)).view(np.int64) & ~_state_bits(len(logs.states))
        next_key |= high  # UNKNOWN has all its bits set, and stays as it is
        key = np.where(step == 0, key, np.roll(next_key, 1))
    next_key[logs.ends] = END
    return key, next_key


def episode_blocks(logs: Logs, blocks: int) -> Ints:
    """Each episode's block, which follows from its id alone, so that it is the same in whichever piece it lies."""
    ids = pd.Series(logs.episodes)
    if not pd.api.types.is_integer_dtype(ids):
        # Episode "ep-017" goes where episode 17 does: how ids are spelled should not change a result.
        text = ids.astype(str)
        digits = text.str.replace(r"\D+", "", regex=True)
        numbered = digits.str.len().between(1, 18).all() and (ids := digits.astype("int64[pyarrow]")).is_unique
        if not numbered:
            ids = pd.util.hash_pandas_object(text, index=False, categorize=False)
    return (fingerprint([ids.to_numpy()]) % np.uint64(blocks)).astype(np.int32)
