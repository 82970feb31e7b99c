"""Simulated annealing."""

import math

import attrs

import statesearch as ss
from statesearch_strategies.random_moves import random_move

_STEPS_A_FEATURE = 100
_MOST_STEPS = 10_000
_FROZEN_AFTER = 2_000  # Moves in a row that find nothing new.


@attrs.frozen(kw_only=True)
class Annealing:
    """Make random moves, and accept one that loses ever less readily as the search cools.

    Temperatures are in units of the mean loss seen so far, so they suit any evaluator's scale.
    It has cooled by the end of its steps or of max_evaluations, whichever comes first.
    Source: Kirkpatrick, Gelatt and Vecchi 1983.
    """

    steps: int | None = ss.option(
        None, "Moves to try. By default 100 for each feature, and at most 10,000.", at_least=1
    )
    hot: float = ss.option(0.25, "The first temperature.", at_least=1e-9, at_most=1e9)
    cold: float = ss.option(0.03, "The last temperature.", at_least=1e-9, at_most=1e9)

    claims = ("reaches-bounds",)

    def __attrs_post_init__(self) -> None:
        if self.cold > self.hot:
            raise ss.OptionError(f"cold must be at most hot ({self.hot}), not {self.cold}")

    def run(self, search: ss.Search) -> None:
        steps = self.steps or min(_STEPS_A_FEATURE * search.n_features, _MOST_STEPS)
        budget = search.evaluations_left
        state = search.evaluate(search.repair(search.start))
        is_within, mean_loss, n_losses, idle = search.within_bounds(state), 0.0, 0, 0
        for step in range(steps):
            subset, operator = random_move(search, state.subset)
            fits = search.within_bounds(subset)
            strays = is_within and not fits
            idle = idle + 1 if strays or search.seen(subset) else 0
            if idle > _FROZEN_AFTER or (idle and search.covered):
                return
            if strays:  # From what the user's `accept` takes to what it does not.
                continue
            child = search.evaluate(subset, parent=state, operator=operator)
            if child.score >= state.score or not is_within:
                state, is_within = child, fits
            elif math.isfinite(loss := state.score - child.score):
                n_losses += 1
                mean_loss += (loss - mean_loss) / n_losses
                spent = 1 - search.evaluations_left / budget if budget < math.inf else 0
                temperature = self.hot * (self.cold / self.hot) ** max(step / steps, spent)
                if loss < mean_loss * temperature * search.rng.exponential():
                    state, is_within = child, fits
