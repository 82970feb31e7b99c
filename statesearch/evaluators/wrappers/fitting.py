"""Fitting a fresh copy of an estimator on some rows of a subset's columns."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from statesearch.arrays import Ints
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError
from statesearch.evaluators.models import own_labels
from statesearch.evaluators.wrappers import as_given, parameters
from statesearch.evaluators.wrappers.by_column import ByColumn
from statesearch.evaluators.wrappers.encoding import Encoding, Frame, OwnIndicators
from statesearch.evaluators.wrappers.model import EstimatorModel, naming_refused_values
from statesearch.evaluators.wrappers.scorings import Scoring
from statesearch.machine.cores import cores_allowed, count_cores
from statesearch.machine.deadline import uninterrupted

LearnEncoding = Callable[..., Encoding]  # From the training rows.


class Fitter:
    """A seeded estimator, and its scoring, for one table."""

    def __init__(self, estimator: Any, evaluator: Any, data: Dataset, labels: NDArray[Any]) -> None:
        self.estimator, self.data = parameters.seeded(estimator, evaluator.seed), data
        self.scoring = Scoring(evaluator.scoring_for(data), estimator, data, labels)

    def fit(self, columns: Sequence[int], rows: Ints | None = None) -> EstimatorModel:
        """On these rows, or all. The baseline, if the target or the columns do not vary."""
        rows = np.arange(self.data.n_rows) if rows is None else rows
        train, fitted = self._training(self.data.take_features(columns), rows), None
        if len(columns) and ((y := self.scoring.target(train)) != y[0]).any():
            with uninterrupted():  # The estimator may hold a search of its own.
                fitted = self._fit(train, list(columns), rows)
        fitted = fitted or (self.scoring.baseline(train), Encoding(train.take_features([])))
        return EstimatorModel(*fitted, self.scoring, train, columns)

    def fewest_columns(self, rows: Ints) -> int:
        """How many features the estimator needs before it runs as it was set up."""
        return 1

    def _training(self, data: Dataset, rows: Ints) -> Dataset:
        return data.take_rows(rows)

    def _fit(self, train: Dataset, columns: list[int], rows: Ints) -> tuple[Any, Encoding] | None:
        raise NotImplementedError


class PreparingFitter(Fitter):
    """For an estimator with a short name, whose columns are prepared for it."""

    def __init__(self, estimator: Any, learn: LearnEncoding, evaluator: Any, data: Dataset) -> None:
        labels = own_labels(data)
        if labels.dtype.kind not in "biuf" and not callable(evaluator.scoring):
            labels = np.arange(len(labels))  # Nothing can name a class, and codes are quicker.
        super().__init__(estimator, evaluator, data, labels)
        # scikit-learn's trees take a small variance for none, and boosting works in float32.
        is_ordinary = 1e-4 * max(np.abs(data.y).max(), 1) < np.ptp(data.y) < 1e12
        self._rescales = hasattr(estimator, "max_depth") and not (data.classes or is_ordinary)
        self._learn = learn

    def _training(self, data: Dataset, rows: Ints) -> Dataset:
        """Whole weights as repeats, if not too many: bootstraps and leaves count rows."""
        if data.weights is None:
            return data.take_rows(rows)
        weights = data.weights[rows]
        if (weights % 1).any() or weights.sum() > max(10_000, 10 * len(rows)):
            return data.take_rows(rows[weights > 0])
        repeated = rows.repeat(weights.astype(np.intp)) if weights.any() else rows
        return attrs.evolve(data.take_rows(repeated), weights=None)

    def _fit(self, train: Dataset, columns: list[int], rows: Ints) -> tuple[Any, Encoding] | None:
        if not len((encoding := self._learn(train)).owners):
            return None
        estimator = clone(self.estimator).set_params(**encoding.parameters)
        estimator = with_scaled_target(estimator) if self._rescales else estimator
        weighted = {} if train.weights is None else {"sample_weight": train.weights}
        with config_context(enable_metadata_routing=False):
            return estimator.fit(encoding(train), self.scoring.target(train), **weighted), encoding


def with_scaled_target(regressor: Any) -> Any:
    return TransformedTargetRegressor(regressor, transformer=StandardScaler(), check_inverse=False)


class OwnFitter(Fitter):
    """Hands over the user's own columns and labels.

    If the estimator refuses them, categories become indicators, labels become codes, and a count
    of components is cut to the subset.
    """

    def __init__(self, wrapper: Any, data: Dataset) -> None:
        labels = own_labels(data) if data.classes else np.arange(0)
        super().__init__(wrapper.estimator, wrapper, data, labels)
        self._categorical, self._fit_params = wrapper.categorical, wrapper.fit_params or {}
        self._by_column = ByColumn(self.estimator, data)
        self._counts = parameters.column_counts(self.estimator)
        self._one_job = dict.fromkeys(parameters.taking_every_core(self.estimator), 1)
        self._must_encode = data.categorical
        if as_given.table_of(data) is not None and self._categorical is None:
            self._must_encode = as_given.declared_categorical(data)
        self._by_row, self._routed = parameters.keywords_by_row(self.estimator, data)
        parts = parameters.parameters_of(self.estimator)
        names_classes = any("class_weight" in n and isinstance(parts[n], dict) for n in parts)
        are_codes = set(labels.tolist()) == set(range(len(labels)))
        self._recodings = [False] if are_codes or names_classes else [False, True]

    def fewest_columns(self, rows: Ints) -> int:
        needed = max(self._counts.values(), default=1)
        if 1 < needed <= self.data.n_features:
            train = self.data.take_features(columns := list(range(needed - 1))).take_rows(rows)
            try:
                self._try_each(train, columns, rows, caps=[False])
            except Exception as error:  # The search meets any other failure, and reports it.
                return needed if isinstance(error, ValueError) else 1
        return 1

    def _fit(self, train: Dataset, columns: list[int], rows: Ints) -> tuple[Any, Encoding]:
        with naming_refused_values(train):
            return self._try_each(train, columns, rows, [False, True] if self._counts else [False])

    def _try_each(
        self, train: Dataset, columns: list[int], rows: Ints, caps: list[bool]
    ) -> tuple[Any, Encoding]:
        def attempt(cap: bool, learn: LearnEncoding, recode: bool) -> tuple[Any, Encoding]:
            encoding, estimator = learn(train), parameters.fresh(self.estimator)
            features = [columns[at] for at in encoding.owners.tolist()]
            settings = self._by_column.follow(self._by_column.parameters, features)
            settings |= self._one_job if cores_allowed() < count_cores() else {}
            settings |= {name: min(n, len(features)) for name, n in self._counts.items() if cap}
            if settings:
                estimator.set_params(**settings)
            estimator = Recoded(estimator) if recode else estimator
            keywords = {name: values[rows] for name, values in self._by_row.items()}
            keywords |= self._by_column.follow(self._own_keywords(train, columns, rows), features)
            with config_context(enable_metadata_routing=self._routed):
                estimator.fit(encoding(train), self.scoring.target_as_given(train), **keywords)
            return estimator, encoding

        *earlier, last = itertools.product(caps, self._encodings(columns), self._recodings)
        for how in earlier:
            try:
                return attempt(*how)
            except OptionError:
                raise
            except Exception:  # Each library has its own.
                continue
        return attempt(*last)

    def _encodings(self, columns: list[int]) -> list[LearnEncoding]:
        if self._categorical in ("frame", "codes"):
            return [Frame if self._categorical == "frame" else Encoding]
        encoded = functools.partial(OwnIndicators, keeps_all=_takes_sparse(self.estimator))
        if as_given.table_of(self.data) is not None and not self._must_encode[columns].any():
            return [as_given.AsGiven, encoded]
        if self.data.store.is_sparse:
            return [functools.partial(OwnIndicators, keeps_zeros=True), encoded]
        wants_frame = self._by_column.parameters and not (self.data.given or self._categorical)
        return [Frame, encoded] if wants_frame else [encoded]

    def _own_keywords(self, train: Dataset, columns: list[int], rows: Ints) -> Mapping[str, Any]:
        """Values for each row are cut to the training rows; tables, to the subset."""
        given = train.given
        n_rows, n_columns = given.shape if given else self.data.store.shape
        rows, kept = (given.rows, given.columns) if given else (rows, np.array(columns))

        def cut_columns(value: Any) -> Any:
            if getattr(value, "shape", ())[1:] == (n_columns,):
                return as_given.take(value, kept, 1)
            return type(value)(map(cut_columns, value)) if type(value) in (list, tuple) else value

        def cut(value: Any) -> Any:
            shape = (len(value),) if type(value) in (list, tuple) else getattr(value, "shape", ())
            return as_given.take(value, rows, 0) if shape[:1] == (n_rows,) else cut_columns(value)

        return {name: cut(value) for name, value in self._fit_params.items()}


def _takes_sparse(estimator: Any) -> bool:
    """A pipeline may say yes and then centre the columns, so only a bare estimator is believed."""
    with contextlib.suppress(AttributeError):  # It lacks scikit-learn's base.
        return not hasattr(estimator, "steps") and bool(get_tags(estimator).input_tags.sparse)
    return False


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
