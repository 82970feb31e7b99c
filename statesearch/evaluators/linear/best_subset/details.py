"""What lies behind an in-sample score."""

import math
from typing import Any

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.scorers import Details
from statesearch.core.subset import Subset
from statesearch.evaluators.linear.best_subset.criteria import Criterion


def details_of(
    scorer: Any, criterion: Criterion, subset: Subset, losses: Floats, null: Floats, weights: Floats
) -> Details:
    """From each row's loss with the subset, and with no features."""
    total = float(weights @ null) or 1.0
    share = max(float(weights @ losses) / total, 1e-10)
    influence = weights * (losses - share * null) / total
    error = criterion.error(share, math.sqrt(influence @ influence))
    return Details(
        losses=losses,
        error=error,
        importances=scorer(subset) - scorer.score_removed(subset, np.array(subset.positions)),
    )
