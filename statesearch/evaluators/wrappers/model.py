"""A fitted estimator as a `Model`: it is asked about a data set's rows, and answers in codes."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metaestimators import available_if

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, OptionError
from statesearch.evaluators.models import score_model
from statesearch.evaluators.wrappers.encoding import Encoding, values_of
from statesearch.evaluators.wrappers.scorings import Scoring

# Where estimators that wrap another keep the fitted one.
_INNER = ("best_estimator_", "regressor_", "recoded_")
_IMPUTE = (
    "put a SimpleImputer before it in a pipeline, or use knn, a filter or a named estimator "
    "such as tree"
)
# The word in an estimator's message, how to find such values, what they are, and the remedy.
_REFUSED_VALUES = (
    ("NaN", np.isnan, "missing values (NaN)", _IMPUTE),
    ("inf", np.isinf, "infinite values", "replace them, or make them missing"),
)


@attrs.frozen(eq=False)
class EstimatorModel:
    """An estimator that was fitted on a subset. It takes rows with those features, or with all."""

    estimator: Any
    _encoding: Encoding = attrs.field(repr=False)
    _scoring: Scoring = attrs.field(repr=False)
    _train: Dataset = attrs.field(repr=False)
    _columns: Sequence[int] = attrs.field(repr=False)

    @property
    def metric(self) -> str:
        return self._scoring.name

    def predict(self, data: Dataset) -> NDArray[Any]:
        said, name = self._ask("predict", data), type(self.estimator).__name__
        if self._train.given is not None and self._train.given.target is not None:
            return said  # Whatever such a target calls for.
        if not data.classes:
            if said.size == data.n_rows:
                return said.ravel().astype(np.float64)
            raise OptionError(f"{name}.predict must give one number for each row, not {said.shape}")
        codes = self._codes(said.ravel())
        if said.size == data.n_rows and (said.dtype.kind != "f" or (codes >= 0).all()):
            return codes
        raise OptionError(
            f"{name}.predict gives probabilities or scores, such as {said.ravel()[0]}, and not "
            "one class for each row; have it return the likeliest class, and the probabilities "
            "from predict_proba"
        )

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, data: Dataset) -> Floats:
        said = self._ask("predict_proba", data)
        if said.size == data.n_rows and len(self._classes) == 2:
            said = np.column_stack([1 - said, said])
        if "log_loss" in self.metric and said.dtype == np.float32:
            said = said.clip(np.finfo(np.float32).eps)  # As scikit-learn does.
        probabilities = np.zeros((len(said), len(data.classes)))
        probabilities[:, self._classes] = said
        return probabilities

    @available_if(lambda self: len(self._train.classes) == 2 and self.estimator.decision_function)  # type: ignore[untyped-decorator]
    def decision_function(self, data: Dataset) -> Floats:
        said = self._ask("decision_function", data).ravel().astype(np.float64)
        return said if self._classes[-1] == 1 else -said

    def score(self, data: Dataset) -> float:
        if self._scoring.form:
            return score_model(self, data)
        if not self._scoring.is_defined(self._train, rows := self._own(data)):
            return math.nan
        with naming_refused_values(rows):
            return self._scoring(self.estimator, self._encoding(rows), rows)

    @property
    def importances(self) -> Any:
        """For each of the subset's features, the sum over its columns; None if unknown."""
        if not len(owners := self._encoding.owners):
            return np.zeros(len(self._columns))
        return _importances(self.estimator, self._encoding(self._train), owners, len(self._columns))

    @property
    def coefficients(self) -> dict[str, Any]:
        """A linear estimator's, in the columns' own units. With many classes, one for each."""
        return dict(zip(self._encoding.names, self._linear()[0], strict=False))

    @property
    def intercept(self) -> Any:
        return self._linear()[1]

    def _linear(self) -> tuple[list[Any], Any]:
        slopes, n_classes = _slopes_of(self.estimator), len(self._train.classes)
        shape = (n_classes if n_classes > 2 else 1, len(self._encoding.owners))
        is_for_pairs = n_classes > 2 and hasattr(self.estimator, "support_vectors_")
        if slopes is None or slopes.shape != shape or is_for_pairs:
            raise AttributeError(f"{type(self.estimator).__name__} has no coefficients")
        intercepts = np.broadcast_to(getattr(self.estimator, "intercept_", 0.0), len(slopes))
        slopes, intercepts = self._encoding.in_own_units(slopes, intercepts)
        if n_classes > 2:
            order = np.argsort(self._classes)
            return list(slopes[order].T), intercepts[order]
        sign = -1 if n_classes and self._classes[0] == 1 else 1
        return (sign * slopes[0]).tolist(), float(sign * intercepts[0])

    @property
    def _classes(self) -> Ints:
        """The code of each class that the estimator knows, in its order."""
        known = getattr(self.estimator, "classes_", None)
        return self._codes(np.unique(self._scoring.target(self._train)) if known is None else known)

    def _codes(self, labels: Any) -> Ints:
        code = {label: at for at, label in enumerate(self._scoring.labels.tolist())}
        return np.array([code.get(label, -1) for label in np.asarray(labels).tolist()], np.intp)

    def _own(self, data: Dataset) -> Dataset:
        return data if data.n_features == len(self._columns) else data.take_features(self._columns)

    def _ask(self, method: str, data: Dataset) -> NDArray[Any]:
        with naming_refused_values(rows := self._own(data)):
            return np.asarray(getattr(self.estimator, method)(self._encoding(rows)))


@contextlib.contextmanager
def naming_refused_values(rows: Dataset) -> Iterator[None]:
    """Name the column when an estimator refuses NaN or infinity. A pipeline's tags do not tell."""
    try:
        yield
    except ValueError as error:
        for word, finds, kind, remedy in _REFUSED_VALUES:
            if word in str(error) and (holds := finds(values_of(rows)).any(axis=0)).any():
                name = rows.feature_names[(holds * (2 - rows.categorical)).argmax()]
                raise DataError(
                    f'column "{name}" has {kind}, which this estimator refuses; {remedy}'
                ) from error
        raise


def _importances(estimator: Any, X: Any, owners: Ints, n_features: int) -> Any:
    """The variance of each column's term in a linear model, or `feature_importances_`; or None.

    Bare coefficients would depend on the columns' units. Each feature has the sum over the columns
    that it owns, also once a pipeline has made others of them.
    """
    for name in _INNER:
        if hasattr(estimator, name):
            return _importances(getattr(estimator, name), X, owners, n_features)
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if (sources := _sources(step, len(owners))) is None:
                return None
            owners, X = owners[sources], step.transform(X) if hasattr(step, "transform") else X
        return _importances(estimator[-1], X, owners, n_features)
    found = np.asarray(getattr(estimator, "feature_importances_", ()))
    if (slopes := _slopes_of(estimator)) is not None and slopes.shape[1] == len(owners):
        X = X.astype(np.float64) if sparse.issparse(X) else np.asarray(X, np.float64)
        found = (slopes**2).sum(axis=0) * StandardScaler(with_mean=False).fit(X).var_
    return np.bincount(owners, found, n_features) if found.shape == owners.shape else None


def _slopes_of(estimator: Any) -> Floats | None:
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
