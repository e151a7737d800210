import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causal_rl as cr
from causal_rl.model.counterfactual import coupled_row

MODELS = ["gumbel", "inverse_cdf"]


def draw(rows, noise, model):
    """The definition of each noise model; ``noise`` is uniform, with a column for each value."""
    if model == "inverse_cdf":
        return (rows.cumsum(axis=-1) < noise[:, :1]).sum(axis=-1)
    with np.errstate(divide="ignore"):
        return (np.log(rows) - np.log(-np.log(noise))).argmax(axis=-1)


def sparse_row(random, size):
    row = random.dirichlet(np.ones(size)) * (random.random(size) < 0.7)
    row[random.integers(size)] += 0.1
    return row / row.sum()


@pytest.mark.parametrize("model", MODELS)
@given(seed=st.integers(0, 10**6), size=st.integers(1, 6))
def test_the_coupling_keeps_both_marginals(model, seed, size):
    random = np.random.default_rng(seed)
    p, q = sparse_row(random, size), sparse_row(random, size)
    mixed = sum(p[i] * coupled_row(p, i, q, model) for i in np.flatnonzero(p))
    np.testing.assert_allclose(mixed, q, atol=1e-12)
    assert not mixed[q == 0].any()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(4))
def test_the_coupling_equals_simulated_noise(model, seed):
    random = np.random.default_rng(seed)
    p, q, noise = sparse_row(random, 5), sparse_row(random, 5), random.random((200_000, 5))
    simulated = np.bincount(5 * draw(p, noise, model) + draw(q, noise, model), minlength=25) / len(noise)
    exact = np.concatenate([p[i] * coupled_row(p, i, q, model) if p[i] else np.zeros(5) for i in range(5)])
    assert (abs(simulated - exact) <= 4.5 * np.sqrt(exact / len(noise))).all()


@pytest.mark.parametrize("model", MODELS)
def test_equal_rows_repeat_even_a_very_rare_value(model):
    row = [0.3, 1e-30, 0, 0.7, 1e-40]
    for observed in (0, 1, 3, 4):
        assert coupled_row(row, observed, row, model).tolist() == np.eye(5)[observed].tolist()


def test_bad_rows_are_refused():
    for arguments in (([1, 0], 1, [1, 0], "gumbel"), ([1, 0], 0, [1], "gumbel"), ([1], 0, [1], "normal")):
        with pytest.raises(cr.CausalRLError):
            coupled_row(*arguments)


def chain():
    random = np.random.default_rng(5)
    parents = {"U": "", "X": "U", "M": "XU", "Y": "MX"}
    return {name: (list(up), random.dirichlet([2, 2, 2], [3] * len(up))) for name, up in parents.items()}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("evidence", [{"X": 0, "Y": 1}, {"M": 2}, {"X": 1, "M": 0, "Y": 0}])
def test_table_counterfactuals_equal_simulated_noise(model, evidence):
    tables, random = chain(), np.random.default_rng(0)
    noise = {name: random.random((100_000, 3)) for name in tables}
    factual, imagined = {}, {}
    for name, (parents, table) in tables.items():
        for world in (factual, imagined):
            world[name] = draw(table[tuple(world[parent] for parent in parents)], noise[name], model)
        imagined["X"] = np.full(100_000, 2)
    seen = np.all([factual[name] == value for name, value in evidence.items()], axis=0)
    simulated = np.bincount((3 * imagined["M"] + imagined["Y"])[seen], minlength=9) / seen.sum()
    exact = cr.SCM.from_tables(tables).counterfactual(["M", "Y"], {"X": 2}, evidence, model).ravel()
    assert (abs(simulated - exact) <= 4.5 * np.sqrt(exact / seen.sum())).all()


@pytest.mark.parametrize("model", MODELS)
def test_the_factual_action_gives_the_factual_outcome(model):
    scm = cr.SCM.from_tables(chain())
    assert scm.counterfactual("Y", {"X": 1}, {"X": 1, "Y": 2}, model).tolist() == [0, 0, 1]
    # Here the action is known only through its copy, so both worlds are really built.
    scm = cr.SCM.from_tables(chain() | {"copy": (["X"], np.eye(3))})
    assert scm.counterfactual("Y", {"X": 1}, {"copy": 1, "Y": 2}, model).tolist() == [0, 0, 1]


def test_a_table_needs_a_noise_model_only_where_it_matters():
    scm = cr.SCM.from_tables(chain())
    with pytest.raises(cr.InvalidInput, match=r"table of Y.*noise='gumbel'"):
        scm.counterfactual("Y", {"X": 1}, {"X": 0, "Y": 2}, {"M": "gumbel"})
    np.testing.assert_allclose(scm.counterfactual("Y", {"X": 1}, {"U": 0}), scm.query("Y", {"X": 1}, {"U": 0}))
