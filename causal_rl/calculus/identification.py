"""Identify an effect: find the formula over the observed variables that gives it, or the hedge that rules one out."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import sympy

from causal_rl.arrays import Floats
from causal_rl.calculus.algebra import Formula, Sum, Term, Writer, conditional, free_in, marginal
from causal_rl.calculus.components import Factorisation, Names, in_set
from causal_rl.calculus.evaluation import Model, evaluate_formula
from causal_rl.calculus.justification import justify
from causal_rl.calculus.steps import Step, aligned, numbered
from causal_rl.calculus.terms import Probability, latex_name
from causal_rl.errors import NotIdentifiable, TooLarge
from causal_rl.graph.adjustment import adjustment_sets
from causal_rl.graph.graph import Graph, Variables
from causal_rl.graph.separation import check_rule
from causal_rl.graph.walks import HEAD, TAIL, in_order, observed_roles, through, walk
from causal_rl.records import Record, printable


@dataclass(frozen=True, repr=False, eq=False)
class Estimand(Record):
    """``query`` equals ``expr``, a sympy formula over the observed variables of ``graph``.

    The formula is the same for every value of the variables in ``arbitrary``, which it holds although the query does
    not. ``originals`` maps a summed variable that was given primes, such as X', back to its name.
    """

    graph: Graph
    query: Probability
    expr: Any
    arbitrary: Names
    originals: Mapping[str, str]
    _justify: Callable[[], tuple[Step, ...]] = field(compare=False)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The derivation, each step with its justification."""
        return self._justify()

    def evaluate(
        self, scm: Model, do: Mapping[str, Any] | None = None, given: Mapping[str, Any] | None = None
    ) -> Floats:
        """The formula's value on a model's observed distribution, with one axis for each outcome.

        Raises ``UndefinedValue`` where the answer depends on a situation that the model never shows.
        """
        return evaluate_formula(self.graph, self.query, self.expr, self.originals, scm, do or {}, given or {})

    def latex(self, steps: bool = False) -> str:
        """The equation in LaTeX, or with ``steps`` the whole derivation."""
        if steps:
            return aligned(self.steps)
        free = rf" \quad \text{{for any }} {', '.join(map(latex_name, self.arbitrary))}" if self.arbitrary else ""
        return f"{sympy.latex(self.query)} = {sympy.latex(self.expr)}{free}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def derivation(self) -> str:
        """The equation and its numbered steps, as text."""
        return f"{self}\n\n{numbered(self.steps)}"

    def __str__(self) -> str:
        free = f"   for any {', '.join(self.arbitrary)}" if self.arbitrary else ""
        return printable(f"{self.query} = {self.expr}{free}")


def identify(graph: Graph, outcome: Variables, do: Variables = (), given: Variables = ()) -> Estimand:
    """The formula for P(outcome | do(do), given), by the ID and IDC algorithms.

    They are complete: where this raises ``NotIdentifiable``, whose ``hedge`` is the witness, no formula exists.

    >>> identify(Graph([("X", "M"), ("M", "Y")], [("X", "Y")]), "Y", do="X")
    P(Y | do(X)) = sum_{M} P(M | X) (sum_{X'} P(X') P(Y | X', M))
    """
    outcome, do, given = observed_roles(graph, ("do", "given"), outcome=outcome, do=do, given=given)
    query = Probability.of(outcome, given, do)
    evidence = _with_back_doors(graph, outcome, do, given)
    if evidence and (not do or (exchange := check_rule(graph, 2, outcome, do, given=given))):
        seen = Probability.of(outcome, in_order(graph, given + do))
        step = (
            Step("rule 2", query, seen, exchange.reason) if do else Step("definition", query, seen, "nothing is set.")
        )
        return Estimand(graph, query, seen, (), {}, partial(tuple, [step]))
    moved = in_set(given, set(given).difference(evidence))
    try:
        found = Factorisation(graph, outcome + evidence, do + moved, set(graph.latent))
    except NotIdentifiable as error:
        if not given:
            raise
        raise NotIdentifiable(f"{query} is not identifiable, because {error}", error.hedge) from None
    for spare in _spare_variables(found, adjust=len(do) == 1):
        with suppress(NotIdentifiable, TooLarge):
            found = Factorisation(graph, found.outcome, found.do, spare.union(graph.latent), most=found.size - 1)
    formula: Formula = (Sum(found.factors, found.summed),) if found.summed else found.factors
    if evidence:
        formula, _ = conditional(marginal(found.factors, found.summed), outcome)
    arbitrary = in_order(graph, free_in(formula).difference(outcome, do, given))
    writer = Writer(graph.position)
    expr = writer.write(formula, outcome + do + given + arbitrary)
    return Estimand(graph, query, expr, arbitrary, writer.originals, partial(justify, query, expr, found))


def _with_back_doors(graph: Graph, outcome: Names, do: Names, given: Names) -> Names:
    """The evidence that rule 2 cannot turn into an action. Turning one variable never frees another."""
    if not given:
        return ()
    treated, seen = set(do), set(given)

    def onward(name: str, ends: int) -> int:
        return 0 if name in treated else ends & HEAD if name in seen else through(ends)

    reached = walk(graph, outcome, HEAD | TAIL, onward)
    return tuple(name for name in given if reached.get(name, 0) & HEAD)


def _spare_variables(found: Factorisation, adjust: bool) -> Iterator[set[str]]:
    """Sets of variables without which the formula may be shorter.

    One is the past that no action affects and no later factor looks at. With ``adjust``, another is all that an
    adjustment formula does without.
    """
    graph = found.graph
    affected = graph.descendants(found.do)
    if past := set(found.summed) - affected:
        later = (part for part in found.factors if not isinstance(part, Term) or part.heads[0] in affected)
        if past := past - free_in(later):
            yield past
    if adjust and found.size > len(found.outcome) + len(found.effective):
        enough = next(adjustment_sets(graph, found.do, found.outcome), None)
        if enough is not None:
            yield graph.ancestors(found.outcome).difference(enough, found.outcome, found.do)
