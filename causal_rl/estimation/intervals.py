"""Estimates with what is needed to put intervals on them and on their differences."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import stdtrit

from causal_rl.arrays import Floats

LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
# Past this unsupported share, a plan has bounds and no estimate.
MOST_UNSUPPORTED = 0.05


@dataclass(frozen=True)
class Side:
    """One bound on each of P values: the worst or the best case for what the log does not show.

    ``influence`` (units, P) is each independent unit's share of the error. Thin cells can hide outcomes, which
    moves the interval's centre by ``shift`` and adds ``doubt`` to its variance.
    """

    value: Floats
    influence: Floats
    shift: Floats
    doubt: Floats

    def __getitem__(self, columns: Any) -> "Side":
        return Side(*(getattr(self, field.name)[..., columns] for field in fields(self)))

    def __sub__(self, other: "Side") -> "Side":
        return Side(
            self.value - other.value,
            self.influence - other.influence,
            self.shift - other.shift,
            self.doubt + other.doubt,
        )

    @classmethod
    def join(cls, sides: Sequence["Side"]) -> "Side":
        return cls(*(np.concatenate([getattr(side, field.name) for side in sides], axis=-1) for field in fields(cls)))

    @property
    def error(self) -> Floats:
        """The standard error."""
        units = len(self.influence)
        if units < 2:
            return np.full(len(self.value), np.inf)
        error: Floats = np.sqrt(
            np.einsum("ij,ij->j", self.influence, self.influence) * units / (units - 1) + self.doubt
        )
        return error

    def margin(self, direction: int, tail: float) -> Floats:
        """How far past the value, up (1) or down (-1), the truth lies with no more than the chance ``tail``."""
        quantile = -stdtrit(max(len(self.influence) - 1, 1), max(tail, 1e-100))
        margin: Floats = np.maximum(direction * self.shift + quantile * self.error, 0)
        return margin


@dataclass(frozen=True)
class Values:
    """P estimates. ``point`` takes the unsupported share to fare as the rest, and no value lies outside ``limits``.

    ``second`` holds the same estimates from a safer model; the intervals stretch over its own.
    """

    point: Floats
    unsupported: Floats
    lower: Side
    upper: Side
    limits: tuple[float, float] = (-np.inf, np.inf)
    second: "Values | None" = None

    def __getitem__(self, columns: Any) -> "Values":
        sides, second = (self.lower[columns], self.upper[columns]), self.second and self.second[columns]
        return Values(self.point[columns], self.unsupported[columns], *sides, self.limits, second)

    def __sub__(self, other: "Values") -> "Values":
        return Values(
            self.point - other.point,
            np.maximum(self.unsupported, other.unsupported),
            self.lower - other.upper,
            self.upper - other.lower,
            (self.limits[0] - other.limits[1], self.limits[1] - other.limits[0]),
            self.second and other.second and self.second - other.second,
        )

    @classmethod
    def join(cls, parts: Sequence["Values"]) -> "Values":
        point, unsupported = np.concatenate([(part.point, part.unsupported) for part in parts], axis=1)
        lower, upper = Side.join([part.lower for part in parts]), Side.join([part.upper for part in parts])
        return cls(point, unsupported, lower, upper, parts[0].limits)

    def low(self, tail: float = TAIL) -> Floats:
        return np.maximum(-self._reach(-1, tail), self.limits[0])

    def high(self, tail: float = TAIL) -> Floats:
        return np.minimum(self._reach(1, tail), self.limits[1])

    def _reach(self, direction: int, tail: float) -> Floats:
        side = self.upper if direction > 0 else self.lower
        reach: Floats = direction * side.value + side.margin(direction, tail)
        return reach if self.second is None else np.maximum(reach, self.second._reach(direction, tail))
