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
from sklearn.utils.metaestimators import available_if
from sklearn.utils.sparsefuncs import mean_variance_axis

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, OptionError
from statesearch.evaluators.models import score_model
from statesearch.evaluators.wrappers.encoding import Encoding, Rows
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
    """An estimator that was fitted on some rows of a subset's columns."""

    estimator: Any
    _encoding: Encoding = attrs.field(repr=False)
    _scoring: Scoring = attrs.field(repr=False)
    _train: Rows = attrs.field(repr=False)

    @property
    def metric(self) -> str:
        return self._scoring.name

    def predict(self, data: Dataset) -> NDArray[Any]:
        if self._train.data.given is not None and self._train.data.given.target is not None:
            return self._ask("predict", Rows.of(data))  # Whatever such a target calls for.
        return self._predict(Rows.of(data))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, data: Dataset) -> Floats:
        return self._probabilities(Rows.of(data))

    @available_if(lambda self: self._has_margins)  # type: ignore[untyped-decorator]
    def decision_function(self, data: Dataset) -> Floats:
        return self._margins(Rows.of(data))

    def score(self, data: Dataset) -> float:
        if self._scoring.form:
            return score_model(self, data)
        rows = Rows.of(data)
        return self.score_rows(rows) if self._scoring.is_defined(self._train, rows) else math.nan

    def score_rows(self, rows: Rows) -> float:
        """The score, for a scoring that scikit-learn computes."""
        with naming_refused_values(rows, self._encoding.columns):
            return self._scoring(self.estimator, self._encoding(rows), rows)

    def say(self, rows: Rows) -> Floats:
        """What a scoring that `resampling` computes must know of the rows."""
        form = self._scoring.form
        if form == "numbers":
            return self._predict(rows)
        if form == "credit":
            return np.asarray(self._predict(rows) == rows.y, np.float64)
        if form == "ranking" and self._has_margins:
            return self._margins(rows)
        if not hasattr(self.estimator, "predict_proba"):
            raise self._scoring.lacking_probabilities(self.estimator)
        probabilities = self._probabilities(rows)
        return probabilities[:, 1] if form == "ranking" else probabilities

    @property
    def importances(self) -> Floats | None:
        """For each of the subset's features, the sum over its columns; None if unknown."""
        owners, n_features = self._encoding.owners, len(self._encoding.columns)
        found: Floats | None = np.zeros(0)
        if len(owners):
            found = _importances(self.estimator, self._encoding(self._train), len(owners))
        return None if found is None else np.bincount(owners, found, n_features).astype(np.float64)

    @property
    def coefficients(self) -> dict[str, Any]:
        """A linear estimator's, in the columns' own units. With many classes, one for each."""
        return dict(zip(self._encoding.names, self._linear()[0], strict=True))

    @property
    def intercept(self) -> Any:
        return self._linear()[1]

    def _linear(self) -> tuple[list[Any], Any]:
        slopes, n_classes = _slopes_of(self.estimator), len(self._scoring.labels)
        shape = (n_classes if n_classes > 2 else 1, len(self._encoding.owners))
        if slopes is None or slopes.shape != shape or not self._is_one_for_each_class:
            raise AttributeError(f"{type(self.estimator).__name__} has no coefficients")
        intercepts = np.broadcast_to(getattr(self.estimator, "intercept_", 0.0), len(slopes))
        slopes, intercepts = self._encoding.in_own_units(slopes, intercepts)
        if n_classes > 2:
            order = np.argsort(self._classes)
            return list(slopes[order].T), intercepts[order]
        sign = -1 if n_classes and self._classes[0] == 1 else 1
        return (sign * slopes[0]).tolist(), float(sign * intercepts[0])

    @property
    def _is_one_for_each_class(self) -> bool:
        """Support vector machines have coefficients for each pair of classes."""
        return len(self._scoring.labels) <= 2 or not hasattr(self.estimator, "support_vectors_")

    @property
    def _has_margins(self) -> bool:
        return len(self._scoring.labels) == 2 and hasattr(self.estimator, "decision_function")

    @property
    def _classes(self) -> NDArray[np.intp]:
        """The code of each class that the estimator knows, in its order."""
        known = getattr(self.estimator, "classes_", None)
        return self._codes(np.unique(self._scoring.target(self._train)) if known is None else known)

    def _codes(self, labels: Any) -> NDArray[np.intp]:
        code = {label: at for at, label in enumerate(self._scoring.labels.tolist())}
        return np.array([code.get(label, -1) for label in np.asarray(labels).tolist()], np.intp)

    def _ask(self, method: str, rows: Rows) -> NDArray[Any]:
        with naming_refused_values(rows, self._encoding.columns):
            return np.asarray(getattr(self.estimator, method)(self._encoding(rows)))

    def _predict(self, rows: Rows) -> NDArray[Any]:
        said = self._ask("predict", rows)
        is_one_each = said.size == len(rows.positions)
        if is_one_each and not rows.data.classes:
            return said.ravel().astype(np.float64)
        codes = self._codes(said.ravel())
        if is_one_each and (said.dtype.kind != "f" or (codes >= 0).all()):
            return codes
        name = type(self.estimator).__name__
        if not rows.data.classes:
            raise OptionError(f"{name}.predict must give one number for each row, not {said.shape}")
        raise OptionError(
            f"{name}.predict gives probabilities or scores, such as {said.ravel()[0]}, and not "
            "one class for each row; have it return the likeliest class, and the probabilities "
            "from predict_proba"
        )

    def _probabilities(self, rows: Rows) -> Floats:
        said = self._ask("predict_proba", rows)
        if said.size == len(rows.positions) and len(self._classes) == 2:
            said = np.column_stack([1 - said, said])
        if "log_loss" in self.metric and said.dtype == np.float32:
            said = said.clip(np.finfo(np.float32).eps)  # As scikit-learn does.
        probabilities = np.zeros((len(said), len(rows.data.classes)))
        probabilities[:, self._classes] = said
        return probabilities

    def _margins(self, rows: Rows) -> Floats:
        said = self._ask("decision_function", rows).ravel().astype(np.float64)
        return said if self._classes[-1] == 1 else -said


@contextlib.contextmanager
def naming_refused_values(rows: Rows, columns: Sequence[int]) -> Iterator[None]:
    """Name the column when an estimator refuses NaN or infinity. A pipeline's tags do not tell."""
    try:
        yield
    except ValueError as error:
        numeric_first = sorted(columns, key=lambda at: bool(rows.data.categorical[at]))
        for word, finds, kind, remedy in _REFUSED_VALUES:
            if (
                word in str(error)
                and (holds := finds(rows.values(numeric_first)).any(axis=0)).any()
            ):
                name = rows.data.features[numeric_first[holds.argmax()]].name
                raise DataError(
                    f'column "{name}" has {kind}, which this estimator refuses; {remedy}'
                ) from error
        raise


def _importances(estimator: Any, X: Any, n_columns: int) -> Floats | None:
    """The variance of each column's term in a linear model, or `feature_importances_`; or None.

    Bare coefficients would depend on the columns' units. Through a pipeline, a column has the sum
    of those that are made of it.
    """
    for name in _INNER:
        if hasattr(estimator, name):
            return _importances(getattr(estimator, name), X, n_columns)
    if isinstance(estimator, Pipeline):
        owners = np.arange(n_columns)
        for _, step in estimator.steps[:-1]:
            if (sources := _sources(step, len(owners))) is None:
                return None
            owners, X = owners[sources], step.transform(X) if hasattr(step, "transform") else X
        found = _importances(estimator[-1], X, len(owners))
        return None if found is None else np.bincount(owners, found, n_columns).astype(np.float64)
    if (slopes := _slopes_of(estimator)) is not None and slopes.shape[1] == n_columns:
        found = (slopes**2).sum(axis=0) * _variances(X)
    else:
        found = np.asarray(getattr(estimator, "feature_importances_", ()))
    return np.asarray(found, dtype=np.float64) if found.shape == (n_columns,) else None


def _variances(X: Any) -> Any:
    if sparse.issparse(X):
        return mean_variance_axis(sparse.csr_array(X, dtype=np.float64), axis=0)[1]
    return np.ma.masked_invalid(np.asarray(X, np.float64)).var(axis=0).filled(0)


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
