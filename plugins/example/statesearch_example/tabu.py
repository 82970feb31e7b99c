"""A strategy: it decides which state to expand next."""

import collections

import attrs

import statesearch as ss


@attrs.frozen
class Tabu:
    """Always move to the best child, even a worse one, but never back to a recent subset."""

    tenure: int = ss.option(10, "How many recent subsets are forbidden.", at_least=1)
    steps: int = ss.option(50, "How many moves to make.", at_least=1)
    operators: str = ss.option("add+remove", "The operators' specs, joined by +.")

    claims = ("order-only",)  # The plugin kit checks each claim.

    def run(self, search: ss.Search) -> None:
        operators = ss.make_operators(self.operators)
        state = search.evaluate(search.start)
        recent = collections.deque([state.subset], maxlen=self.tenure)
        for _ in range(self.steps):
            children = search.expand(state, *operators, where=lambda subset: subset not in recent)
            if not children:
                break
            state = children[0]
            recent.append(state.subset)
