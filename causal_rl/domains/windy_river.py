"""The Windy River of Fyksen (2024), section 4.3."""

import numpy as np
from scipy import sparse

from causal_rl.limits import fraction, require_memory, whole_number
from causal_rl.model.mdp import MDP

_MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def windy_river(wind: float = 0.25, width: int = 6, height: int = 4, *, discount: float = 0.99) -> MDP:
    """Walk from the lower left corner to the lower right one, at a reward of -1 a step.

    The cells between them are a river, which sends whoever falls in back to the start. With the chance ``wind`` a
    step goes down, whatever the action. State ``row * width + column`` counts rows from the top.

    >>> windy_river(wind=0.5)
    MDP with 24 states (1 terminal), 4 actions and discount 0.99
    """
    wind = fraction(wind, "wind")
    width, height = whole_number(width, "width", least=2), whole_number(height, "height", least=2)
    cells = width * height
    require_memory(1200 * cells, f"A river of {width:,} by {height:,} cells", "Use a smaller grid.")
    start, goal = cells - width, cells - 1
    row, column = np.divmod(np.arange(cells), width)

    def landing(down: int, right: int) -> np.ndarray:
        cell = np.clip(row + down, 0, height - 1) * width + np.clip(column + right, 0, width - 1)
        return np.where((start < cell) & (cell < goal), start, cell)

    meant = np.stack([landing(*move) for move in _MOVES.values()], axis=1).ravel()
    blown = np.repeat(landing(*_MOVES["down"]), len(_MOVES))
    places = np.tile(np.arange(len(meant)), 2), np.concatenate([meant, blown])
    transitions = sparse.csr_array((np.repeat([1 - wind, wind], len(meant)), places), (len(meant), cells))
    rewards = np.full((cells, len(_MOVES)), -1.0)
    return MDP.from_arrays(
        transitions, rewards, discount, terminal=[goal], start=np.arange(cells) == start, actions=list(_MOVES)
    )
