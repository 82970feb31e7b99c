"""Best-subset regression: `rss`, `aic` and `bic`, and the branch and bound that proves them."""

from statesearch.evaluators.linear.best_subset.criteria import Aic, Bic, Rss

__all__ = ["Aic", "Bic", "Rss"]
