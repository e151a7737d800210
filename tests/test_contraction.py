import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causal_rl import InvalidInput, TooLarge
from causal_rl.contraction import _eliminate, _sweep, contract, proportions, schedule


@given(st.integers(0, 10**6))
def test_every_route_agrees_with_einsum(seed):
    random = np.random.default_rng(seed)
    for _ in range(5):
        sizes = random.integers(1, 4, 7)
        scopes = [tuple(random.permutation(7)[: random.integers(4)].tolist()) for _ in range(random.integers(2, 9))]
        tables = [np.asarray(random.random(sizes[list(scope)])) for scope in scopes]
        keep = tuple(random.permutation(sorted(set().union(*scopes)))[: random.integers(3)].tolist())
        truth = np.einsum(*[part for pair in zip(tables, scopes, strict=True) for part in pair], keep)
        np.testing.assert_allclose(contract(zip(scopes, tables, strict=True), keep), truth, strict=True)
        for planner in (_sweep, _eliminate):
            plan = planner(scopes, [table.shape for table in tables], keep)
            np.testing.assert_allclose(plan.run(tables), truth)
            np.testing.assert_allclose(np.exp(plan.run_on_logs(tables)), truth)


def test_no_table_and_one_table():
    assert contract([]) == 1
    table = np.arange(6.0).reshape(2, 3)
    assert contract([(("a", "b"), table)], "b").tolist() == [3, 5, 7]
    assert not np.shares_memory(contract([(("a", "b"), table)], ["b", "a"]), table)


def test_a_long_shuffled_chain_with_a_hub_takes_linear_work():
    step = np.array([[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.5, 0.5]]])
    factors = [(("hub", t, t + 1), step) for t in np.random.default_rng(0).permutation(3000).tolist()]
    factors += [((0,), np.array([1.0, 0])), (("hub",), np.array([0.5, 0.5]))]
    assert schedule([scope for scope, _ in factors], [table.shape for _, table in factors], (3000,)).work < 100 * 3000
    np.testing.assert_allclose(contract(factors, [3000]), [7 / 12, 5 / 12])


@pytest.mark.parametrize("size", [42, 90])
def test_a_job_too_large_is_refused(size):
    with pytest.raises(TooLarge, match="fewer variables"):
        contract([((a, b), np.ones((2, 2))) for a in range(size) for b in range(a)])


def test_a_tiny_entry_survives_until_the_rest_is_ruled_out():
    factors = [(("u",), np.array([1, 1e-3, 1e-3]))] * 500 + [(("u",), np.array([0, 0.1, 0.3]))]
    np.testing.assert_allclose(proportions(factors, ("u",)), [0, 0.25, 0.75])
    assert proportions([*factors, (("u",), np.array([1.0, 0, 0]))], ("u",)) is None


def test_a_tiny_entry_survives_matrix_products():
    factors = [((0,), np.ones(2))] + [((t, t + 1), np.diag([1, 1e-3])) for t in range(500)]
    np.testing.assert_allclose(proportions([*factors, ((500,), np.array([0, 1.0]))], (500,)), [0, 1])


@pytest.mark.parametrize(
    ("factors", "keep"),
    [
        ([(("a",), np.ones(2)), (("a",), np.ones(3))], []),
        ([(("a", "a"), np.ones((2, 2)))], []),
        ([(("a",), np.ones((2, 2)))], []),
        ([(("a",), np.ones(2))], ["b"]),
    ],
)
def test_malformed_tables_are_refused(factors, keep):
    with pytest.raises(InvalidInput):
        contract(factors, keep)
