import json
from itertools import chain, combinations, islice, product

import networkx as nx
import numpy as np
import pytest

import causal_rl as cr
from benchmarks.study_identification import enumerated, random_graph, random_tables


def subsets(names):
    names = sorted(names)
    return map(frozenset, chain.from_iterable(combinations(names, size) for size in range(len(names) + 1)))


def minimal(sets):
    return {one for one in sets if not any(other < one for other in sets)}


def random_effect(seed):
    """A graph, treatments, outcomes and the other observed variables."""
    rng = np.random.default_rng(seed)
    nodes = [f"v{i}" for i in range(rng.integers(4, 10))]
    pairs, density = list(combinations(nodes, 2)), rng.uniform(0.2, 0.5)
    outcome = [nodes[-1], *nodes[-2:-1] * (rng.random() < 0.15)]
    earlier = [name for name in nodes[rng.integers(len(nodes) // 2) :] if name not in outcome]
    treatment = sorted(map(str, rng.permutation(earlier)[: rng.choice([1, 1, 2, 3])]))
    if rng.random() < 0.1:
        treatment, outcome = sorted(outcome), treatment
    latent = [name for name in nodes if name not in treatment + outcome and rng.random() < 0.15]
    arrows, arcs = ([pair for pair in pairs if rng.random() < share] for share in (density, 0.06))
    graph = cr.Graph(arrows, arcs, latent, rng.permutation(nodes).tolist())
    return graph, treatment, outcome, set(graph.observed) - {*treatment, *outcome}


def linear_adjustment_is_right(graph, treatment, outcome, rng):
    """A test of whether adjusting for a set gives the true effect in a random linear model."""
    at = graph.position
    weights, noise = np.zeros((len(at), len(at))), np.eye(len(at))
    for parent, child in graph.directed:
        weights[at[child], at[parent]] = rng.uniform(0.5, 1)
    for arc in graph.bidirected:
        loading = np.zeros(len(at))
        loading[[at[end] for end in arc]] = rng.uniform(0.5, 1, 2)
        noise += np.outer(loading, loading)
    x, y = [at[name] for name in treatment], [at[name] for name in outcome]
    total = np.linalg.inv(np.eye(len(at)) - weights)
    covariance = total @ noise @ total.T
    weights[x] = 0
    effect = np.linalg.inv(np.eye(len(at)) - weights)[np.ix_(y, x)]

    def is_right(adjust):
        used = x + [at[name] for name in adjust]
        slopes = np.linalg.solve(covariance[np.ix_(used, used)], covariance[np.ix_(used, y)])
        return np.allclose(slopes[: len(x)].T, effect, rtol=0, atol=1e-10)

    return is_right


def test_criteria_and_minimal_sets_match_linear_models():
    counts = []
    for seed in range(150):
        graph, treatment, outcome, others = random_effect(seed)
        is_right = linear_adjustment_is_right(graph, treatment, outcome, np.random.default_rng(seed))
        valid = set(filter(is_right, subsets(others)))
        for adjust in subsets(others):
            verdict = cr.check_adjustment(graph, treatment, outcome, adjust)
            assert bool(verdict) == (adjust in valid), (seed, adjust)
            assert verdict or verdict.path.nodes[0] in treatment
            assert verdict or not cr.check_backdoor(graph, treatment, outcome, adjust)
        found = list(cr.adjustment_sets(graph, treatment, outcome))
        assert len(found) == len(set(found)) and set(found) == minimal(valid), seed
        counts.append(len(found))
    assert {0, 1, 2} <= set(counts)


def test_every_minimal_separator_of_a_tangled_past_comes_once():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        past = [f"v{i}" for i in range(9)]
        edges = [pair for pair in combinations(past, 2) if rng.random() < 0.25]
        edges += [(name, end) for name, end in zip(past[4:], "XYXYX", strict=True)]
        graph = cr.Graph([*edges, ("X", "Y")], nodes=past)
        valid = {adjust for adjust in subsets(past) if cr.check_backdoor(graph, "X", "Y", adjust)}
        assert sorted(map(sorted, cr.adjustment_sets(graph, "X", "Y"))) == sorted(map(sorted, minimal(valid)))


def test_outside_adjustment_cases(outside_cases):
    for case in json.loads((outside_cases / "adjustment.json").read_text()):
        graph = cr.Graph(case["directed"], case["bidirected"], case["latent"], case["exposure"] + case["outcome"])
        found = list(cr.adjustment_sets(graph, case["exposure"], case["outcome"]))
        assert sorted(map(sorted, found)) == sorted(map(sorted, case["minimal_sets"])), case["name"]
        assert all(cr.check_adjustment(graph, case["exposure"], case["outcome"], adjust) for adjust in found)


def test_outside_separation_fault(outside_cases):
    (case,) = (case for case in json.loads((outside_cases / "faults.json").read_text()) if "tests" in case["input"])
    graph = cr.Graph(case["input"]["directed"], case["input"]["bidirected"])
    assert [bool(cr.d_separated(graph, **test)) for test in case["input"]["tests"]] == case["answer"]["separated"]


@pytest.mark.parametrize("check", [cr.check_backdoor, cr.check_adjustment])
def test_a_no_has_its_witness(check):
    graph = cr.Graph([("X", "M"), ("M", "Y"), ("M", "D"), ("U", "X"), ("U", "Z"), ("Z", "Y")], latent="U")
    assert check(graph, "X", "Y", "Z")
    assert check(graph, "X", "Y").path == "X <- U -> Z -> Y"
    assert check(graph, "X", "Y", ["Z", "M"]).path == "X -> M"
    assert check(graph, "X", "Y", ["Z", "D"]).path == "X -> M -> D"
    assert str(check(graph, "X", "Y", "U")).startswith("No: U is latent")
    m_bias = cr.Graph([("X", "Y")], [("X", "Z"), ("Z", "Y")])
    assert check(m_bias, "X", "Y") and check(m_bias, "X", "Y", "Z").path == "X <-> Z <-> Y"


def test_sets_come_lazily_from_two_to_the_thousand():
    edges = [("C[t]", "A[t]"), ("C[t]", "D[t]"), ("D[t]", "S[t+1]"), ("A[t]", "S[t+1]"), ("S[t]", "S[t+1]")]
    sets = cr.adjustment_sets(cr.Template(edges).unroll(1000), [f"A_{t}" for t in range(1000)], "S_1000")
    first = set(islice(sets, 5))
    assert len(first) == 5 and {len(adjust) for adjust in first} == {1000}


def test_a_plan_has_no_single_set_but_one_for_each_step():
    graph, plan = cr.mdp_template().unroll(1000), [f"A_{t}" for t in range(1000)]
    assert list(cr.adjustment_sets(graph, "A_500", "S_1000")) == [{"S_500"}]
    assert list(cr.adjustment_sets(graph, plan[:2], "S_2")) == []
    steps = cr.sequential_backdoor(graph, plan, "S_1000")
    assert steps and steps.path is None and steps[1] == {"S_1"}
    assert list(steps) == [{f"S_{t}"} for t in range(1000)]


def sequential_step_holds(graph, plan, outcome, step, adjusted):
    return cr.check_rule(graph, 2, outcome, plan[step], do=plan[step + 1 :], given=[*plan[:step], *adjusted])


def test_sequential_sets_are_minimal_and_found_whenever_any_exist():
    verdicts = set()
    for seed in range(400):
        graph, plan, outcome, others = random_effect(seed)
        allowed = [others - graph.descendants(plan[step:]) for step in range(len(plan))]
        histories = {frozenset()}
        for step in range(len(plan)):
            grown = {past | new for past, new in product(histories, subsets(allowed[step]))}
            histories = {seen for seen in grown if sequential_step_holds(graph, plan, outcome, step, seen)}
        steps = cr.sequential_backdoor(graph, plan, outcome)
        assert bool(steps) == bool(histories), seed
        verdicts.add((bool(steps), len(plan)))
        assert steps or (steps.path.nodes[0] in plan and steps.path.nodes[-1] in outcome)
        past = frozenset()
        for step, new in enumerate(steps):
            assert new <= allowed[step] - past
            enough = [part for part in subsets(new) if sequential_step_holds(graph, plan, outcome, step, past | part)]
            assert enough == [new], seed
            past |= new
    assert len(verdicts) == 6


def test_a_confounded_plan_names_its_back_door():
    template = cr.Template(cr.mdp_template().directed, [("A[t]", "S[t+1]")])
    steps = cr.sequential_backdoor(template.unroll(2), ["A_0", "A_1"], "S_2")
    assert not steps and list(steps) == [] and steps.path == "A_0 <-> S_1 -> S_2"
    assert str(steps).startswith("No: the back-door path A_0 <-> S_1 -> S_2")


def test_a_plan_must_be_in_causal_order_unless_it_is_a_set():
    graph = cr.mdp_template().unroll(2)
    with pytest.raises(cr.InvalidInput, match="A_0 is a cause of A_1"):
        cr.sequential_backdoor(graph, ["A_1", "A_0"], "S_2")
    assert cr.sequential_backdoor(graph, {"A_1", "A_0"}, "S_2").actions == ("A_0", "A_1")


def test_front_door_sets_are_the_minimal_ones_that_pass():
    sizes = set()
    for seed in range(400):
        graph, treatment, outcome, others = random_effect(seed)
        graph = cr.Graph(
            set(graph.directed) - set(product(treatment, outcome)), graph.bidirected, graph.latent, graph.nodes
        )
        valid = {part for part in subsets(others) if cr.check_front_door(graph, treatment, outcome, part)}
        found = list(cr.front_door_sets(graph, treatment, outcome))
        assert len(found) == len(set(found)) and set(found) == minimal(valid), seed
        sizes |= {len(part) for part in found}
    assert {0, 1, 2} <= sizes


def test_the_front_door_formula_holds_on_every_set_that_passes():
    checked = 0
    for seed in range(600):
        rng = np.random.default_rng(seed)
        graph = random_graph(rng, most=6)
        x, *between, y = graph.observed
        for mediators in filter(None, subsets(between)):
            if cr.check_front_door(graph, x, y, mediators):
                tables = random_tables(rng, graph)
                joint = enumerated(tables, [x, *mediators, y])
                joint = joint.reshape(len(joint), -1, joint.shape[-1])
                p_x, p_xm = joint.sum((1, 2)), joint.sum(2)
                formula = np.einsum("xm,z,zmy->xy", p_xm / p_x[:, None], p_x, joint / p_xm[..., None])
                np.testing.assert_allclose(formula, enumerated(tables, [y], [x]))
                checked += 1
    assert checked > 50


def test_each_front_door_condition_names_its_path():
    chain_of_three = [("X", "M"), ("M", "Y")]
    assert cr.check_front_door(cr.Graph(chain_of_three, [("X", "Y")]), "X", "Y", "M")
    assert cr.check_front_door(cr.Graph([*chain_of_three, ("X", "Y")]), "X", "Y", "M").path == "X -> Y"
    assert cr.check_front_door(cr.Graph(chain_of_three, [("X", "M")]), "X", "Y", "M").path == "X <-> M"
    assert not cr.check_front_door(cr.Graph(chain_of_three, latent="M"), "X", "Y", "M")


def test_a_projection_keeps_separations_and_causes():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        graph = random_graph(rng, most=5)
        projected = cr.project_latents(graph)
        assert set(projected.nodes) == set(graph.observed) and not projected.latent
        dag = graph.to_networkx()
        for x, y in combinations(graph.observed, 2):
            assert ((x, y) in projected.directed) == nx.has_path(dag.subgraph([x, y, *graph.latent]), x, y)
            for given in subsets(set(graph.observed) - {x, y}):
                assert cr.d_separated(graph, x, y, given) == cr.d_separated(projected, x, y, given)


def test_a_huge_projection_is_refused():
    with pytest.raises(cr.TooLarge, match="Keep the latents"):
        cr.project_latents(cr.Graph([("U", f"v{i}") for i in range(4000)], latent="U"))


@pytest.mark.parametrize(
    "call",
    [
        cr.check_backdoor,
        cr.check_adjustment,
        cr.adjustment_sets,
        cr.check_front_door,
        cr.front_door_sets,
        cr.sequential_backdoor,
    ],
)
@pytest.mark.parametrize(
    ("treatment", "outcome", "message"),
    [("x", "Y", "Did you mean 'X'"), ("Y", "Y", "Y is in both"), ([], "Y", "names no variable"), ("U", "Y", "latent")],
)
def test_bad_queries_are_refused_at_once(call, treatment, outcome, message):
    with pytest.raises(cr.InvalidInput, match=message):
        call(cr.Graph([("U", "X"), ("X", "Y")], latent="U"), treatment, outcome)
