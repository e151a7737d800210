"""Numbers for the points of Gymnasium's finite spaces."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from causal_rl.errors import InvalidInput


class Numbering:
    """Counts the points of a space from 0, with its last part running fastest."""

    def __init__(self, space: Any, role: str) -> None:
        self.space, self._role = space, role
        self._first = 0
        self._parts: dict[Any, Numbering] | None = None
        if isinstance(space, spaces.Discrete):
            self._first, self.size = int(space.start), int(space.n)
            return
        parts: Any
        if isinstance(space, spaces.Dict):
            parts = space.spaces.items()
        elif isinstance(space, spaces.Tuple):
            parts = enumerate(space.spaces)
        elif isinstance(space, spaces.MultiDiscrete):
            parts = ((at, spaces.Discrete(n, start=space.start.item(at))) for at, n in np.ndenumerate(space.nvec))
        elif isinstance(space, spaces.MultiBinary):
            parts = ((at, spaces.Discrete(2)) for at in np.ndindex(space.shape))
        else:
            raise InvalidInput(
                f"A table needs discrete {role}s, and this environment's hold a {type(space).__name__}. "
                f"Wrap it so that they are discrete, as gymnasium.wrappers.Discretize{role.title()} does."
            )
        self._parts = {key: Numbering(part, role) for key, part in parts}
        self.size = math.prod(part.size for part in self._parts.values())

    def number(self, point: Any) -> int:
        try:
            if self._parts is None:
                number = int(point) - self._first
                if 0 <= number < self.size and number + self._first == point:
                    return number
            else:
                number, indexed = 0, point if self.space.shape is None else np.asarray(point)
                for key, part in self._parts.items():
                    number = number * part.size + part.number(indexed[key])
                return number
        except (TypeError, ValueError, LookupError):
            pass
        raise InvalidInput(f"The {self._role} {point!r} is not in the environment's space, {self.space}.")

    def point(self, number: int) -> Any:
        if self._parts is None:
            return number + self._first
        values = {}
        for key, part in reversed(self._parts.items()):
            number, digit = divmod(number, part.size)
            values[key] = part.point(digit)
        if isinstance(self.space, spaces.Dict):
            return {key: values[key] for key in self._parts}
        ordered = tuple(values[key] for key in self._parts)
        return ordered if self.space.shape is None else np.array(ordered, self.space.dtype).reshape(self.space.shape)
