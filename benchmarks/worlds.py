"""Models that several benchmarks, studies and tests share."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import causal_rl as cr


def icu_sepsis():
    """The ICU-Sepsis MDP of the package icu-sepsis (MIT), and its clinicians' policy."""
    arrays = np.load(Path(find_spec("icu_sepsis").origin).parent / "envs" / "assets" / "dynamics.npz")
    mdp = cr.MDP.from_arrays(arrays["tx_mat"], arrays["r_mat"], 1.0, [713, 714, 715], start=arrays["d_0"])
    return mdp, arrays["expert_policy"]


class LastingCause:
    """Three steps in which a hidden coin, tossed once, pushes the state up or down. The reward is the next state.

    The logger mostly repeats the state as its action. So the state is not Markov, though no action is confounded
    given the history.
    """

    # The chance that the next state is 1, by coin, state and action.
    RISE = np.array([[[0.05, 0.3], [0.15, 0.2]], [[0.6, 0.95], [0.9, 0.7]]])
    FIRST = np.array([0.2, 0.8])

    @classmethod
    def log(cls, episodes, seed):
        rng = np.random.default_rng(seed)
        coin = rng.integers(2, size=episodes)
        state, steps = 1 * (rng.random(episodes) < cls.FIRST[coin]), []
        for step in range(3):
            action = state ^ (rng.random(episodes) < 0.25)
            following = 1 * (rng.random(episodes) < cls.RISE[coin, state, action])
            columns = {"step": step, "state": state, "action": action, "reward": following, "terminated": step == 2}
            steps.append(pd.DataFrame({"episode": np.arange(episodes), **columns}))
            state = following
        return pd.concat(steps, ignore_index=True)

    @classmethod
    def true_value(cls, plan):
        up, total = cls.FIRST, 0.0
        for action in plan:
            up = (1 - up) * cls.RISE[:, 0, action] + up * cls.RISE[:, 1, action]
            total += up.mean()
        return total
