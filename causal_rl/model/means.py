"""The mean of a weighted sum of variables, in one contraction however many terms it has.

A chain of extra variables walks past the terms and picks at most one. The paths that pick none add up to the
chance of the evidence, and the others to that chance times the mean. Gains and losses are kept apart, so that all
tables stay non-negative.
"""

from collections.abc import Hashable, Mapping
from numbers import Real

import numpy as np

from causal_rl.arrays import Floats
from causal_rl.contraction import Factor, Scope
from causal_rl.errors import UndefinedValue
from causal_rl.model.checks import numbers, require_finite
from causal_rl.model.mechanisms import Law, Values
from causal_rl.model.worlds import World

TOTAL = ("total",)
_NOTHING, _GAIN, _LOSS, _NO_NUMBER = _PICKS = range(4)


def _parts(values: Values) -> Floats:
    """What each value contributes to each kind of pick, (size, 4)."""
    amounts = np.array([float(label) if isinstance(label, Real | np.bool_) else np.nan for label in values])
    known = np.where(np.isfinite(amounts), amounts, 0)
    return np.stack([np.ones(len(known)), known.clip(min=0), (-known).clip(min=0), ~np.isfinite(amounts)], axis=1)


def _link(weight: float) -> Floats:
    """(picked before, picked here, picked so far)."""
    link = np.zeros((4, 4, 4))
    link[_PICKS, _NOTHING, _PICKS] = link[_NOTHING, _NO_NUMBER, _NO_NUMBER] = 1
    link[_NOTHING, [_GAIN, _LOSS], [_GAIN, _LOSS] if weight >= 0 else [_LOSS, _GAIN]] = abs(weight)
    return link


def mean_factors(world: World, weights: Mapping[str, float]) -> list[Factor]:
    """Tables whose contraction down to ``TOTAL`` is what ``read_mean`` takes."""
    scales = numbers(list(weights.values()), "The weights")
    require_finite(scales, lambda term: f"The weight of {list(weights)[term]}")
    terms: list[Factor] = []
    targets: list[str] = []
    tables: dict[tuple[Law | None, Values], Floats] = {}
    for name in weights:
        inputs, law, values = world.nodes[name]
        # A function of its inputs needs no axis of its own, which for rewards can be the longest by far.
        through_inputs = world.label(name) not in world.fixed and law.deterministic
        if (key := (law if through_inputs else None, values)) not in tables:
            tables[key] = law.means(_parts(values)) if through_inputs else _parts(values)
        sources = inputs if through_inputs else (name,)
        targets += sources
        scope = tuple(map(world.label, sources))
        index = tuple(world.fixed.get(axis, slice(None)) for axis in scope)
        terms.append((tuple(axis for axis in scope if axis not in world.fixed), tables[key][index]))
    return _interleaved(world.factors(targets), terms, scales)


def _interleaved(factors: list[Factor], terms: list[Factor], scales: Floats) -> list[Factor]:
    """Put each term right after the tables that bring in its variables, so that time order is kept."""
    first: dict[Hashable, int] = {}
    for number, (scope, _) in enumerate(factors):
        for axis in scope:
            first.setdefault(axis, number)
    places = [max((first[axis] for axis in scope), default=0) for scope, _ in terms]
    placed = list(enumerate(factors))
    after: Scope = TOTAL
    for term in sorted(range(len(terms)), key=places.__getitem__, reverse=True):
        (scope, table), pick, before = terms[term], ("pick", term), ("before", term)
        placed += [
            (places[term], ((before, pick, after), _link(scales[term]))),
            (places[term], ((*scope, pick), table)),
        ]
        after = before
    placed.append((min(places, default=0), ((after,), np.eye(4)[_NOTHING])))
    chain = placed[: len(factors)] + placed[len(factors) :][::-1]
    return [factor for _, factor in sorted(chain, key=lambda item: item[0])]


def read_mean(total: Floats, weights: Mapping[str, float]) -> float:
    if total[_NO_NUMBER]:
        raise UndefinedValue(
            f"There is no mean: {'one of the variables' if len(weights) > 1 else next(iter(weights))} can take a value "
            "that is not a number, such as the None that follows an unavailable action. Use query to see the values."
        )
    return float((total[_GAIN] - total[_LOSS]) / total[_NOTHING])
