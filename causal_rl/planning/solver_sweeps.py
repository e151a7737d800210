"""The solver's loops over a sparse model: CSR arrays, with rewards (S, A) that are -inf for unavailable actions."""

import numpy as np

from causal_rl.arrays import Bools, Floats, Ints
from causal_rl.jit import Kernel

Rows = tuple[Ints, Ints, Floats]


@Kernel
def first_guess(rows: Rows, rewards: Floats, discount: float, leaky: bool) -> tuple[Floats, Bools]:
    """Values that some policy surely earns, and the goals: states where an ending or a rest earns far more."""
    offsets, successors, chances = rows
    states, actions = rewards.shape
    floor = 0.0 if leaky else np.inf
    for state in range(states):
        best = -np.inf
        for action in range(actions):
            best = max(best, rewards[state, action])
        floor = min(floor, best / (1 - discount))
    values = np.full(states, floor)
    top = floor
    for state in range(states):
        for action in range(actions):
            first, last = offsets[state * actions + action], offsets[state * actions + action + 1]
            if leaky:
                going_on = 0.0
                for entry in range(first, last):
                    going_on += chances[entry]
                if going_on < 1 - 1e-9:
                    values[state] = max(values[state], rewards[state, action] + discount * going_on * floor)
            if last - first == 1 and successors[first] == state:
                values[state] = max(values[state], rewards[state, action] / (1 - discount * chances[first]))
        top = max(top, values[state])
    return values, values > (floor + top) / 2


@Kernel
def outwards(rows: Rows, actions: int, goals: Bools) -> Ints:
    """The states in order of their distance to a goal, with those that reach none at the end."""
    offsets, successors, _ = rows
    states = len(goals)
    ends = np.zeros(states + 1, offsets.dtype)
    for successor in successors:
        ends[successor] += 1
    for state in range(states):
        ends[state + 1] += ends[state]
    sources = np.empty(len(successors), np.uint32)
    for state in range(states):
        for entry in range(offsets[state * actions], offsets[(state + 1) * actions]):
            ends[successors[entry]] -= 1
            sources[ends[successors[entry]]] = state
    order, placed = np.empty(states + 1, np.uint32), goals.copy()
    count = 0
    for state in range(states):
        order[count] = state
        count += int(goals[state])
    unplaced = 0
    for head in range(states):
        if head == count:
            while placed[unplaced]:
                unplaced += 1
            order[count], placed[unplaced] = unplaced, True
            count += 1
        for entry in range(ends[order[head]], ends[order[head] + 1]):
            order[count] = sources[entry]
            count += int(not placed[sources[entry]])
            placed[sources[entry]] = True
    return order[:states]


@Kernel
def improve(
    rows: Rows, rewards: Floats, discount: float, order: Ints, old: Floats, new: Floats, policy: Ints, slack: float
) -> tuple[float, float, int]:
    """One greedy sweep from ``old`` into ``new``; if they are one array, this is Gauss-Seidel.

    An action is replaced only by one that is better by ``slack``. Returns the least and the greatest change of a
    value, and the number of actions replaced.
    """
    offsets, successors, chances = rows
    actions = np.uint64(rewards.shape[1])
    one = np.uint64(1)
    least, greatest, replaced = np.inf, -np.inf, 0
    for state in order:
        best, kept, choice, present = -np.inf, -np.inf, np.uint64(0), np.uint64(policy[state])
        for action in range(actions):
            row = np.uint64(state) * actions + np.uint64(action)
            mean = 0.0
            for entry in range(offsets[row], offsets[row + one]):
                mean += chances[entry] * old[successors[entry]]
            q = rewards[state, action] + discount * mean
            kept = q if action == present else kept
            choice = np.uint64(action) if q > best else choice
            best = max(best, q)
        better = best > kept + slack
        policy[state] = choice if better else present
        replaced += int(better)
        least, greatest = min(least, best - old[state]), max(greatest, best - old[state])
        new[state] = best
    return least, greatest, replaced


@Kernel
def follow(
    rows: Rows,
    rewards: Floats,
    discount: float,
    order: Ints,
    values: Floats,
    policy: Ints,
    in_place: bool,
    sweeps: int,
    enough: float,
) -> None:
    """Sweeps of one policy, until they change the values by less than ``enough``.

    Out of place, a change that all states share does not count, since the solver's bounds remove it.
    """
    offsets, successors, chances = rows
    states, actions = rewards.shape
    # The policy's rows are copied side by side, so that each sweep reads its memory in order.
    ends, paid = np.zeros(states + 1, offsets.dtype), np.empty(states)
    for place in range(states):
        row = int(order[place]) * actions + policy[order[place]]
        ends[place + 1] = ends[place] + (offsets[row + 1] - offsets[row])
        paid[place] = rewards[order[place], policy[order[place]]]
    targets, weights = np.empty(ends[states], successors.dtype), np.empty(ends[states])
    for place in range(states):
        first = offsets[int(order[place]) * actions + policy[order[place]]]
        for entry in range(ends[place + 1] - ends[place]):
            targets[ends[place] + entry] = successors[first + entry]
            weights[ends[place] + entry] = discount * chances[first + entry]
    old, new = values, values if in_place else values.copy()
    for _ in range(sweeps):
        least, greatest = (0.0, 0.0) if in_place else (np.inf, -np.inf)
        for place in range(states):
            value = paid[place]
            for entry in range(ends[place], ends[place + 1]):
                value += weights[entry] * old[targets[entry]]
            change = value - old[order[place]]
            least, greatest = min(least, change), max(greatest, change)
            new[order[place]] = value
        old, new = new, old
        if greatest - least < enough:
            break
    values[:] = old


@Kernel
def can_rest(users: tuple[Ints, Ints], free: Bools) -> None:
    """Narrow ``free`` (S, A), the actions that pay nothing, to those after which one can pay nothing for ever.

    ``users`` is the CSC form of the transitions: for each state, the rows that can lead to it.
    """
    offsets, rows = users
    states, actions = free.shape
    left = np.zeros(states, np.int64)
    lost, count = np.empty(states, np.int64), 0
    for state in range(states):
        left[state] = free[state].sum()
        lost[count] = state
        count += int(left[state] == 0)
    while count:
        count -= 1
        for row in rows[offsets[lost[count]] : offsets[lost[count] + 1]]:
            state, action = row // actions, row % actions
            if free[state, action]:
                free[state, action] = False
                left[state] -= 1
                lost[count] = state
                count += int(left[state] == 0)


@Kernel
def dense_means(matrix: Floats, rows: Ints, values: Floats) -> Floats:
    """``matrix[rows] @ values``, without a copy of the rows."""
    means = np.empty(len(rows))
    for place in range(len(rows)):
        means[place] = np.dot(matrix[rows[place]], values)
    return means
