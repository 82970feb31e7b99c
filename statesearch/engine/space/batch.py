"""Subsets that are scored together, and the keys that they are cached under."""

import functools
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence

import attrs

from statesearch.core.subset import Positions, flipped

LONGEST_LISTING = 4096  # Long inputs are taken in parts, so that a budget can end them.


@functools.lru_cache(maxsize=4)
def key_terms(n_features: int) -> list[int]:
    """A number for each feature. A subset's key is their sum, so a child's is one addition.

    Up to 60 features the key is the bit mask. Longer masks are large and hash badly (Python's hash
    has a period of 61 bits), so beyond that the terms are random: among a billion states, the
    chance that two share a key is below 1e-18.
    """
    if n_features <= 60:
        return [1 << position for position in range(n_features)]
    draw = random.Random(0)
    return [draw.getrandbits(120) for _ in range(n_features)]


def key_of(positions: Iterable[int], n_features: int) -> int:
    return sum(map(key_terms(n_features).__getitem__, positions))


@attrs.define(eq=False)
class Fan:
    """The subsets that each add one of `flips` to `base`, or each remove one. Flips ascend."""

    base: Positions
    adds: bool
    flips: list[int]
    keys: list[int]
    parent_keys = None

    @property
    def size(self) -> int:
        return len(self.base) + (1 if self.adds else -1)

    def at(self, index: int) -> Positions:
        return flipped(self.base, self.flips[index])

    def __iter__(self) -> Iterator[Positions]:
        return map(flipped, itertools.repeat(self.base), self.flips)

    def cut(self, start: int, stop: int) -> "Fan":
        return Fan(self.base, self.adds, self.flips[start:stop], self.keys[start:stop])

    def take(self, indices: Sequence[int]) -> "Fan":
        flips, keys = self.flips, self.keys
        return Fan(self.base, self.adds, [flips[i] for i in indices], [keys[i] for i in indices])


@attrs.define(eq=False)
class Listing:
    """Any subsets, each spelled out.

    `size` is given only when all have that size and they come in ascending order.
    """

    subsets: list[Positions]
    keys: list[int]
    parent_keys: list[int] | None = None
    size: int | None = None

    @classmethod
    def of(cls, located: Iterable[tuple[Positions, int]]) -> "Listing":
        """From subsets with their keys. One that repeats is listed once."""
        by_key = {key: positions for positions, key in located}
        return cls(list(by_key.values()), list(by_key))

    def at(self, index: int) -> Positions:
        return self.subsets[index]

    def __iter__(self) -> Iterator[Positions]:
        return iter(self.subsets)

    def cut(self, start: int, stop: int) -> "Listing":
        parents = self.parent_keys and self.parent_keys[start:stop]
        return Listing(self.subsets[start:stop], self.keys[start:stop], parents, self.size)

    def take(self, indices: Sequence[int]) -> "Listing":
        parents = self.parent_keys and [self.parent_keys[i] for i in indices]
        subsets, keys = [self.subsets[i] for i in indices], [self.keys[i] for i in indices]
        return Listing(subsets, keys, parents, self.size)


Batch = Fan | Listing


def those(batch: Batch, flags: Iterable[object]) -> Batch:
    """The subsets of a batch whose flags are true."""
    return batch.take([index for index, flag in enumerate(flags) if flag])
