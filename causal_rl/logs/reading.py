"""From a table to a checked log."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from causal_rl.logs.logs import UNKNOWN, Logs
from causal_rl.logs.table_files import as_flags, read_table


def read_logs(
    source: Any,
    *,
    episode: str | None = None,
    step: str | None = None,
    state: str | Sequence[str] | None = None,
    action: str | None = None,
    reward: str | None = None,
    next_state: str | Sequence[str] | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
) -> Logs:
    """Read a log from a path or a data frame."""
    if isinstance(source, Logs):
        return source
    frame = read_table(source)
    episode, step = episode or "episode", step or "step"
    terminated, truncated = terminated or "terminated", truncated or "truncated"
    names = [state or "state"] if isinstance(state, str | None) else list(state)
    following = [next_state] if isinstance(next_state, str) else list(next_state or (f"next_{n}" for n in names))
    frame = frame.sort_values([episode, step] if step in frame else episode, kind="stable")
    codes, episodes = pd.factorize(frame[episode])
    offsets = np.r_[0, np.cumsum(np.bincount(codes))]
    last = frame.iloc[offsets[1:] - 1]
    seen, final = frame[names], np.full(len(last), UNKNOWN, np.int32)
    known = np.zeros(len(last), bool)
    if all(name in frame for name in following):
        known = last[following].notna().all(axis=1).to_numpy()
        seen = pd.concat([seen, last[following][known].set_axis(names, axis=1)])
    state_codes = seen.groupby(names).ngroup().to_numpy(np.int32)
    final[known] = state_codes[len(frame) :]
    action_codes, actions = pd.factorize(frame[action or "action"], sort=True)
    if terminated in frame:
        ended = as_flags(last[terminated])
    else:
        ended = ~as_flags(last[truncated]) if truncated in frame else np.ones(len(last), bool)
    return Logs(
        offsets,
        state_codes[: len(frame)],
        action_codes.astype(np.int32),
        frame[reward or "reward"].to_numpy(float),
        final,
        ended,
        seen.drop_duplicates().sort_values(names).reset_index(drop=True),
        tuple(actions.tolist()),
        np.asarray(episodes),
    )
