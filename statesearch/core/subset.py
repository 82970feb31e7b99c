"""A set of feature positions."""

import bisect
import operator
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from statesearch.arrays import Ints, Mask
from statesearch.errors import OptionError, OptionTypeError, PositionError

Positions = tuple[int, ...]

NO_FLIP = -1

_TRUTH_VALUES = (bool, np.bool_)
_MASK = "this looks like a mask; Subset.from_mask or numpy.flatnonzero gives its positions"


class Subset(Set[int]):
    """An immutable set of feature positions that iterates in ascending order.

    It equals, and hashes like, the `frozenset` of the same positions.

    Examples:
        >>> Subset([3, 0]) | {1}
        Subset([0, 1, 3])
        >>> list(Subset([3, 0]) ^ {3, 5})
        [0, 5]
        >>> np.arange(10, 14)[Subset.from_mask([1, 0, 0, 1])].tolist()
        [10, 13]
    """

    __slots__ = ("_positions",)
    _positions: Positions

    def __init__(self, positions: Iterable[SupportsIndex] = ()) -> None:
        listed = _checked(positions)
        self._positions = tuple(sorted(set(listed)))
        if len(listed) > 2 and self._positions[-1] < 2:
            raise OptionError(f"a subset is built from positions: {_MASK}")

    @classmethod
    def from_mask(cls, mask: ArrayLike) -> "Subset":
        """The positions at which a mask is true, or 1."""
        flags = np.asarray(mask)
        is_binary = flags.ndim == 1 and (flags.dtype == bool or np.isin(flags, (0, 1)).all())
        if not is_binary or isinstance(mask, Subset):
            raise OptionError("a mask has one value for each feature: true or false, or 1 or 0")
        return from_sorted(tuple(np.flatnonzero(flags).tolist()))

    def mask(self, n_features: int) -> Mask:
        """For each of this many features, whether it is in the subset."""
        if self._positions and self._positions[-1] >= n_features:
            raise PositionError(f"a mask of {n_features} has no position {self._positions[-1]}")
        mask = np.zeros(n_features, dtype=bool)
        mask[self] = True
        return mask

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Ints:
        """The positions, so that `X[:, subset]` gives the subset's columns."""
        return np.array(self._positions, dtype=dtype or np.intp)

    @classmethod
    def _from_iterable(cls, positions: Iterable[Any]) -> Set[Any]:
        """`Set` builds the results of its reflected operators here, with repeats."""
        return cls(set(positions))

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
        return from_sorted(tuple(sorted({*self._positions, *_checked(other)})))

    def __and__(self, other: Iterable[Any]) -> "Subset":
        return from_sorted(tuple(filter(set(other).__contains__, self._positions)))

    def __sub__(self, other: Iterable[Any]) -> "Subset":
        return from_sorted(tuple(sorted(set(self._positions).difference(other))))

    def __xor__(self, other: Iterable[Any]) -> "Subset":
        return from_sorted(tuple(sorted(set(self._positions) ^ set(_checked(other)))))

    def __reduce__(self) -> tuple[type["Subset"], tuple[Positions]]:
        return Subset, (self._positions,)

    def __repr__(self) -> str:
        return f"Subset({list(self._positions)})"


def _checked(given: Iterable[Any]) -> Positions:
    """Positions as plain whole numbers, in their order."""
    if type(given) is Subset:
        return given._positions
    try:
        listed = tuple(given)
        if listed and type(listed[0]) in _TRUTH_VALUES:
            raise TypeError(_MASK)
        positions = tuple(map(operator.index, listed))
    except TypeError as error:
        raise OptionTypeError(f"a subset is built from whole numbers: {error}") from error
    if positions and min(positions) < 0:
        raise PositionError(f"positions start at 0; {min(positions)} is not one")
    return positions


def flipped(base: Positions, flip: int) -> Positions:
    """`base` with one position added, or removed if it is there."""
    if flip == NO_FLIP:
        return base
    at = bisect.bisect_left(base, flip)
    if at < len(base) and base[at] == flip:
        return base[:at] + base[at + 1 :]
    return (*base[:at], flip, *base[at:])


def refuse_mask(given: Sequence[object], n_features: int, what: str) -> None:
    """A 0 or 1 for each feature would otherwise pass for the positions 0 and 1.

    With two features, any positions look like a mask, so they are taken as positions.
    """
    is_binary = len(given) == n_features and all(each in (0, 1) for each in given)
    if is_binary and n_features > 2:
        raise OptionError(f"{what}: {_MASK}")


def from_sorted(positions: Positions) -> Subset:
    """A subset of positions that are known to be distinct and ascending, without the checks."""
    subset = object.__new__(Subset)
    subset._positions = positions
    return subset
