"""Optimal values and the value of a policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causal_rl.arrays import Floats, Ints
from causal_rl.errors import UndefinedValue
from causal_rl.model.mdp import MDP
from causal_rl.model.policy import policy_table
from causal_rl.planning.backup import backup_of
from causal_rl.records import Record


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Record):
    """Optimal ``values`` (S,), ``q`` (S, A) with -inf for unavailable actions, and an optimal ``policy`` (S,)."""

    values: Floats
    q: Floats
    policy: Ints


def _fixed_point(mdp: MDP, reduce: Any, tol: float) -> Floats:
    backup, values = backup_of(mdp), np.zeros(mdp.n_states)
    for _ in range(200_000):
        q = backup.q(values)
        values, before = reduce(q), values
        if np.abs(values - before).max() < max(tol * (1 - mdp.discount), 1e-12):
            return q
    raise UndefinedValue("The values do not converge.")


def solve(mdp: MDP, tol: float = 1e-6) -> Solution:
    q = _fixed_point(mdp, lambda q: q.max(axis=1), tol)
    return Solution(q.max(axis=1), q, q.argmax(axis=1))


def policy_value(mdp: MDP, policy: Any) -> Floats:
    """The expected return of a policy from each state, (S,)."""
    table = policy_table(mdp, policy)

    def mean(q: Floats) -> Any:
        return (np.where(table > 0, q, 0) * table).sum(axis=1)

    values: Floats = mean(_fixed_point(mdp, mean, 1e-9))
    return values
