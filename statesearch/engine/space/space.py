"""The space that a strategy searches: which subsets there are, and which may be the answer."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction

import attrs
import numpy as np

from statesearch.core.operators import outside, toggled
from statesearch.core.state import State
from statesearch.core.subset import Positions, Subset, from_sorted, refuse_mask
from statesearch.engine.space.batch import Batch, Fan, Listing, key_of, key_terms, those
from statesearch.errors import PositionError

SubsetLike = State | Iterable[int]
Located = tuple[Positions, int]  # A subset's positions, and its key.


@attrs.frozen(slots=False)
class FeatureMap:
    """A strategy's positions are units: each free feature, or each group as one.

    Units are ordered by their first feature. So subsets of one size compare in the same way,
    as sorted lists, whether of units or of features, and ties fall the same way.

    Attributes:
        names: The name of each of the user's features.
        units: The user's features behind each of the strategy's positions.
        required: The user's features that every subset holds.
        required_size: What they count for, a group counting as one.
    """

    names: tuple[str, ...]
    units: tuple[Positions, ...]
    required: Positions = ()
    required_size: int = 0

    @functools.cached_property
    def is_identity(self) -> bool:
        return len(self.units) == len(self.names)

    @functools.cached_property
    def has_groups(self) -> bool:
        return any(len(unit) > 1 for unit in self.units)

    @property
    def usable(self) -> Subset:
        """All the user's features but the excluded."""
        return from_sorted(self.to_user(tuple(range(len(self.units)))))

    def to_user(self, units: Positions) -> Positions:
        if self.is_identity:
            return units
        return tuple(sorted(itertools.chain(self.required, *(self.units[i] for i in units))))

    def state_to_user(self, state: State) -> State:
        if self.is_identity:
            return state
        subset = from_sorted(self.to_user(state.subset.positions))
        return State(subset, state.score, state.size + self.required_size)

    def batch_to_user(self, batch: Batch) -> Batch:
        if self.is_identity:
            return batch
        if isinstance(batch, Fan) and all(len(self.units[flip]) == 1 for flip in batch.flips):
            flips = [self.units[flip][0] for flip in batch.flips]
            return Fan(self.to_user(batch.base), batch.adds, flips, batch.keys)
        return Listing([self.to_user(units) for units in batch], batch.keys)

    def from_user(self, features: Positions) -> Positions:
        """The strategy's positions that hold any of these features, which ascend."""
        if self.is_identity:
            return features
        unit_of = self._unit_of
        return tuple(sorted({unit_of[feature] for feature in features if feature in unit_of}))

    @functools.cached_property
    def _unit_of(self) -> dict[int, int]:
        return {feature: i for i, unit in enumerate(self.units) for feature in unit}


@attrs.frozen
class Penalty:
    """The cost of the required features, and of each of the strategy's positions."""

    fixed: Fraction
    costs: tuple[Fraction, ...]

    @functools.cached_property
    def is_uniform(self) -> bool:
        return len(set(self.costs)) == 1

    def of(self, units: Positions) -> Fraction:
        if self.is_uniform:
            return self.fixed + self.costs[0] * len(units)
        return sum((self.costs[i] for i in units), self.fixed)


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Space:
    """Sizes and positions here are the strategy's, except in what the user's functions get."""

    feature_map: FeatureMap
    group_names: Mapping[Positions, str]
    min_size: int
    max_size: int
    start: Positions
    accept: Callable[[Subset], object] | None
    feasible: Callable[[Subset], object] | None
    penalty: Penalty | None

    @functools.cached_property
    def n_features(self) -> int:
        return len(self.feature_map.units)

    @functools.cached_property
    def sizes(self) -> range:
        return range(self.min_size, self.max_size + 1)

    @functools.cached_property
    def terms(self) -> list[int]:
        """Keys are those of the user's subsets, so one journal serves under any constraints."""
        units, n = self.feature_map.units, len(self.feature_map.names)
        return key_terms(n) if len(units) == n else [key_of(unit, n) for unit in units]

    @functools.cached_property
    def empty_key(self) -> int:
        return key_of(self.feature_map.required, len(self.feature_map.names))

    @property
    def fewest(self) -> int:
        """The fewest positions in a subset that has a score."""
        return 0 if self.feature_map.required or self.min_size == 0 else 1

    @property
    def names(self) -> list[str]:
        """The name of the feature, or of the group, at each position."""
        feature_map = self.feature_map
        return [self.group_names.get(it, feature_map.names[it[0]]) for it in feature_map.units]

    def counts_to_add(self, n_fixed: int, n_free: int) -> range:
        """How many free positions bring these fixed ones within bounds, with some feature."""
        least = max(self.min_size - n_fixed, 0 if n_fixed or self.feature_map.required else 1)
        return range(least, min(self.max_size - n_fixed, n_free) + 1)

    def key(self, units: Iterable[int]) -> int:
        return sum(map(self.terms.__getitem__, units), self.empty_key)

    def locate(self, subset: SubsetLike) -> Located:
        positions = self.positions_of(subset)
        return positions, sum(map(self.terms.__getitem__, positions), self.empty_key)

    def positions_of(self, subset: SubsetLike) -> Positions:
        """Those of a subset that a plugin gave, which must lie in the space."""
        if isinstance(subset, State):
            subset = subset.subset
        if type(subset) is not Subset:
            if isinstance(subset, Iterable):
                refuse_mask(listed := list(subset), self.n_features, "the strategy's subset")
                subset = dict.fromkeys(listed)  # At any other length, repeats are harmless.
            subset = Subset(subset)
        positions = subset._positions
        if positions and positions[-1] >= self.n_features:
            raise PositionError(
                f"the strategy asked for {list(positions)}, which is outside the space: "
                f"positions run from 0 to search.n_features - 1 = {self.n_features - 1}"
            )
        return positions

    def accepts(self, units: Positions) -> bool:
        return self.accept is None or bool(self.accept(self._for_user(units)))

    def admits(self, units: Positions) -> bool:
        """Whether a subset that was scored may be the answer."""
        return self.min_size <= len(units) <= self.max_size and self.accepts(units)

    def is_feasible(self, units: Positions) -> bool:
        test = self.feasible
        return test is None or (len(units) >= self.fewest and bool(test(self._for_user(units))))

    def may_answer(self, units: Positions) -> bool:
        """Whether any subset may be the answer. `accept` sees only those that are feasible."""
        return len(units) in self.sizes and self.is_feasible(units) and self.accepts(units)

    def split_feasible(self, batch: Batch) -> tuple[Batch, Batch]:
        """The subsets that may be scored, and the others."""
        if self.feasible is None:
            return batch, Listing([], [])
        verdicts = list(map(self.is_feasible, batch))
        return those(batch, verdicts), those(batch, (not verdict for verdict in verdicts))

    def _for_user(self, units: Positions) -> Subset:
        return from_sorted(self.feature_map.to_user(units))


def count_subsets(n_features: int, sizes: range, cap: float = math.inf) -> int:
    """How many subsets have one of these sizes; or, sooner, some count above `cap`."""
    total, ways = 0, math.comb(n_features, sizes.start)
    for size in sizes:
        total += ways
        if total > cap or not ways:
            break
        ways = ways * (n_features - size) // (size + 1)
    return total


def repaired(space: Space, inside: Positions, rng: np.random.Generator) -> Positions:
    """The nearest size within bounds, by random moves; then feasible, if more moves make it so."""
    surplus = len(inside) - min(max(len(inside), space.min_size), space.max_size)
    if surplus:
        pool = inside if surplus > 0 else outside(inside, space.n_features)
        inside = toggled(inside, rng.choice(pool, abs(surplus), replace=False).tolist())
    if space.is_feasible(inside):
        return inside
    return next(filter(space.is_feasible, _ever_further(space, inside, rng)), inside)


def _ever_further(space: Space, inside: Positions, rng: np.random.Generator) -> Iterator[Positions]:
    """Smaller subsets, then larger ones, then those of the same size."""
    removals = rng.permutation(inside).tolist()
    additions = rng.permutation(outside(inside, space.n_features)).tolist()
    for moves in (
        zip(removals[: len(inside) - space.min_size]),
        zip(additions[: space.max_size - len(inside)]),
        zip(removals, additions, strict=False),
    ):
        subset = inside
        for move in moves:
            yield (subset := toggled(subset, move))
