"""The greedy step that most of the strategies are made of."""

from typing import Any

import attrs

import statesearch as ss

SAMPLE = "Try only this many of a state's moves, drawn by the seed."


@attrs.frozen(kw_only=True)
class Narrowing:
    """The options that spare a slow evaluator a step's poor children."""

    shortlist: str | Any = ss.option(
        None, "A quick evaluator that picks which of a step's children are scored."
    )
    keep: int = ss.option(10, "How many children the shortlist holds.", at_least=1)
    race: bool = ss.option(False, "Drop the children that are clearly behind after a few folds.")

    @property
    def claims(self) -> tuple[str, ...]:
        # A race weighs the differences between scores.
        return ("reaches-bounds",) if self.race else ("order-only", "reaches-bounds")

    @property
    def narrowing(self) -> dict[str, Any]:
        """The keywords for `expand`."""
        return {"shortlist": self.shortlist, "keep": self.keep, "race": self.race}


def step(search: ss.Search, state: ss.State, by: int, **how: Any) -> ss.State:
    """The best state with `by` more features (or fewer, if negative), inside the bounds or not.

    The step is shortened where the space ends; with no room at all, the state is returned.
    `how` goes to `expand`.
    """
    by = max(min(by, search.n_features - state.size), min(search.fewest - state.size, 0))
    if not by:
        return state
    operator = ss.Add(by) if by > 0 else ss.Remove(-by)
    return search.expand(state, operator, overshoot=True, **how)[0]


def walk(search: ss.Search, state: ss.State, by: int, **how: Any) -> ss.State:
    """Take `by` forward steps of one feature each, or backward ones if it is negative."""
    for _ in range(abs(by)):
        state = step(search, state, 1 if by > 0 else -1, **how)
    return state


def into_bounds(search: ss.Search, state: ss.State, **how: Any) -> ss.State:
    """Walk to the nearest size within bounds."""
    nearest = min(max(state.size, search.min_size), search.max_size)
    return walk(search, state, nearest - state.size, **how)


def starting_state(search: ss.Search, *, forward: bool) -> ss.State:
    """The user's start; without one, the empty subset going forward, and the full going back."""
    return search.evaluate(search.start if forward else search.start or search.full)


def unless_best(search: ss.Search, state: ss.State | None) -> ss.State | None:
    """None for the best state so far, which leaves a filter's rule to cut the answer short."""
    return None if state == search.best else state
