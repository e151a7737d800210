"""A process with a continuous state and a logger who reacts to it, for checking estimates against the truth.

A patient has a severity and a reserve. Treatment (action 1) lowers the severity, more so with reserve left, and uses
the reserve up. The logger treats the sicker patients more often, and the sickest tend to drop out, which ends the
episode at a cost. Any episode may also end by discharge. The dynamics are the same at every step, so an episode that
is still running after its last logged step is cut off, not ended.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

HORIZON = 3
ACTIONS = (0, 1)
STATE = ["severity", "reserve"]

Policy = Callable[[np.ndarray], np.ndarray]


def reactive(state: np.ndarray) -> np.ndarray:
    """The logger's chance of treating, which stays between 0.15 and 0.85."""
    return 0.15 + 0.7 * expit(2 * state[:, 0] - 0.5 * state[:, 1])


def _first_states(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal((count, 2))


def _step(state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    severity, reserve = state.T
    noise = rng.standard_normal((3, len(state)))
    next_severity = 0.6 * severity + 0.4 * np.sin(2 * reserve) + 0.4 - action * (0.3 + expit(2 * reserve))
    next_reserve = 0.7 * reserve - 0.3 * np.tanh(severity) + 0.2 - 0.5 * action
    following = np.column_stack([next_severity + 0.6 * noise[0], next_reserve + 0.5 * noise[1]])
    luck = rng.random(len(state))
    dropped = luck < 0.4 * expit(2 * following[:, 0] - 3)
    reward = 1 - np.logaddexp(0, 1.5 * following[:, 0]) + 0.3 * np.tanh(severity * reserve) - 0.4 * action - dropped
    return following, reward + 0.3 * noise[2], dropped | (luck > 0.88)


def log(episodes: int, seed: int, steps: int = HORIZON, logger: Policy = reactive) -> pd.DataFrame:
    """Episodes of at most ``steps`` rows. Read them with ``read_logs(frame, state=STATE)``."""
    rng = np.random.default_rng(seed)
    state, alive, parts = _first_states(episodes, rng), np.arange(episodes), []
    for step in range(steps):
        action = (rng.random(len(state)) < logger(state)).astype(int)
        following, reward, ended = _step(state, action, rng)
        parts.append((alive, np.full(len(alive), step), *state.T, action, reward, *following.T, ended))
        state, alive = following[~ended], alive[~ended]
    names = ["episode", "step", *STATE, "action", "reward", *(f"next_{name}" for name in STATE), "terminated"]
    columns = dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    columns["truncated"] = (columns["step"] == steps - 1) & ~columns["terminated"]
    order = np.argsort(columns["episode"], kind="stable")
    return pd.DataFrame({name: column[order] for name, column in columns.items()})


def true_value(plan: Sequence[int | None], then: str = "stop", discount: float = 1.0) -> float:
    """By a million simulated episodes, with a standard error near 0.002. None in a plan stands for the logger."""
    return _simulated(tuple(plan), then, discount)


@cache
def _simulated(plan: tuple[int | None, ...], then: str, discount: float, episodes: int = 1_000_000) -> float:
    rng = np.random.default_rng(0)
    state, total, step = _first_states(episodes, rng), 0.0, 0
    while len(state) and (step < len(plan) or then == "logged"):
        fixed = plan[step] if step < len(plan) else None
        action = rng.random(len(state)) < (reactive(state) if fixed is None else fixed)
        following, reward, ended = _step(state, action.astype(float), rng)
        state, total, step = following[~ended], total + discount**step * reward.sum(), step + 1
    return float(total / episodes)
