"""Fitting an estimator on a subset's columns, and scoring it on other rows."""

import contextlib
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring, get_scorer_names

from statesearch.arrays import Floats
from statesearch.core.scorers import Traits
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset, Feature
from statesearch.errors import DataError, OptionError, suggest
from statesearch.evaluators.wrappers.encoding import Encoding
from statesearch.resampling.inner_folds import Fold, seeded_splitter
from statesearch.resampling.metrics import METRICS, mean
from statesearch.resampling.trial import Trial


class Rows(NamedTuple):
    """Some rows of a subset's columns, and their target as the estimator sees it."""

    X: Any
    y: NDArray[Any]


class Model:
    """A seeded estimator, the encoding of its columns, and the scoring that judges it."""

    def __init__(
        self, estimator: Any, encoding: Encoding, scoring: Any, seed: int, data: Dataset
    ) -> None:
        self._estimator, self._encoding = _seeded(estimator, seed), encoding
        self._baseline = DummyClassifier() if data.classes else DummyRegressor()
        self._scoring = scoring = data.metric if scoring is None else scoring
        self._labels = _labels(data, estimator, scoring)
        self._scorer = _scorer(scoring, data)
        is_named = isinstance(scoring, str)
        self.metric: str = scoring if is_named else getattr(scoring, "__name__", "custom score")
        if is_named and self._scorer is not None:
            y = self.target(data)
            try:
                self._score_baseline(y, y)
            except ValueError as error:
                reason = "it is numeric" if isinstance(error, OptionError) else error
                raise OptionError(
                    f'scoring={scoring} does not suit the target "{data.target}": {reason}'
                ) from error

    def target(self, data: Dataset) -> NDArray[Any]:
        """The target as the estimator sees it."""
        return self._labels[data.y] if data.classes else data.y

    def score(self, fitted: Iterable[tuple[Any, Rows]]) -> float:
        """The score of what `fit` returned for each fold."""
        if self._scorer is None:
            said = [(test.y, np.ravel(estimator.predict(test.X))) for estimator, test in fitted]
            return METRICS[self.metric](said)
        return mean([self._apply_scorer(estimator, test) for estimator, test in fitted])

    def _apply_scorer(self, estimator: Any, test: Rows) -> float:
        try:
            return float(self._scorer(estimator, *test))
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise OptionError(
                f"scoring={self.metric} needs class probabilities, which "
                f"{type(estimator).__name__} does not give; choose another scoring or estimator"
            ) from error

    def fit(self, features: Sequence[Feature], train: Rows, test: Rows) -> tuple[Any, Rows]:
        """The fitted estimator, and the test rows as it takes them."""
        if features and (train.y != train.y[0]).any():
            X, test_X = self._encoding(features, train.X, test.X)
            if X is not None:
                return clone(self._estimator, safe=False).fit(X, train.y), Rows(test_X, test.y)
        return clone(self._baseline).fit(train.X, train.y), test

    def can_score(self, train: NDArray[Any], test: NDArray[Any]) -> bool:
        """Whether the scoring is defined on a fold with these classes, as an AUC is not on one."""
        if self._scorer is None or not isinstance(self._scoring, str):
            return True
        if set(train.tolist()) == set(test.tolist()):
            return True
        try:
            return math.isfinite(self._score_baseline(train, test))
        except ValueError:
            return False

    def _score_baseline(self, train: NDArray[Any], test: NDArray[Any]) -> float:
        rows = (Rows(np.empty((len(y), 0)), y) for y in (train, test))
        with warnings.catch_warnings(action="ignore"):
            return self.score([self.fit((), *rows)])

    def trial(self, train: Dataset, test: Dataset, subset: Subset) -> Trial:
        """Learn from `train`, and predict `test`. A scoring that is undefined there gives NaN."""
        columns = list(subset)
        features = [train.features[position] for position in columns]
        seen, unseen = (Rows(data.X[:, columns], self.target(data)) for data in (train, test))
        with _explaining_missing(features, seen.X, unseen.X):
            estimator, unseen = self.fit(features, seen, unseen)
            said = np.ravel(estimator.predict(unseen.X))
        is_defined = not train.classes or self.can_score(seen.y, unseen.y)
        score = self.score([(estimator, unseen)]) if is_defined else math.nan
        outcomes = said == unseen.y if train.classes else said
        return Trial(score, self.metric, outcomes.astype(np.float64))


class EstimatorScorer:
    """A model's score over the folds."""

    def __init__(self, model: Model, data: Dataset, folds: list[Fold]) -> None:
        self._model, self._features = model, data.features
        self._X, self._y = data.X, model.target(data)
        if data.classes:
            folds = [(a, b) for a, b in folds if model.can_score(self._y[a], self._y[b])]
        if not folds:
            sizes = np.bincount(data.y, minlength=len(data.classes))
            raise DataError(
                f"scoring={model.metric} is undefined on every fold, since each lacks a class "
                f'(the rarest, "{data.classes[sizes.argmin()]}", is in {sizes.min()} of the rows); '
                "use larger folds, or the default scoring"
            )
        self._folds = folds
        self.traits = Traits(model.metric)

    def __call__(self, subset: Subset) -> float:
        columns = list(subset)
        features, X, y = [self._features[each] for each in columns], self._X[:, columns], self._y
        with _explaining_missing(features, X):
            return self._model.score(
                self._model.fit(features, Rows(X[train], y[train]), Rows(X[test], y[test]))
                for train, test in self._folds
            )


@contextlib.contextmanager
def _explaining_missing(features: Sequence[Feature], *parts: Floats) -> Iterator[None]:
    """Name the column when an estimator refuses NaN. A pipeline does not say so beforehand."""
    try:
        yield
    except ValueError as error:
        columns = zip(features, np.vstack(parts).T, strict=True)
        gappy = [feature for feature, column in columns if np.isnan(column).any()]
        if not gappy or "NaN" not in str(error):
            raise
        culprit = min(gappy, key=lambda feature: feature.kind != "numeric")
        raise DataError(
            f'column "{culprit.name}" has missing values (NaN), which this estimator refuses; '
            "put a SimpleImputer before it in a pipeline, or use knn, a filter or a named "
            "estimator such as tree"
        ) from error


def _parameters(estimator: Any) -> dict[str, Any]:
    return dict(estimator.get_params()) if hasattr(estimator, "get_params") else {}


def _seeded(estimator: Any, seed: int) -> Any:
    """A copy in which every part, and every splitter of a part, has a seed."""
    estimator = clone(estimator, safe=False)
    for name, value in _parameters(estimator).items():
        if value is None and name.rpartition("__")[2] == "random_state":
            estimator.set_params(**{name: seed})
        elif hasattr(value, "get_n_splits"):
            estimator.set_params(**{name: seeded_splitter(value, seed)})
    return estimator


def _labels(data: Dataset, estimator: Any, scoring: Any) -> NDArray[Any]:
    """What stands for each class: its own label where that may be named, else its code.

    Codes suit more estimators, and let `f1` take the second of two classes as the positive one.
    """
    if data.classes and all(re.fullmatch(r"-?\d{1,15}(\.0)?", label) for label in data.classes):
        whole = np.array([int(float(label)) for label in data.classes])
        if len(set(whole.tolist())) == len(whole):
            return whole
    if sorted(label.lower() for label in data.classes) == ["false", "true"]:
        return np.array([label.lower() == "true" for label in data.classes])
    weights = (value for name, value in _parameters(estimator).items() if "class_weight" in name)
    if callable(scoring) or any(isinstance(value, dict) for value in weights):
        return np.array(data.classes)
    return np.arange(len(data.classes))


def _scorer(scoring: Any, data: Dataset) -> Any:
    """scikit-learn's scorer; None for the metrics that are computed here."""
    if isinstance(scoring, str) and scoring in METRICS:
        if (scoring == "r2") != (data.task == "regression"):
            raise OptionError(
                f'scoring={scoring} does not suit the target "{data.target}", which '
                + ("holds classes; use accuracy" if data.classes else "is numeric; use r2")
            )
        return None
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise OptionError(f'no scoring "{scoring}"; {suggest(scoring, get_scorer_names())}')
    try:
        return check_scoring(None, scoring)
    except ValueError as error:
        raise OptionError(str(error)) from error
