"""From a search's terms to those of a search within it, and back."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from statesearch.core.state import State
from statesearch.core.subset import Positions, Subset
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.ledger import Ledger
from statesearch.engine.space.settings import Position, Settings
from statesearch.engine.space.space import Space
from statesearch.errors import SearchError

Test = Callable[[Subset], object]


def dispatcher_within(parent: Ledger, data: Any, resources: contextlib.ExitStack) -> Dispatcher:
    """The parent's own, now with a cache; or for another table, one that shares its journal."""
    own, objective = parent.dispatcher, parent.dispatcher.objective
    if data is None or data is objective.data:
        own.cache = own.cache or ScoreCache()
        own.cache.keep_in_memory()
        return own
    names, bind = tuple(objective.names), objective.bind_helper
    if bind is None or tuple(getattr(data, "feature_names", ())[: len(names)]) != names:
        raise SearchError(
            "a subsearch's data must be made from search.data, and begin with its features: "
            "use take_rows, with_target or with_columns"
        )
    other = Dispatcher(bind(None, data), parent.settings.n_jobs, resources)
    other.objective.recalls = False  # Only the search that the user began may.
    other.cache = other.journal = own.journal and own.journal.for_table(other.objective)
    return other


def settings_within(
    parent: Ledger,
    names: Sequence[str],
    max_evaluations: float,
    *,
    sizes: tuple[int | None, int | None],
    start: Positions,
    excluded: Positions,
) -> Settings:
    """The user's constraints, with a strategy's own bounds, on a table that may have more columns.

    Those columns are the strategy's invention, so the user's functions never see them.
    """
    space, budget, given = parent.space, parent.budget, parent.settings
    feature_map = space.feature_map
    n_own, fixed = len(feature_map.names), feature_map.required_size

    def columns(units: Positions) -> list[Position]:
        return [Position(column) for unit in units for column in feature_map.units[unit]]

    def on_own_columns(test: Test | None) -> Test | None:
        if test is None or len(names) == n_own:
            return test
        return lambda subset: not (own := subset & range(n_own)) or test(own)

    low, high = sizes
    if high is None and (given.size or given.max_size):
        high = max(space.max_size, low or 0)
    if low is None:
        low = space.min_size if high is None else min(space.min_size, high)
    penalty: Any = given.penalty
    if isinstance(penalty, Iterable) and not hasattr(penalty, "items"):
        penalty = {Position(at): cost for at, cost in enumerate(penalty)}
    return attrs.evolve(
        given,
        size=None,
        min_size=low + fixed,
        max_size=None if high is None else high + fixed,
        start=columns(start),
        excluded=(*given.excluded, *columns(excluded)),
        accept=on_own_columns(given.accept),
        feasible=on_own_columns(given.feasible),
        penalty=penalty,
        max_evaluations=None if max_evaluations == math.inf else int(max_evaluations),
        max_seconds=given.max_seconds and max(budget.max_seconds - budget.seconds, 0),
        target_score=None,
        callback=None,
        seed=int(parent.rng.integers(1 << 32)),
    )


def in_parents_terms(state: State, space: Space) -> State:
    """A state of the table's columns, in the parent's positions. Added columns come after those."""
    n_own = len(space.feature_map.names)
    own = tuple(column for column in state.subset if column < n_own)
    added = (column - n_own + space.n_features for column in state.subset if column >= n_own)
    return State(Subset({*space.feature_map.from_user(own), *added}), state.score)
