"""What an audit needs of an estimator, whether it counts or regresses."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from causal_rl.arrays import Bools, Floats
from causal_rl.estimation.intervals import MOST_UNSUPPORTED, Values
from causal_rl.estimation.question import Memory, Plan
from causal_rl.estimation.results import Figure, Need
from causal_rl.estimation.sums import rounded


class Estimator(Protocol):
    """A mask over ``units`` selects some of the log's episodes."""

    memory: Memory
    notes: tuple[str, ...]

    @property
    def units(self) -> int: ...

    @property
    def most_plans(self) -> int:
        """How many plans are worth listing one by one."""

    def plans(self, plans: Sequence[Plan]) -> Values: ...

    def pick(self, units: Bools, plans: Sequence[Plan] | None) -> Plan:
        """The best of these plans, or of all, as judged on these units alone."""

    def score(self, plan: Plan, units: Bools) -> tuple[float, float]:
        """A plan's value on these units alone, and the weight of evidence behind it."""

    def logger(self) -> Figure: ...

    def reactive(self) -> Figure:
        """The best policy that reacts to the state, learned on some episodes and valued on others."""

    def confounded(self, plan: Plan, strengths: Floats, side: int) -> Floats: ...

    def needs(self, plan: Plan) -> tuple[Need, ...]: ...

    def going_on(self) -> Floats:
        """The logger's value of each state, and last that of an unknown one."""

    def misfit(self, longer: Any) -> float | None:
        """The p-value for the context of ``longer`` telling nothing more about what follows, where there is a test."""

    def can_remember(self, memory: Memory) -> bool:
        """Whether the same estimator with this longer memory is affordable."""


def merit(point: Floats, unsupported: Floats, worst: Floats) -> Floats:
    """What plans are ranked by: the estimate, or the worst case where there is none."""
    return rounded(np.where(unsupported <= MOST_UNSUPPORTED, point, worst))


def figures(values: Values) -> list[Figure]:
    columns = (values.point, values.low(), values.high(), values.unsupported)
    return [figure(*row) for row in np.stack(columns, axis=1).tolist()]


def figure(point: float, low: float, high: float, unsupported: float) -> Figure:
    return Figure(point if unsupported <= MOST_UNSUPPORTED else None, low, high, unsupported)


def folds(units: int, count: int, seed: int) -> list[Bools]:
    fold = np.random.default_rng(seed).permutation(units) % count
    return [fold == number for number in range(count)]
