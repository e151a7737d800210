import numpy as np
import pytest

import causal_rl as cr
from causal_rl.rules.world import World


def world(**changes):
    parts = {
        "objects": {"robot": {"x": 3}},
        "actions": ["push"],
        "relations": {"at_end": lambda robot_x: robot_x == 2},
        "effects": {"advance": {"robot_x": lambda robot_x: robot_x + 1}, "no_effect": {}},
    }
    return World(**parts | changes)


def test_an_effect_cannot_leave_the_range():
    assert world().apply("advance", (2,)) == (2,)
    assert world().effect_between((2,), (2,)) == "no_effect"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: world(relations={"near": lambda robot_y: True}), "'near'.*'robot_y'.*'robot_x'"),
        (lambda: world(effects={"jump": {"robot_z": 1}}), "'robot_z'"),
        (lambda: world(relations={"effect": lambda: True}), "cannot be called"),
        (lambda: world().effect_between((2,), (0,)), "robot_x from 2 to 0"),
        (lambda: world().checked([3]), "from 0 to 2"),
        (lambda: world(goal=lambda robot_x: not robot_x).goal.over({"robot_x": np.arange(3)}), "element by element"),
    ],
)
def test_mistakes_name_their_cause(call, message):
    with pytest.raises(cr.InvalidInput, match=message):
        call()
