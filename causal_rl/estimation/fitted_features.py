"""Turn state columns of any type into numbers, and those into a basis in which linear models can bend."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from causal_rl.arrays import Floats, Ints
from causal_rl.errors import TooLarge

MAX_FEATURES = 2_000
_MOST_LEVELS = 60
_LEAST_LEVEL_ROWS = 5
_MOST_KNOTS = 12
_MOST_BENDS = 100
# All coefficients get the same penalty, so a feature with a larger scale is held back less.
_CONSTANT_SCALE, _LINEAR_SCALE, _BEND_SCALE = 100.0, 2.0, 0.5


def encode(columns: Iterable[tuple[Any, Ints]]) -> Floats:
    """Numbers are standardised. Text gets an indicator for each common value, and missing values get their own."""
    encoded: list[Floats] = []
    for values, places in columns:
        taken = pd.Series(values.array.take(places, allow_fill=True))
        encoded += _measured(taken) if values.dtype.kind in "iufmM" else _labelled(taken)
        if len(encoded) > MAX_FEATURES:
            raise TooLarge(
                f"The state makes over {MAX_FEATURES:,} features for regression. Use fewer columns or less history."
            )
    varied = [column for column in encoded if np.ptp(column) > 0]
    return np.column_stack(varied or [np.zeros(len(places))])


def _measured(values: Any) -> list[Floats]:
    if values.dtype.kind in "mM":
        values = (values - values.min()).dt.total_seconds()
    numbers = values.to_numpy(float, na_value=np.nan)
    known = np.isfinite(numbers)
    if not known.any():
        return []
    centred = np.where(known, numbers - numbers[known].mean(), 0.0)
    return [centred / (centred[known].std() or 1.0), (~known).astype(float)]


def _labelled(values: Any) -> list[Floats]:
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return [(codes == level).astype(float) for level in common if counts[level] >= _LEAST_LEVEL_ROWS]


def expand(inputs: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """A constant, the inputs, linear splines of each, and terms that join two or three. More ``rows`` afford more."""
    budget = min(int(0.6 * math.sqrt(rows)), _MOST_BENDS)
    sample = rng.permutation(len(inputs))[:5_000]
    low, middle, high = np.quantile(inputs[sample], [0.16, 0.5, 0.84], axis=0)
    spread = np.where(high > low, (high - low) / 2, 1.0)
    tamed = 3 * np.arcsinh((inputs - middle) / (3 * spread))  # so that a few outliers do not set every slope
    parts = [np.full((len(inputs), 1), _CONSTANT_SCALE), _LINEAR_SCALE * inputs]
    graded = [column for column in range(inputs.shape[1]) if len(np.unique(inputs[sample, column])) > 2]
    knots = min(max(budget // max(len(graded), 1), 1), _MOST_KNOTS, budget // 4)
    for column in graded:
        places = np.unique(np.quantile(tamed[sample, column], np.arange(1, knots + 1) / (knots + 1)))
        # Each hinge opens away from the middle, which keeps them from being nearly collinear.
        parts.append(_BEND_SCALE * ((tamed[:, [column]] - places) * np.where(places < 0, -1, 1)).clip(min=0))
    if inputs.shape[1] > 1:
        parts += _interactions(tamed, sample, budget, rng)
    return np.hstack(parts)


def _interactions(inputs: Floats, sample: Ints, budget: int, rng: np.random.Generator) -> list[Floats]:
    """Products of pairs, and hinges along random directions through random points."""
    width = inputs.shape[1]
    first, second = np.triu_indices(width, 1)
    pairs = rng.permutation(len(first))[: 2 * budget]
    count = max(budget - len(pairs), budget // 3) * 2 // 3
    directions = np.zeros((width, count))
    for _ in range(3):
        directions[rng.integers(width, size=count), np.arange(count)] = rng.standard_normal(count)
    directions /= np.linalg.norm(directions, axis=0)
    through = (inputs[rng.choice(sample, count)] * directions.T).sum(axis=1)
    hinges = ((inputs @ directions - through) * np.where(through < 0, -1, 1)).clip(min=0)
    return [_BEND_SCALE * inputs[:, first[pairs]] * inputs[:, second[pairs]], _BEND_SCALE * hinges]
