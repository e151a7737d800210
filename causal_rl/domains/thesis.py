"""The two small MDPs of Fyksen (2024), chapter 3."""

import numpy as np

from causal_rl.model.mdp import MDP


def figure_3_1() -> MDP:
    """The plan that looks best, (A1, A0), starts with the worse action."""
    return _two_steps(to_first=(0.9, 0.1), rewards=[(0, 5), (10, 0), (0, 1)])


def figure_3_4() -> MDP:
    """The best fixed plan, (A1, A1), starts with another action than the best policy."""
    return _two_steps(to_first=(0.5, 0.0), rewards=[(0, 3), (20, 0), (0, 10)])


def _two_steps(to_first: tuple[float, float], rewards: list[tuple[int, int]]) -> MDP:
    transitions = np.zeros((4, 2, 4))
    transitions[0, :, 1] = to_first
    transitions[0, :, 2] = 1 - transitions[0, :, 1]
    transitions[1:, :, 3] = 1
    return MDP.from_arrays(
        transitions,
        [*rewards, (0, 0)],
        discount=1.0,
        terminal=["end"],
        start=[1, 0, 0, 0],
        states=["S0", "S1", "S2", "end"],
        actions=["A0", "A1"],
    )
