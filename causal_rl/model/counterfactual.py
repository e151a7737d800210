"""What a table's variable would have been under other parents, given what it was."""

from collections.abc import Callable
from typing import Any

import numpy as np

from causal_rl.arrays import Floats
from causal_rl.errors import InvalidInput, UndefinedValue, unknown
from causal_rl.limits import whole_number
from causal_rl.model.checks import numbers, require_probabilities, require_unit_sums


def _gumbel_max(p: Floats, i: int, q: Floats) -> Floats:
    """Both worlds take the largest log chance plus the same Gumbel draws.

    With the ratios r = p / q and G(t) = sum_k max(p_k, t q_k), the value stays i with chance 1 / G(r_i), and moves
    to j with chance q_j times the integral of 1 / G^2 from r_j up to r_i. G is linear between sorted ratios, so
    each piece of the integral is (t2 - t1) / (G(t1) G(t2)).
    """
    ratio = np.where(q > 0, p / q, np.inf)
    order = ratio.argsort(axis=-1)
    t, p_sorted, q_sorted = (np.take_along_axis(array, order, -1) for array in (ratio, p, q))
    above = p_sorted[..., ::-1].cumsum(axis=-1)[..., ::-1] - p_sorted
    g = above + t * q_sorted.cumsum(axis=-1)
    pieces = np.where(np.isinf(t[..., 1:]), 1.0, np.diff(t) / g[..., 1:]) / g[..., :-1]
    integral = np.zeros(p.shape)
    np.put_along_axis(integral, order[..., 1:], pieces.cumsum(axis=-1), -1)
    row: Floats = q * np.maximum(integral[..., i, None] - integral, 0)
    row[..., i] = 1 / np.where(q > 0, np.maximum(p, ratio[..., i, None] * q), p).sum(axis=-1)
    return row


def _inverse_cdf(p: Floats, i: int, q: Floats) -> Floats:
    """Both worlds read one uniform draw off their cumulative chances, so the order of the values matters."""
    # Measured from the start of i's interval, so that equal rows cancel exactly, however small p_i is.
    reach = (q - p).cumsum(axis=-1)
    reach[..., i:] += p[..., i:].cumsum(axis=-1)
    reach[..., :i] -= p[..., :i][..., ::-1].cumsum(axis=-1)[..., ::-1] - p[..., :i]
    share = np.where(q > 0, np.clip(reach / p[..., i, None], 0, 1), 0)
    share[(q > 0).cumsum(axis=-1) == (q > 0).sum(axis=-1, keepdims=True)] = 1
    return np.diff(np.maximum.accumulate(share, axis=-1), prepend=0)


NOISE_MODELS: dict[str, Callable[[Floats, int, Floats], Floats]] = {"gumbel": _gumbel_max, "inverse_cdf": _inverse_cdf}


def noise_model(noise: Any) -> str:
    """The checked name of a noise model."""
    name = noise.lower().replace("-", "_").replace(" ", "_").removesuffix("_max") if isinstance(noise, str) else None
    if name not in NOISE_MODELS:
        raise unknown("noise model", noise, NOISE_MODELS)
    return name


def couple(factual: Floats, observed: int, counterfactual: Floats, noise: str) -> Floats:
    """``coupled_row`` without its checks. Where ``observed`` is impossible, the row is zero."""
    p, q = np.broadcast_arrays(factual, counterfactual)
    with np.errstate(all="ignore"):
        row = NOISE_MODELS[noise](p, observed, q)
        return np.where(p[..., observed, None] > 0, row / row.sum(axis=-1, keepdims=True), 0.0)


def coupled_row(factual_row: Any, observed_index: int, counterfactual_row: Any, noise: str) -> Floats:
    """The distribution of a draw from ``counterfactual_row``, given what the same noise drew from ``factual_row``.

    ``noise`` is "gumbel" (Gumbel-max) or "inverse_cdf". Rows may be stacked along leading axes, which broadcast.
    Equal rows give the observed value again.

    >>> coupled_row([0.5, 0.5], 0, [0.25, 0.75], "inverse_cdf")
    array([0.5, 0.5])
    """
    p, q = _distributions(factual_row, "factual_row"), _distributions(counterfactual_row, "counterfactual_row")
    if p.shape[-1] != q.shape[-1]:
        raise InvalidInput(f"The two rows must have one length, and have {p.shape[-1]} and {q.shape[-1]}.")
    observed = whole_number(observed_index, "observed_index")
    if observed >= p.shape[-1] or not p[..., observed].all():
        raise UndefinedValue(f"The factual row gives the observed value {observed} probability 0.")
    return couple(p, observed, q, noise_model(noise))


def _distributions(rows: Any, name: str) -> Floats:
    chances = np.atleast_1d(numbers(rows, name))
    require_probabilities(chances, lambda *_: f"A chance in {name}")
    sums = chances.sum(axis=-1, keepdims=True)
    require_unit_sums(sums, lambda *_: f"The chances in {name}")
    chances /= sums
    return chances
