import itertools
import json
import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causal_rl as cr
from causal_rl.model.mechanisms import Mechanism

NAMES = "ABCDE"


def random_functions(random):
    """Mechanisms as look-up functions of random parents and noise, private or shared."""
    noise = {name: random.dirichlet([1, 1]) for name in "uvwxyz"}
    rules = {}
    for place, name in enumerate(NAMES):
        parents = [parent for parent in NAMES[:place] if random.random() < 0.5]
        sources = [source for source in noise if random.random() < 0.3]
        results = random.integers(3, size=[3] * len(parents) + [2] * len(sources))
        rules[name] = Mechanism(parents, lambda *at, results=results: results[at], sources, 3)
    return rules, noise


def run(rules, draw, do):
    world = dict(draw)
    for name, rule in rules.items():
        world[name] = do.get(name, rule.rule(*(world[source] for source in (*rule.parents, *rule.noise))))
    return world


def enumerated(rules, noise, outcome, do, evidence, factual_do):
    joint = np.zeros((3,) * len(outcome))
    for setting in itertools.product(range(2), repeat=len(noise)):
        draw = dict(zip(noise, setting, strict=True))
        if evidence.items() <= run(rules, draw, factual_do).items():
            world = run(rules, draw, do)
            joint[tuple(world[name] for name in outcome)] += math.prod(noise[u][draw[u]] for u in noise)
    return joint


def some(random, share):
    return {name: int(random.integers(3)) for name in NAMES if random.random() < share}


@given(st.integers(0, 10**6))
def test_queries_and_counterfactuals_equal_enumeration(seed):
    random = np.random.default_rng(seed)
    rules, noise = random_functions(random)
    scm = cr.SCM(dict(reversed(rules.items())), noise)
    for _ in range(6):
        outcome = [str(name) for name in random.permutation(list(NAMES))[:2]]
        do, evidence, factual_do = some(random, 0.3), some(random, 0.25), some(random, 0.15)
        questions = [(scm.query, scm.mean, do, {})]
        questions += [(scm.counterfactual, scm.counterfactual_mean, factual_do, {"factual_do": factual_do})]
        for ask, mean, before, options in questions:
            joint = enumerated(rules, noise, outcome, do, evidence, before)
            if not joint.any():
                with pytest.raises(cr.UndefinedValue, match="probability 0"):
                    ask(outcome, do, evidence, **options)
                continue
            joint /= joint.sum()
            np.testing.assert_allclose(ask(outcome, do, evidence, **options), joint, atol=1e-12)
            truth = 2 * joint.sum(axis=1) @ range(3) - 0.5 * joint.sum(axis=0) @ range(3)
            assert mean({outcome[0]: 2, outcome[1]: -0.5}, do, evidence, **options) == pytest.approx(truth)


def test_every_mix_of_interventions_and_evidence_on_tables():
    """Covers actions on each other's parents or below the outcome, and evidence on confounders and colliders."""
    random = np.random.default_rng(0)
    parents = {"A": "", "B": "A", "C": "AB", "D": "BC", "E": "ACD"}
    tables = {name: (list(up), random.dirichlet([1, 1], [2] * len(up))) for name, up in parents.items()}
    scm = cr.SCM.from_tables(tables)
    for roles in itertools.product("-dg", repeat=5):
        do, evidence = ({n: i % 2 for i, n in enumerate(NAMES) if roles[i] == role} for role in "dg")
        truth = defaultdict(lambda: np.zeros(2))
        for setting in itertools.product(range(2), repeat=5):
            at = dict(zip(NAMES, setting, strict=True))
            if (do | evidence).items() <= at.items():
                chance = math.prod(t[tuple(at[v] for v in (*up, n))] for n, (up, t) in tables.items() if n not in do)
                for name in NAMES:
                    truth[name][at[name]] += chance
        for name in NAMES:
            np.testing.assert_allclose(scm.query(name, do, evidence), truth[name] / truth[name].sum())


def test_outside_queries(outside_cases):
    for case in json.loads((outside_cases / "queries.json").read_text()):
        scm = cr.SCM.from_tables({name: (entry["parents"], entry["table"]) for name, entry in case["tables"].items()})
        np.testing.assert_allclose(scm.query(case["outcome"], case["do"], case["given"]), case["answer"], atol=1e-12)


def test_long_evidence_does_not_underflow():
    emission = [[0.999, 0.001], [0.001, 0.999]]
    tables = {"U": ([], [0.5, 0.5])} | {f"Y{t}": (["U"], emission) for t in range(3001)}
    evidence = {f"Y{t}": int(t >= 1500) for t in range(3001)}
    np.testing.assert_allclose(cr.SCM.from_tables(tables).query("U", given=evidence), [0.001, 0.999])


def test_impossible_evidence_is_named_even_far_from_the_outcome():
    scm = cr.SCM.from_tables({"X": ([], [0.5, 0.5]), "Y": (["X"], np.eye(2)), "Z": ([], [0.5, 0.5])})
    with pytest.raises(cr.UndefinedValue, match="Y=1 cannot happen under the evidence before it"):
        scm.query("Z", given={"X": 0, "Y": 1})


def test_a_joint_too_large_is_refused():
    scm = cr.SCM.from_tables({f"X{i}": ([], [0.5, 0.5]) for i in range(70)})
    for count in (45, 70):
        with pytest.raises(cr.TooLarge):
            scm.query(list(scm.sizes)[:count])


def weather():
    rules = {
        "sky": Mechanism([], lambda front: "rain" if front == "low" else "sun", "front"),
        "wind": Mechanism([], lambda front, gust: (front == "low") * 2 + gust + 1, ["front", "gust"]),
        "wet": Mechanism("sky", [[0.1, 0.9], [1, 0]], values=["no", "yes"]),
    }
    return cr.SCM(rules, {"front": {"low": 0.3, "high": 0.7}, "gust": [0.5, 0.5]}, latent="wind")


def test_shared_noise_is_a_bidirected_edge_and_values_keep_their_labels():
    scm = weather()
    assert scm.graph == cr.Graph([("sky", "wet")], [("sky", "wind")], "wind")
    assert scm.values == {"sky": ("rain", "sun"), "wind": (1, 2, 3, 4), "wet": ("no", "yes")}
    assert scm.query("sky", given={"wind": 3}).tolist() == [1, 0]
    assert scm.query("wet", do={"sky": 1}).tolist() == scm.query("wet", do={"sky": "sun"}).tolist() == [1, 0]
    with pytest.raises(cr.UnknownName):
        scm.query("sky", given={"wind": 0})
    with pytest.raises(cr.UndefinedValue, match="not a number"):
        scm.mean("sky")


@pytest.mark.parametrize("do", [{}, {"sky": "rain"}])
def test_samples_follow_the_model(do):
    scm = weather()
    rows = scm.sample(20_000, do, seed=1, latent=True)
    shares = rows.value_counts(normalize=True)
    for index, chance in np.ndenumerate(scm.query(list(rows), do)):
        share = shares.get(tuple(scm.values[name][i] for name, i in zip(rows, index, strict=True)), 0)
        assert abs(share - chance) <= 4 * math.sqrt(chance / 20_000)
    assert scm.sample(20_000, do, seed=1).equals(rows[["sky", "wet"]])


@pytest.mark.parametrize(
    ("mechanisms", "message"),
    [
        ({"X": ([], [0.5, 0.6])}, "sum to 1.1"),
        ({"X": ([], [1.5, -0.5])}, "negative"),
        ({"X": ([], [np.nan, 1])}, "NaN"),
        ({"X": ([], [])}, "sum to 0"),
        ({"X": ([], 1)}, "shape"),
        ({"X": ([], [1, 0]), "Y": (["X"], [[1, 0]] * 3)}, r"needs \(2, n\)"),
        ({"X": ([], [1, 0]), "Y": (["X"], [[0.9, 0.2], [0.1, 0.8]])}, "given X=0.*own axis comes last"),
        ({"X": ([], [1, 0]), "Y": (["X", "X"], np.ones((2, 2, 1)))}, "different names"),
        ({"X": (["Y"], np.eye(2)), "Y": (["X"], np.eye(2))}, "cycle"),
        ({"X": (["W"], np.eye(2))}, "Unknown parent of X"),
        ({"X": ([], lambda u: u)}, "function of X failed"),
        ({"X": Mechanism([], abs, "u")}, "Give its chances"),
        ({"X": 3}, "Mechanism or a pair"),
    ],
)
def test_mistakes_in_a_model_are_named(mechanisms, message):
    with pytest.raises(cr.InvalidInput, match=message):
        cr.SCM(mechanisms)


@pytest.mark.parametrize("do", [{"skye": 0}, {"sky": "snow"}, {"sky": -1}, {"sky": [0]}, {"front": "low"}, "sky"])
def test_mistakes_in_a_query_are_refused(do):
    with pytest.raises(cr.InvalidInput):
        weather().query("wet", do)
