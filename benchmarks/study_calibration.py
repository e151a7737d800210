"""Do the intervals cover? python -m benchmarks.study_calibration [--logs 500] [--jobs 2] [--scheduler ADDRESS]

Each setting draws logs with the seeds 0, 1, ..., and runs `estimate` and `audit` on them with the default history.
The width is the mean width of the interval over 3.92 times the estimate's root-mean-square error.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from joblib import Parallel, delayed

import causal_rl as cr
from benchmarks import continuous
from benchmarks.worlds import LastingCause, icu_sepsis
from causal_rl.cluster import on_cluster
from causal_rl.progress import track


@dataclass(frozen=True)
class Setting:
    draw: Callable
    truth: Callable
    plan: tuple
    options: dict = field(default_factory=dict)


def logged(mdp, policy, episodes, plan, horizon=1000):
    if policy is None:
        policy = cr.epsilon_greedy(cr.solve(mdp).q, 0.1 if mdp.n_states == 4 else 0.3)
    tail = cr.policy_value(mdp, policy)
    return Setting(
        lambda seed: cr.sample(mdp, policy, episodes, horizon, seed),
        lambda plan: cr.causal_value(mdp, None, plan, tail),
        plan,
        {"discount": mdp.discount},
    )


SETTINGS = {
    "Figure 3.1, 500 episodes": lambda: logged(cr.domains.figure_3_1(), None, 500, ("A1", "A0")),
    "Figure 3.1, 5,000 episodes": lambda: logged(cr.domains.figure_3_1(), None, 5000, ("A1", "A0")),
    "FrozenLake, 2,000 episodes cut at 20 steps": lambda: logged(
        cr.from_gymnasium("FrozenLake-v1"), None, 2000, (1, 2, 1), horizon=20
    ),
    "Rainy Taxi, 5,000 episodes": lambda: logged(cr.from_gymnasium("Taxi-v4", is_rainy=True), None, 5000, (0, 1)),
    "ICU-Sepsis, 20,000 episodes": lambda: logged(*icu_sepsis(), 20_000, (0, 0, 0)),
    "Lasting hidden cause, 5,000 episodes": lambda: Setting(
        lambda seed: cr.read_logs(LastingCause.log(5000, seed)), LastingCause.true_value, (1, 1, 1)
    ),
    "Continuous state, 1,000 episodes": lambda: Setting(
        lambda seed: cr.read_logs(continuous.log(1000, seed), state=continuous.STATE),
        continuous.true_value,
        (1, 0, 1),
        {"then": "stop"},
    ),
}


@cache
def setting(name):
    return SETTINGS[name]()


def trial(name, seed):
    """Error, coverage, width and unsupported share, for the fixed plan and for the winner."""
    case = setting(name)
    logs = case.draw(seed)
    rows = []
    for found in (cr.estimate(logs, case.plan, **case.options), cr.audit(logs, len(case.plan), **case.options).best):
        truth = case.truth(found.plan)
        error = np.nan if found.causal is None else found.causal - truth
        rows.append([error, found.low - 1e-9 <= truth <= found.high + 1e-9, found.high - found.low, found.unsupported])
    return rows


def calibrate(name, logs, jobs=None):
    """Coverage, relative width, bias in units of the error, and the unsupported share; each for plan and winner."""
    trials = Parallel(jobs)(delayed(trial)(name, seed) for seed in track(range(logs), name))
    error, covered, width, unsupported = np.array(trials, float).T
    valued = ~np.isnan(error)
    with np.errstate(invalid="ignore"):
        spread = np.sqrt(np.nansum(error**2, axis=1) / valued.sum(axis=1))
        relative = (width * valued).sum(axis=1) / valued.sum(axis=1) / (3.92 * spread)
        bias = np.nansum(error, axis=1) / valued.sum(axis=1) / spread
    return covered.mean(axis=1), relative, bias, unsupported.mean(axis=1)


def against_causalrl(logs):
    """Mean width and coverage for the plan (A1, A0) on 5,000 episodes of figure 3.1: ours, then causalrl's."""
    from causalrl import estimate_sequential_value

    case = setting("Figure 3.1, 5,000 episodes")
    truth, intervals = case.truth(case.plan), []
    for seed in range(logs):
        log = case.draw(seed)
        states, actions = log.state.reshape(-1, 2).T, log.action.reshape(-1, 2).T
        histories = [np.zeros(5000), 1.0 * (states[1] == 1)]  # the state alone gives its narrowest intervals
        theirs = estimate_sequential_value(
            histories, actions, [np.ones(5000), np.zeros(5000)], log.reward.reshape(-1, 2).sum(axis=1)
        ).ci
        ours = cr.estimate(log, case.plan)
        intervals.append([(ours.low, ours.high), (theirs.lower, theirs.upper)])
    low, high = np.array(intervals).T
    return (high - low).mean(axis=1), ((low <= truth) & (truth <= high)).mean(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=500)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--scheduler")
    parser.add_argument("--only", default="", help="text that a setting's name must hold")
    options = parser.parse_args()
    print("| Setting | Plan: covered | width | unsupported | Winner: covered | width | bias | unsupported |")
    print("|---" * 8 + "|")
    with on_cluster(options.scheduler):
        for name in (name for name in SETTINGS if options.only in name):
            covered, width, bias, unsupported = calibrate(name, options.logs, options.jobs)
            cells = [f"{covered[0]:.1%}", f"{width[0]:.2f}", f"{unsupported[0]:.1%}"]
            cells += [f"{covered[1]:.1%}", f"{width[1]:.2f}", f"{bias[1]:+.2f}", f"{unsupported[1]:.1%}"]
            print("|", name, "|", " | ".join(cells).replace("+nan", "-").replace("nan", "-"), "|", flush=True)
    if options.only in "causalrl":
        width, covered = against_causalrl(options.logs)
        print(f"\nWidth and coverage: ours {width[0]:.2f}, {covered[0]:.1%}; causalrl {width[1]:.2f}, {covered[1]:.1%}")


if __name__ == "__main__":
    # By its module's name, so that worker processes can import the trials.
    from benchmarks import study_calibration

    study_calibration.main()
