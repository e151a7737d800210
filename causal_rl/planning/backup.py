"""Compile the derived recursion into the one-step operator that every planner and estimator runs."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy

from causal_rl.arrays import Bools, Floats
from causal_rl.calculus.recursion import DISCOUNT, Recursion, derive_recursion
from causal_rl.calculus.terms import Chain, Expectation, Probability, Total, Variable
from causal_rl.errors import InvalidInput
from causal_rl.model.dynamics import Dynamics
from causal_rl.model.mdp import MDP, require_mdp
from causal_rl.planning.chains import LEAK


@dataclass(frozen=True, eq=False)
class Backup:
    """D(s, a, rest) = rewards[s, a] + discount * E[D(s', rest) | s, a], with all three parts read off a formula.

    A single reward r counts as ``reward_scale * r + reward_shift``.
    """

    dynamics: Dynamics
    discount: float
    available: Bools
    reward_scale: float
    reward_shift: float

    @cached_property
    def rewards(self) -> Floats:
        """(S, A)."""
        return self.reward_scale * self.dynamics.rewards + self.reward_shift

    @cached_property
    def action_rewards(self) -> list[Floats]:
        """The rewards of each action, as contiguous (S,) arrays."""
        return list(np.ascontiguousarray(self.rewards.T))

    @cached_property
    def restricted(self) -> bool:
        """Whether any action is unavailable anywhere."""
        return not self.available.all()

    @cached_property
    def allowed_rewards(self) -> Floats:
        """The rewards, with -inf for unavailable actions."""
        return np.where(self.available, self.rewards, -np.inf)

    @cached_property
    def leaky(self) -> bool:
        """Whether an available action can end the episode."""
        going_on = self.dynamics.flat().row_shapes[0]
        return bool(going_on[self.available.ravel()].min() < 1 - LEAK)

    def step(self, values: Floats, action: int) -> Floats:
        """The value of ``action`` followed by ``values``, (S,) or (S, n), from each state."""
        stepped: Floats = (self.discount * self.dynamics.expect(values, action).T + self.action_rewards[action]).T
        return stepped

    def q(self, values: Floats) -> Floats:
        """The same for every action, (S, A), with -inf for unavailable ones."""
        q = np.stack([self.step(values, action) for action in range(self.available.shape[1])], axis=1)
        return np.where(self.available, q, -np.inf)


def compile_backup(recursion: Recursion, source: Dynamics, discount: float, available: Bools | None = None) -> Backup:
    """Bind a recursion's formula to a model's tables or a log's counts."""
    factors, *weights = read_formula(recursion, discount)
    available = np.ones(source.rewards.shape, bool) if available is None else available
    return Backup(source.bind(factors), weights[0], available, *weights[1:])


def backup_of(mdp: MDP) -> Backup:
    """The model's operator, derived from its graph on first use. Raises ``NotDerivable`` where the graph forbids it."""
    require_mdp(mdp)
    backup: Backup | None = mdp.compiled.get("backup")
    if backup is None:
        recursion = derive_recursion(mdp.graph, *mdp.roles)
        backup = mdp.compiled["backup"] = compile_backup(recursion, mdp.dynamics, mdp.discount, mdp.available)
    return backup


@lru_cache(maxsize=256)
def read_formula(recursion: Recursion, discount: float) -> tuple[tuple[Probability, ...], float, float, float]:
    """The formula's probabilities, the weights that it gives the continuation and the reward, and its constant."""
    expr = recursion.expr
    for term in expr.atoms(Probability, Expectation):
        if term.do:
            raise InvalidInput(f"Cannot compile a formula that still holds a do: {term}. No table gives that term.")
    if not isinstance(expr, Total) or not isinstance(expr.body, Chain):
        raise InvalidInput(f"Cannot compile {expr}: it is not a sum over the outcomes of one step.")
    factors = tuple(factor for factor in expr.body.args if isinstance(factor, Probability))
    outcomes = {name for factor in factors for name in factor.outcome}
    if sorted(map(str, factors)) != sorted(map(str, recursion.factors)) or outcomes != set(expr.over):
        raise InvalidInput(f"Cannot compile {expr}: the graph gives one step the law {Chain(*recursion.factors)}.")
    rest = sympy.Dummy()
    payoff = sympy.Mul(*(factor for factor in expr.body.args if factor not in factors))
    payoff = payoff.xreplace({recursion.continuation: rest, DISCOUNT: sympy.Float(discount)})
    unknowns = [rest, *(Variable(str(slot)) for slot in recursion.roles.reward)]
    weights: list[Any] = [payoff.diff(unknown) for unknown in unknowns]
    constant = payoff.xreplace(dict.fromkeys(unknowns, sympy.S.Zero))
    if not all(weight.is_number for weight in (*weights, constant)) or len(set(weights[1:])) > 1:
        raise InvalidInput(f"Cannot compile {expr}: it is not linear in the reward and in {recursion.continuation}.")
    return factors, float(weights[0]), float(weights[1]), float(constant)
