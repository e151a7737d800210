"""The rows of a log that the regressions use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causal_rl.arrays import Bools, Floats, Ints
from causal_rl.logs.logs import UNKNOWN, Logs

NO_ACTION = -1
# Episodes are the independent units, so a sample shortens them before it keeps fewer than this.
_LEAST_KEPT = 1_000


@dataclass(frozen=True, eq=False)
class Points:
    """Every row of some episodes, and after an episode's last row one more point: the state that it stopped in.

    So point i leads to point i + 1. Those last points have ``NO_ACTION``. ``episode`` points into ``episodes``, the
    numbers in the log. ``complete`` marks the rows whose whole outcome may be used, next state included.
    """

    episodes: Ints
    episode: Ints
    step: Ints
    state: Ints
    action: Ints
    reward: Floats
    ends: Bools
    complete: Bools

    def __len__(self) -> int:
        return len(self.step)

    @cached_property
    def acted(self) -> Bools:
        acted: Bools = self.action != NO_ACTION
        return acted

    def columns(self, states: Any, history: int) -> list[tuple[Any, Ints]]:
        """Each feature as a pandas series and, for each point, a place in it or -1."""
        import pandas as pd

        found = [(values, self.state) for _, values in states.items()]
        actions = pd.Series(range(self.action.max() + 1), dtype="category")
        for lag in range(1, history + 1):
            earlier = np.where(self.step >= lag, np.roll(self.state, lag), -1)
            found += [(values, earlier) for _, values in states.items()]
            found.append((actions, np.where(self.step >= lag, np.roll(self.action, lag), -1)))
        return found


def gather(logs: Logs, episodes: Ints, most_rows: int, most_steps: int | None, rng: np.random.Generator) -> Points:
    """The first steps of these episodes, or of a random sample of them where they have over ``most_rows`` rows."""
    lengths = logs.lengths[episodes].clip(max=most_steps or len(logs))
    if lengths.sum() > most_rows:
        kept = min(len(episodes), _LEAST_KEPT)
        if lengths.mean() * kept > most_rows:
            lengths = lengths.clip(max=max(most_rows // kept, 1))
        chosen = np.sort(rng.permutation(len(episodes))[: max(kept, int(most_rows / lengths.mean()))])
        episodes, lengths = episodes[chosen], lengths[chosen]
    episode = np.repeat(np.arange(len(episodes)), lengths + 1)
    last = (lengths + 1).cumsum() - 1
    step = np.arange(len(episode)) - (last - lengths)[episode]
    row = (logs.offsets[episodes][episode] + step).clip(max=len(logs) - 1)
    state, action, reward = logs.state[row].astype(np.int64), logs.action[row].astype(np.int64), logs.reward[row]
    whole = lengths == logs.lengths[episodes]
    state[last[whole]] = logs.final_state[episodes[whole]]
    action[last], reward[last] = NO_ACTION, 0.0
    ends, lost = np.zeros((2, len(step)), bool)
    ends[last - 1] = whole & logs.terminated[episodes]
    unseen = last[state[last] == UNKNOWN]
    lost[unseen - 1], state[unseen] = ~ends[unseen - 1], state[unseen - 1]
    complete = (action != NO_ACTION) & ~lost
    if lost.any():
        # Only rows that go on can lose their next state. Dropping those alone would make endings look too common,
        # so the endings of each step are dropped in the same share.
        share = np.bincount(step, lost) / np.bincount(step, (action != NO_ACTION) & ~ends).clip(min=1)
        complete &= ~(ends & (rng.random(len(step)) < share[step]))
    return Points(episodes, episode, step, state, action, reward.astype(float), ends, complete)
