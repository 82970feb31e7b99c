"""Forward-backward selection with early dropping."""

import attrs

import statesearch as ss
from statesearch_strategies.steps import into_bounds, starting_state, unless_best


@attrs.frozen(kw_only=True)
class FBED:
    """Add the best feature, and drop from the running all that did not help; then prune.

    With `bic` as the evaluator, this is the variant that tests by an information criterion.
    Source: Borboudakis and Tsamardinos 2019.
    """

    extra_runs: int | None = ss.option(
        1, "Further forward runs, which bring back the dropped; none for no limit.", at_least=0
    )
    epsilon: float = ss.option(0.0, "A feature helps if it gains more than this.", at_least=0)

    @property
    def claims(self) -> tuple[str, ...]:
        return ("reaches-bounds",) if self.epsilon else ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> ss.State | None:
        state = starting_state(search, forward=True)
        for _ in range(search.n_features if self.extra_runs is None else 1 + self.extra_runs):
            before, state = state, self._forward(search, state)
            if state == before:
                break
        state = into_bounds(search, state)
        while (children := search.expand(state, ss.Remove())) and not self._helps(
            state, children[0]
        ):
            state = children[0]
        return unless_best(search, state)

    def _forward(self, search: ss.Search, state: ss.State) -> ss.State:
        children = search.expand(state, ss.Add())
        while helpful := [child for child in children if self._helps(child, state)]:
            running = ss.Subset(i for child in helpful for i in child.subset - state.subset)
            state = helpful[0]
            children = search.expand(state, ss.Add(), where=(state.subset | running).__ge__)
        return state

    def _helps(self, larger: ss.State, smaller: ss.State) -> bool:
        return larger.beats(smaller, by=self.epsilon)
