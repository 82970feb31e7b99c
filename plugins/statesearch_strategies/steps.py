"""The greedy step that most of the strategies are made of."""

import statesearch as ss

SAMPLE = "Try only this many of a state's moves, drawn by the seed."


def step(search: ss.Search, state: ss.State, by: int, sample: int | None = None) -> ss.State:
    """The best state with `by` more features (or fewer, if negative), inside the bounds or not.

    The step is shortened where the space ends; with no room at all, the state is returned.
    """
    by = max(min(by, search.n_features - state.size), min(search.fewest - state.size, 0))
    if not by:
        return state
    operator = ss.Add(by) if by > 0 else ss.Remove(-by)
    return search.expand(state, operator, overshoot=True, sample=sample)[0]


def walk(search: ss.Search, state: ss.State, by: int, sample: int | None = None) -> ss.State:
    """Take `by` forward steps of one feature each, or backward ones if it is negative."""
    for _ in range(abs(by)):
        state = step(search, state, 1 if by > 0 else -1, sample)
    return state


def into_bounds(search: ss.Search, state: ss.State, sample: int | None = None) -> ss.State:
    """Walk to the nearest size within bounds."""
    nearest = min(max(state.size, search.min_size), search.max_size)
    return walk(search, state, nearest - state.size, sample)


def starting_state(search: ss.Search, *, forward: bool) -> ss.State:
    """The user's start; without one, the empty subset going forward, and the full going back."""
    return search.evaluate(search.start if forward else search.start or search.full)
