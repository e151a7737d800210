"""Markov chains that may end: what they can reach, and their long-run sums."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import bicgstab, splu

from causal_rl.arrays import Bools, Floats, Matrix

_DENSE_STATES = 300
# A dense factorisation does this many operations in the time that a Krylov solve spends on one entry.
_DENSE_WORK = 3000
_KRYLOV_STEPS = 100
# A row that falls short of 1 by less than this has only lost rounding.
LEAK = 1e-12


def steps_to(moves: Matrix, targets: Bools) -> Floats:
    """The fewest moves from each state to one of ``targets``; infinite where there is no way."""
    if not targets.any():
        return np.full(len(targets), np.inf)
    backwards = sparse.csr_array((moves != 0).T)
    steps: Floats = csgraph.dijkstra(backwards, indices=np.flatnonzero(targets), unweighted=True, min_only=True)
    return steps


def reaches(moves: Matrix, targets: Bools) -> Bools:
    return np.isfinite(steps_to(moves, targets))


def mixing(policy: Floats) -> Matrix:
    """The (S, S * A) matrix that turns a model's moves into those of this (S, A) policy."""
    state, action = np.nonzero(policy)
    return sparse.csr_array(
        (policy[state, action], (state, state * policy.shape[1] + action)), (len(policy), policy.size)
    )


def without_rows(moves: Matrix, dropped: Bools) -> Matrix:
    """The chain that stops in these states."""
    return sparse.diags_array((~dropped).astype(float)) @ moves


def settle(moves: Matrix, pays: Bools) -> tuple[Matrix, Bools]:
    """Make an undiscounted chain summable, by stopping it where it never pays again and where it pays for ever.

    Returns that chain, and the states of the second kind.
    """
    moves = without_rows(moves, ~reaches(moves, pays))
    endless = ~reaches(moves, moves.sum(axis=1) < 1 - LEAK)
    return without_rows(moves, endless), endless


class Resolvent:
    """Solves x = b + moves @ x, for a chain that is discounted or sure to end."""

    def __init__(self, moves: Matrix) -> None:
        states = moves.shape[0]
        self._dense: Any = None
        self._factored: Any = None
        if not sparse.issparse(moves) or states <= _DENSE_STATES or states**3 < _DENSE_WORK * moves.nnz:
            self._dense = linalg.lu_factor(np.eye(states) - moves, check_finite=False)
        else:
            self._system = sparse.csr_array(sparse.eye_array(states) - moves)

    def solve(self, b: Floats, transposed: bool = False) -> Floats:
        """``b`` is (S,) or (S, n). Transposed, it turns a start distribution into expected visits."""
        solution: Floats
        if self._dense is not None:
            solution = linalg.lu_solve(self._dense, b, trans=int(transposed), check_finite=False)
        elif b.ndim == 2:
            solution = np.stack([self.solve(column, transposed) for column in b.T], axis=1)
        elif self._factored is not None:
            solution = self._factored.solve(b, "T" if transposed else "N")
        else:
            solution = self._iterate(b, transposed)
        return solution

    def _iterate(self, b: Floats, transposed: bool) -> Floats:
        # Chains that mix fast converge in a few steps and would fill a factorisation; slow ones factor well.
        system = self._system.T if transposed else self._system
        scale = np.abs(b).max() or 1.0
        # A rough first guess keeps the method from breaking down on a right side with few entries.
        guess = np.cos(np.arange(len(b))) * 1e-3 * bool(b.any())
        for _ in range(3):
            with np.errstate(all="ignore"):
                guess, _ = bicgstab(system, b / scale, guess, rtol=1e-14, maxiter=_KRYLOV_STEPS)
                residual = np.abs(system @ guess - b / scale).max()
            if residual <= 1e-13 * max(1.0, np.abs(guess).max()):
                solution: Floats = guess * scale
                return solution
            if not residual < 1e-3:
                break
        self._factored = splu(self._system.tocsc())
        return self.solve(b, transposed)
