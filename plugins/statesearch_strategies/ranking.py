"""One-pass ranking."""

import itertools
import operator

import attrs

import statesearch as ss
from statesearch_strategies.steps import into_bounds


@attrs.frozen
class Ranking:
    """Score each feature alone, then each prefix of that order.

    Source: one-pass ranking, in Jang, Data Clustering and Pattern Recognition, section 10-2.
    """

    claims = ("order-only", "reaches-bounds")

    def run(self, search: ss.Search) -> None:
        start = search.evaluate(search.start)
        room = search.max_size - start.size
        if room <= 0:
            into_bounds(search, start)
            return
        search.plan(search.n_features - start.size + room - 1)
        ranked = [state.subset for state in search.expand(start, ss.Add())[:room]]
        prefixes = list(itertools.accumulate(ranked, operator.or_))
        search.evaluate_many(prefixes[1:], parents=prefixes[:-1], operator="add")
