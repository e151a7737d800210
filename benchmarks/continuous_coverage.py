"""How often the fitted estimator's intervals hold the truth: ``python -m benchmarks.continuous_coverage [LOGS]``."""

import itertools
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyRegressor

import causal_rl as cr
from benchmarks import continuous
from causal_rl.estimation.fitted import FittedValues
from causal_rl.records import text_table

PLANS = list(itertools.product(continuous.ACTIONS, repeat=continuous.HORIZON))


def always_treats_the_sick(state: np.ndarray) -> np.ndarray:
    return np.where(state[:, 0] > 0.8, 1.0, continuous.reactive(state))


@dataclass(frozen=True)
class Setting:
    name: str
    episodes: int = 1_000
    steps: int = continuous.HORIZON
    then: str = "stop"
    history: int = 0
    regressor: Any = None
    logger: continuous.Policy = continuous.reactive
    next_states: bool = True
    fixed_length: bool = False

    def fitted(self, seed: int) -> FittedValues:
        frame = continuous.log(self.episodes, seed, self.steps, self.logger)
        if not self.next_states:
            frame = frame.drop(columns=[f"next_{name}" for name in continuous.STATE])
        if self.fixed_length:
            frame = frame.assign(terminated=frame.terminated | frame.truncated, truncated=False)
        logs = cr.read_logs(frame, state=continuous.STATE)
        recursion = cr.derive_recursion()
        return FittedValues(logs, recursion, 3, 1.0, self.then, None, self.regressor, seed, self.history)


SETTINGS = [
    Setting("Default"),
    Setting("200 episodes", episodes=200),
    Setting("One step of history", history=1),
    Setting("Outcome model is a constant", regressor=DummyRegressor()),
    Setting("All end after 3 steps", fixed_length=True),
    Setting("Cut off after 2 steps", steps=2),
    Setting("Cut off, then logged", then="logged"),
    Setting("The same, last state lost", then="logged", next_states=False),
    Setting("No overlap for the sick", logger=always_treats_the_sick),
]


def study(setting: Setting, logs: int) -> dict[str, float]:
    """Over all eight plans: coverage, the standard error over the true spread, and the unsupported share."""
    truth = np.array([continuous.true_value(plan, setting.then) for plan in PLANS])
    scores = [list(map(setting.fitted(seed).plan, PLANS)) for seed in range(logs)]
    found = np.array([[(s.value, s.standard_error, s.unsupported, *s.slack) for s in row] for row in scores])
    value, error, unsupported, below, above = found.transpose(2, 0, 1)
    covered = (value - 1.96 * error + below <= truth) & (truth <= value + 1.96 * error + above)
    return {
        "coverage": covered.mean(),
        "worst plan": covered.mean(axis=0).min(),
        "without slack": (abs(value - truth) <= 1.96 * error).mean(),
        "error / spread": (error.mean(axis=0) / value.std(axis=0, ddof=1)).mean(),
        "unsupported": unsupported.mean(),
    }


if __name__ == "__main__":
    results = {setting.name: study(setting, int(sys.argv[1]) if sys.argv[1:] else 200) for setting in SETTINGS}
    rows = [[name, *(f"{figure:.3f}" for figure in result.values())] for name, result in results.items()]
    print(text_table(["setting", *results["Default"]], rows))
