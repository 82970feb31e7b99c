"""Stability selection."""

import math
from typing import Any

import attrs
import numpy as np

import statesearch as ss


@attrs.frozen(kw_only=True)
class Stability:
    """Choose a few features on each of many halves of the rows, and keep those chosen most often.

    With q chosen of p, the expected number of false ones is at most q^2 / ((2 threshold - 1) p).
    Source: Meinshausen and Bühlmann 2010.
    """

    strategy: str | Any = ss.option("sfs", "The strategy that chooses on each half.")
    size: int | None = ss.option(
        None, "How many it chooses. By default the root of the number of features.", at_least=1
    )
    halves: int = ss.option(50, "How many halves are drawn.", at_least=1)
    threshold: float = ss.option(
        0.6, "The share of the halves that must choose a feature.", at_least=0.51, at_most=1
    )

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> ss.State:
        if (data := search.data) is None:
            raise ss.OptionError("stability draws halves of a table's rows, so it needs a table")
        n_features, votes = search.n_features, np.zeros(search.n_features, int)
        size = min(self.size or round(math.sqrt(n_features)), n_features)
        # Rows that depend on each other stay together.
        units = np.arange(data.n_rows) if data.inner_groups is None else data.inner_groups
        for done in range(1, self.halves + 1):
            is_drawn = search.rng.permutation(units.max() + 1) % 2 == 0
            half = data.take_rows(np.flatnonzero(is_drawn[units]))
            votes[search.subsearch(self.strategy, data=half, size=size).subset] += 1
            search.report(
                votes=dict(zip(search.names, votes.tolist(), strict=True)),
                halves=done,
                false_at_most=size**2 / ((2 * self.threshold - 1) * n_features),
            )
            n_stable = np.sum(votes / done >= self.threshold)
            kept = np.argsort(-votes, kind="stable")[
                : np.clip(n_stable, search.min_size, search.max_size)
            ]
            # After every half, so that a search that is stopped has an answer.
            answer = search.evaluate(search.repair(kept))
        return answer
