"""What lies behind a score, in the strategy's positions."""

import functools
from collections.abc import Callable

import attrs
import numpy as np

from statesearch.core.scorers import Details
from statesearch.core.subset import Positions
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.space.space import Space

_UNKNOWN = Details()
_MOST_KEPT = 256  # Each may hold a loss for every row.


class DetailCache:
    """The details of one objective. `charge` is called before each new subset's are computed."""

    def __init__(self, space: Space, dispatcher: Dispatcher, charge: Callable[[], None]) -> None:
        self._space = space
        self._dispatcher = dispatcher
        self._charge = charge
        self._asked: set[int] = set()
        self._fetch = functools.lru_cache(_MOST_KEPT)(dispatcher.details)

    def of(self, units: Positions, key: int) -> Details:
        space = self._space
        columns = space.feature_map.to_user(units)
        if self._dispatcher.objective.details is None or not columns:
            return _UNKNOWN
        if not space.is_feasible(units):
            return _UNKNOWN
        if key not in self._asked:
            self._charge()
            self._asked.add(key)
        details = self._fetch(columns, key)
        if details.importances is None or space.feature_map.is_identity:
            return details
        by_column = dict(zip(columns, details.importances.tolist(), strict=True))
        sums = [sum(map(by_column.__getitem__, space.feature_map.units[i])) for i in units]
        return attrs.evolve(details, importances=np.array(sums, dtype=np.float64))
