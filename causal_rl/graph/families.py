"""A moral graph that grows a variable at a time, in space linear in the edges."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable

from causal_rl.graph.graph import Graph


class Block:
    """Families, each a variable with its parents, that hidden variables and bidirected edges tie together.

    ``members`` are their visible variables, which form a clique of the moral graph. ``heads`` are those whose own
    family is here, and form a c-component.
    """

    __slots__ = ("heads", "members", "ties")

    def __init__(self) -> None:
        self.heads: list[str] = []
        self.members: set[str] = set()
        self.ties: list[Hashable] = []

    def __len__(self) -> int:
        return len(self.heads) + len(self.members) + len(self.ties)


class Families:
    """The blocks of the variables added so far. ``parents`` may leave out edges that count as cut."""

    def __init__(
        self, graph: Graph, hidden: Container[str], parents: Callable[[str], Iterable[str]] | None = None
    ) -> None:
        self._spouses, self._hidden = graph.spouses, hidden
        self._parents = parents or graph.parents.__getitem__
        self.tied_by: dict[Hashable, Block] = {}
        self.containing: defaultdict[str, set[Block]] = defaultdict(set)

    def add(self, name: str) -> Block:
        """Add a variable's family, and those of the hidden variables above it. Returns the block that has them."""
        block, pending = Block(), [name]
        if name in self._hidden:
            block = self._tie(block, name)
        else:
            block.heads.append(name)
            self._enter(block, name)
        while pending:
            child = pending.pop()
            for spouse in self._spouses[child]:
                block = self._tie(block, frozenset((child, spouse)))
            for parent in self._parents(child):
                if parent not in self._hidden:
                    self._enter(block, parent)
                    continue
                if parent not in self.tied_by:
                    pending.append(parent)
                block = self._tie(block, parent)
        return block

    def remove(self, name: str) -> None:
        """Take a visible variable out of its blocks, as conditioning on it does."""
        for block in self.containing.pop(name):
            block.members.remove(name)

    def _enter(self, block: Block, name: str) -> None:
        block.members.add(name)
        self.containing[name].add(block)

    def _tie(self, block: Block, tie: Hashable) -> Block:
        other = self.tied_by.get(tie)
        if other is None:
            self.tied_by[tie] = block
            block.ties.append(tie)
        if other is None or other is block:
            return block
        small, large = sorted((block, other), key=len)
        for name in small.members:
            self.containing[name].remove(small)
            self._enter(large, name)
        self.tied_by.update(dict.fromkeys(small.ties, large))
        large.ties += small.ties
        large.heads += small.heads
        return large
