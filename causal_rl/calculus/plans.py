"""Identify what a plan leads to on an unrolled template, which can succeed where the recursion does not hold."""

from causal_rl.calculus.identification import Estimand, identify
from causal_rl.calculus.recursion import assign_roles
from causal_rl.graph.graph import Variables
from causal_rl.graph.template import Slot, Template
from causal_rl.limits import whole_number


def identify_plan(
    template: Template, horizon: int, state: Variables = "S", action: Variables = "A", reward: Variables = "R"
) -> Estimand:
    """The formula for a plan's rewards and last state, given its first state. These fix the plan's value.

    >>> from causal_rl import mdp_template
    >>> identify_plan(mdp_template(), 1)
    P(R_0, S_1 | S_0, do(A_0)) = P(R_0 | S_0, A_0) P(S_1 | S_0, A_0)
    """
    roles = assign_roles(template, state, action, reward)
    steps = range(whole_number(horizon, "horizon", least=1))
    # One step more, so that the graph has every variable of the last state.
    graph = template.unroll(horizon + 1)

    def at(slots: tuple[Slot, ...], *times: int) -> list[str]:
        return [name if offset is None else f"{name}_{t + offset}" for t in times for name, offset in slots]

    changing = tuple(slot for slot in roles.state if slot.offset is not None)
    outcome = at(roles.reward, *steps) + at(changing, horizon)
    return identify(graph, outcome, do=at(roles.action, *steps), given=at(roles.state, 0))
