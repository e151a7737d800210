"""The tables that one question about an SCM needs: those of one world, or of two that share their noise."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from causal_rl.arrays import Floats
from causal_rl.contraction import Factor, Scope
from causal_rl.errors import InvalidInput
from causal_rl.limits import require_memory
from causal_rl.model.counterfactual import couple
from causal_rl.model.mechanisms import Law, Node

_ALL = slice(None)


class World:
    """A model under the interventions ``do`` and the evidence ``given``, both as positions of values."""

    def __init__(
        self, nodes: Mapping[str, Node], position: Mapping[str, int], do: dict[str, int], given: dict[str, int]
    ) -> None:
        self.nodes, self.position, self.do, self.given = nodes, position, do, given
        self.fixed: dict[Hashable, int] = dict(given.items())
        self.fixed.update(do.items())

    def label(self, name: str) -> Hashable:
        """What the tables call the variable that a question is about."""
        return name

    def causes(self, targets: Iterable[str], do: Mapping[str, int]) -> set[str]:
        """The targets and their causes, up to the interventions. Every other table sums to 1."""
        reached = {name for name in targets if name not in do}
        pending, nodes = list(reached), self.nodes
        for name in pending:
            for parent in nodes[name].inputs:
                if parent not in reached and parent not in do:
                    reached.add(parent)
                    pending.append(parent)
        return reached

    def sliced(self, scope: Scope, law: Law) -> Factor:
        """The part of a law that agrees with what is fixed."""
        fixed = self.fixed
        index = tuple([fixed.get(name, _ALL) for name in scope])
        return tuple([name for name in scope if name not in fixed]), law.table(index)

    def factors(self, targets: Iterable[str]) -> list[Factor]:
        """Tables, in causal order, whose product is proportional to the law of the targets and their causes."""
        factors = []
        for name in sorted(self.causes((*targets, *self.given), self.do), key=self.position.__getitem__):
            inputs, law, _ = self.nodes[name]
            factor = self.sliced((*inputs, name), law)
            if factor[0] or not factor[1]:  # a constant matters only if it is zero
                factors.append(factor)
        return factors


class _Twin(NamedTuple):
    """A variable of the counterfactual world, or with ``noise`` the private noise of both copies."""

    name: str
    noise: bool = False


class TwinWorlds(World):
    """A factual world, and one with the same noise under the interventions ``instead``, which questions are about."""

    def __init__(self, factual: World, instead: dict[str, int], noise: Mapping[str, str]) -> None:
        super().__init__(factual.nodes, factual.position, factual.do, factual.given)
        self.instead, self.noise = instead, noise
        # A variable needs a second copy only where something upstream can differ.
        self.changed: set[str] = set()
        for name, node in self.nodes.items():
            if name in instead:
                differs = instead[name] != self.fixed.get(name)
            else:
                differs = name in self.do or not self.changed.isdisjoint(node.inputs)
            if differs:
                self.changed.add(name)
        self.fixed.update((self.label(name), value) for name, value in instead.items())

    def label(self, name: str) -> Hashable:
        return _Twin(name) if name in self.changed else name

    def factors(self, targets: Iterable[str]) -> list[Factor]:
        imagined = self.causes(targets, self.instead)
        factual = self.causes((*self.given, *(imagined - self.changed)), self.do)
        imagined &= self.changed
        factors: list[Factor] = []
        for name in sorted(factual | imagined, key=self.position.__getitem__):
            inputs, law, _ = self.nodes[name]
            first, second = (*inputs, name), (*map(self.label, inputs), _Twin(name))
            if name not in factual or name not in imagined or law.deterministic:
                factors += [self.sliced(first, law)] if name in factual else []
                factors += [self.sliced(second, law)] if name in imagined else []
            elif law.results is not None:
                noise, explicit = _Twin(name, noise=True), Law(law.size, results=law.results[..., None])
                factors.append(((noise,), law.weights))
                factors += [self.sliced((*scope[:-1], noise, scope[-1]), explicit) for scope in (first, second)]
            else:
                factors.append(self._coupled(name, first[:-1], second[:-1], law))
        return factors

    def _coupled(self, name: str, first: Scope, second: Scope, law: Law) -> Factor:
        """The joint table of both copies of a variable, given the inputs of both."""
        if name not in self.noise:
            raise InvalidInput(
                f"The table of {name} does not say what {name} would have been under other parents. "
                "Choose noise='gumbel' or noise='inverse_cdf', or give the mechanism as a function of named noise."
            )
        sizes = {axis: size for scope in (first, second) for axis, size in zip(scope, law.shape, strict=False)}
        free = tuple(axis for axis in sizes if axis not in self.fixed)
        observed = [self.fixed[name]] if name in self.fixed else range(law.size)
        size = 8 * math.prod(sizes[axis] for axis in free) * law.size * (2 * len(observed) + 12)
        require_memory(size, f"The counterfactual of {name}", "Give more of the factual episode as evidence.")
        grid = dict(zip(free, np.indices([sizes[axis] for axis in free], sparse=True), strict=True))

        def rows(scope: Scope) -> Floats:
            return np.asarray(law.table()[tuple(grid[axis] if axis in grid else self.fixed[axis] for axis in scope)])

        p, q = rows(first), rows(second)
        joint = [p[..., value, None] * couple(p, value, q, self.noise[name]) for value in observed]
        if name in self.fixed:
            return (*free, _Twin(name)), joint[0]
        return (*free, name, _Twin(name)), np.stack(joint, axis=-2)
