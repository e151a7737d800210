"""The steps that justify an identified formula."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from causal_rl.calculus.algebra import Writer, free_in
from causal_rl.calculus.components import Factorisation, Names, Stage, in_set
from causal_rl.calculus.steps import Step
from causal_rl.calculus.terms import Chain, Probability, Ratio, Total
from causal_rl.graph.verdict import listed
from causal_rl.graph.walks import in_order


def justify(query: Probability, expr: Any, found: Factorisation) -> tuple[Step, ...]:
    """The derivation of ``query`` = ``expr``, by way of the effect that ``found`` factorises."""
    steps = [*_reduction(query, found), *_factorisation(found)]
    writer = Writer(found.graph.position)
    for stages in found.stages:
        steps += _component(found, stages, writer)
    if not steps or steps[-1].before != query:
        steps.append(Step("substitution", query, expr, "each c-factor is replaced by its formula."))
    return tuple(steps)


def _reduction(query: Probability, found: Factorisation) -> Iterator[Step]:
    """From the query to an effect with no evidence and no idle action."""
    moved, evidence = in_set(query.given, found.do), in_set(query.given, found.outcome)
    exchanged = Probability.of(query.outcome, evidence, found.do)
    joint = Probability.of(found.outcome, do=found.do)
    if moved:
        reason = f"no back door from {listed(moved)} to {listed(query.outcome)} is open, so seeing is as doing."
        yield Step("rule 2", query, exchanged, reason)
    if evidence:
        ratio = Ratio(joint, Probability.of(evidence, do=found.do))
        yield Step("conditioning", exchanged, ratio, "the denominator is the numerator, summed over the outcome.")
    if idle := in_set(found.do, set(found.do).difference(found.effective)):
        reason = f"no directed path leads from {listed(idle)} to {listed(found.outcome)} but through another action."
        yield Step("rule 3", joint, Probability.of(found.outcome, do=found.effective), reason)


def _c_factor(found: Factorisation, variables: Names) -> Probability:
    return Probability.of(variables, do=in_order(found.graph, found.parents_of(variables).difference(variables)))


def _factorisation(found: Factorisation) -> Iterator[Step]:
    factors = [_c_factor(found, stages[-1].variables) for stages in found.stages]
    if len(factors) == 1 and not found.summed:
        return
    product = Chain(*factors) if len(factors) > 1 else factors[0]
    reason = f"the causes of {listed(found.outcome)} that are not set fall into groups that share no hidden cause"
    if found.hidden:
        reason += f", with {listed(in_order(found.graph, found.hidden))} projected out"
    joint = Probability.of(found.outcome, do=found.effective)
    yield Step("c-components", joint, Total.of(product, found.summed) if found.summed else product, reason + ".")


def _component(found: Factorisation, stages: list[Stage], writer: Writer) -> Iterator[Step]:
    def step(rule: str, stage: Stage, reason: str) -> Step:
        before = _c_factor(found, stage.variables)
        after = writer.write(stage.formula, free_in(stage.formula).union(before.outcome, before.do))
        return Step(rule, before, after, reason)

    group = listed(stages[0].variables)
    if len(stages[0].variables) == 1:
        first = step("rule 2", stages[0], f"no back door from the parents of {group} to it is open.")
    else:
        reason = f"{group} is a c-component among its ancestors, so each variable is taken given its earlier blanket."
        first = step("c-factor", stages[0], reason)
    if first.before != first.after:
        yield first
    for turn, (wider, stage) in enumerate(pairwise(stages)):
        dropped = in_set(wider.variables, set(wider.variables).difference(stage.variables))
        part, whole = listed(stage.variables), listed(wider.variables)
        if turn % 2 == 0:
            yield step("rule 3", stage, f"within {whole}, {listed(dropped)} is no cause of {part}, and is summed out.")
        elif dropped:
            yield step("c-factor", stage, f"{part} is a c-component of {whole}, so it keeps its own conditionals.")
