"""Fitting a fresh copy of an estimator on some rows of a subset's columns."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.evaluators.models import own_labels
from statesearch.evaluators.wrappers import as_given, parameters
from statesearch.evaluators.wrappers.by_column import ByColumn
from statesearch.evaluators.wrappers.encoding import (
    Encoding,
    Frame,
    OwnIndicators,
    Rows,
    SparseColumns,
    most_repeats,
)
from statesearch.evaluators.wrappers.model import EstimatorModel, naming_refused_values
from statesearch.evaluators.wrappers.scorings import Scoring
from statesearch.machine.cores import cores_allowed, count_cores
from statesearch.machine.deadline import uninterrupted

LearnEncoding = Callable[[Rows, Sequence[int]], Encoding]


class Fitter:
    """A seeded estimator, and its scoring, for one table."""

    def __init__(
        self, estimator: Any, scoring: Any, seed: int, data: Dataset, labels: NDArray[Any]
    ) -> None:
        self.estimator = parameters.seeded(estimator, seed)
        self.scoring = Scoring(scoring, estimator, data, labels)

    def fit(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        """The baseline, if there are no columns or the target does not vary."""
        y = self.scoring.target(train)
        if not len(columns) or (y == y[0]).all():
            return self._baseline(train, columns)
        with uninterrupted():  # The estimator may hold a search of its own.
            return self._fit(train, columns)

    def fewest_columns(self, train: Rows) -> int:
        """How many features the estimator needs before it runs as it was set up."""
        return 1

    def _fit(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        raise NotImplementedError

    def _baseline(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        unused = Encoding(train, columns)
        unused.owners, unused.names = unused.owners[:0], []
        return EstimatorModel(self.scoring.baseline(train), unused, self.scoring, train)


class PreparingFitter(Fitter):
    """For an estimator with a short name, whose columns are prepared for it."""

    def __init__(
        self, estimator: Any, encoding: LearnEncoding, scoring: Any, seed: int, data: Dataset
    ) -> None:
        labels = own_labels(data)
        if labels.dtype.kind not in "biuf" and not callable(scoring):
            labels = np.arange(len(labels))  # Nothing can name a class, and codes are quicker.
        super().__init__(estimator, scoring, seed, data, labels)
        self._encoding = encoding
        # scikit-learn's trees take a small variance for none, and boosting works in float32.
        is_tree = hasattr(estimator, "max_depth") and not data.classes
        spread, size = np.ptp(data.y), np.abs(data.y).max()
        self._rescales_target = is_tree and not 1e-4 * max(size, 1) < spread < 1e12

    def _fit(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        train = _counted(train)
        encoding = self._encoding(train, columns)
        y = self.scoring.target(train)
        if not len(encoding.owners) or (y == y[0]).all():
            return self._baseline(train, columns)
        estimator = clone(self.estimator).set_params(**encoding.parameters)
        if self._rescales_target:
            scaler = StandardScaler()
            estimator = TransformedTargetRegressor(
                estimator, transformer=scaler, check_inverse=False
            )
        if train.weights is None:
            estimator.fit(encoding(train), y)
        else:
            weights = dict.fromkeys(parameters.weight_keywords(estimator), train.weights)
            with config_context(enable_metadata_routing=False):
                estimator.fit(encoding(train), y, **weights)
        return EstimatorModel(estimator, encoding, self.scoring, train)


def _counted(rows: Rows) -> Rows:
    """Whole weights as repeats, since bootstraps and the sizes of leaves count rows."""
    weights = rows.weights
    if weights is None or not weights.any():
        return rows._replace(weights=None)
    if (weights % 1 == 0).all() and weights.sum() <= most_repeats(len(weights)):
        return Rows(rows.data, np.repeat(rows.positions, weights.astype(np.intp)), None)
    return Rows(rows.data, rows.positions[weights > 0], weights[weights > 0])


class OwnFitter(Fitter):
    """Hands over the user's own columns and labels.

    If the estimator refuses them, categories become indicators, labels become codes, and a count
    of components, or a number for each column, is cut to the subset.
    """

    def __init__(self, wrapper: Any, data: Dataset) -> None:
        labels = own_labels(data) if data.classes else np.arange(0)
        super().__init__(wrapper.estimator, wrapper.scoring_for(data), wrapper.seed, data, labels)
        self._categorical, self._fit_params = wrapper.categorical, wrapper.fit_params or {}
        self._by_column = ByColumn(self.estimator, data)
        self._counts = parameters.column_counts(self.estimator)
        self._one_job = dict.fromkeys(parameters.taking_every_core(self.estimator), 1)
        self._must_encode = data.categorical
        if as_given.has_table(data) and self._categorical is None:
            self._must_encode = as_given.declared_categorical(data)
        self._routed = parameters.is_routing()
        self._weight_keywords = [] if data.weights is None else self._keywords_for_weights()
        self._groups = data.inner_groups if data.row_groups is None else data.row_groups
        self._group_keywords = parameters.group_keywords(self.estimator, routed=self._routed)
        weighs_classes = any(
            "class_weight" in name and isinstance(value, dict)
            for name, value in parameters.parameters_of(self.estimator).items()
        )
        are_codes = set(labels.tolist()) == set(range(len(labels)))
        self._recodings = [False] if are_codes or weighs_classes else [False, True]

    def fewest_columns(self, train: Rows) -> int:
        needed = max(self._counts.values(), default=1)
        if not 1 < needed <= train.data.n_features:
            return 1
        try:
            self._try_each(train, range(needed - 1), caps=[False])
        except Exception as error:  # The search meets any other failure, and reports it.
            return needed if isinstance(error, ValueError) else 1
        return 1

    def _keywords_for_weights(self) -> list[str]:
        if parameters.requests_weights(self.estimator, "fit"):
            return ["sample_weight"]
        if parameters.requests_weights(self.estimator, "score"):
            return []  # It asks to be scored with the weights, and fitted without.
        if not (keywords := parameters.weight_keywords(self.estimator)):
            raise OptionError(
                f"the rows have weights, but {type(self.estimator).__name__}.fit takes no "
                "sample_weight; choose an estimator that does, or leave the weights out"
            )
        self._routed = False
        return keywords

    def _fit(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        is_adaptable = self._counts or self._by_column.has_guesses
        with naming_refused_values(train, columns):
            return self._try_each(train, columns, [False, True] if is_adaptable else [False])

    def _try_each(self, train: Rows, columns: Sequence[int], caps: list[bool]) -> EstimatorModel:
        *earlier, last = itertools.product(caps, self._encodings(train, columns), self._recodings)
        for attempt in earlier:
            try:
                return self._try(train, columns, *attempt)
            except OptionError:
                raise
            except Exception:  # Each library has its own.
                continue
        return self._try(train, columns, *last)

    def _encodings(self, train: Rows, columns: Sequence[int]) -> list[LearnEncoding]:
        data, columns = train.data, list(columns)
        if self._categorical in ("frame", "codes"):
            return [Frame if self._categorical == "frame" else Encoding]
        sparse = hasattr(self.estimator, "__sklearn_tags__") and _takes_sparse(self.estimator)
        encoded = functools.partial(OwnIndicators, sparse=sparse)
        if as_given.has_table(data) and not self._must_encode[columns].any():
            return [as_given.AsGiven, encoded]
        if data.store.is_sparse:
            return [SparseColumns, encoded]
        wants_frame = self._by_column.is_needed and data.given is None and not self._categorical
        return [Frame, encoded] if wants_frame else [encoded]

    def _try(
        self, train: Rows, columns: Sequence[int], cap: bool, learn: LearnEncoding, recode: bool
    ) -> EstimatorModel:
        encoding = learn(train, columns)
        estimator = parameters.fresh(self.estimator)
        features = [columns[at] for at in encoding.owners.tolist()]
        if followed := self._by_column.parameters(features, guess=cap):
            estimator.set_params(**followed)
        if self._one_job and cores_allowed() < count_cores():
            estimator.set_params(**self._one_job)
        if cap and self._counts:
            width = len(encoding.owners)
            estimator.set_params(**{name: min(n, width) for name, n in self._counts.items()})
        if recode:
            estimator = Recoded(estimator)
        keywords = self._by_column.follow(_for_rows(self._fit_params, train, columns), features)
        if self._groups is not None:
            keywords = dict.fromkeys(self._group_keywords, self._groups[train.positions]) | keywords
        keywords |= dict.fromkeys(self._weight_keywords, train.weights)
        with config_context(enable_metadata_routing=self._routed):
            estimator.fit(encoding(train), self.scoring.target_as_given(train), **keywords)
        return EstimatorModel(estimator, encoding, self.scoring, train)


def _takes_sparse(estimator: Any) -> bool:
    """A pipeline may say yes and then centre the columns, so only a bare estimator is believed."""
    try:
        return not hasattr(estimator, "steps") and bool(get_tags(estimator).input_tags.sparse)
    except AttributeError:  # It has the mixins of scikit-learn without their base.
        return False


def _for_rows(fit_params: Mapping[str, Any], train: Rows, columns: Sequence[int]) -> dict[str, Any]:
    """Values for each row are cut to the training rows; tables, to the subset."""
    data, given = train.data, train.data.given
    n_rows, n_columns = given.shape if given else data.store.shape
    rows = given.rows[train.positions] if given else train.positions
    kept = given.columns[list(columns)] if given else np.array(columns)

    def cut_columns(value: Any) -> Any:
        if getattr(value, "shape", ())[1:] == (n_columns,):
            return as_given.take_columns(value, kept)
        if not isinstance(value, list | tuple):
            return value
        return (list if isinstance(value, list) else tuple)(map(cut_columns, value))

    def cut(value: Any) -> Any:
        is_sized = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
        if is_sized and (value.shape[0] if hasattr(value, "shape") else len(value)) == n_rows:
            return as_given.take_rows(value, rows)
        return cut_columns(value)

    return {name: cut(value) for name, value in fit_params.items()}


class Recoded(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that takes only codes from 0, as XGBoost does, behind any labels."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: NDArray[Any], **keywords: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.estimator.fit(X, codes, **keywords)
        self.recoded_ = self.estimator
        return self

    def predict(self, X: Any) -> Any:
        said = np.asarray(self.recoded_.predict(X))
        return said if (said % 1).any() else self.classes_[said.astype(np.intp)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "recoded_" not in vars(self):
            raise AttributeError(name)
        return getattr(self.recoded_, name)
