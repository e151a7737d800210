"""The best plan, with a value and an interval that allow for its having been picked."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_rl.arrays import Floats
from causal_rl.estimation.counts import BEST, WORST
from causal_rl.estimation.estimator import Estimator, figure, folds
from causal_rl.estimation.intervals import MOST_UNSUPPORTED, TAIL, Values
from causal_rl.estimation.question import Plan, Question
from causal_rl.estimation.results import Figure, Sensitivity
from causal_rl.estimation.sums import rounded

_FOLDS = 5
# A plan counts as a contender unless it is behind the winner at this level.
_CONTENDER = 0.001
_STRENGTHS = np.array([1, 1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.5, 1.75, 2, 2.5, 3, 4, 5, 7, 10])
_RIVALS = 8


class Winner(NamedTuple):
    """``tied`` holds the places of the other plans that the log cannot tell from the winner."""

    figure: Figure
    tied: list[int]


def judge_winner(
    estimator: Estimator, question: Question, plans: Sequence[Plan], values: Values, unlisted: int
) -> Winner:
    """Value the first of the ranked ``plans``. There are ``unlisted`` more, among which it was searched for.

    The value is cross-validated: each fold values the plan that the other folds pick. The lower end holds for all
    contenders at once (Bonferroni), so it holds for whichever came out on top.
    """
    top = values[[0]]
    lead = top - values
    # Plans that differ only in actions that never matter are one contender.
    _, distinct = np.unique(rounded(np.stack([values.lower.value, values.lower.error], 1)), axis=0, return_index=True)
    contenders = max(int((lead.low(_CONTENDER)[distinct] <= 0).sum()), 1) + unlisted
    tail = math.exp(math.log(TAIL) - math.log(contenders))
    point, low, high = float(top.point[0]), float(top.low(tail)[0]), float(top.high()[0])
    if top.unsupported[0] <= MOST_UNSUPPORTED:
        held_out = min(
            point, _cross_validated(estimator, question, None if unlisted else sorted(plans), plans[0], point)
        )
        low = max(min(low, held_out - (point - float(top.low()[0]))), values.limits[0])
        high = min(high, held_out + math.sqrt(2) * (high - point))
        point = held_out
    tied = np.flatnonzero(lead.low(tail) <= 0)[1:].tolist()
    return Winner(figure(point, low, high, float(top.unsupported[0])), tied)


def _cross_validated(
    estimator: Estimator, question: Question, plans: Sequence[Plan] | None, winner: Plan, estimate: float
) -> float:
    held_out = folds(estimator.units, _FOLDS, question.seed)
    picks = [estimator.pick(~fold, plans) for fold in held_out]
    if all(pick == winner for pick in picks):
        return estimate  # every episode was held out once, and valued this very plan
    scores, weights = np.array([estimator.score(*pair) for pair in zip(picks, held_out, strict=True)]).T
    return float(np.average(scores, weights=weights)) if weights.sum() > 0 else estimate


def sensitivity_of(estimator: Estimator, plans: Sequence[Plan], values: Values) -> Sensitivity:
    """Bounds for the first of the ranked plans, against the best case of its closest rivals."""
    by_best_case = np.argsort(-values.upper.value, kind="stable")
    traits = np.vstack([values.upper.value, values.upper.influence])
    twins = (np.abs(traits - traits[:, [0]]) <= 1e-12 * np.abs(traits[:, 0]).max()).all(axis=0)
    rivals = [plans[place] for place in by_best_case if not twins[place]][:_RIVALS]

    def against(strengths: Floats) -> tuple[Floats, Floats]:
        highs = [estimator.confounded(rival, strengths, BEST) for rival in rivals]
        return estimator.confounded(plans[0], strengths, WORST), np.max([-np.inf * strengths, *highs], axis=0)

    low, rival = against(_STRENGTHS)
    breaks_at = None if rivals else 1.0
    if (low <= rival).any():
        first = int((low <= rival).argmax())
        finer = np.linspace(_STRENGTHS[max(first - 1, 0)], _STRENGTHS[first], 9)
        breaks_at = float(np.interp(0, np.subtract(*against(finer)[::-1]), finer)) if first else 1.0
    high = estimator.confounded(plans[0], _STRENGTHS, BEST)
    strengths, lows, highs, rivals_high = (tuple(curve.tolist()) for curve in (_STRENGTHS, low, high, rival))
    return Sensitivity(strengths, lows, highs, rivals_high, breaks_at)
