"""Kohavi and John's two engines, hill climbing and best-first, with their compound operators."""

from collections.abc import Sequence
from typing import Literal

import attrs

import statesearch as ss
from statesearch_strategies.steps import Narrowing, into_bounds, starting_state, unless_best


@attrs.frozen(kw_only=True)
class _Local(Narrowing):
    direction: Literal["forward", "backward"] = ss.option("forward", "Start empty, or full.")
    operators: str = ss.option("add+remove", "The operators' specs, joined by +.")
    compound: bool = ss.option(False, "Also try a state's best moves together.")

    def __attrs_post_init__(self) -> None:
        ss.make_operators(self.operators)  # Refuses an unknown one before any work.

    def _start(self, search: ss.Search, operators: Sequence[ss.Operator]) -> ss.State:
        state = starting_state(search, forward=self.direction == "forward")
        # The root is expanded like any state, if that leads within bounds.
        if not state.subset and search.min_size == 1 and ss.Add() in operators:
            return state
        return into_bounds(search, state, **self.narrowing)

    def _compounds(
        self, search: ss.Search, state: ss.State, children: Sequence[ss.State]
    ) -> list[ss.State]:
        """Apply the best two moves together, then the best three, while that is no worse."""
        if not self.compound or not children:
            return []
        found, moved = [children[0]], children[0].subset ^ state.subset
        for child in children[1:]:
            moved |= child.subset ^ state.subset
            if not search.min_size <= len(state.subset ^ moved) <= search.max_size:
                break
            found.append(search.evaluate(state.subset ^ moved, parent=state, operator="compound"))
            if found[-1].score < found[-2].score:
                break
        return found[1:]


@attrs.frozen(kw_only=True)
class HillClimbing(_Local):
    """Move to the best child for as long as it scores higher.

    Source: Kohavi and John 1997.
    """

    @property
    def claims(self) -> tuple[str, ...]:
        if self.shortlist is not None or self.race:  # Some neighbours go unscored.
            return super().claims
        return f"local-optimum:{self.operators}", *super().claims

    def run(self, search: ss.Search) -> ss.State | None:
        operators = ss.make_operators(self.operators)
        state = self._start(search, operators)
        while children := search.expand(state, *operators, **self.narrowing):
            best = max([children[0], *self._compounds(search, state, children)])
            if not best.beats(state):
                break
            state = best
        return unless_best(search, state)


@attrs.frozen(kw_only=True)
class BestFirst(_Local):
    """Always expand the best open state, until `patience` expansions bring no better one.

    As in Weka, an equal score with fewer features counts as better. Source: Kohavi and John 1997.
    """

    patience: int | None = ss.option(
        5, "Expansions without a new best before it stops; none for no limit.", at_least=1
    )
    epsilon: float = ss.option(0.0, "A new best must win by more than this.", at_least=0)

    @property
    def claims(self) -> tuple[str, ...]:
        return ("reaches-bounds",) if self.epsilon else super().claims

    def run(self, search: ss.Search) -> ss.State | None:
        operators = ss.make_operators(self.operators)
        frontier = search.frontier([self._start(search, operators)])
        best, stale = None, 0
        while frontier and stale != self.patience:
            state = frontier.pop()
            if best is None or best.size < search.fewest or self._is_progress(state, best):
                best, stale = state, 0
            else:
                stale += 1
            children = search.expand(state, *operators, **self.narrowing)
            frontier.add(children)
            frontier.add(self._compounds(search, state, children))
        top = search.best
        if best is None or top is None or top.beats(best, by=self.epsilon) or top.size <= best.size:
            return None
        return best

    def _is_progress(self, state: ss.State, best: ss.State) -> bool:
        is_leaner = state.size < best.size and not best.beats(state)
        return is_leaner or state.beats(best, by=self.epsilon)
