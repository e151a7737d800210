"""SCM queries against pgmpy and pyAgrum; counterfactuals, factored MDPs, unrolling and network exchange."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import causal_rl as cr
from benchmarks.harness import Case
from causal_rl.contraction import contract
from causal_rl.model.counterfactual import coupled_row
from causal_rl.model.mechanisms import Mechanism
from causal_rl.model.unroll import Confounder


def unrolled(states, actions, horizon, confounded=False):
    """A random MDP as an SCM, and a random plan."""
    random = np.random.default_rng(0)
    moves = random.dirichlet(np.ones(states), (2, states, actions))
    policies = random.dirichlet(np.ones(actions), (2, states))
    mdp = cr.MDP.from_arrays(moves[0], random.integers(3, size=(states, actions)))
    hidden = [Confounder([0.4, 0.6], persistent=True, actions=policies, next_states=moves)] * confounded
    plan = {f"A_{t}": int(action) for t, action in enumerate(random.integers(actions, size=horizon))}
    return cr.unroll_mdp(mdp, policies[0], horizon, hidden), plan


def peers(scm, outcome, do, given):
    """Each peer gets a network that is already cut, and without the rewards, which the query does not need."""
    import pyagrum as gum
    from pgmpy.inference import VariableElimination

    tables = {name: (node.inputs, node.law.table()) for name, node in scm.nodes.items() if name[0] != "R"}
    tables |= {name: ((), np.full(scm.sizes[name], 1 / scm.sizes[name])) for name in do}
    elimination, evidence = VariableElimination(cr.to_pgmpy(cr.SCM.from_tables(tables))), do | given
    network = gum.BayesNet()
    for name, (parents, table) in tables.items():
        network.add(gum.RangeVariable(name, "", 0, scm.sizes[name] - 1))
        for parent in reversed(parents):
            network.addArc(parent, name)
        network.cpt(name).fillWith(table.ravel().tolist())

    def agrum(engine):
        inference = engine(network)
        inference.setNumberOfThreads(1)
        inference.setEvidence(evidence)
        inference.addTarget(outcome)
        inference.makeInference()
        return inference.posterior(outcome).toarray()

    calls = {f"pyAgrum {e.__name__}": partial(agrum, e) for e in (gum.LazyPropagation, gum.VariableElimination)}
    calls["pgmpy"] = lambda: elimination.query([outcome], evidence, show_progress=False).values
    return calls


def query_cases():
    for states, actions, horizon, kind in [
        (3, 2, 3, "do"),
        (10, 4, 8, "do"),
        (100, 4, 8, "do"),
        (300, 3, 20, "do"),
        (10, 4, 80, "do"),
        (7, 3, 400, "do"),
        (10, 4, 8, "do, given the last state"),
        (30, 5, 40, "given the actions"),
        (10, 4, 20, "do, lasting confounder"),
    ]:
        scm, plan = unrolled(states, actions, horizon, "confounder" in kind)
        outcome, do, given = f"S_{horizon}", plan, {}
        if "last" in kind.split():
            outcome, given = f"S_{horizon // 2}", {outcome: 0}
        elif kind == "given the actions":
            do, given = {}, plan
        size = f"{states} states, {horizon} steps, {kind}"
        yield Case(
            "SCM.query", size, partial(scm.query, outcome, do, given), peers(scm, outcome, do, given), 2, np.allclose
        )


def scm_cases(folder):
    for horizon in (20, 200):
        (scm, plan), size = unrolled(20, 4, horizon), f"20 states, {horizon} steps"
        episode, rewards = scm.sample(1).to_dict("records")[0], [f"R_{t}" for t in range(horizon)]
        tables = {name: (node.inputs, node.law.table()) for name, node in scm.nodes.items()}
        yield Case("SCM.from_tables", size, partial(cr.SCM.from_tables, tables))
        yield Case("unroll_mdp", size, partial(unrolled, 20, 4, horizon, True))
        yield Case("SCM.mean", size, partial(scm.mean, rewards, given=plan))
        yield Case("SCM.sample", f"{size}, 10,000 rows", partial(scm.sample, 10_000))
        yield Case("SCM.counterfactual", size, partial(scm.counterfactual, f"S_{horizon}", plan, episode, "gumbel"))
        yield Case(
            "SCM.counterfactual_mean", size, partial(scm.counterfactual_mean, rewards, plan, episode, "inverse_cdf")
        )
        path = folder / f"{horizon}.bif"
        cr.write_bif(scm, path)
        yield Case("write_bif", size, partial(cr.write_bif, scm, path))
        yield Case("read_bif", size, partial(cr.read_bif, path))
        yield Case("to_pgmpy", size, partial(cr.to_pgmpy, scm))
        yield Case("from_pgmpy", size, partial(cr.from_pgmpy, cr.to_pgmpy(scm)))
    random = np.random.default_rng(0)
    for count in (1_000, 10_000):
        links = [((t, t + 1), random.dirichlet(np.ones(5), 5)) for t in random.permutation(count).tolist()]
        yield Case("contract", f"a shuffled chain of {count:,} tables", partial(contract, links, [count]))
        p, q = random.dirichlet(np.ones(count), 2)
        yield Case("coupled_row", f"{count:,} values", partial(coupled_row, p, 0, q, "gumbel"))


def lattice(rows, columns):
    """Binary variables on a grid, each driven by the action, itself and its neighbours."""
    random, rules = np.random.default_rng(0), {}
    cells = list(np.ndindex(rows, columns))
    for row, column in cells:
        near = [f"x{r}_{c}" for r, c in cells if abs(r - row) + abs(c - column) <= 1]
        rules[f"x{row}_{column}"] = ([*near, "A"], random.dirichlet([1, 1], [2] * (len(near) + 1)))
    return cr.factored_mdp(dict.fromkeys(rules, 2), 2, rules, {f"R{name}": ([name], [0, 1]) for name in rules})


def open_map(size):
    def move(axis):
        return lambda at, action, slip: (
            at if slip or action // 2 != axis else min(max(at + action % 2 * 2 - 1, 0), size - 1)
        )

    rules = {name: Mechanism([name, "A"], move(axis), "slip") for axis, name in enumerate("xy")}
    goal = (["x", "y"], lambda x, y: x == y == size - 1)
    return cr.factored_mdp({"x": size, "y": size}, 4, rules, ([], -1), noise={"slip": [0.9, 0.1]}, terminal=goal)


def factored_cases():
    for rows, columns in ((1, 16), (1, 20), (4, 4)):
        mdp = lattice(rows, columns)
        size = f"factored, {rows}x{columns} binary variables, 10 steps"
        yield Case("causal_value", size, partial(cr.causal_value, mdp, 0, [0, 1] * 5))
    yield Case(
        "plan_values", "factored, 12 binary variables, 2^10 plans", partial(cr.plan_values, lattice(1, 12), 0, 10)
    )
    for size in (50, 160):
        yield Case("factored_mdp", f"{size}x{size} map, built and flattened", lambda n=size: open_map(n).transitions)


def cases():
    yield from query_cases()
    with tempfile.TemporaryDirectory() as folder:
        yield from scm_cases(Path(folder))
    yield from factored_cases()
