"""A first look at a whole log."""

import string
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causal_rl.arrays import Floats, Ints
from causal_rl.errors import TooLarge
from causal_rl.estimation.sums import Source, fingerprint
from causal_rl.logs.logs import UNKNOWN, Logs

MOST_LEVELS = 20
MAX_REWARD = 1e100


@dataclass(frozen=True)
class Survey:
    """What must be known of a whole log before its pieces are counted.

    ``levels`` lists the reward's values where it has few. ``ending`` and ``going_on`` are the least and greatest
    reward of the rows that end an episode and of the others; each is (inf, -inf) where there are no such rows.
    Some episode shows where it went on to after each of its first ``followed`` rows. ``longest_blind`` is the length of
    the longest that was cut off with no next state, or 0.
    """

    longest: int
    followed: int
    longest_blind: int
    levels: Floats | None
    ending: tuple[float, float]
    going_on: tuple[float, float]
    action_counts: Ints
    blocks: int
    id_prefix: str

    @classmethod
    def of(cls, source: Source) -> "Survey":
        lengths, rewards, least, greatest, counts, first_ids = zip(*source.map(_survey_piece), strict=True)
        levels = np.unique(np.concatenate(rewards))
        ending, going_on = zip(np.min(least, axis=0).tolist(), np.max(greatest, axis=0).tolist(), strict=True)
        # A reward that hardly repeats is a measurement, however short the log.
        few = len(levels) <= min(MOST_LEVELS, max(2, len(source) // 4))
        # Fewer blocks keep a large log's table small. The intervals allow for their number.
        blocks = 1000 if len(source) <= 1_000_000 else 200 if len(source) <= 5_000_000 else 64
        prefix = min(first_ids, key=lambda text: (len(text), text)).rstrip(string.digits)
        if max(-min(ending[0], going_on[0]), ending[1], going_on[1]) > MAX_REWARD:
            raise TooLarge(f"A reward is past the limit of {MAX_REWARD:g}. If it marks a missing value, correct it.")
        longest, followed, blind = np.max(lengths, axis=0).tolist()
        return cls(
            longest, followed, blind, levels if few else None, ending, going_on, np.sum(counts, axis=0), blocks, prefix
        )

    def block_of(self, logs: Logs) -> Ints:
        """Each episode's block, which follows from its id, so that it is the same in whichever piece it lies."""
        if pd.api.types.is_integer_dtype(logs.episodes):
            numbers = np.asarray(logs.episodes)
        else:
            # Episode "ep-017" goes where episode 17 does: how ids are spelled should not change a result.
            text = pd.Series(logs.episodes).astype("string[pyarrow]")
            digits = text.str.slice(len(self.id_prefix))
            numbered = (text.str.startswith(self.id_prefix) & digits.str.fullmatch("[0-9]{1,18}")).to_numpy(bool)
            numbers = np.empty(len(text), np.uint64)
            numbers[numbered] = digits[numbered].astype("int64[pyarrow]").to_numpy(np.int64)
            numbers[~numbered] = pd.util.hash_pandas_object(text[~numbered], index=False, categorize=False)
        return (fingerprint([numbers]) % np.uint64(self.blocks)).astype(np.int32)


def _survey_piece(logs: Logs) -> tuple[list[int], Floats, list[float], list[float], Ints, str]:
    rewards = pd.unique(logs.reward[:1000])
    if len(rewards) <= MOST_LEVELS:
        rewards = pd.unique(logs.reward)
    kinds = logs.reward.compress(logs.ends), logs.reward.compress(~logs.ends)
    least, greatest = [kind.min(initial=np.inf) for kind in kinds], [kind.max(initial=-np.inf) for kind in kinds]
    counts = np.bincount(logs.action, minlength=len(logs.actions))
    cut, blind = ~logs.terminated, logs.final_state == UNKNOWN
    lengths = [logs.lengths.max(), (logs.lengths - 1 + (cut & ~blind)).max(), (logs.lengths * (cut & blind)).max()]
    return lengths, rewards[: MOST_LEVELS + 1], least, greatest, counts, str(logs.episodes[0])
