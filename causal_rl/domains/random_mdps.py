"""Random MDPs, for the experiments of Fyksen (2024), chapter 4."""

import numpy as np
from scipy import sparse

from causal_rl.limits import require_memory, whole_number
from causal_rl.model.mdp import MDP


def random_mdp(
    states: int = 10, actions: int = 4, seed: int = 0, *, successors: int | None = None, discount: float = 0.99
) -> MDP:
    """An MDP that never ends, with standard normal rewards (S, A) and each row of chances uniform on the simplex.

    By default any state can follow. With ``successors``, each state and action draws that many next states, with
    replacement, and the model is sparse.

    >>> random_mdp(10, 4, seed=1)
    MDP with 10 states, 4 actions and discount 0.99
    """
    states, actions = whole_number(states, "states", least=1), whole_number(actions, "actions", least=1)
    width = states if successors is None else whole_number(successors, "successors", least=1)
    size = states * actions * width * (24 if successors is None else 120)
    require_memory(size, f"A random MDP of {states:,} states", "Use fewer states, or a small number of `successors`.")
    rng = np.random.default_rng(whole_number(seed, "seed"))
    rewards = rng.standard_normal((states, actions))
    chances = rng.dirichlet(np.ones(width), (states, actions))
    if successors is None:
        return MDP.from_arrays(chances, rewards, discount)
    rows = np.repeat(np.arange(states * actions), width)
    columns = rng.integers(states, size=len(rows))
    transitions = sparse.csr_array((chances.ravel(), (rows, columns)), (states * actions, states))
    return MDP.from_arrays(transitions, rewards, discount)
