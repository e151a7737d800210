"""Random Taxi maps that can always be solved, and how they are shown."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from causal_rl.arrays import Bools

_COLOURS = {
    ".": (245, 245, 240),
    "#": (70, 70, 80),
    "D": (0, 158, 115),
    "P": (0, 114, 178),
    "T": (240, 200, 40),
    "F": (230, 130, 0),
}


def random_walls(size: int, walls: int, rng: np.random.Generator) -> Bools:
    """A grid [x, y] with a border and ``walls`` inner walls, whose free cells are all connected.

    The walls are plucked one by one from the leaves of a random spanning tree, so what is left stays a tree.
    """
    side = size - 2
    inner = np.zeros(side * side, bool)
    if walls:
        cells = np.arange(side * side, dtype=np.int32).reshape(side, side)
        heads = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
        tails = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
        tree = minimum_spanning_tree(sparse.csr_array((1 + rng.random(len(heads)), (heads, tails)), (cells.size,) * 2))
        tree = sparse.csr_array(tree + tree.T)
        degrees = np.diff(tree.indptr)
        leaves = np.flatnonzero(degrees == 1).tolist()
        for draw in rng.random(walls):
            place = int(draw * len(leaves))
            cell, leaves[place] = leaves[place], leaves[-1]
            leaves.pop()
            inner[cell] = True
            for neighbour in tree.indices[tree.indptr[cell] : tree.indptr[cell + 1]]:
                degrees[neighbour] -= 1
                if degrees[neighbour] == 1 and not inner[neighbour]:
                    leaves.append(neighbour)
    grid = np.ones((size, size), bool)
    grid[1:-1, 1:-1] = inner.reshape(side, side)
    grid.flags.writeable = False
    return grid


def as_text(letters: Any) -> str:
    """A grid [x, y] of letters, with north at the top."""
    return "".join("".join(row) + "\n" for row in letters.T[::-1])


def as_picture(letters: Any) -> Any:
    """The same grid as an RGB image of about 400 pixels a side, or a pixel a cell if that is more."""
    cells = np.zeros((*letters.shape, 3), np.uint8)
    for letter, colour in _COLOURS.items():
        cells[letters == letter] = colour
    scale = max(1, 400 // len(letters))
    picture = cells.transpose(1, 0, 2)[::-1].repeat(scale, axis=0).repeat(scale, axis=1)
    if scale >= 8:
        picture[::scale] = picture[:, ::scale] = 200
    return picture
