"""Stated limits, checked before the work starts."""

import math
import operator
import sys
from typing import Any

from causal_rl.errors import InvalidInput, TooLarge

MAX_HORIZON = 1_000_000
MAX_GRAPH_SIZE = 5_000_000  # variables plus edges
_ALWAYS_FITS = 32 << 20


def free_memory() -> int:
    """The bytes that this process can still take, under an address-space cap too."""
    import psutil

    free = int(psutil.virtual_memory().available)
    if sys.platform == "linux":
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
    return max(free, 0)


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse a job that needs ``size`` bytes, unless it fits with room to spare."""
    if size > _ALWAYS_FITS and size > 0.8 * (free := free_memory()):
        needed = f"{size / 1e9:,.1f} GB" if size < 1e15 else f"about 10^{int(math.log10(size))} bytes"
        raise TooLarge(f"{what} needs {needed} of memory, and {free / 1e9:,.1f} GB is free. {advice}")


def whole_number(value: Any, name: str, least: int = 0, most: int | None = None) -> int:
    """Check a count that a caller gave."""
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise InvalidInput(f"{name} must be a whole number, not {value!r}.") from None
    if number < least:
        raise InvalidInput(f"{name} must be at least {least}, not {number}.")
    if most is not None and number > most:
        raise TooLarge(f"{name} is {number:,}, and the limit is {most:,}.")
    return number


def fraction(value: Any, name: str) -> float:
    """Check a number that must lie between 0 and 1."""
    if not hasattr(value, "__float__") or not 0 <= value <= 1:
        raise InvalidInput(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def require_type(value: Any, kind: Any, expected: str, advice: str = "") -> None:
    """Check an argument that is easily mistaken for another. ``expected`` names it, and where it comes from."""
    if not isinstance(value, kind):
        raise InvalidInput(f"Expected {expected}, not {type(value).__name__}. {advice}".strip())
