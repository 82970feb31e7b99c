"""Operators lead from a subset to its children."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import ClassVar, Protocol, TypeGuard, runtime_checkable

import attrs
import numpy as np

from statesearch.core.subset import Positions, Subset, flipped, from_sorted
from statesearch.plugins.options import option
from statesearch.plugins.specs import make

# A base, whether features are added to it (or removed), and those features, one for each child.
Moves = tuple[Positions, bool, list[int]]


@runtime_checkable
class Operator(Protocol):
    """Leads from a subset to its children. Its `name`, or else its class's, labels the edges."""

    def children(self, subset: Subset, n_features: int) -> Iterable[Subset]:
        """Subsets of `range(n_features)`: always the same ones, in the same order."""


def make_operators(specs: str) -> tuple[Operator, ...]:
    """The operators that specs joined by `+` name, such as `add+remove+swap:n=2`."""
    return tuple(make("operator", spec) for spec in specs.split("+"))


def name_of(operator: Operator) -> str:
    """The label of an operator's edges."""
    return str(getattr(operator, "name", None) or type(operator).__name__.lower())


@attrs.frozen
class Exchange:
    """Removes and adds `n` features, or does one of the two. The engine scores these as fans."""

    n: int = option(1, "How many features move at once.", at_least=1)

    name: ClassVar[str]
    removes: ClassVar[bool]
    adds: ClassVar[bool]

    @property
    def growth(self) -> int:
        """How much larger than its parent a child is."""
        return self.n * (self.adds - self.removes)

    def children(self, subset: Subset, n_features: int) -> Iterator[Subset]:
        """Every child, the empty subset included."""
        for base, _, flips in self.moves(subset.positions, n_features):
            for flip in flips:
                yield from_sorted(flipped(base, flip))

    def count(self, size: int, n_features: int) -> int:
        """How many children a subset of this size has."""
        ways_out = math.comb(size, self.n * self.removes)
        return ways_out * math.comb(n_features - size, self.n * self.adds)

    def moves(self, inside: Positions, n_features: int) -> Iterator[Moves]:
        """Every child, grouped by all but the last feature that moves."""
        pool = outside(inside, n_features) if self.adds else list(inside)
        swapped = self.n if self.adds and self.removes else 0
        for removed in itertools.combinations(inside, swapped):
            for first in itertools.combinations(pool[:-1], self.n - 1):
                rest = pool[bisect.bisect(pool, first[-1]) :] if first else pool
                yield toggled(inside, removed + first), self.adds, rest

    def sample_moves(
        self, inside: Positions, n_features: int, count: int, rng: np.random.Generator
    ) -> Iterator[Moves]:
        """`count` of the children, drawn evenly, without listing the rest."""
        if self.count(len(inside), n_features) <= count:
            yield from self.moves(inside, n_features)
            return
        pools = [list(inside)] * self.removes + [outside(inside, n_features)] * self.adds
        drawn: set[Positions] = set()
        while len(drawn) < count:
            picks = [sorted(rng.choice(len(pool), self.n, replace=False)) for pool in pools]
            drawn.add(tuple(pool[i] for pool, pick in zip(pools, picks, strict=True) for i in pick))
        for first, moves in itertools.groupby(sorted(drawn), key=lambda move: move[:-1]):
            yield toggled(inside, first), self.adds, [move[-1] for move in moves]


@attrs.frozen
class Add(Exchange):
    """Add `n` features."""

    name: ClassVar[str] = "add"
    removes: ClassVar[bool] = False
    adds: ClassVar[bool] = True


@attrs.frozen
class Remove(Exchange):
    """Remove `n` features."""

    name: ClassVar[str] = "remove"
    removes: ClassVar[bool] = True
    adds: ClassVar[bool] = False


@attrs.frozen
class Swap(Exchange):
    """Replace `n` features with `n` others."""

    name: ClassVar[str] = "swap"
    removes: ClassVar[bool] = True
    adds: ClassVar[bool] = True


def is_exchange(operator: Operator) -> TypeGuard[Exchange]:
    """Whether the operator's children are those of `moves`: a subclass may list its own."""
    return getattr(type(operator), "children", None) is Exchange.children


def outside(inside: Positions, n_features: int) -> list[int]:
    outside = list(range(n_features))
    for position in reversed(inside):
        del outside[position]
    return outside


def toggled(inside: Positions, features: Positions) -> Positions:
    return tuple(sorted(set(inside).symmetric_difference(features))) if features else inside
