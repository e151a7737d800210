"""Choose what the state must remember: as the user's graph demands, and as far as the log shows that it matters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from causal_rl.calculus.recursion import Recursion, Roles, assign_roles, derive_recursion
from causal_rl.calculus.window import windows
from causal_rl.errors import InvalidInput, NotDerivable
from causal_rl.estimation.estimator import Estimator
from causal_rl.estimation.intervals import MOST_UNSUPPORTED, Values
from causal_rl.estimation.question import Memory, Plan, Question
from causal_rl.estimation.results import Check
from causal_rl.estimation.survey import Survey
from causal_rl.graph.separation import check_rule
from causal_rl.graph.template import Template

# The chance of leaving a state that is in fact Markov. Once it is left, far less evidence moves the choice on,
# since a memory that is too short gives a wrong answer, and one that is too long only a wider interval.
_FIRST_LEVEL, _LATER_LEVEL = 0.01, 0.3
_MOST_STEPS, _DEEPEST = 32, 4


@dataclass(frozen=True)
class Licence:
    """What a graph allows: ``recursion``, on the state alone or, with ``refusal``, only on the whole history."""

    recursion: Recursion
    template: Template
    roles: tuple[list[str], str, str]
    refusal: NotDerivable | None = None


def licence(template: Template | None, columns: Sequence[str], rewards_remembered: bool) -> Licence:
    if template is None:
        recursion = derive_recursion()
        return Licence(recursion, recursion.template, (["S"], "A", "R"))
    if not isinstance(template, Template):
        raise InvalidInput("The graph of a log must be a Template, whose names carry a time index such as S[t].")
    named = template.timed + template.static
    state = ["S"] if "S" in named and not set(columns) <= set(named) else list(columns)
    roles = (state, "action" if "action" in named else "A", "reward" if "reward" in named else "R")
    try:
        return Licence(derive_recursion(template, *roles), template, roles)
    except NotDerivable as refusal:
        _require_history_blocks(template, assign_roles(template, *roles), rewards_remembered)
        # Histories form a plain MDP, so its recursion is the formula that identification gives.
        return Licence(derive_recursion(), template, roles, refusal)


def _require_history_blocks(template: Template, roles: Roles, rewards_remembered: bool) -> None:
    """The sequential backdoor condition, with the episode so far as the set to adjust for."""
    for window in windows(template):
        before, after = range(-window.depth, 0), range(1, window.reach + 1)
        remembered = roles.action + (roles.reward if rewards_remembered else ())
        given = window.at(roles.state, *before, 0) + window.at(remembered, *before)
        outcome = [name for name in window.at(roles.reward + roles.state, 0, *after) if name not in given]
        query = (2, outcome, window.at(roles.action, 0), window.at(roles.action, *after), given)
        if not (verdict := check_rule(window.graph, *query)):
            raise NotDerivable(
                f"This graph gives no estimate from these columns: even given the whole episode so far, the path "
                f"{verdict.path} is open. Add a variable on it to the state, or leave the graph out and read the "
                "audit's bounds under hidden confounding.",
                verdict.path,
                "rule 2",
            )
        if check_rule(window.cautious, *query):
            return


def longer_memories(question: Question, survey: Survey) -> list[Memory]:
    longest = survey.longest
    if question.then == "logged" and survey.longest_blind > survey.followed > 1:
        longest = survey.followed  # the last step alone would never show where the logger went on to
    if longest == 1:
        return []
    steps = min(longest - 1, max(question.horizon, _MOST_STEPS))
    deepest = min(question.horizon, longest - 1, _DEEPEST)
    return [Memory(steps, depth) for depth in sorted({0, 1, deepest})]


class Chosen(NamedTuple):
    """``second`` has a longer memory than ``estimator``, and is kept where the log shows the plain graph wrong."""

    estimator: Estimator
    second: Estimator | None = None
    checks: tuple[Check, ...] = ()


def choose_memory(
    plain: Estimator,
    build: Callable[[Sequence[Memory]], Iterator[Estimator]],
    memories: Sequence[Memory],
    probes: Sequence[Plan],
) -> Chosen:
    """The shortest memory whose values for ``probes`` are within noise of all longer ones' (Hausman's test).

    A bias can hide in that noise and still spoil an interval. The direct test of the graph is far more sensitive, so
    where it fails, a longer memory is used if that costs no precision. Otherwise the intervals take in those of the
    longest memory that the log supports, or at least of the first that shows the fault.
    """
    ladder, values = [plain], [plain.plans(probes)]
    built: Iterator[Estimator] = iter(())
    for place, memory in enumerate(memories):
        if (len(ladder) > 1 and values[-1].unsupported.min() > 0.5) or not ladder[-1].can_remember(memory):
            break
        if (longer := next(built, None)) is None:
            # All that are sure to be affordable are counted in one pass over the log.
            built = build(list(takewhile(ladder[-1].can_remember, memories[place:])))
            longer = next(built)
        ladder.append(longer)
        values.append(longer.plans(probes))

    def moves(rung: int) -> list[tuple[float, float]]:
        return [_move(values[rung], longer, len(ladder) - 1 - rung) for longer in values[rung + 1 :]]

    fits = [1.0, *map(plain.misfit, ladder[1:])]
    misfits = [rung for rung, fit in enumerate(fits) if fit is not None and fit < _FIRST_LEVEL]
    chosen = next((rung for rung in misfits if _costs_nothing(values[0], values[rung])), 0)
    while any(p < (_LATER_LEVEL if chosen else _FIRST_LEVEL) for _, p in moves(chosen)):
        chosen += 1
    checks = [
        Check(str(longer.memory), fit, shift, p, used=longer is ladder[chosen])
        for longer, fit, (shift, p) in zip(ladder[1:], fits[1:], moves(0), strict=True)
    ]
    checks += [Check(str(memory)) for memory in memories[len(checks) :]]
    supported = [rung for rung, found in enumerate(values) if np.median(found.unsupported) <= MOST_UNSUPPORTED]
    safest = max([misfits[0], *supported]) if misfits else 0
    return Chosen(ladder[chosen], ladder[safest] if safest > chosen else None, tuple(checks))


def _costs_nothing(shorter: Values, longer: Values) -> bool:
    """Whether the longer memory's intervals are about as narrow."""
    return bool(np.median(longer.high() - longer.low()) <= 1.05 * np.median(shorter.high() - shorter.low()))


def _move(shorter: Values, longer: Values, comparisons: int) -> tuple[float, float]:
    """The clearest change in any plan's value that missing support cannot explain, and its p-value."""
    change = longer - shorter
    gaps = np.concatenate([change.lower.value, -change.upper.value]).clip(min=0)
    errors = np.concatenate([change.lower.error, change.upper.error])
    scores = gaps / (errors + 1e-9 * (1 + np.abs(shorter.point).max()))
    clearest = int(scores.argmax())
    p = min(1.0, float(ndtr(-scores[clearest])) * len(scores) * comparisons)
    return float(gaps[clearest]) * (1 if clearest < len(shorter.point) else -1), p
