"""A GridWorld whose reward is confounded: glitter goes along with gold, and only gold pays."""

from typing import Any

import gymnasium
import numpy as np

from causal_rl.errors import InvalidInput
from causal_rl.limits import fraction, whole_number
from causal_rl.rules.environment import Described
from causal_rl.rules.world import World

MAX_SIZE = 1_000
GOLD_REWARD = 1.0


class GridWorld(Described, gymnasium.Env[Any, Any]):
    """An endless walk on a ``size`` by ``size`` grid whose edges wrap around.

    A step from a cell with gold pays 1, and every reward has normal noise with the deviation ``noise``. A quarter of
    the cells have gold. The share ``together`` of them glitter, and as many other cells glitter as gold ones do not.

    >>> list(GridWorld().world.relations)
    ['gold', 'glitter']
    """

    def __init__(self, size: int = 8, together: float = 0.8, noise: float = 0.5) -> None:
        self.size = size = whole_number(size, "size", least=2, most=MAX_SIZE)
        self.together = fraction(together, "together")
        if not hasattr(noise, "__float__") or not 0 <= noise < np.inf:
            raise InvalidInput(f"noise must be a finite number of at least 0, not {noise!r}.")
        self.noise = float(noise)
        self.action_space = gymnasium.spaces.Discrete(4)
        self.observation_space = gymnasium.spaces.MultiDiscrete([size, size])
        self.reset()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=None if seed is None else whole_number(seed, "seed"))
        size, golden = self.size, self.size**2 // 4
        rank, dull = self.np_random.permutation(size**2).reshape(size, size), round((1 - self.together) * golden)
        gold, glitter = rank < golden, (rank >= dull) & (rank < golden + dull)
        self.gold, self.glitter = gold, glitter
        self.world = World(
            objects={"agent": {"x": size, "y": size}},
            actions=["north", "east", "south", "west"],
            relations={
                "gold": lambda agent_x, agent_y: gold[agent_x, agent_y],
                "glitter": lambda agent_x, agent_y: glitter[agent_x, agent_y],
            },
            effects={
                "move_north": {"agent_y": lambda agent_y: (agent_y + 1) % size},
                "move_east": {"agent_x": lambda agent_x: (agent_x + 1) % size},
                "move_south": {"agent_y": lambda agent_y: (agent_y - 1) % size},
                "move_west": {"agent_x": lambda agent_x: (agent_x - 1) % size},
            },
        )
        self.state = tuple(self.np_random.integers(size, size=2).tolist())
        return np.array(self.state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        effect = f"move_{self.world.actions[self.action_number(action)]}"
        reward = GOLD_REWARD * self.gold[self.state] + self.noise * self.np_random.standard_normal()
        self.state = self.world.apply(effect, self.state)
        self.steps_taken += 1
        return np.array(self.state), float(reward), False, False, {}
