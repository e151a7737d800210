"""A graph as integer arrays, for traversals."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causal_rl.arrays import Ints


class Adjacency(NamedTuple):
    """Node v has the parents ``neighbours[offsets[2v]:offsets[2v+1]]``, then its children up to ``offsets[2v+2]``.

    Variables are numbered in causal order. After them comes one extra node for each bidirected edge, the parent
    of its two ends.
    """

    offsets: Ints
    neighbours: Ints

    @classmethod
    def of(
        cls, position: Mapping[str, int], directed: Sequence[tuple[str, str]], bidirected: Sequence[tuple[str, str]]
    ) -> "Adjacency":
        edges = [(position[parent], position[child]) for parent, child in directed]
        edges += [(cause, position[end]) for cause, arc in enumerate(bidirected, len(position)) for end in arc]
        parent, child = np.array(edges, dtype=np.int64).reshape(-1, 2).T
        slot = np.concatenate([2 * child, 2 * parent + 1])
        counts = np.bincount(slot + 1, minlength=2 * (len(position) + len(bidirected)) + 1)
        neighbours = np.concatenate([parent, child])[np.argsort(slot, kind="stable")]
        return cls(counts.cumsum().astype(np.uint32), neighbours.astype(np.uint32))
