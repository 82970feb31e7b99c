"""Sequential selection: greedy steps in one direction, all the way to the size bound."""

import math
from typing import ClassVar

import attrs

import statesearch as ss
from statesearch_strategies.steps import SAMPLE, Narrowing, into_bounds, starting_state


@attrs.frozen
class _Sequential(Narrowing):
    forward: ClassVar[bool]

    def _run(self, search: ss.Search, sample: int | None, step: int = 1, take: int = 1) -> None:
        forward, how = self.forward, {"sample": sample, **self.narrowing}
        state = starting_state(search, forward=forward)
        kind, bound = (ss.Add, search.max_size) if forward else (ss.Remove, search.min_size)
        sizes = range(state.size, bound, step * take if forward else -step * take)
        moves = [kind(min(step, abs(bound - n))).count(n, search.n_features) for n in sizes]
        most = min(sample or math.inf, math.inf if self.shortlist is None else self.keep)
        search.plan(sum(int(min(count, most)) + (take > 1) for count in moves))

        while (room := bound - state.size if forward else state.size - bound) > 0:
            children = search.expand(state, kind(min(step, room)), **how)
            if min(take, room) == 1:
                state = children[0]
            else:
                best = children[: min(take, room)]
                moved = {i for child in best for i in child.subset ^ state.subset}
                state = search.evaluate(state.subset ^ moved, parent=state, operator="compound")
        into_bounds(search, state, **how)  # For a start that lay beyond the bound.


@attrs.frozen
class _OneAtATime(_Sequential):
    sample: int | None = ss.option(None, SAMPLE, at_least=1)
    take: int = ss.option(1, "Apply this many of a step's best moves at once.", at_least=1)

    def run(self, search: ss.Search) -> None:
        self._run(search, self.sample, take=self.take)


@attrs.frozen
class _SeveralAtATime(_Sequential):
    step: int = ss.option(2, "Each step tries every combination of this many.", at_least=1)
    sample: int | None = ss.option(None, SAMPLE, at_least=1)

    def run(self, search: ss.Search) -> None:
        self._run(search, self.sample, step=self.step)


@attrs.frozen
class SFS(_OneAtATime):
    """Sequential forward selection: add the best feature, again and again, up to max_size.

    Source: Whitney 1971.
    """

    forward: ClassVar[bool] = True


@attrs.frozen
class SBS(_OneAtATime):
    """Sequential backward selection: remove the worst feature, again and again, down to min_size.

    Source: Marill and Green 1963.
    """

    forward: ClassVar[bool] = False


@attrs.frozen
class GSFS(_SeveralAtATime):
    """Generalized forward selection: add the best combination of `step` features at a time.

    Source: Kittler 1978.
    """

    forward: ClassVar[bool] = True


@attrs.frozen
class GSBS(_SeveralAtATime):
    """Generalized backward selection: remove the worst combination of `step` features at a time.

    Source: Kittler 1978.
    """

    forward: ClassVar[bool] = False
