"""The specs of the learners that `auto` tries on a table."""

import math

import attrs

from statesearch.data.dataset import Dataset

MOST_ADDITIVE = 300  # Features; each takes six columns.
_MOST_LEFT_OUT_SINGLY = 2000  # Rows. With more, five folds are as steady, and cost far less.


@attrs.frozen
class Learners:
    """All are scored alike, on rows that they did not learn from."""

    scoring: str
    trees: str
    ridge: str
    heavy_ridge: str
    additive: str
    knn: str

    @classmethod
    def of(cls, data: Dataset, seed: int, *, smooth: bool) -> "Learners":
        """A smooth score guides a search far more steadily than a count of errors does."""
        scoring: str = data.metric
        if smooth and data.classes:
            scoring = scoring.replace("accuracy", "d2_brier_score")
        is_tall = data.n_rows > _MOST_LEFT_OUT_SINGLY and data.n_rows > 10 * data.n_features
        options = f"cv={'shuffled' if is_tall else 'loo'},scoring={scoring}"
        # A penalty counts against the sum of the weights, whose unit should not matter.
        unit = 1.0 if data.weights is None else float(f"{data.weights.mean() or 1:.3g}")
        return cls(
            scoring,
            trees=f"extra-trees:scoring={scoring},seed={seed % 2**32}",
            ridge=f"ridge:{options},alpha={unit:g}",
            heavy_ridge=f"ridge:{options},alpha={data.n_features * unit:g}",
            additive=f"additive:{options},alpha={3 * unit:g}",
            knn=f"knn:k={max(round(math.sqrt(data.n_rows) / 3), 1)},metric={scoring}",
        )
