"""The learners that `auto` tries on a table."""

import math

import attrs

from statesearch.data.dataset import Dataset
from statesearch.evaluators.blend.members import ADDITIVE_PENALTY, MOST_COLUMNS, count_columns


@attrs.frozen
class Learners:
    """Their specs. All are scored alike, on rows that they did not learn from."""

    trees: str
    boosted: str
    ridge: str
    heavy_ridge: str
    additive: str
    lasso: str
    knn: str

    @classmethod
    def of(cls, data: Dataset, seed: int, scoring: str) -> "Learners":
        def options(width: int) -> str:
            # With many rows, five folds are as steady as leaving out each, and cost far less.
            is_tall = data.n_rows > max(MOST_COLUMNS, 10 * width)
            return f"cv={'shuffled' if is_tall else 'loo'},scoring={scoring}"

        for_few = options(data.n_features)
        for_all = options(count_columns(data, range(data.n_features)))
        seeded = f"scoring={scoring},seed={seed % 2**32}"
        return cls(
            trees=f"extra-trees:{seeded}",
            boosted=f"boosted-trees:{seeded}",
            ridge=f"ridge:{for_few},alpha=1",
            heavy_ridge=f"ridge:{for_all},alpha={data.n_features:g}",
            additive=f"additive:{for_few},alpha={ADDITIVE_PENALTY:g}",
            lasso=f"lasso:{seeded}",
            knn=f"knn:k={max(round(math.sqrt(data.n_rows) / 3), 1)},metric={scoring}",
        )


def smooth_scoring(data: Dataset) -> str:
    """It guides a search far more steadily than a count of errors does."""
    return data.metric.replace("accuracy", "d2_brier_score")
