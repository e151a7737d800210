import json

import numpy as np
import pandas as pd
import pytest

import causal_rl as cr

COLUMNS = ["episode", "state", "action", "reward", "next_state", "terminated", "truncated"]


def log(*episodes):
    """Each episode is its steps (state, action, reward), its last next state, and whether it truly ended."""
    rows = []
    for number, (steps, final, ended) in enumerate(episodes):
        following = [step[0] for step in steps[1:]] + [final]
        for t, step in enumerate(steps, 1):
            rows.append((number, *step, following[t - 1], ended and t == len(steps), not ended and t == len(steps)))
    return cr.read_logs(pd.DataFrame(rows, columns=COLUMNS))


def values(mdp):
    return dict(zip(mdp.states, cr.solve(mdp, tol=1e-10).values, strict=True))


def test_a_time_limit_is_not_an_end():
    assert values(cr.fit(log(([("s", "a", 1)] * 3, "s", False)), 0.9)) == pytest.approx({"s": 10})


def test_a_cut_off_row_with_no_next_state_still_went_on():
    logs = log(([("s", "a", 1), ("s", "a", 4)], None, False), ([("s", "a", 1)], None, True))
    assert values(cr.fit(logs, 0.9))["s"] == pytest.approx(2 / (1 - 0.9 * 2 / 3))


def test_unseen_cells_are_unavailable_and_never_filled():
    mdp = cr.fit(log(([("s", "a", -1), ("t", "b", -5)], "s", True)), 1.0)
    assert mdp.available.tolist() == [[True, False], [False, True]] and values(mdp) == {"s": -6, "t": -5}
    with pytest.raises(cr.UndefinedValue, match="unavailable"):
        cr.causal_value(mdp, "s", ["a", "a"])


def test_a_state_never_acted_in_is_unknown_and_not_terminal():
    logs = log(([(10, "stay", -1), (10, "go", 0), (1, "go", 0)], 0, False), ([(1, "go", 0)], 0, False))
    mdp = cr.fit(logs, 0.5)
    assert values(mdp) == pytest.approx({10: -2}) and mdp.unknown == (0, 1) and mdp.codes.tolist() == [2]
    assert "1 lead to an unknown state; 2 unknown states" in str(mdp)
    for state in (0, 1, 7, None):
        with pytest.raises(cr.UndefinedValue, match="does not show"):
            cr.causal_value(mdp, state, ["stay"])
    assert values(cr.fit(logs, 0.5, unknown_value=8))[10] == pytest.approx(2)


def test_a_log_that_settles_nothing_is_refused():
    with pytest.raises(cr.UndefinedValue, match="'a' does in state 's'"):
        cr.fit(log(([("s", "a", 1)], None, False)))


def test_the_model_converges_on_the_one_that_made_the_log():
    lake = cr.from_gymnasium("FrozenLake-v1", discount=0.9)
    mdp = cr.fit(cr.sample(lake, np.full((16, 4), 0.25), episodes=60_000, horizon=25), 0.9)
    assert cr.solve(mdp).values == pytest.approx(cr.solve(lake).values[mdp.codes], abs=0.04)


def test_outside_time_limit_case(outside_cases):
    (case,) = [case for case in json.loads((outside_cases / "faults.json").read_text()) if "rows" in case["input"]]
    mdp = cr.fit(cr.read_logs(pd.DataFrame(case["input"]["rows"], columns=COLUMNS)), case["input"]["gamma"])
    assert values(mdp) == pytest.approx(case["answer"]["values"] | {"done": 0})
    assert mdp.visits.sum() == case["answer"]["transitions"]
