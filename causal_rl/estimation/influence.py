"""How much each block of episodes moves an estimate (the delta method)."""

from itertools import pairwise

import numpy as np

from causal_rl.arrays import Floats, Ints, Matrix
from causal_rl.estimation.counts import CountModel
from causal_rl.estimation.sums import added, run_starts


class Influence:
    """A row moves an estimate by its cell's leverage, times its reward plus its next value less what was expected.

    Only the next value differs within a cell, so the blocks' totals are kept by cell, and for that one term by link:
    a cell with a next context. Both are sorted by action, and ``cells[a]`` and ``links[a]`` are those of action a.
    """

    def __init__(self, model: CountModel) -> None:
        tally, kinds = model.tally, np.arange(len(model.count))
        first, cell = run_starts([model.cell])
        self.action, self.context = tally.action[first], tally.context[first]
        self.rows = np.maximum(model.visits[self.context, self.action], 1)  # a fold leaves some cells empty
        self.going_chance = np.bincount(cell, model.count * model.goes_on) / self.rows
        going = np.flatnonzero(model.goes_on)
        leader, link = run_starts([model.cell[going], tally.following[going]])
        self.link_cell, self.link_next = cell[going[leader]], tally.following[going[leader]]
        self.cells, self.links = (_by_action(actions, model) for actions in (self.action, self.action[self.link_cell]))

        def by_cell(weights: Floats, totals: Matrix) -> Matrix:
            used = weights != 0
            return (added(cell[used], kinds[used], weights[used], (len(first), len(kinds))) @ totals).T

        ones = np.ones(len(kinds))
        self._counts = by_cell(ones, tally.counts)
        self._paid = by_cell(model.reward, tally.counts) if tally.paid is None else by_cell(ones, tally.paid)
        self._blind = by_cell(model.goes_on * (1 - model.reweight), tally.counts)
        self._moves = (added(link, going, model.reweight[going], (len(leader), len(kinds))) @ tally.counts).T

    def of(self, leverage: Floats, expected: Floats, usual: Floats, carried: Floats) -> Floats:
        """(blocks, P), from the leverages of the cells, and these times three values.

        ``usual`` is the mean next value of the cell's rows that go on, and ``carried`` is the next value of each link.
        """
        moved: Floats = self._paid @ leverage - self._counts @ expected + self._blind @ usual + self._moves @ carried
        return moved


def _by_action(actions: Ints, model: CountModel) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.searchsorted(actions, np.arange(model.shape[1] + 1)))]
