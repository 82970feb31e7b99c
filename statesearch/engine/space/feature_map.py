"""The map from the unconstrained problem that a strategy sees back to the user's features."""

import functools
import itertools

import attrs

from statesearch.core.state import State
from statesearch.core.subset import Positions, Subset, from_sorted
from statesearch.engine.space.batch import Batch, Fan, Listing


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
