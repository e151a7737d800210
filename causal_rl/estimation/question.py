"""What is asked of a log."""

from dataclasses import dataclass
from typing import TypeAlias

from causal_rl.calculus.recursion import Recursion

Plan: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Question:
    """Plans of ``horizon`` steps from the state with the code ``start``, or from the episodes' first states.

    ``then`` is "logged" or "stop". ``recursion`` is the formula that the graph allows.
    """

    horizon: int
    start: int | None
    discount: float
    then: str
    seed: int
    recursion: Recursion


@dataclass(frozen=True)
class Memory:
    """What joins the state: the step number, up to ``steps``, and the last ``depth`` steps (None for all)."""

    steps: int = 0
    depth: int | None = 0

    def __str__(self) -> str:
        if self.depth is None:
            return "the whole episode so far"
        if self.depth == 0:
            return "the state and the step number" if self.steps else "the state alone"
        return f"the state, the step number and the last {'step' if self.depth == 1 else f'{self.depth} steps'}"
