"""The graphs of rules, as in the figures of Srinivasan (2020)."""

import re
from pathlib import Path

from causal_rl.errors import InvalidInput
from causal_rl.files import FilePath
from causal_rl.graph.graph import Graph
from causal_rl.limits import require_type
from causal_rl.records import printable
from causal_rl.report.drawing import Drawing, draw
from causal_rl.rules.rule import Literal, Rule, unused
from causal_rl.rules.rule_set import Rules

GREEN, RED = "#1a9850", "#d73027"


def draw_rule(rule: Rule) -> Drawing:
    """A rule's graph: a green edge for a literal and a red one for a negation.

    Edges into one node are joined by AND. A condition of several terms gets a node for each, and those are joined by
    OR. The title states the rule, so the picture does not rest on colour alone.
    """
    require_type(rule, Rule, "one rule, such as rules[action, effect]")
    colours: dict[tuple[str, str], str] = {}
    edges, taken = [], [*rule.parents, rule.node]
    for number, term in enumerate(rule.terms, 1):
        head = rule.node
        if len(rule.terms) > 1:
            head = unused(f"case {number}", taken, "'")
            edges.append((head, rule.node))
        colours |= {(literal.relation, head): GREEN if literal.value else RED for literal in term}
    stated = {literal.relation for literal in rule.literals}
    edges += [(parent, rule.node) for parent in rule.parents if parent not in stated]
    graph = Graph([*colours, *edges], nodes=[rule.node])
    return draw(graph, edge_colours=colours, title=str(rule).partition("\n")[0])


def save_rule_drawings(rules: Rules, folder: FilePath) -> list[Path]:
    """Write each rule's graph into a folder as ACTION-EFFECT.svg, and return the paths."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"Cannot make the folder {folder}: {error.strerror}.") from None
    paths, taken = [], set[str]()
    for key, rule in rules.items():
        # Labels come from users' tables, so only plain characters reach a file's name.
        stem = unused("-".join(re.sub(r"[^a-z0-9]+", "_", str(label).lower())[:60] for label in key), taken, "_")
        taken.add(stem)
        paths.append(Path(folder, f"{stem}.svg"))
        draw_rule(rule).save(paths[-1])
    return paths


def rule_diagram(rule: Rule, colour: bool = False) -> str:
    """A rule's graph for a terminal: a plain arrow for a literal and ``--not->`` for a negation, coloured if asked."""

    def arrow(literal: Literal) -> str:
        text = "------>" if literal.value else "--not->"
        return f"\x1b[{32 if literal.value else 31}m{text}\x1b[0m" if colour else text

    width = max((len(printable(literal.relation)) for literal in rule.literals), default=0)
    lines = []
    for number, term in enumerate(rule.terms):
        for place, literal in enumerate(term):
            joint = "and" if place else "or" if number else ""
            lines.append(f"{joint:>7} {printable(literal.relation):<{width}} {arrow(literal)} {printable(rule.node)}")
    return "\n".join(lines)
