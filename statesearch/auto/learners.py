"""The specs of the learners that `auto` tries on a table."""

import math
from collections.abc import Iterable

import attrs

from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import MOST_INDICATORS
from statesearch.evaluators.linear.least_squares.regression import MOST_LEVELS

_MOST_ADDITIVE_COLUMNS, _ADDITIVE_COLUMNS_OF_A_NUMBER = 1800, 6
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

        def options(width: int) -> str:
            is_tall = data.n_rows > max(_MOST_LEFT_OUT_SINGLY, 10 * width)
            return f"cv={'shuffled' if is_tall else 'loo'},scoring={scoring}"

        for_few = options(data.n_features)
        for_all = options(count_columns(data, range(data.n_features)))
        # A penalty counts against the sum of the weights, whose unit should not matter.
        unit = 1.0 if data.weights is None else float(f"{data.weights.mean() or 1:.3g}")
        return cls(
            scoring,
            trees=f"extra-trees:scoring={scoring},seed={seed % 2**32}",
            ridge=f"ridge:{for_few},alpha={unit:g}",
            heavy_ridge=f"ridge:{for_all},alpha={data.n_features * unit:g}",
            additive=f"additive:{for_few},alpha={3 * unit:g}",
            knn=f"knn:k={max(round(math.sqrt(data.n_rows) / 3), 1)},metric={scoring}",
        )


def count_columns(data: Dataset, features: Iterable[int], of_a_number: int = 1) -> int:
    """About how many columns a linear learner solves for. Its time grows with their square."""
    widths = [len(data.features[at].categories) or of_a_number for at in features]
    many = sorted(width for width in widths if width > MOST_INDICATORS)
    # The feature with the most labels takes no columns at all.
    return sum(widths) - sum(many) + sum(min(width, MOST_LEVELS) for width in many[:-1])


def suits_additive(data: Dataset, features: Iterable[int]) -> bool:
    """Whether `additive` is affordable on so many features."""
    return count_columns(data, features, _ADDITIVE_COLUMNS_OF_A_NUMBER) <= _MOST_ADDITIVE_COLUMNS
