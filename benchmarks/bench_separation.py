"""Separation and rule checks against ciflypy, whose graph, rule table and sets are all parsed beforehand."""

import ciflypy
import numpy as np

import causal_rl as cr
from benchmarks.harness import Case

# Z is given, D is intervened on, and the walk starts at X. For rule 2, edges out of X are cut.
TABLE = """
EDGES --> <--
SETS X, Z, D
START <-- AT X
OUTPUT ...

--> | <-- | current in Z and next not in D
--> | --> | current not in Z and next not in D{cut}
<-- | --> | current not in Z and next not in D{cut}
<-- | <-- | current not in Z and next not in D{back}
"""
PLAIN = TABLE.format(cut="", back="")
RULE_2 = TABLE.format(cut=" and current not in X", back=" and next not in X")


def case(size, graph, x, y, given, do=None):
    text = PLAIN if do is None else RULE_2
    table, number = ciflypy.Ruletable(text, table_as_string=True), graph.position
    parsed = ciflypy.Graph({"-->": [(number[a], number[b]) for a, b in graph.directed]}, table)
    groups = {"X": [x], "Z": given, "D": do or []}
    sets = ciflypy.Sets({role: [number[name] for name in names] for role, names in groups.items()}, table)
    goal = number[y]
    return Case(
        "d_separated" if do is None else "check_rule",
        size,
        (lambda: cr.d_separated(graph, x, y, given))
        if do is None
        else (lambda: cr.check_rule(graph, 2, y, x, do, given)),
        {"ciflypy": lambda: goal not in ciflypy.reach(parsed, sets, table)},
        4,
        lambda ours, theirs: bool(ours) == theirs,
    )


def random_dag(nodes, rng):
    pairs = np.sort(rng.integers(nodes, size=(2 * nodes, 2)))
    return cr.Graph([(f"v{a}", f"v{b}") for a, b in pairs if a != b], nodes=[f"v{i}" for i in range(nodes)])


def random_queries(size, graph, rng):
    """Twenty queries at once, so that no lucky one decides the ratio."""
    draws = (rng.choice(graph.nodes, 12, replace=False).tolist() for _ in range(20))
    queries = [case(size, graph, x, y, given) for x, y, *given in draws]
    return Case(
        "d_separated",
        size,
        lambda: [bool(query.ours()) for query in queries],
        {"ciflypy": lambda: [query.peers["ciflypy"]() for query in queries]},
        4,
        lambda ours, theirs: ours == theirs,
    )


def cases():
    rng = np.random.default_rng(0)
    for steps in (1000, 10_000):
        graph, size, half = cr.mdp_template().unroll(steps), f"MDP, horizon {steps:,}", steps // 2
        yield case(f"{size}, open", graph, "S_0", f"S_{steps}", [])
        yield case(f"{size}, blocked", graph, "S_0", f"S_{steps}", [f"S_{half}"])
        yield case(f"{size}, one do", graph, f"A_{half}", f"S_{steps}", ["S_0"], ["A_0"])
        earlier = [f"A_{t}" for t in range(steps - 1)]
        yield case(f"{size}, all earlier actions in do", graph, f"A_{steps - 1}", f"S_{steps}", ["S_0"], earlier)
        yield random_queries(f"random DAG of {steps:,}, 20 queries", random_dag(steps, rng), rng)
        yield Case("Template.unroll", size, lambda steps=steps: cr.mdp_template().unroll(steps))
