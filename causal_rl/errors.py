"""Every deliberate error of the package."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any


class CausalRLError(Exception):
    """The base of every deliberate error."""


class InvalidInput(CausalRLError, ValueError):
    """An argument or a file is malformed or ambiguous."""


class UnknownName(InvalidInput):
    """A variable, state, action or column does not exist."""


class CyclicGraph(InvalidInput):
    """The directed edges form a cycle, whose variables are in ``cycle``."""

    def __init__(self, message: str, cycle: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.cycle = cycle


class TooLarge(CausalRLError):
    """The job is past a stated limit, or would not fit in memory."""


class UndefinedValue(CausalRLError):
    """The quantity asked for does not exist, such as an unbounded value or one given an impossible event."""


class NotDerivable(CausalRLError):
    """The step that ``rule`` should allow fails, because ``path`` is open."""

    def __init__(self, message: str, path: Any = None, rule: str = "") -> None:
        super().__init__(message)
        self.path = path
        self.rule = rule


class NotIdentifiable(CausalRLError):
    """No formula over the observed variables gives the effect; ``hedge`` is the witness."""

    def __init__(self, message: str, hedge: Any = None) -> None:
        super().__init__(message)
        self.hedge = hedge


def unknown(kind: str, name: object, known: Iterable[object]) -> UnknownName:
    """Build the error for a name that does not exist, with the nearest one that does."""
    choices = {str(choice).casefold(): choice for choice in islice(known, 50_000)}
    nearest = get_close_matches(str(name).casefold(), choices, n=1, cutoff=0.5)
    if nearest:
        return UnknownName(f"Unknown {kind} {name!r}. Did you mean {choices[nearest[0]]!r}?")
    listed = ", ".join(repr(choice) for choice in islice(choices.values(), 12)) or "none"
    return UnknownName(f"Unknown {kind} {name!r}. Known: {listed}{', ...' if len(choices) > 12 else '.'}")
