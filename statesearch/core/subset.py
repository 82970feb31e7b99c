"""A set of feature positions."""

import bisect
import operator
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, SupportsIndex

import numpy as np

from statesearch.errors import OptionError, OptionTypeError, PositionError

Positions = tuple[int, ...]

NO_FLIP = -1

_MASK = "this looks like a mask; numpy.flatnonzero gives its positions"


class Subset(Set[int]):
    """An immutable set of feature positions that iterates in ascending order.

    It equals, and hashes like, the `frozenset` of the same positions.

    Examples:
        >>> Subset([3, 0]) | {1}
        Subset([0, 1, 3])
        >>> list(Subset([3, 0]) ^ {3, 5})
        [0, 5]
    """

    __slots__ = ("_positions",)
    _positions: Positions

    def __init__(self, positions: Iterable[SupportsIndex] = ()) -> None:
        try:
            listed = tuple(positions)
            if listed and type(listed[0]) in (bool, np.bool_):
                raise TypeError(_MASK)
            self._positions = tuple(sorted(set(map(operator.index, listed))))
        except TypeError as error:
            raise OptionTypeError(f"a subset is built from whole numbers: {error}") from error
        if self._positions and self._positions[0] < 0:
            raise PositionError(f"positions start at 0; {self._positions[0]} is not one")

    @property
    def positions(self) -> Positions:
        """The positions, ascending."""
        return self._positions

    def __iter__(self) -> Iterator[int]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __contains__(self, position: object) -> bool:
        return position in self._positions

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Subset):
            return self._positions == other._positions
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash(frozenset(self._positions))

    def __or__(self, other: Iterable[Any]) -> "Subset":
        return Subset((*self._positions, *other))

    def __and__(self, other: Iterable[Any]) -> "Subset":
        return from_sorted(tuple(filter(set(other).__contains__, self._positions)))

    def __sub__(self, other: Iterable[Any]) -> "Subset":
        return from_sorted(tuple(sorted(set(self._positions).difference(other))))

    def __xor__(self, other: Iterable[Any]) -> "Subset":
        return Subset(set(self._positions).symmetric_difference(other))

    def __reduce__(self) -> tuple[type["Subset"], tuple[Positions]]:
        return Subset, (self._positions,)

    def __repr__(self) -> str:
        return f"Subset({list(self._positions)})"


def flipped(base: Positions, flip: int) -> Positions:
    """`base` with one position added, or removed if it is there."""
    if flip == NO_FLIP:
        return base
    at = bisect.bisect_left(base, flip)
    if at < len(base) and base[at] == flip:
        return base[:at] + base[at + 1 :]
    return (*base[:at], flip, *base[at:])


def refuse_mask(given: Sequence[object], n_features: int, what: str) -> None:
    """A 0 or 1 for each feature would otherwise pass for the positions 0 and 1."""
    if len(given) == n_features > 2 and all(each in (0, 1) for each in given):
        raise OptionError(f"{what}: {_MASK}")


_allocate = object.__new__


def from_sorted(positions: Positions) -> Subset:
    """A subset of positions that are known to be distinct and ascending, without the checks."""
    subset = _allocate(Subset)
    subset._positions = positions
    return subset
