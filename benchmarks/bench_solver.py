"""The solver against QuantEcon's best setting for each model."""

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

import causal_rl as cr
from benchmarks.harness import Case


def random_sparse(states, actions, successors, rng):
    chances = rng.dirichlet(np.ones(successors), states * actions).ravel()
    rows = np.repeat(np.arange(states * actions), successors)
    return sparse.csr_array((chances, (rows, rng.integers(states, size=len(rows))))), rng.random((states, actions))


def slippery_grid(side, goal):
    """A move goes sideways one time in five and costs 1, until the goal, which absorbs."""
    y, x = np.divmod(np.arange(side * side), side)
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    ahead = np.stack([(y + dy).clip(0, side - 1) * side + (x + dx).clip(0, side - 1) for dy, dx in steps], axis=1)
    ahead[goal] = goal
    targets = np.stack([np.roll(ahead, turn, axis=1) for turn in (0, 1, -1)], axis=2).ravel()
    chances = np.tile([0.8, 0.1, 0.1], ahead.size)
    return sparse.csr_array((chances, (np.repeat(np.arange(ahead.size), 3), targets))), -1.0 * (
        ahead * 0 + (np.arange(side * side) != goal)[:, None]
    )


def case(size, mdp, settings, target=None):
    moves, rewards = mdp.dynamics.continuing, mdp.rewards
    states, actions = rewards.shape
    if not sparse.issparse(moves):
        peer = DiscreteDP(rewards.copy(), moves.reshape(states, actions, states), mdp.discount)
    else:
        if (ending := 1 - moves.sum(axis=1)).max() > 1e-9:  # QuantEcon needs a state for the end
            moves = sparse.block_array([[moves, ending[:, None]], [None, np.ones((actions, 1))]], format="csr")
            rewards = np.vstack([rewards, np.zeros(actions)])
        pairs = np.divmod(np.arange(rewards.size), actions)
        peer = DiscreteDP(rewards.ravel().copy(), sparse.csr_matrix(moves), mdp.discount, *pairs)
    peers = {
        "QuantEcon " + (f"mpi, k = {k}" if k else "vi"): (
            lambda k=k: peer.solve("mpi" if k else "vi", epsilon=1e-6, max_iter=10**5, k=k).v[:states]
        )
        for k in settings
    }
    return Case("solve", size, lambda: cr.solve(mdp).values, peers, target, lambda a, b: np.abs(a - b).max() < 2e-6)


def cases():
    rng, build = np.random.default_rng(0), cr.MDP.from_arrays
    dense = rng.dirichlet(np.ones(1000), (1000, 10))
    yield case("dense 1,000 x 10, uniform rewards", build(dense, rng.random((1000, 10))), (2, 3, 5), 4)
    yield case("dense 1,000 x 10, normal rewards", build(dense, rng.normal(size=(1000, 10))), (2, 3, 5), 4)
    peaked = rng.dirichlet(np.full(300, 0.02), (300, 100))
    yield case("dense 300 x 100, peaked rows", build(peaked, rng.normal(size=(300, 100)), 0.999), (2, 5, 10))
    yield case("sparse 100,000 x 4", build(*random_sparse(100_000, 4, 5, rng)), (3, 5, 10), 2)
    yield case("sparse 1,000,000 x 4", build(*random_sparse(1_000_000, 4, 5, rng)), (5,))
    yield case("sparse 5,000 x 50, discount 0.9999", build(*random_sparse(5000, 50, 3, rng), 0.9999), (5, 20))
    yield case("slippery grid 300 x 300", build(*slippery_grid(300, 300 * 300 - 1)), (10, 20, 40), 3)
    yield case("the same, goal inside, discount 0.9999", build(*slippery_grid(300, 300 * 140 + 170), 0.9999), (20, 40))
    yield case("Taxi", cr.from_gymnasium("Taxi-v4"), (0, 2, 5), 4)
    yield case("rainy Taxi", cr.from_gymnasium("Taxi-v4", is_rainy=True), (0, 5, 20))
    yield case("FrozenLake 8 x 8", cr.from_gymnasium("FrozenLake8x8-v1"), (0, 20, 100))
    for side in (100, 316):
        mdp = build(*slippery_grid(side, 0), 1.0)
        yield Case("solve", f"grid {side} x {side}, no discount", lambda mdp=mdp: cr.solve(mdp))
    for states in (10_000, 100_000):
        mdp, policy = build(*random_sparse(states, 4, 5, rng)), np.full((states, 4), 0.25)
        yield Case(
            "policy_value", f"sparse {states:,} x 4", lambda mdp=mdp, policy=policy: cr.policy_value(mdp, policy)
        )
