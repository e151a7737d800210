"""Episodes of a policy in a model."""

from typing import Any

import numpy as np
import pandas as pd

from causal_rl.arrays import Bools, Floats, Ints
from causal_rl.jit import Kernel
from causal_rl.limits import MAX_HORIZON, require_memory, whole_number
from causal_rl.logs.alias import Alias, Simulator, alias_table, draw, simulator_of
from causal_rl.logs.logs import Logs
from causal_rl.model.mdp import MDP
from causal_rl.model.policy import policy_table

_BLOCK_ROWS = 1 << 22
_ROW_BYTES = 16


def sample(mdp: MDP, policy: Any, episodes: int = 1000, horizon: int = 20, seed: int | None = 0) -> Logs:
    """Run ``policy``, an (S, A) table or one action for each state, from the model's start distribution.

    An episode that has not ended after ``horizon`` steps is truncated. The log's codes are the model's numbers,
    and its labels the model's labels.

    >>> from causal_rl.domains import figure_3_1
    >>> sample(figure_3_1(), [0, 0, 1, 0], episodes=50)
    Logs of 50 episodes and 100 rows, with 4 states and 2 actions
    """
    episodes = whole_number(episodes, "episodes", least=1)
    horizon = whole_number(horizon, "horizon", least=1, most=MAX_HORIZON)
    rng = np.random.default_rng(seed if seed is None else whole_number(seed, "seed"))
    choices, actions = alias_table(policy_table(mdp, policy))
    simulator = simulator_of(mdp)

    def require(size: int) -> None:
        require_memory(size, f"A log of {episodes:,} episodes", "Sample fewer or shorter episodes.")

    # Where episodes can end early their rows cannot be counted beforehand, so the log grows a block at a time.
    can_end = simulator.outcomes.ends.any()
    require(episodes * (24 + _ROW_BYTES * (2 if can_end else horizon)))
    offsets, final, ended = np.zeros(episodes + 1, np.int64), np.empty(episodes, np.int32), np.empty(episodes, bool)
    blocks: list[list[Any]] = []
    done = 0
    while done < episodes:
        first, room = int(offsets[done]), (episodes - done) * horizon
        if can_end:
            room = min(room, _BLOCK_ROWS)
            require(_ROW_BYTES * (first + 2 * room))
        columns = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        run = _run_episodes.sized(8 * room)
        done = run(simulator, choices, actions, mdp.n_actions, horizon, rng, done, offsets, final, ended, *columns)
        blocks.append([column[: offsets[done] - first] for column in columns])
    state, action, reward = map(np.concatenate, zip(*blocks, strict=True)) if can_end else blocks[0]
    states = pd.DataFrame({"state": list(mdp.states)})
    return Logs(offsets, state, action, reward, final, ended, states, tuple(mdp.actions), pd.RangeIndex(episodes))


@Kernel
def _run_episodes(
    simulator: Simulator,
    choices: Alias,
    chosen: Ints,
    n_actions: int,
    horizon: int,
    rng: np.random.Generator,
    episode: int,
    offsets: Ints,
    final: Ints,
    ended: Bools,
    states: Ints,
    actions: Ints,
    rewards: Floats,
) -> int:
    """Add episodes while a whole one fits in the three columns, and return how many the log now has."""
    start, first_states, step, outcomes = simulator
    first, row = offsets[episode], 0
    while episode < len(final) and row + horizon <= len(states):
        state, ends = first_states[draw(start.offsets, start.keep, start.other, 0, rng.random())], False
        for _ in range(horizon):
            action = chosen[draw(choices.offsets, choices.keep, choices.other, state, rng.random())]
            entry = draw(step.offsets, step.keep, step.other, state * n_actions + action, rng.random())
            states[row], actions[row], rewards[row] = state, action, outcomes.reward[entry]
            state, ends = outcomes.next_state[entry], outcomes.ends[entry]
            row += 1
            if ends:
                break
        final[episode], ended[episode], offsets[episode + 1] = state, ends, first + row
        episode += 1
    return episode
