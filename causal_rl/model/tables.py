"""Turn users' transition and reward arrays into a checked ``Table``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from causal_rl.arrays import Bools, Floats
from causal_rl.errors import InvalidInput
from causal_rl.model.checks import Labels, numbers, require_finite, require_probabilities, require_unit_sums
from causal_rl.model.dynamics import DenseOutcomes, Outcomes, Table

# A dense array with fewer entries than this share is quicker to work on as a sparse one.
_SPARSE_SHARE = 0.1


def shape_of(transitions: Any) -> tuple[int, int]:
    """The number of states and of actions."""
    shape = transitions.shape
    if sparse.issparse(transitions):
        if len(shape) == 2 and 0 not in shape and shape[0] % shape[1] == 0:
            return shape[1], shape[0] // shape[1]
    elif len(shape) == 3 and 0 not in shape and shape[0] == shape[2]:
        return shape[0], shape[1]
    raise InvalidInput(f"transitions must be dense (S, A, S) or sparse (S * A, S), and has the shape {shape}.")


@dataclass(frozen=True)
class TableBuilder:
    """Rows of terminal states and of unavailable actions are ignored, whatever they hold."""

    states: Labels
    actions: Labels
    terminal: Bools
    available: Bools

    @property
    def _used(self) -> Bools:
        return (self.available & ~self.terminal[:, None]).ravel()

    def _cell(self, row: int) -> str:
        state, action = divmod(int(row), len(self.actions))
        return f"state {self.states[state]!r}, action {self.actions[action]!r}"

    def _row_sums(self, sums: Floats) -> Floats:
        sums = np.where(self._used, sums, 1.0)
        advice = "If the action cannot be taken there, say so in `available` or `terminal`."
        require_unit_sums(sums, lambda row: f"The transition probabilities of {self._cell(row)}", advice)
        return sums

    def _rewards(self, rewards: Any) -> Any:
        """As (S * A, 1), or dense or sparse (S * A, S)."""
        states, actions = len(self.states), len(self.actions)
        rewards = sparse.csr_array(rewards, dtype=float) if sparse.issparse(rewards) else numbers(rewards, "rewards")
        if rewards.shape == (states, actions):
            return (rewards.toarray() if sparse.issparse(rewards) else rewards).reshape(-1, 1)
        if rewards.shape not in ((states, actions, states), (states * actions, states)):
            raise InvalidInput(
                f"rewards must be ({states}, {actions}) or shaped as transitions, and has the shape {rewards.shape}."
            )
        return rewards.reshape(states * actions, states)

    def from_arrays(self, transitions: Any, rewards: Any) -> Table:
        reward = self._rewards(rewards)
        if not sparse.issparse(transitions):
            transitions = transitions.reshape(-1, len(self.states))
            if np.count_nonzero(transitions) > _SPARSE_SHARE * transitions.size:
                return self._dense(transitions, reward.toarray() if sparse.issparse(reward) else reward)
        matrix = sparse.csr_array(transitions, dtype=float)
        row = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        paid = reward[row, 0 if reward.shape[1] == 1 else matrix.indices] if len(row) else np.zeros(0)
        return self.from_outcomes(Outcomes(matrix.indptr, matrix.indices, matrix.data, paid, np.zeros(len(row), bool)))

    def from_outcomes(self, outcomes: Outcomes) -> Table:
        rows = len(self._used)
        row = np.repeat(np.arange(rows), np.diff(outcomes.offsets))
        keep = self._used[row] & (outcomes.probability != 0)
        row, next_state, chance, reward, ends = (column[keep] for column in (row, *outcomes[1:]))
        require_probabilities(chance, lambda entry: f"A transition probability of {self._cell(row[entry])}")
        require_finite(reward, lambda entry: f"The reward of {self._cell(row[entry])}")
        if (outside := (next_state < 0) | (next_state >= len(self.states))).any():
            raise InvalidInput(f"The next state {next_state[outside][0]} of {self._cell(row[outside][0])} is no state.")
        chance = chance / self._row_sums(np.bincount(row, chance, rows).astype(float))[row]
        offsets = np.searchsorted(row, np.arange(rows + 1))
        ends = ends | self.terminal[next_state]
        checked = Outcomes(offsets, next_state.astype(np.int64), chance, reward.astype(float), ends)
        return Table.from_outcomes(checked, len(self.states), len(self.actions))

    def _dense(self, chance: Floats, reward: Floats) -> Table:
        chance[~self._used] = reward[~self._used] = 0
        require_probabilities(chance, lambda row, _: f"A transition probability of {self._cell(row)}")
        require_finite(reward, lambda row, _: f"The reward of {self._cell(row)}")
        chance /= self._row_sums(chance.sum(axis=1))[:, None]
        mean = reward[:, 0] if reward.shape[1] == 1 else np.einsum("ij,ij->i", chance, reward)
        continuing = chance * ~self.terminal if self.terminal.any() else chance
        return Table(continuing, mean.reshape(self.available.shape), DenseOutcomes(chance, reward, self.terminal))
