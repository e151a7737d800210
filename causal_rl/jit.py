"""Loops written once, which run as plain Python on small jobs and compiled by numba on large ones."""

import sys
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

Loop = TypeVar("Loop", bound=Callable[..., Any])

# Inner-loop steps that the interpreter may spend on one loop before compiled code is worth loading. Most of that
# price is the start of numba itself, so the bar is lower in a process that has paid it.
_BUDGET = 300_000
_BUDGET_WITH_NUMBA = 5_000

_unregistered: list[Callable[..., Any]] = []


def subroutine(function: Loop) -> Loop:
    """Let kernels call this function. Keep it in their file, since numba's cache watches only that one."""
    _unregistered.append(function)
    return function


class Kernel(Generic[Loop]):
    """Decorates a loop. ``loop.sized(steps)(*arguments)`` runs it in whichever form suits that much work."""

    def __init__(self, function: Loop) -> None:
        self.interpreted = function
        self._compiled: Loop | None = None
        self._spent = 0.0

    def sized(self, steps: float) -> Loop:
        if self._compiled is None:
            self._spent += steps
            if self._spent < (_BUDGET_WITH_NUMBA if "numba" in sys.modules else _BUDGET):
                return self.interpreted
            self._compiled = self._compile()
        return self._compiled

    def _compile(self) -> Loop:
        import numba
        from numba.extending import register_jitable

        # Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
        options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
        while _unregistered:
            register_jitable(**options)(_unregistered.pop())
        try:
            return cast(Loop, numba.njit(cache=True, nogil=True, **options)(self.interpreted))
        except RuntimeError:  # neither the install nor the home folder can hold a cache
            return cast(Loop, numba.njit(nogil=True, **options)(self.interpreted))
