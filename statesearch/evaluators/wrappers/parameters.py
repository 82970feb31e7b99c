"""What an estimator is told besides its rows: seeds, weights, and what suits a subset's columns."""

import copy
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.resampling.inner_folds import seeded_splitter

# Parameters that count columns, and that some estimators refuse to have above their number.
_COUNTS = ("n_components", "max_features", "n_features_to_select", "k", "n_nonzero_coefs")


def parameters_of(estimator: Any) -> dict[str, Any]:
    """The parameters of an estimator and of its parts."""
    return dict(estimator.get_params()) if hasattr(estimator, "get_params") else {}


def fresh(estimator: Any) -> Any:
    """An unfitted copy."""
    try:
        return clone(estimator, safe=False)
    except RuntimeError:
        # CatBoost copies a list such as cat_features, which `clone` forbids; so it is set later.
        parts = parameters_of(estimator).items()
        lists = {n: v for n, v in parts if isinstance(v, list | dict) and all(map(np.isscalar, v))}
        (copied := copy.deepcopy(estimator)).set_params(**dict.fromkeys(lists, ()))
        (copied := clone(copied, safe=False)).set_params(**copy.deepcopy(lists))
        return copied


def seeded(estimator: Any, seed: int) -> Any:
    """A copy in which every part, and every splitter of a part, has a seed."""
    try:
        estimator = fresh(estimator)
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


def is_routing() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def requests_weights(estimator: Any, method: str) -> bool:
    """Whether scikit-learn's metadata routing would hand this method the weights."""
    return is_routing() and bool(
        get_routing_for_object(estimator).consumes(method, ["sample_weight"])
    )


def _weight_keywords(estimator: Any) -> list[str]:
    """The keywords of `fit` that take weights, without routing. Empty if the model takes none."""
    if not isinstance(estimator, Pipeline):
        if has_fit_parameter(estimator, "sample_weight"):
            return ["sample_weight"]
        # A grid search, or a regressor of a transformed target, hands its keywords on.
        inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
        takes_any = any(has_fit_parameter(estimator, each) for each in ("params", "fit_params"))
        return _weight_keywords(inner) if takes_any and hasattr(inner, "fit") else []
    if not _weight_keywords(estimator[-1]):
        return []
    steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
    return [f"{name}__{keyword}" for name, step in steps for keyword in _weight_keywords(step)]


def keywords_by_row(estimator: Any, data: Dataset) -> tuple[dict[str, Any], bool]:
    """The weights, and the groups for its tuners, as keywords of `fit`; and whether to route."""
    found: dict[str, Any] = {}
    is_routed = is_routing()
    if data.weights is not None and requests_weights(estimator, "fit"):
        found["sample_weight"] = data.weights
    # One that requests them only for its score is fitted without.
    elif data.weights is not None and not requests_weights(estimator, "score"):
        found, is_routed = dict.fromkeys(_weight_keywords(estimator), data.weights), False
        if not found:
            raise OptionError(
                f"the rows have weights, but {type(estimator).__name__}.fit takes no "
                "sample_weight; choose an estimator that does, or leave the weights out"
            )
    groups = data.inner_groups if data.row_groups is None else data.row_groups
    for name, value in parameters_of(estimator).items():
        is_splitter = groups is not None and _last(name) == "cv"
        if is_splitter and get_routing_for_object(value).consumes("split", ["groups"]):
            found["groups" if is_routed else name.removesuffix("cv") + "groups"] = groups
    return found, is_routed


def _last(name: str) -> str:
    return name.rpartition("__")[2]
