"""How much a fitted estimator leans on each column, by the measure of scikit-learn's RFE."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from statesearch.arrays import Floats

# Where estimators that wrap another keep the fitted one.
_INNER = ("best_estimator_", "regressor_", "recoded_")


def importances(estimator: Any, n_columns: int) -> Floats | None:
    """Squared coefficients summed over the classes, or `feature_importances_`; None if neither.

    Through a pipeline, a column has the sum of those that are made of it.
    """
    for name in _INNER:
        if hasattr(estimator, name):
            return importances(getattr(estimator, name), n_columns)
    if isinstance(estimator, Pipeline):
        owners = np.arange(n_columns)
        for _, step in estimator.steps[:-1]:
            if (sources := _sources(step, len(owners))) is None:
                return None
            owners = owners[sources]
        found = importances(estimator[-1], len(owners))
        return None if found is None else np.bincount(owners, found, n_columns).astype(np.float64)
    if (slopes := slopes_of(estimator)) is not None:
        found = (slopes**2).sum(axis=0)
    else:
        found = np.asarray(getattr(estimator, "feature_importances_", ()))
    return np.asarray(found, dtype=np.float64) if found.shape == (n_columns,) else None


def slopes_of(estimator: Any) -> Floats | None:
    """A linear estimator's coefficients, as outputs by columns."""
    slopes = getattr(estimator, "coef_", None)
    if slopes is None:
        return None
    return np.atleast_2d(slopes.toarray() if sparse.issparse(slopes) else slopes)


def _sources(step: Any, n_columns: int) -> Sequence[int] | None:
    """For each column that a transformer makes, the one it is made of; None if they are mixed."""
    if not hasattr(step, "get_feature_names_out"):
        return range(n_columns)  # Such as a function of each value, or a step that resamples rows.
    names = getattr(step, "feature_names_in_", [f"x{at}" for at in range(n_columns)])
    position = {name: at for at, name in enumerate(names)}
    try:
        made = step.get_feature_names_out(list(names))
    except (AttributeError, ValueError):
        return None
    sources = []
    for name in made:
        # A ColumnTransformer puts "step__" before a name, and an encoder "_category" after it.
        if name not in position:
            name = name.split("__", 1)[-1].removeprefix("missingindicator_")
        while name not in position and "_" in name:
            name = name.rpartition("_")[0]
        if name not in position:
            return None
        sources.append(position[name])
    return sources
