import dataclasses

import pytest

import causal_rl as cr


def test_the_mdp_unrolls_to_one_more_state():
    graph = cr.mdp_template().unroll(3)
    assert set(graph.nodes) == {f"{name}_{t}" for name in "SAR" for t in range(3)} | {"S_3"}
    assert len(graph.directed) == 15


def test_an_edge_means_the_same_however_it_is_written():
    forwards = cr.Template([("S[t]", "S[t+2]"), ("U", "S[t]")], [("S[t]", "X[t+1]")], latent="U")
    backwards = cr.Template([("U", "S[t+1]"), ("S[t - 2]", "S[t]")], [("X[t]", "S[t-1]")], latent=["U"])
    assert forwards == backwards and forwards.unroll(4) == backwards.unroll(4)
    assert set(forwards.unroll(4).parents["S_4"]) == {"S_2", "U"}


def test_the_last_slice_keeps_its_causes():
    graph = cr.Template([("S[t]", "S[t+1]"), ("W[t]", "S[t]"), ("S[t]", "O[t]")], latent="W").unroll(1)
    assert set(graph.nodes) == {"S_0", "S_1", "W_0", "W_1", "O_0"}
    assert set(graph.latent) == {"W_0", "W_1"}


def test_graphs_are_immutable_values():
    graph = cr.Graph([("X", "M"), ("M", "Y")], [("Y", "X")])
    assert graph == cr.Graph([("M", "Y"), ("X", "M")], [("X", "Y")]) != graph.do("M")
    assert graph.do("M").directed == (("M", "Y"),)
    for name in ("nodes", "order"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(graph, name, ())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cr.Graph([("a", "b"), ("b", "c"), ("c", "a")]), "cycle: a -> b -> c -> a"),
        (lambda: cr.Graph([("a", "a")]), "cycle: a -> a"),
        (lambda: cr.Graph(["ab"]), "pair of names"),
        (lambda: cr.Graph([("speed", "b")], latent="sped"), "Did you mean 'speed'"),
        (lambda: cr.Template([("S[t]", "A[t]"), ("A[t]", "S[t]")]), "cycle"),
        (lambda: cr.Template([("S[t+1]", "R[t]"), ("R[t]", "S[t+1]")]), "cycle"),
        (lambda: cr.Template([("S[t+1]", "S[t]")]), "its own past"),
        (lambda: cr.Template([("S[t]", "U")]), "no time index"),
        (lambda: cr.Template([("S", "S[t]")]), "with and without"),
        (lambda: cr.Template([("S[k]", "S[t]")]), "time index of"),
        (lambda: cr.mdp_template().unroll(-1), "at least 0"),
        (lambda: cr.mdp_template().unroll(10**9), "limit"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(cr.CausalRLError, match=message):
        build()
