"""Binary particle swarm optimization."""

import attrs
import numpy as np

import statesearch as ss
from statesearch_strategies.breeding import founders


@attrs.frozen(kw_only=True)
class PSO:
    """A swarm of subsets, each drawn toward its own best and the swarm's, feature by feature.

    A particle's velocity holds the log odds of each feature. Source: Kennedy and Eberhart 1997.
    """

    particles: int = ss.option(30, "The size of the swarm.", at_least=1)
    iterations: int = ss.option(200, "The most moves of the swarm.", at_least=1)
    patience: int | None = ss.option(
        30, "Moves without a new best before it stops; none for no limit.", at_least=1
    )
    inertia: float = ss.option(1.0, "The share of a velocity that lasts.", at_least=0, at_most=1)
    pull: float = ss.option(2.0, "The strongest pull toward each best.", at_least=0, at_most=1e9)

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        n, rng = search.n_features, search.rng
        limit = np.log(1 + n)  # At full speed, about one feature still flips in each move.

        def merit(state: ss.State) -> tuple[bool, ss.State]:
            return search.within_bounds(state), state

        swarm = bests = founders(search, self.particles)
        velocity = np.array([np.where(state.subset.mask(n), limit, -limit) for state in swarm])
        leader, stale = max(bests, key=merit), 0
        for _ in range(self.iterations):
            if stale == self.patience or search.covered:
                return
            here = np.array([state.subset.mask(n) for state in swarm], dtype=float)
            goals = np.array([state.subset.mask(n) for state in bests]), leader.subset.mask(n)
            pulls = sum(self.pull * rng.random(here.shape) * (goal - here) for goal in goals)
            velocity = np.clip(self.inertia * velocity + pulls, -limit, limit)
            masks = rng.logistic(size=here.shape) < velocity
            subsets = [search.repair(ss.Subset.from_mask(mask)) for mask in masks]
            swarm = search.evaluate_many(subsets, parents=swarm, operator="fly")
            bests = [max(pair, key=merit) for pair in zip(bests, swarm, strict=True)]
            leader, before = max(bests, key=merit), leader
            stale = stale + 1 if leader == before else 0
