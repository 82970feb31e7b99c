"""What an estimator is told besides its rows: seeds, weights, and what suits a subset's columns."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from statesearch.errors import OptionError
from statesearch.resampling.inner_folds import seeded_splitter

# Parameters that count columns, and that some estimators refuse to have above their number.
_COUNTS = ("n_components", "max_features", "n_features_to_select", "k", "n_nonzero_coefs")


def parameters_of(estimator: Any) -> dict[str, Any]:
    """The parameters of an estimator and of its parts."""
    return dict(estimator.get_params()) if hasattr(estimator, "get_params") else {}


def seeded(estimator: Any, seed: int) -> Any:
    """A copy in which every part, and every splitter of a part, has a seed."""
    try:
        estimator = clone(estimator, safe=False)
    except Exception as error:
        raise OptionError(
            f"{type(estimator).__name__} cannot be copied, and each fold needs a fresh copy "
            f"({str(error).rstrip('.')}); have __init__ store its arguments unchanged, and "
            "build the model in fit"
        ) from error
    for name, value in parameters_of(estimator).items():
        if value is None and _last(name) == "random_state":
            estimator.set_params(**{name: seed})
        elif hasattr(value, "get_n_splits"):
            estimator.set_params(**{name: seeded_splitter(value, seed)})
    return estimator


def taking_every_core(estimator: Any) -> list[str]:
    """The `n_jobs` that mean every core. None does in LightGBM, but not in scikit-learn."""
    parts = parameters_of(estimator)
    return [
        name
        for name, value in parts.items()
        if _last(name) == "n_jobs"
        for owner in [parts.get(name.rpartition("__")[0], estimator)]
        if (value < 0 if value is not None else not type(owner).__module__.startswith("sklearn."))
    ]


def column_counts(estimator: Any) -> dict[str, int]:
    """The parameters that may ask for more columns than a subset has."""
    return {
        name: int(value)
        for name, value in parameters_of(estimator).items()
        if _last(name) in _COUNTS and isinstance(value, int | np.integer)
    }


def columns_named(estimator: Any, names: Collection[str]) -> dict[str, Any]:
    """The parameters that name columns of the table, such as a ColumnTransformer's."""
    return {
        name: value
        for name, value in parameters_of(estimator).items()
        if _is_transformer_list(name, value) or _lists_columns(value, names)
    }


def without_columns(named: Mapping[str, Any], absent: Collection[str]) -> dict[str, Any]:
    """Those of `columns_named` that name an absent column, without it. Outer ones come first."""

    def cut(columns: Any) -> Any:
        if isinstance(columns, str):
            return [] if columns in absent else columns
        if isinstance(columns, Mapping):
            return {name: value for name, value in columns.items() if name not in absent}
        if callable(columns) or isinstance(columns, slice) or not np.ndim(columns):
            return columns
        return [name for name in columns if name not in absent]

    return {
        name: [(label, clone(step, safe=False), cut(columns)) for label, step, columns in value]
        if _is_transformer_list(name, value)
        else cut(value)
        for name, value in sorted(named.items(), key=lambda item: item[0].count("__"))
    }


def picks_by_position(estimator: Any) -> bool:
    """Whether a ColumnTransformer in it takes columns by number or by mask."""
    parts = [estimator, *parameters_of(estimator).values()]
    return any(
        np.asarray(columns).dtype.kind in "iub"
        for part in parts
        if isinstance(part, ColumnTransformer)
        for _, _, columns in part.transformers
    )


def is_routing() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def requests_weights(estimator: Any, method: str) -> bool:
    """Whether scikit-learn's metadata routing would hand this method the weights."""
    return is_routing() and bool(
        get_routing_for_object(estimator).consumes(method, ["sample_weight"])
    )


def weight_keywords(estimator: Any) -> list[str]:
    """The keywords of `fit` that take weights, without routing. Empty if the model takes none."""
    if not isinstance(estimator, Pipeline):
        if has_fit_parameter(estimator, "sample_weight"):
            return ["sample_weight"]
        # A grid search, or a regressor of a transformed target, hands its keywords on.
        inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
        takes_any = any(has_fit_parameter(estimator, each) for each in ("params", "fit_params"))
        return weight_keywords(inner) if takes_any and hasattr(inner, "fit") else []
    if not weight_keywords(estimator[-1]):
        return []
    steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
    return [f"{name}__{keyword}" for name, step in steps for keyword in weight_keywords(step)]


def _last(name: str) -> str:
    return name.rpartition("__")[2]


def _is_transformer_list(name: str, value: Any) -> bool:
    is_list = _last(name) == "transformers" and isinstance(value, list)
    return is_list and all(isinstance(each, tuple) and len(each) == 3 for each in value)


def _lists_columns(value: Any, names: Collection[str]) -> bool:
    if isinstance(value, str) or not isinstance(value, Collection) or np.isscalar(value):
        return False
    if getattr(value, "ndim", 1) != 1:
        return False
    return len(value) > 0 and all(isinstance(each, str) and each in names for each in value)
