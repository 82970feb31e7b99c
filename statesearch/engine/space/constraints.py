"""From the user's constraints to a `Space`. A contradiction is refused here, before any work."""

import collections
import functools
import itertools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from statesearch.core.arithmetic import meant
from statesearch.core.subset import Positions, refuse_mask
from statesearch.engine.space.settings import Name, Position, Settings, feature_keys
from statesearch.engine.space.space import FeatureMap, Penalty, Space
from statesearch.errors import OptionError, OptionTypeError, suggest


class FeatureNames:
    """Finds features, given by name or position, and the groups that they belong to."""

    def __init__(self, names: Sequence[str], groups: Mapping[str, Any] | None = None) -> None:
        self.names = tuple(names)
        self.groups: dict[str, Positions] = {}
        self._group_of: dict[int, str] = {}
        for name, members in (groups or {}).items():
            self._add_group(name, members)

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def position(self, key: object, keyword: str) -> int:
        """As in `load`, a number may be a name. One that is also another's position is refused."""
        if not isinstance(key, Position) and str(key) in self._positions:
            named = self._positions[str(key)]
            is_number = isinstance(key, numbers.Integral) and not isinstance(key, Name)
            if not is_number or key == named or key not in range(len(self.names)):
                return named
            other = self.names[int(str(key))]
            raise OptionError(
                f"{keyword}: {key} is the name of one feature and the position of another; "
                f'write "{key}" or "{other}"'
            )
        if isinstance(key, str):
            hint = suggest(key, [*self.names, *self.groups])
            raise OptionError(f'{keyword}: no feature "{key}"; {hint}')
        if isinstance(key, bool) or not isinstance(key, numbers.Integral):
            raise OptionTypeError(f"{keyword}: a feature is a name or a position, not {key!r}")
        if not 0 <= int(key) < len(self.names):
            last = len(self.names) - 1
            raise OptionError(f"{keyword}: no position {key}; they run from 0 to {last}")
        return int(key)

    def unit(self, position: int) -> Positions:
        """The feature with the rest of its group."""
        return self.groups[self._group_of[position]] if position in self._group_of else (position,)

    def all_units(self) -> Iterable[Positions]:
        """Every unit, in the order of their first features."""
        n = len(self.names)
        return dict.fromkeys(map(self.unit, range(n))) if self.groups else _each_alone(n)

    def units(self, keys: Iterable[object], keyword: str) -> set[Positions]:
        """The units that these features or groups stand for."""
        refuse_mask(keys := list(keys), len(self.names), keyword)
        return {
            self.groups[key]
            if isinstance(key, str) and key in self.groups
            else self.unit(self.position(key, keyword))
            for key in keys
        }

    def label(self, unit: Positions) -> str:
        if unit[0] in self._group_of:
            members = ", ".join(self.names[position] for position in unit)
            return f'the group "{self._group_of[unit[0]]}" ({members})'
        return f'"{self.names[unit[0]]}"'

    def _add_group(self, name: str, members: Any) -> None:
        keyword = f'feature_groups["{name}"]'
        positions = tuple(sorted({self.position(key, keyword) for key in feature_keys(members)}))
        if not positions:
            raise OptionError(f"{keyword} is empty")
        if name in self._positions and self._positions[name] not in positions:
            raise OptionError(f"{keyword} has the name of a feature outside it; rename the group")
        for position in positions:
            if (other := self._group_of.setdefault(position, name)) != name:
                raise OptionError(
                    f'feature_groups: "{self.names[position]}" is in both "{other}" and "{name}"'
                )
        self.groups[name] = positions


@functools.lru_cache(maxsize=2)
def _each_alone(n_features: int) -> tuple[Positions, ...]:
    """Kept, since the default builds dozens of spaces for a table that may be very wide."""
    return tuple(zip(range(n_features)))


def build_space(names: Sequence[str], settings: Settings) -> Space:
    """The space that `settings` leave of the subsets of these features."""
    features = FeatureNames(names, settings.feature_groups)
    required = features.units(settings.required, "required")
    excluded = features.units(settings.excluded, "excluded")
    start = features.units(settings.start, "start")
    for role, units in (("required", required), ("in start", start)):
        if clash := units & excluded:
            raise OptionError(f"{features.label(min(clash))} is both {role} and excluded")

    free = tuple(itertools.filterfalse((required | excluded).__contains__, features.all_units()))
    feature_map = FeatureMap(features.names, free, _flatten(required), len(required))
    min_size, max_size = _bounds(settings, len(required), len(free))
    return Space(
        feature_map=feature_map,
        group_names={members: name for name, members in features.groups.items()},
        min_size=min_size,
        max_size=max_size,
        start=feature_map.from_user(_flatten(start)),
        accept=settings.accept,
        feasible=settings.feasible,
        penalty=_penalty(settings.penalty, features, required, free),
    )


def _flatten(units: Iterable[Positions]) -> Positions:
    return tuple(sorted(position for unit in units for position in unit))


def _bounds(settings: Settings, n_required: int, n_free: int) -> tuple[int, int]:
    available = n_required + n_free
    if not available:
        raise OptionError("every feature is excluded")
    low = int(settings.size or (1 if settings.min_size is None else settings.min_size))
    high = int(settings.size or settings.max_size or available)
    if low > available:
        name = "size" if settings.size else "min_size"
        is_narrowed = settings.excluded or settings.feature_groups
        why = " once excluded and feature_groups apply" if is_narrowed else ""
        raise OptionError(f"{name}={low} cannot be met: there are only {available} features{why}")
    if high < n_required:
        name = "size" if settings.size else "max_size"
        raise OptionError(f"{name}={high} cannot be met: {n_required} features are required")
    return max(low - n_required, 0), min(high - n_required, n_free)


def _penalty(
    given: Any, features: FeatureNames, required: set[Positions], free: Sequence[Positions]
) -> Penalty | None:
    if given is None:
        return None
    if isinstance(given, Iterable) and not isinstance(given, str) and not hasattr(given, "items"):
        given = {Position(at): cost for at, cost in enumerate(given)}
        if len(given) != len(features.names):
            raise OptionError(f"penalty has {len(given)} costs for {len(features.names)} features")
    costs: dict[Positions, Fraction] = collections.defaultdict(Fraction)
    if hasattr(given, "items"):
        for key, cost in given.items():
            costs[features.units([key], "penalty").pop()] += _cost(cost)
    else:
        costs |= dict.fromkeys([*required, *free], _cost(given))
    fixed = sum((costs[unit] for unit in required), Fraction())
    return Penalty(fixed, tuple(costs[unit] for unit in free)) if any(costs.values()) else None


def _cost(given: object) -> Fraction:
    if not isinstance(given, numbers.Real) or not 0 <= float(given) < math.inf:
        raise OptionError(f"a penalty must be a finite number, at least 0, not {given!r}")
    return meant(float(given))
