"""The real value of plans, from a log."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import causal_rl
from causal_rl.calculus.recursion import Recursion, exchanges
from causal_rl.errors import InvalidInput
from causal_rl.estimation import narrative
from causal_rl.estimation.counts import BEST, WORST
from causal_rl.estimation.estimator import figures, merit
from causal_rl.estimation.intervals import Values
from causal_rl.estimation.question import Plan
from causal_rl.estimation.results import Check, Figure, Gap, PlanEstimate, Sensitivity
from causal_rl.estimation.study import Study, plan_labels
from causal_rl.estimation.winner import judge_winner, sensitivity_of
from causal_rl.files import FilePath, write_text
from causal_rl.graph.template import Template
from causal_rl.graph.verdict import Path
from causal_rl.records import Record, json_ready

_SHORT_LIST = 8


def estimate(
    logs: Any,
    plan: Iterable[Any],
    start: Any = None,
    discount: float = 1.0,
    then: str = "logged",
    history: str = "auto",
    seed: int = 0,
    *,
    template: Template | None = None,
    regressor: Any = None,
) -> PlanEstimate:
    """What one plan is worth, by the derived recursion on the log, beside how it looks there.

    ``start`` is None for the episodes' first states, or a state for every visit to it. ``then`` is "logged" to go
    on as the logger did, or "stop". ``history`` is "none" for the state alone, "full" for the whole episode so far,
    or "auto" to add only what moves the answer. ``template`` is the graph of the process, if it is not the plain
    MDP. ``regressor`` is a scikit-learn model to use in place of a table, or "splines" for the default one.
    """
    labels = plan_labels(plan)
    options = {"start": start, "discount": discount, "then": then, "history": history, "seed": seed}
    study = Study(logs, len(labels), template=template, regressor=regressor, **options)
    codes = study.codes(labels)
    study.settle([codes])
    (figure,) = figures(study.values([codes]))
    return study.record(codes, figure, needs=study.estimator.needs(codes), notes=study.choices())


def audit(
    logs: Any,
    horizon: int = 3,
    start: Any = None,
    discount: float = 1.0,
    then: str = "logged",
    history: str = "auto",
    seed: int = 0,
    *,
    template: Template | None = None,
    regressor: Any = None,
) -> "Audit":
    """Rank the plans of ``horizon`` actions by their real value. The other arguments are those of ``estimate``.

    Where plans are too many to list, the best is searched for, and shown with its neighbours and the plans that
    look best or are seen most. ``seed`` draws the folds on which the winner is picked and valued.
    """
    options = {"start": start, "discount": discount, "then": then, "history": history, "seed": seed}
    study = Study(logs, horizon, template=template, regressor=regressor, **options)
    if history == "auto":
        study.settle(study.probes())
    estimator = study.estimator
    plans = study.listing() or _short_list(study)
    values = study.values(plans)
    order = np.argsort(-merit(values.point, values.unsupported, values.lower.value), kind="stable")
    plans, values = [plans[place] for place in order], values[order]
    records = tuple(map(study.record, plans, figures(values)))
    winner = judge_winner(estimator, study.question, plans, values, study.plan_count - len(plans))
    best = study.record(plans[0], winner.figure, needs=estimator.needs(plans[0]), notes=study.choices())
    return Audit(records, best, tuple(records[place] for place in winner.tied), study, values)


def _short_list(study: Study) -> list[Plan]:
    best = study.estimator.pick(np.ones(study.estimator.units, bool), None)
    usual = np.argsort(-study.survey.action_counts, kind="stable").tolist()
    neighbours = [
        (*best[:t], action, *best[t + 1 :]) for action in usual for t in range(len(best)) if action != best[t]
    ]
    looks = study.windows.best_looking(_SHORT_LIST) + study.windows.most_seen(_SHORT_LIST)
    return list(dict.fromkeys([best, *neighbours[: 2 * _SHORT_LIST], *looks]))


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Record):
    """``plans`` are ranked by their value. ``best`` is the first again, with figures that allow for its being picked.

    ``tied`` holds the plans that the log cannot tell from it. The other parts are worked out on first use.
    """

    plans: tuple[PlanEstimate, ...]
    best: PlanEstimate
    tied: tuple[PlanEstimate, ...]
    study: Study = field(repr=False)
    _values: Values = field(repr=False)

    @property
    def history(self) -> str:
        """What the estimates take as the state."""
        return self.best.history

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.study.checks

    @property
    def recursion(self) -> Recursion:
        """The formula that was run, with its proof."""
        return self.study.question.recursion

    @cached_property
    def path(self) -> Path | None:
        """The backdoor path that makes a plan's logged mean differ from its value."""
        licence = self.study.licence
        return exchanges(licence.template, *licence.roles)[1][1].path

    @cached_property
    def best_looking(self) -> PlanEstimate | None:
        """The plan with the highest logged mean, if any was seen whole."""
        top = self.study.windows.best_looking(1)
        return next((record for record in self.plans if [self.study.codes(record.plan)] == top), None)

    @cached_property
    def gap(self) -> Gap | None:
        """The parts of the best-looking plan's logged mean less its value."""
        record = self.best_looking
        if record is None or record.logged_mean is None or record.conditional is None:
            return None
        plan = self.study.codes(record.plan)
        noise = self.study.windows.luck(plan)
        within = noise * self.study.windows.look(plan).share
        survivorship = record.logged_mean - record.conditional - (noise - within)
        if record.causal is None:
            return Gap(noise, survivorship, None)
        # Luck that the estimate has too is no part of the gap between the two.
        apart = record.conditional - record.causal
        explained = sorted([0, within, apart])[1]
        return Gap(noise - within + explained, survivorship, apart - explained)

    @cached_property
    def logger(self) -> Figure:
        """The value of acting as the logger did."""
        return self.study.estimator.logger()

    @cached_property
    def reactive(self) -> Figure:
        """The value of the best policy that reacts to the state for as many steps, judged on held-out episodes."""
        return self.study.estimator.reactive()

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        """How the winner stands up to hidden confounding. None where it has no estimate to begin with."""
        if self.best.causal is None:
            return None
        return sensitivity_of(self.study.estimator, [self.study.codes(p.plan) for p in self.plans], self._values)

    def bounds(self, plan: Iterable[Any], strength: float) -> tuple[float, float]:
        """A plan's least and greatest value, if a hidden cause changes each action's odds by at most ``strength``."""
        if not 1 <= strength < np.inf:
            raise InvalidInput(f"strength is a ratio of odds, so it must be a number from 1 up, not {strength}.")
        codes, at = self.study.codes(plan), np.array([float(strength)])
        low, high = (float(self.study.estimator.confounded(codes, at, side)[0]) for side in (WORST, BEST))
        return low, high

    def estimate(self, plan: Iterable[Any]) -> PlanEstimate:
        """Any plan of this length, whether or not it is in ``plans``."""
        codes, estimator = self.study.codes(plan), self.study.estimator
        return self.study.record(codes, *figures(self.study.values([codes])), needs=estimator.needs(codes))

    def difference(self, plan: Iterable[Any], other: Iterable[Any]) -> Figure:
        """How much more ``plan`` is worth than ``other``, for two plans that were named before seeing the audit."""
        codes = [self.study.codes(plan), self.study.codes(other)]
        values = self.study.values(codes)
        return Figure(0.0, 0.0, 0.0, 0.0) if codes[0] == codes[1] else figures(values[[0]] - values[[1]])[0]

    def to_frame(self) -> Any:
        return pd.DataFrame([record.to_dict() for record in self.plans]).astype(
            dict.fromkeys(["logged_mean", "conditional", "causal"], float)
        )

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = json_ready(narrative.as_data(self))
        return data

    def to_html(self, path: FilePath | None = None) -> str:
        """One self-contained page, which is also written to ``path`` if that is given."""
        page = causal_rl.audit_page(self)  # reports lie above this layer, so they are reached through the facade
        if path is not None:
            write_text(path, page)
        return page

    def __str__(self) -> str:
        return narrative.as_text(self)
