"""Any estimator as an evaluator. scikit-learn is imported on `bind`, since it is slow to load."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import attrs

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, OptionError, OptionTypeError
from statesearch.evaluators.wrappers.description import describe
from statesearch.evaluators.wrappers.encoding import AsGiven, Encoding
from statesearch.options import option
from statesearch.resampling.inner_folds import FixedFolds, make_folds
from statesearch.resampling.trial import Trial

if TYPE_CHECKING:
    from statesearch.evaluators.wrappers.model import Model


@attrs.frozen(kw_only=True, repr=False)
class CrossValidated:
    """The mean score of an estimator over folds that are the same for every subset."""

    cv: int | Any = option(
        None, "Folds: a number (5), or a scikit-learn splitter or list of splits.", at_least=2
    )
    scoring: str | Callable[..., float] | None = option(
        None,
        "A scikit-learn scoring, such as roc_auc. By default accuracy, balanced accuracy when one "
        "class has over three quarters of the rows, or r2.",
    )
    seed: int = option(
        0, "The seed of an estimator or splitter that has none.", at_least=0, at_most=2**32 - 1
    )

    def __attrs_post_init__(self) -> None:
        if isinstance(self.cv, Iterable) and not hasattr(self.cv, "split"):
            # A generator of splits could be read only once.
            object.__setattr__(self, "cv", FixedFolds(self.cv))
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str | type)
        if not (self.cv is None or is_splitter or hasattr(self.cv, "__index__")):
            raise OptionTypeError(f"cv must be a whole number or a splitter, not {self.cv!r}")
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise OptionTypeError(f"scoring must be one name or scorer, not {self.scoring!r}")

    def bind(self, data: Dataset) -> Scorer:
        from statesearch.evaluators.wrappers.model import EstimatorScorer

        return EstimatorScorer(self._model(data), data, make_folds(self.cv, data, self.seed))

    def trial(self, train: Dataset, test: Dataset, subset: Subset) -> Trial:
        """Fit on `train` alone, and score `test` under the same scoring."""
        return self._model(train).trial(train, test, subset)

    def _model(self, data: Dataset) -> "Model":
        from statesearch.evaluators.wrappers.model import Model

        return Model(self._estimator(data), self._encoding(), self.scoring, self.seed, data)

    def _estimator(self, data: Dataset) -> Any:
        raise NotImplementedError

    def _encoding(self) -> Encoding:
        raise NotImplementedError

    def __repr__(self) -> str:
        # Journals identify an evaluator by this, and scikit-learn's own repr leaves things out.
        fields = sorted(attrs.fields(type(self)), key=lambda field: field.kw_only)
        shown = (f"{field.name}={describe(getattr(self, field.name))}" for field in fields)
        return f"{type(self).__name__}({', '.join(shown)})"


@attrs.frozen(repr=False)
class Wrapper(CrossValidated):
    """Cross-validate any scikit-learn estimator or pipeline.

    Numeric columns reach it as they are, missing values included.

    Examples:
        >>> import statesearch as ss
        >>> from sklearn.naive_bayes import GaussianNB
        >>> round(ss.scorer("iris", Wrapper(GaussianNB(), cv=10))([2, 3]), 3)
        0.96
    """

    estimator: Any
    categorical: Literal["one-hot", "codes", "frame"] = option(
        "one-hot",
        "How categorical columns reach the estimator: as indicators, as codes from 0, or as "
        "the category columns of a pandas frame.",
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if isinstance(self.estimator, type):
            name = self.estimator.__name__
            raise OptionTypeError(f"give an estimator, {name}(), and not its class")
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")):
            raise OptionError(
                f"{self.estimator!r} cannot judge a subset: it needs a fit and a predict method"
            )

    def _estimator(self, data: Dataset) -> Any:
        task, name = task_of(self.estimator), type(self.estimator).__name__
        if task == "regression" != data.task:
            raise DataError(
                f'{name} is a regressor, but the target "{data.target}" holds classes; '
                'use a classifier, or load the table with task="regression"'
            )
        if task == "classification" != data.task:
            raise DataError(
                f'{name} is a classifier, but the target "{data.target}" is numeric; '
                'use a regressor, or load the table with task="classification"'
            )
        return self.estimator

    def _encoding(self) -> Encoding:
        return AsGiven(self.categorical)


def task_of(estimator: Any) -> Literal["classification", "regression"] | None:
    """What a scikit-learn estimator says that it is for."""
    from sklearn.base import is_classifier, is_regressor

    if not hasattr(estimator, "__sklearn_tags__") or isinstance(estimator, type):
        return None
    if is_classifier(estimator):
        return "classification"
    return "regression" if is_regressor(estimator) else None
