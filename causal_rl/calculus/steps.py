"""The steps of a derivation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sympy

from causal_rl.records import Record, printable


@dataclass(frozen=True, repr=False)
class Step(Record):
    """``before`` equals ``after`` by ``rule``. ``reason`` gives what was checked on the graph."""

    rule: str
    before: Any
    after: Any
    reason: str

    def equation(self) -> str:
        """The equality in LaTeX."""
        return f"{sympy.latex(self.before)} = {sympy.latex(self.after)}"

    def __str__(self) -> str:
        return f"{self.rule}: {printable(self.reason)}\n     {printable(f'{self.before} = {self.after}')}"


def numbered(steps: Iterable[Step]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))


def aligned(steps: Iterable[Step]) -> str:
    """A whole derivation as a LaTeX ``aligned`` block, with each step's rule beside it."""
    lines = (rf"{sympy.latex(step.before)} &= {sympy.latex(step.after)} && \text{{{step.rule}}}" for step in steps)
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
