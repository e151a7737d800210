import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.tree import ExtraTreeRegressor

import causal_rl as cr
from benchmarks import continuous
from benchmarks.continuous_coverage import SETTINGS, study
from causal_rl.calculus.recursion import DISCOUNT
from causal_rl.estimation import fitted
from causal_rl.estimation.fitted import FittedValues, needs_regression


def read(frame):
    roles = ("episode", "step", "action", "reward", "terminated", "truncated")
    return cr.read_logs(frame, state=[name for name in frame if name not in roles and not name.startswith("next_")])


def fit(frame, horizon=3, then="stop", discount=1.0, start=None, **options):
    return FittedValues(read(frame), cr.derive_recursion(), horizon, discount, then, start, **options)


def assert_near(scores, truth, widest):
    assert abs(scores.value - truth) < 3.5 * scores.standard_error
    assert scores.standard_error < widest


def episodes_of(steps, **columns):
    """A log from (episodes, steps) arrays, in which every episode ends after its last step."""
    episode, step = np.divmod(np.arange(columns["action"].size), steps)
    frame = {"episode": episode, "step": step} | {name: np.ravel(values) for name, values in columns.items()}
    return pd.DataFrame(frame | {"terminated": step == steps - 1})


@pytest.fixture(scope="module")
def frame():
    return continuous.log(4_000, 0)


def test_regression_is_chosen_for_floats_and_for_many_columns(frame):
    assert "'severity' is continuous" in needs_regression(read(frame))
    rng = np.random.default_rng(0)
    wide = episodes_of(
        1,
        action=rng.integers(2, size=500),
        reward=np.ones(500),
        **dict(zip("abcdef", rng.integers(5, size=(6, 500)), strict=True)),
    )
    assert "6 columns" in needs_regression(read(wide))


@pytest.mark.parametrize(
    "label", [lambda n: n, lambda n: n.astype(float), lambda n: n.astype(str), lambda n: n % 3 / 2]
)
def test_ids_and_a_few_floats_stay_labels(label):
    numbers = np.arange(600)
    assert needs_regression(read(episodes_of(2, state=label(numbers), action=numbers % 2, reward=numbers))) is None


def test_the_nfl_log_keeps_its_table_and_regression_agrees_with_it(root):
    logs = cr.read_logs(root / "examples" / "nfl_2018_series.csv", state=["down", "yards_to_go"])
    assert needs_regression(logs) is None
    values = FittedValues(logs, cr.derive_recursion(), 3, 1.0, "logged", None)
    assert values.plan((logs.actions.index("pass"),) * 3).value == pytest.approx(0.736, abs=0.01)


@pytest.mark.parametrize("history", [0, 1])
@pytest.mark.parametrize(("then", "discount"), [("stop", 1.0), ("logged", 0.9)])
def test_plans_and_the_logger_are_estimated(frame, then, discount, history):
    values = fit(frame, then=then, discount=discount, history=history)
    assert_near(values.plan((1, 0, 1)), continuous.true_value((1, 0, 1), then, discount), 0.1)
    assert_near(values.logger(), continuous.true_value((None,) * 3, then, discount), 0.1)


@pytest.mark.parametrize("regressor", [DummyRegressor(), ExtraTreeRegressor(max_depth=3)])
def test_a_poor_outcome_model_is_corrected(frame, regressor):
    scores = fit(frame, regressor=regressor).plan((0, 0, 0))
    assert_near(scores, continuous.true_value((0, 0, 0)), 0.1)
    assert scores.value == fit(frame, regressor=regressor).plan((0, 0, 0)).value


def test_intervals_cover():
    result = study(SETTINGS[0], 25)
    assert result["coverage"] > 0.9 and 0.8 < result["error / spread"] < 1.3


def test_missing_overlap_becomes_slack():
    values = SETTINGS[-1].fitted(0)
    untreated, treated = values.plan((0, 0, 0)), values.plan((1, 1, 1))
    assert untreated.unsupported > 0.1 and treated.unsupported < 0.01
    assert (
        untreated.value + untreated.slack[0] < continuous.true_value((0, 0, 0)) < untreated.value + untreated.slack[1]
    )


def test_a_step_that_the_log_never_shows_is_unsupported():
    assert fit(continuous.log(500, 0, steps=2), history=1).plan((1, 1, 1)).unsupported > 0.6


def test_lost_next_states_do_not_make_endings_look_common():
    frame = continuous.log(4_000, 1, steps=2).drop(columns=["next_severity", "next_reserve"])
    assert_near(fit(frame, then="logged").plan((1, 0, 1)), continuous.true_value((1, 0, 1), "logged"), 0.15)


def test_text_missing_values_and_idle_columns():
    rng = np.random.default_rng(0)
    size, kind = rng.normal(size=4_000), rng.integers(3, size=4_000)
    action = rng.random(4_000) < expit(size + kind - 1)
    reward = size**2 + 2 * (kind == 1) * action + size + rng.normal(size=4_000)
    idle = {f"noise{i}": np.where(rng.random(4_000) < 0.1, np.nan, rng.normal(size=4_000)) for i in range(10)}
    frame = episodes_of(1, size=size, kind=np.array(["a", "b", "c"])[kind], action=action * 1, reward=reward)
    logs = read(frame)
    logs = dataclasses.replace(logs, states=logs.states.assign(**idle, day=pd.date_range("2020", periods=4_000)))
    assert_near(FittedValues(logs, cr.derive_recursion(), 1, 1.0, "stop", None).plan((1,)), 1 + 2 / 3, 0.06)


def test_history_repairs_a_state_that_forgets():
    rng = np.random.default_rng(0)
    state, action = rng.normal(size=(3_000, 2)), rng.integers(2, size=(3_000, 2))
    reward = np.column_stack([np.zeros(3_000), state[:, 0] ** 2 * action[:, 0] * action[:, 1]])
    frame = episodes_of(2, state=state, action=action, reward=reward)
    assert_near(fit(frame, 2, history=1).plan((1, 1)), 1.0, 0.05)
    assert fit(frame, 2).plan((1, 1)).value < 0.7


@pytest.mark.parametrize("steps", [3, 12])
def test_episodes_of_a_fixed_length_are_not_pooled_over_steps(steps):
    frame = continuous.log(3_000, 2, steps)
    assert not fit(frame).notes
    values = fit(frame.assign(terminated=frame.terminated | frame.truncated, truncated=False))
    assert "changes with the step" in values.notes[0]
    assert_near(values.plan((0, 0, 0)), continuous.true_value((0, 0, 0)), 0.15)


def test_the_best_policy_is_found_and_not_flattered():
    rng = np.random.default_rng(0)
    state, action, noise = rng.normal(size=(2_000, 2)), rng.integers(2, size=(2_000, 2)), rng.normal(size=(2_000, 2))
    paying = fit(episodes_of(2, state=state, action=action, reward=state * action + noise), 2, history=1)
    assert_near(paying.best_policy(), 2 / np.sqrt(2 * np.pi), 0.06)
    overfitting = fit(episodes_of(2, state=state, action=action, reward=noise), 2, regressor=ExtraTreeRegressor())
    assert_near(overfitting.best_policy(), 0.0, 0.1)


def test_the_beam_finds_the_best_plan_on_its_own_episodes_alone(frame):
    values, half = fit(frame, 7), np.arange(4_000) % 2 == 0
    everything, few = values.candidates(half, 128), values.candidates(half, 8)
    assert len(set(everything)) == 128 and len(set(few)) == 8
    worth = {plan: values.plan(plan).value for plan in everything}
    assert max(worth[plan] for plan in few) > max(worth.values()) - 0.02
    spoiled = frame.assign(reward=np.where(frame.episode % 2, -100 * frame.action, frame.reward))
    assert fit(spoiled, 7).candidates(half, 8) == few


def test_sensitivity_bounds_hold_the_truth_at_the_true_strength():
    rng = np.random.default_rng(0)
    state, hidden = rng.normal(size=(4_000, 2)), rng.choice([-1, 1], size=(4_000, 2))
    action = rng.random((4_000, 2)) < 0.5 + 0.25 * hidden  # odds of 3 and of 1/3, against 1 overall
    reward = np.sin(state) + hidden + rng.normal(size=(4_000, 2))
    values = fit(episodes_of(2, state=state, action=action * 1, reward=reward), 2, history=1)
    estimate = values.plan((1, 1)).value
    none, mild, true = (values.plan_bounds((1, 1), strength) for strength in (1, 1.2, 3))
    assert none == (estimate, estimate) == pytest.approx(values.plan_bounds((1, 1), 1 + 1e-9))
    assert true[0] < 0 < mild[0] < estimate < mild[1] < true[1]
    assert true[0] > -0.5


def test_a_start_must_be_visited_often():
    rng = np.random.default_rng(0)
    state = np.where(rng.random(2_000) < 0.2, 2.0, rng.normal(size=2_000))
    frame = episodes_of(1, state=state, action=rng.integers(2, size=2_000), reward=state**2 + rng.normal(size=2_000))
    codes = read(frame).state
    assert_near(fit(frame, 1, start=codes[state == 2][0]).plan((1,)), 4.0, 0.1)
    with pytest.raises(cr.InvalidInput, match="Only 1 of the episodes"):
        fit(frame, 1, start=codes[state != 2][0])


def test_a_sample_of_a_large_log_widens_the_interval_and_says_so(frame, monkeypatch):
    whole = fit(frame)
    monkeypatch.setattr(fitted, "MAX_ROWS", 2_600)
    part = fit(frame)
    assert part.notes and not whole.notes
    assert_near(part.plan((1, 0, 1)), continuous.true_value((1, 0, 1)), 0.1)
    assert part.plan((1, 0, 1)).standard_error / whole.plan((1, 0, 1)).standard_error == pytest.approx(2, rel=0.25)


def test_the_formula_sets_the_weights(frame):
    recursion = cr.derive_recursion()
    halved = dataclasses.replace(recursion, expr=recursion.expr.xreplace({DISCOUNT: DISCOUNT / 2}))
    value = FittedValues(read(frame), halved, 3, 1.0, "stop", None).plan((0, 0, 0)).value
    assert value == pytest.approx(fit(frame, discount=0.5).plan((0, 0, 0)).value)


def test_refusals(frame):
    with pytest.raises(cr.InvalidInput, match="at least 20 episodes"):
        fit(continuous.log(10, 0))
    with pytest.raises(cr.InvalidInput, match="regressor must be"):
        fit(frame, regressor=LogisticRegression())
    with pytest.raises(cr.InvalidInput, match="strength"):
        fit(frame).plan_bounds((0, 0, 0), 0.5)
    endless = frame.assign(terminated=False, truncated=frame.terminated | frame.truncated)
    with pytest.raises(cr.UndefinedValue, match="No episode is seen to end"):
        fit(endless, then="logged")


@pytest.mark.parametrize("history", [0, 5])
@pytest.mark.parametrize("then", ["stop", "logged"])
@pytest.mark.parametrize(("actions", "steps", "ended"), [(1, 2, True), (3, 1, True), (2, 1, False), (30, 4, False)])
def test_degenerate_logs_give_finite_answers(actions, steps, ended, then, history):
    rng, shape = np.random.default_rng(0), (25, steps)
    frame = episodes_of(steps, state=rng.random(shape), action=rng.integers(actions, size=shape), reward=np.ones(shape))
    frame = frame.assign(terminated=frame.terminated & ended, truncated=frame.terminated & (not ended))
    values = fit(frame, then=then, discount=0.5, history=history)
    plan = values.candidates(np.arange(25) < 12, 2)[0]
    truth = 2 - 0.5 ** (steps - 1) if ended else {"stop": 1.75, "logged": 2}[then]
    for scores in (values.plan(plan), values.logger(), values.best_policy()):
        assert np.isfinite([scores.standard_error, *scores.slack, *values.plan_bounds(plan, 2)]).all()
        assert scores.unsupported > 0.5 or scores.value == pytest.approx(truth, abs=0.01)
