"""Logs of unusual shape: cut off with no next state, of fixed length, or with rewards on another scale."""

import json

import numpy as np
import pandas as pd
import pytest

import causal_rl as cr


def one_state(episodes, steps, reward, hazard=0.0, ends=False):
    """Two actions at random, and no next state. ``reward`` is a function of the action and the one before."""
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=(episodes, steps))
    paid = reward(action, np.pad(action[:, :-1], ((0, 0), (1, 0)))) + rng.normal(size=action.shape)
    stop = rng.random(action.shape) < hazard
    stop[:, -1] |= ends
    columns = {"action": action.ravel(), "reward": paid.ravel(), "terminated": stop.ravel()}
    frame = pd.DataFrame({"episode": np.arange(action.size) // steps, "state": 0, **columns})
    return frame[(stop.cumsum(axis=1) == stop).ravel()]


def fatigue(action, before):
    return action * (1 - 1.5 * before)


@pytest.mark.parametrize(("hazard", "discount"), [(0, 0.9), (0.2, 1)])
def test_history_is_found_in_a_cut_off_log(hazard, discount):
    audit, go = cr.audit(one_state(8000, 4, fatigue, hazard), 3, discount=discount), discount * (1 - hazard)
    found = audit.estimate([1, 1, 1])
    assert audit.best.plan == (1, 0, 1)
    assert found.low < 1 - 0.5 * go - 0.5 * go**2 - 0.25 * go**3 + 0.125 * go**4 / (1 - go) < found.high
    assert len({(need.state, need.action) for need in audit.best.needs}) == len(audit.best.needs)


def test_cut_offs_alone_do_not_fail_the_test_of_fit():
    audit = cr.audit(one_state(8000, 4, lambda action, _: action + 5, hazard=0.2), 3)
    assert audit.history == "the state alone" and min(check.fit for check in audit.checks) > 0.01


def test_bounds_for_an_unknown_continuation_hold_the_truth():
    found = cr.estimate(one_state(8000, 4, fatigue, hazard=0.2), [1, 1, 1], history="full")
    assert found.causal is None and found.low < 0.408 < found.high


def test_a_fixed_length_is_not_taken_for_a_hazard():
    best = cr.audit(one_state(2000, 3, lambda action, _: 100 + action, ends=True), 3).best
    assert best.plan == (1, 1, 1) and best.low < 303 < best.high < best.low + 1


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e4), (1e-12, 0), (1e80, 0)])
def test_figures_follow_the_unit_of_the_reward(scale, offset):
    frame = one_state(300, 2, lambda action, _: action, ends=True).assign(state=lambda rows: rows.episode % 40)
    plain, moved = (
        cr.audit(rows, 1, then="stop") for rows in (frame, frame.assign(reward=frame.reward * scale + offset))
    )
    assert moved.best_looking.plan == plain.best_looking.plan
    for part in ("best", "logger", "reactive"):
        found = np.array([getattr(moved, part).low, getattr(moved, part).high])
        assert (found - offset) / scale == pytest.approx(
            [getattr(plain, part).low, getattr(plain, part).high], abs=1e-3
        )


def test_one_random_step_shows_no_confounding():
    assert cr.audit(one_state(100, 1, lambda action, _: action, ends=True), 1).gap.confounding == pytest.approx(0)


def test_equal_plans_claim_no_lead():
    audit = cr.audit(one_state(50, 2, fatigue, ends=True).assign(reward=0), 2)
    assert "stays ahead" not in str(audit) and json.dumps(audit.to_dict(), allow_nan=False)


@pytest.mark.parametrize(("labels", "typed"), [([0.5, 1], ["1", "0.5"]), (["a, b", "c"], ['"a, b"', '["c"]'])])
def test_labels_can_be_typed(labels, typed, cli, tmp_path):
    frame = one_state(50, 1, fatigue, ends=True)
    frame.assign(action=np.array(labels)[frame.action], state=True).to_csv(tmp_path / "log.csv", index=False)
    assert " less " in cli("audit", tmp_path / "log.csv", "--horizon", 1, "--start", "true", "--compare", *typed).out


def test_regression_can_be_asked_for(cli, tmp_path):
    frame = one_state(400, 1, lambda action, _: action, ends=True)
    frame.assign(state=frame.episode).to_csv(tmp_path / "log.csv", index=False)
    assert "so has regression" in cli("audit", tmp_path / "log.csv", "--horizon", 1).out.replace("\n", " ")
    assert "The best plan is (1)" in cli("audit", tmp_path / "log.csv", "--horizon", 1, "--regress").out
