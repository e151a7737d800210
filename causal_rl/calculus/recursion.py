"""Derive the recursion for a plan's causal value from a template."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import sympy

from causal_rl.calculus.steps import Step, aligned, numbered
from causal_rl.calculus.terms import Chain, Expectation, Probability, Total, Variable, variables
from causal_rl.calculus.window import Window, windows
from causal_rl.errors import InvalidInput, NotDerivable, unknown
from causal_rl.graph.graph import Graph, Variables, names
from causal_rl.graph.separation import check_rule, d_separated
from causal_rl.graph.template import Slot, Template, mdp_template
from causal_rl.graph.verdict import Verdict
from causal_rl.records import Record, printable

DISCOUNT = sympy.Symbol("gamma")
VALUE = sympy.Function("D")


class Roles(NamedTuple):
    """The variables that are the state, the action and the reward of step t."""

    state: tuple[Slot, ...]
    action: tuple[Slot, ...]
    reward: tuple[Slot, ...]


@dataclass(frozen=True, repr=False)
class Recursion(Record):
    """``value`` equals ``expr``, a formula over one step that holds ``continuation``, the value of the rest.

    ``factors`` are the probabilities of one step, and ``steps`` are the proof.
    """

    template: Template
    roles: Roles
    value: Any
    expr: Any
    continuation: Any
    factors: tuple[Probability, ...]
    steps: tuple[Step, ...]

    def latex(self, steps: bool = False) -> str:
        """The formula in LaTeX, or with ``steps`` the whole derivation."""
        return aligned(self.steps) if steps else f"{sympy.latex(self.value)} = {sympy.latex(self.expr)}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex(steps=True)}$$"

    def __str__(self) -> str:
        return f"{printable(f'{self.value} = {self.expr}')}\n\n{numbered(self.steps)}"


def derive_recursion(
    template: Template | None = None, state: Variables = "S", action: Variables = "A", reward: Variables = "R"
) -> Recursion:
    """Prove, for every step and horizon, that a plan's value follows from one-step conditionals.

    The state may have several variables, and ones that do not change over time. Several rewards are added up.
    Write ``reward="R[t+1]"`` where a step's reward carries the next index. Raises ``NotDerivable``, with the open
    path, where the graph does not allow a step.

    >>> derive_recursion().expr
    sum_{S[t+1], R[t]} P(S[t+1] | S[t], A[t]) P(R[t] | S[t], A[t]) (gamma*D(S[t+1], A[t+1:t+k]) + R[t])
    """
    template = mdp_template() if template is None else template
    return _derive(template, assign_roles(template, state, action, reward))


def assign_roles(template: Template, state: Variables, action: Variables, reward: Variables) -> Roles:
    if not isinstance(template, Template):
        raise InvalidInput("A recursion needs a Template, whose names carry a time index such as S[t].")
    taken: dict[str, str] = {}

    def slot(text: str, role: str) -> Slot:
        name, offset = Slot.parse(text)
        if name not in template.timed + template.static:
            raise unknown(f"{role} variable", name, template.timed + template.static)
        if name in template.latent:
            raise InvalidInput(f"{name} is latent, so it cannot be the {role}: the formula must observe it.")
        if taken.setdefault(name, role) != role:
            raise InvalidInput(f"{name} is in both {taken[name]} and {role}. The sets must not overlap.")
        if name in template.static and role != "state":
            raise InvalidInput(f"{name} has no time index, so it cannot be the {role} of each step.")
        if offset and (role, offset) != ("reward", 1):
            raise InvalidInput(f"Give the {role} as {name}, not {text}.")
        return Slot(name, None if name in template.static else offset or 0)

    groups = {"state": names(state), "action": names(action), "reward": names(reward)}
    for role, group in groups.items():
        if not group:
            raise InvalidInput(f"{role} names no variable.")
    return Roles(*(tuple(dict.fromkeys(slot(text, role) for text in group)) for role, group in groups.items()))


class _Claim(NamedTuple):
    """One use of a rule: it turns ``before`` into ``after``, if the graph allows it."""

    rule: int
    meaning: str
    before: Any
    after: Any
    outcome: tuple[str, ...]
    target: tuple[str, ...]
    do: tuple[str, ...]
    given: tuple[str, ...]

    def check(self, graph: Graph) -> Verdict:
        return check_rule(graph, self.rule, self.outcome, self.target, self.do, self.given)


@lru_cache(maxsize=256)
def _derive(template: Template, roles: Roles) -> Recursion:
    for window in windows(template):
        proof = _Proof(window, roles)
        claims = proof.claims()
        steps = [_checked(claim, window.graph) for claim in claims]
        if all(claim.check(window.cautious) for claim in claims):
            break
    return proof.conclude(steps)


def _checked(claim: _Claim, graph: Graph) -> Step:
    verdict = claim.check(graph)
    rule = f"rule {claim.rule}"
    if not verdict:
        raise NotDerivable(
            f"The recursion does not hold on this graph. It needs {rule}, to show that {claim.meaning}, "
            f"but the path {verdict.path} is open.",
            verdict.path,
            rule,
        )
    return Step(rule, claim.before, claim.after, f"{claim.meaning}, since {verdict.reason}")


class _Proof:
    """The variables of step t and of all later steps in one window, and the argument about them."""

    def __init__(self, window: Window, roles: Roles) -> None:
        self.window, self.roles = window, roles
        self.state, self.next_state = window.at(roles.state, 0), window.at(roles.state, 1)
        self.action, self.reward = window.at(roles.action, 0), window.at(roles.reward, 0)
        self.left_behind = tuple(name for name in self.state if name not in self.next_state)
        self.produced = tuple(name for name in self.next_state if name not in self.state) + self.reward
        # The rest of the plan is written as one variable, and checked as every later action in the window.
        self.rest = tuple(f"{slot.name}[t+1:t+k]" for slot in roles.action)
        stem = "G"
        while stem in window.template.timed:
            stem += "G"
        self.gain, self.later_gain = Variable(f"{stem}[t]"), Variable(f"{stem}[t+1]")
        self.value = VALUE(*variables(self.state + tuple(f"{slot.name}[t:t+k]" for slot in roles.action)))
        self.continuation = VALUE(*variables(self.next_state + self.rest))

    def _future(self, given: tuple[str, ...], do: tuple[str, ...]) -> Expectation:
        return Expectation.of(self.later_gain, given, do + self.rest)

    def claims(self) -> list[_Claim]:
        state, action, produced, next_state = self.state, self.action, self.produced, self.next_state
        later = range(1, self.window.reach + 1)
        later_actions = self.window.at(self.roles.action, *later)
        changing = tuple(slot for slot in self.roles.state if slot.offset is not None)
        # The tail may be the value of any later state, so all of them count as outcomes.
        future = self.window.at(self.roles.reward, *later) + self.window.at(changing, *later[1:])
        claims = [
            _Claim(
                3,
                "later actions do not affect this step's reward or next state",
                Probability.of(produced, state, action + self.rest),
                Probability.of(produced, state, action),
                *(produced, later_actions, action, state),
            ),
            _Claim(
                2,
                "given the state, doing this step's action is the same as seeing it",
                Probability.of(produced, state, action),
                Probability.of(produced, state + action),
                *(produced, action, (), state),
            ),
            _Claim(
                1,
                "the next state screens off this state from the future",
                self._future(self.left_behind + next_state, action),
                self._future(next_state, action),
                *(future, self.left_behind, action + later_actions, next_state),
            ),
            _Claim(
                3,
                "this step's action reaches the future only through the next state",
                self._future(next_state, action),
                self._future(next_state, ()),
                *(future, action, later_actions, next_state),
            ),
        ]
        return [claim for claim in claims if claim.target]

    def conclude(self, checked: list[Step]) -> Recursion:
        paid = sympy.Add(*variables(self.reward))
        planned = Expectation.of(self.gain, self.state, self.action + self.rest)
        later = self._future(self.left_behind + self.next_state, self.action)
        split = Total.of(Chain(checked[0].before, paid + DISCOUNT * later), self.produced)
        factors = self._factors()
        expr = Total.of(Chain(*factors, paid + DISCOUNT * self.continuation), self.produced)
        steps = (
            Step("definition", self.value, planned, f"{self.gain} is the plan's discounted rewards plus the tail."),
            Step("total expectation", planned, split, f"{self.gain} = {paid} + gamma {self.later_gain}."),
            *checked,
            Step(
                "chain rule",
                Probability.of(self.produced, self.state + self.action),
                Chain(*factors),
                "each factor drops the variables that are d-separated from its outcome given the others.",
            ),
            Step("substitution", self.value, expr, f"{self._future(self.next_state, ())} is {self.continuation}."),
        )
        return Recursion(self.window.template, self.roles, self.value, expr, self.continuation, factors, steps)

    def _factors(self) -> tuple[Probability, ...]:
        graph = self.window.cautious
        produced = set(self.produced)
        # Next states come before rewards, unless an edge among them says otherwise.
        among = [(parent, name) for name in self.produced for parent in graph.parents[name] if parent in produced]
        known = list(self.state + self.action)
        factors = []
        for name in Graph(among, nodes=self.produced).order:
            factors.append(Probability.of([name], _relevant(graph, name, known)))
            known.append(name)
        return tuple(factors)


def _relevant(graph: Graph, outcome: str, known: list[str]) -> list[str]:
    """The part of ``known`` that ``outcome`` needs to be conditioned on."""
    parents = [name for name in known if name in graph.parents[outcome]]
    others = [name for name in known if name not in parents]
    if not others or d_separated(graph, outcome, others, parents):
        return parents
    kept = list(known)
    for name in others:
        without = [other for other in kept if other != name]
        if d_separated(graph, outcome, name, without):
            kept = without
    return kept


def exchanges(
    template: Template, state: Variables = "S", action: Variables = "A", reward: Variables = "R"
) -> list[tuple[str, Verdict]]:
    """Whether do() may be read as an observation for a plan of one step, and for the second step of a longer one."""
    roles = assign_roles(template, state, action, reward)
    graph = template.unroll(3)

    def at(slots: tuple[Slot, ...], t: int) -> list[str]:
        return [name if offset is None else f"{name}_{t + offset}" for name, offset in slots]

    changing = tuple(slot for slot in roles.state if slot.offset is not None)
    found = []
    for t in (0, 1):
        outcome = at(changing, t + 1) or at(roles.reward, t)
        target, given = at(roles.action, t), at(roles.state, 0) + at(roles.action, 0) * t
        claim = f"{Probability.of(outcome, given, target)} = {Probability.of(outcome, given + target)}"
        found.append((claim, check_rule(graph, 2, outcome, target, given=given)))
    return found
