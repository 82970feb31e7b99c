"""A scikit-learn scoring, checked against a table's target."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.tree import DecisionTreeClassifier

from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError, import_extra, suggest
from statesearch.resampling.metrics import FORMS, check_metric


class Scoring:
    """How a fitted estimator is judged, and the labels that it is fitted on.

    Attributes:
        name: The score's name.
        form: What `resampling` needs in order to compute it; None if scikit-learn computes it.
        labels: What stands for each class.
        judges_any_model: False if it is the estimator's own `score`.
    """

    def __init__(self, given: Any, estimator: Any, data: Dataset, labels: NDArray[Any]) -> None:
        self.labels, self.form = labels, None
        is_familiar = data.given is None or data.given.target is None
        self._is_named = isinstance(given, str)
        if given is None and is_familiar:
            given = data.metric
        self.judges_any_model = given is not None
        if isinstance(given, str) and given in FORMS and is_familiar:
            check_metric(given, data)
            self.name, self.form = given, FORMS[given]
            return
        self.name = given if self._is_named else getattr(given, "__name__", "custom score")
        self._scorer = _scorer(given, estimator)
        if data.weights is not None and not _takes_weights(self._scorer):
            raise OptionError(
                f"scoring={self.name} takes no sample_weight, but the rows have weights; "
                "give it that parameter, or load the table without weights"
            )
        if self._is_named and is_familiar:
            self._check(data)

    def target(self, rows: Dataset) -> NDArray[Any]:
        """The rows' target as the estimator sees it."""
        if rows.given is not None and rows.given.target is not None:
            return rows.given.target.take(rows.given.rows, axis=0)
        return np.asarray(self.labels[rows.y] if rows.classes else rows.y)

    def target_as_given(self, rows: Dataset) -> Any:
        """The same in the user's own type of number, and with its index if it had one."""
        y, given = self.target(rows), rows.given
        if given is None or y.ndim > 1:
            return y
        if not rows.classes and given.target is None and given.target_type is not None:
            y = typed if ((typed := y.astype(given.target_type)) == y).all() else y
        if given.index is None:
            return y
        return import_extra("pandas", "frames").Series(y, given.index[given.rows])

    def __call__(self, estimator: Any, X: Any, rows: Dataset) -> float:
        """scikit-learn's score for the rows, whose columns are X."""
        weighted = {} if rows.weights is None else {"sample_weight": rows.weights}
        try:
            # The weights count whether or not the scorer has requested them.
            with config_context(enable_metadata_routing=False):
                score = self._scorer(estimator, X, self.target_as_given(rows), **weighted)
        except AttributeError as error:
            name = type(estimator).__name__
            if "predict_proba" in str(error):
                raise OptionError(
                    f"scoring={self.name} needs class probabilities, which {name} does not give; "
                    "choose another scoring or estimator"
                ) from error
            if "__sklearn_tags__" in str(error):
                raise OptionError(
                    f"scoring={self.name} needs {name} to inherit from "
                    "scikit-learn's ClassifierMixin or RegressorMixin, and then BaseEstimator"
                ) from error
            raise
        if isinstance(score, Mapping):
            raise OptionError(f"a search needs one score, but {self.name} gives {', '.join(score)}")
        return float(score)

    def is_defined(self, train: Dataset, test: Dataset) -> bool:
        """Whether a fold's classes allow a score, as one class allows no average precision."""
        if self.form or not self._is_named or not train.classes:
            return True
        if set(train.y.tolist()) == set(test.y.tolist()):
            return True
        if self.name.startswith("roc_auc"):  # Asked, it would warn.
            return False
        try:
            return math.isfinite(self._rehearse(train, test))
        except ValueError:
            return False

    def baseline(self, train: Dataset) -> Any:
        """A fitted estimator that looks at no column, since scikit-learn's scorers need one."""
        dummy = DummyClassifier() if train.classes else DummyRegressor()
        return dummy.fit(train.y[:, None], self.target(train), train.weights)

    def _rehearse(self, train: Dataset, test: Dataset) -> float:
        """A stand-in's score. One for classes is shown them, as scorers warn of an unsaid class."""
        stand_in = DecisionTreeClassifier(random_state=0) if train.classes else DummyRegressor()
        stand_in.fit(train.y[:, None], self.target(train))
        return self(stand_in, test.y[:, None], test)

    def _check(self, data: Dataset) -> None:
        """Where f1 and its kin find no class 1, codes make the second class the positive one."""
        for labels in (self.labels, np.arange(len(data.classes))):
            self.labels = labels
            try:
                self._rehearse(data, data)
            except ValueError as error:
                failure = error
            else:
                return
        reason = str(failure) if data.classes else "it is numeric; use r2"
        if len(data.classes) > 2:
            names = (self.name + "_macro", "neg_log_loss", "f1_macro")
            other = next(name for name in names if name in get_scorer_names())
            reason = f"it has {len(data.classes)} classes; use {other}"
        elif not data.classes and not isinstance(failure, OptionError):
            reason = f"{str(failure).rstrip('.')}; use r2"
        raise OptionError(
            f'scoring={self.name} does not suit the target "{data.target}": {reason}'
        ) from failure


def _scorer(scoring: Any, estimator: Any) -> Any:
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise OptionError(f'no scoring "{scoring}"; {suggest(scoring, get_scorer_names())}')
    try:
        return check_scoring(estimator if scoring is None else None, scoring)
    except (TypeError, ValueError) as error:
        raise OptionError(str(error)) from error


def _takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)
