"""Promising plans, where there are too many to score them all."""

import numpy as np

from causal_rl.estimation.fitted_recursion import FittedRecursion


def promising_plans(model: FittedRecursion, width: int) -> list[tuple[int, ...]]:
    """Beam search. A prefix is judged by its rewards plus the fitted value of reacting to the state from there on.

    Mass that leaves the log's support counts as earning the least possible.
    """
    question, points, actions = model.question, model.points, model.design.actions
    outlooks, later = [], model.last_values
    for step in reversed(range(question.horizon)):
        outlook, best = np.empty((len(points), actions)), np.full(later.shape, -np.inf)
        for action in range(actions):
            supported = model.stage(step).balance(action).supported[:, None]
            values = np.where(supported, model.fit(step, action, later).values, model.ranges[step, 0])
            outlook[:, action], best = values.mean(axis=1), np.maximum(best, values)
        outlooks.append(outlook)
        later = best
    plans: list[tuple[int, ...]] = [()]
    mass, earned = np.zeros((len(points), 1)), np.zeros(1)
    mass[model.starts] = 1 / max(len(model.starts), 1)
    for step, outlook in enumerate(reversed(outlooks)):
        scores = earned[:, None] + mass.T @ outlook
        parent, chosen = np.divmod(np.argsort(-scores, axis=None, kind="stable")[:width], actions)
        plans = [(*plans[place], action) for place, action in zip(parent.tolist(), chosen.tolist(), strict=True)]
        at, moved, earned = np.flatnonzero(mass.any(axis=1)), np.zeros((len(points), len(plans))), earned[parent]
        for action in np.unique(chosen).tolist():
            balance, members = model.stage(step).balance(action), np.flatnonzero(chosen == action)
            held = mass[np.ix_(at, parent[members])]
            weights = balance.weights(at, held)
            earned[members] += model.rewards[balance.rows] @ weights
            earned[members] += model.ranges[step, 0] * (~balance.supported[at] @ held)
            moved[np.ix_(balance.rows + 1, members)] = model.onward[balance.rows, None] * weights
        mass = moved
    return plans
