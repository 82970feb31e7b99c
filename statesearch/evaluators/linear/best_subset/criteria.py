"""R², AIC and BIC, from the share of the misfit that a subset leaves and its degrees of freedom."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Details, Traits
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.evaluators.linear.outputs import TOLERANCE, rounded

Name = Literal["rss", "aic", "bic"]


@attrs.frozen
class Criterion:
    """The misfit is the residual sum of squares, or for classes the deviance.

    Attributes:
        n_rows: Those that have weight.
        n_classes: 0 for a numeric target.
        null_deviance: -2 times the log likelihood without features.
    """

    name: Name
    n_rows: int
    n_classes: int
    null_deviance: float

    @property
    def price(self) -> float:
        """Of one parameter."""
        return {"rss": 0.0, "aic": 2.0, "bic": math.log(self.n_rows)}[self.name]

    def scores(self, shares: Floats, ranks: Ints) -> Floats:
        if self.name == "rss":
            return rounded(1 - shares)
        if self.n_classes:
            deviances = self.null_deviance * rounded(shares)
            return -deviances - self.price * (self.n_classes - 1) * (ranks + 1)
        # The intercept and the variance are parameters too.
        return (
            -self.null_deviance - self.n_rows * rounded(np.log(shares)) - self.price * (ranks + 2)
        )

    def error(self, share: float, its_error: float) -> float:
        """The score's standard error, from the share's."""
        if self.name == "rss":
            return its_error
        return its_error * (self.null_deviance if self.n_classes else self.n_rows / share)

    def traits(self, n_features: int, n_columns: int) -> Traits:
        if self.name == "rss":
            metric = "in-sample McFadden's R²" if self.n_classes else "in-sample R²"
            return Traits(metric, monotone=True, tolerance=TOLERANCE, weighted=True)
        rule = Extended(n_features, self.n_rows) if n_columns >= self.n_rows - 1 else None
        metric = f"minus {self.name.upper()}"
        return Traits(metric, answer_rule=rule, tolerance=TOLERANCE, weighted=True)


@attrs.frozen
class Extended:
    """With as many columns as rows, a perfect fit would always win (Chen and Chen 2008)."""

    n_features: int
    n_rows: int

    description = "the best subset once it has paid for the choice among so many (extended BIC)"

    def choose(self, leaders: Sequence[State]) -> State:
        small = [state for state in leaders if len(state.subset) <= self.n_rows / 4]
        return max(small or leaders[:1], key=self._extended)

    def _extended(self, state: State) -> float:
        return state.score - 2 * len(state.subset) * math.log(self.n_features)


def details_of(
    scorer: Any, criterion: Criterion, subset: Subset, losses: Floats, null: Floats, weights: Floats
) -> Details:
    """What lies behind a score, from each row's loss with the subset, and with no features."""
    total = float(weights @ null) or 1.0
    share = max(float(weights @ losses) / total, 1e-10)
    influence = weights * (losses - share * null) / total
    error = criterion.error(share, math.sqrt(influence @ influence))
    return Details(
        losses=losses,
        error=error,
        importances=scorer(subset) - scorer.score_removed(subset, np.array(subset.positions)),
    )
