"""Boruta: every feature that matters more than shuffled ones do."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import statesearch as ss

_FEWEST_SHADOWS = 5


@attrs.frozen(kw_only=True)
class Boruta:
    """Keep the features whose importance beats that of every shuffled copy, round after round.

    Source: Kursa and Rudnicki 2010.
    """

    learner: str | Any = ss.option("extra-trees", "An evaluator that gives importances.")
    rounds: int = ss.option(
        100, "The most rounds. Features still in doubt are left out.", at_least=1
    )
    alpha: float = ss.option(0.05, "The tests' level, over all features.", at_least=0, at_most=1)

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> ss.State:
        from scipy.special import bdtr  # The binomial distribution. SciPy is slow to load.

        if search.data is None:
            raise ss.OptionError("boruta shuffles a table's columns, so it needs a table")
        votes, merits, verdicts = np.zeros((3, search.n_features))  # 1 is kept, and -1 rejected.
        level, names = self.alpha / search.n_features, np.array(search.names, dtype=object)
        for done in range(1, self.rounds + 1):
            alive, in_doubt = np.flatnonzero(verdicts >= 0), verdicts == 0
            leads = self._leads(search, alive)
            votes[alive] += leads > 0
            merits[alive] += (leads - merits[alive]) / done
            verdicts[in_doubt & (bdtr(done - votes, done, 0.5) < level)] = 1
            verdicts[in_doubt & (bdtr(votes, done, 0.5) < level)] = -1
            search.report(
                votes=dict(zip(names, votes.astype(int).tolist(), strict=True)),
                rounds=done,
                confirmed=names[verdicts == 1].tolist(),
                tentative=names[verdicts == 0].tolist(),
            )
            size = np.clip(np.sum(verdicts == 1), search.min_size, search.max_size)
            # In every round, so that a search that is stopped has an answer.
            answer = search.evaluate(search.repair(np.lexsort((-merits, -verdicts))[:size]))
            if verdicts.all():
                break
        return answer

    def _leads(self, search: ss.Search, alive: NDArray[np.intp]) -> NDArray[np.float64]:
        """How far the importance of each feature, or of a group's best, is above every shadow's."""
        rng, columns, required = search.rng, search.columns(alive), search.columns(())
        table = search.data.take_features(columns)
        copied = np.resize(range(len(columns)), max(len(columns), _FEWEST_SHADOWS))
        shadows = [
            attrs.evolve(table.features[at], name=f"boruta_shadow_{n}")
            for n, at in enumerate(copied)
        ]
        table = table.with_columns(rng.permuted(table.columns(copied), axis=0), shadows)
        # A new order of rows and columns, since a learner's own seed is the same in every round.
        order = rng.permutation(table.n_features)
        table = table.take_rows(rng.permutation(table.n_rows)).take_features(order)
        found = search.helper(self.learner, data=table).details(range(len(order))).importances
        if found is None:
            raise ss.OptionError(f"boruta needs importances, and {self.learner} gives none")
        found = found[np.argsort(order)]
        lead = dict(zip(columns, found - found[len(columns) :].max(), strict=False))
        members = (set(search.columns([at])).difference(required) for at in alive)
        return np.array([max(map(lead.__getitem__, each)) for each in members])
