"""Any estimator as an evaluator. scikit-learn is imported on `bind`, since it is slow to load."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import attrs
import numpy as np

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, OptionError, OptionTypeError
from statesearch.evaluators.models import Baseline
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.wrappers.description import describe
from statesearch.plugins.options import option
from statesearch.resampling.inner_folds import WORDS, FixedFolds, make_folds

if TYPE_CHECKING:
    from statesearch.evaluators.wrappers.fitting import Fitter


@attrs.frozen(kw_only=True, repr=False)
class CrossValidated:
    """The mean score of an estimator over folds that are the same for every subset."""

    cv: int | Any = option(
        None,
        "Folds: by default five, shuffled. A number, which does not shuffle; loo; shuffled; a "
        "scikit-learn splitter; or a list of splits.",
        at_least=2,
    )
    scoring: str | Callable[..., float] | None = option(
        None,
        "A scikit-learn scoring, such as roc_auc. By default accuracy or r2; when one class has "
        "over three quarters of the rows, AUC or balanced accuracy.",
    )
    seed: int = option(
        0,
        "The seed of the folds, and of an estimator that has none.",
        at_least=0,
        at_most=2**32 - 1,
    )

    def __attrs_post_init__(self) -> None:
        if isinstance(self.cv, Iterable) and not hasattr(self.cv, "split"):
            # A generator of splits could be read only once.
            object.__setattr__(self, "cv", FixedFolds(self.cv))
        is_splitter = hasattr(self.cv, "split") and not isinstance(self.cv, str | type)
        if not (is_splitter or hasattr(self.cv, "__index__") or self.cv in (None, *WORDS)):
            raise OptionTypeError(
                f"cv must be loo, shuffled, a whole number or a splitter, not {self.cv!r}"
            )
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise OptionTypeError(f"scoring must be one name or scorer, not {self.scoring!r}")

    def bind(self, data: Dataset) -> Scorer:
        from statesearch.evaluators.wrappers.scorer import EstimatorScorer

        return EstimatorScorer(self._fitter(data), make_folds(self.cv, data, self.seed))

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """The estimator, fitted on all the rows and the subset's features."""
        fitter = self._fitter(data)
        if not subset and fitter.scoring.form:
            return Baseline.fit(data, fitter.scoring.name)
        return fitter.fit(list(subset))

    def scoring_for(self, data: Dataset) -> Any:
        """The scoring that was given, or the default if that is not the table's own metric."""
        is_rare = data.metric == "balanced_accuracy" and np.ptp(data.y) > 0
        if self.scoring is None and is_rare and self._needs_ranking(data):
            return "roc_auc" if len(data.classes) == 2 else "roc_auc_ovr"
        return self.scoring

    def _needs_ranking(self, data: Dataset) -> bool:
        """Whether it may never predict a rare class, which ties all subsets, but can rank rows."""
        return False

    def _fitter(self, data: Dataset) -> "Fitter":
        raise NotImplementedError

    def __repr__(self) -> str:
        # Journals identify an evaluator by this, and scikit-learn's own repr leaves things out.
        shown = (f"{name}={describe(value)}" for name, value in self._shown().items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def _shown(self) -> dict[str, Any]:
        fields = sorted(attrs.fields(type(self)), key=lambda field: field.kw_only)
        return {field.name: getattr(self, field.name) for field in fields}


@attrs.frozen(repr=False)
class Wrapper(CrossValidated):
    """Cross-validate any scikit-learn estimator or pipeline.

    It sees the columns and labels as they were given, so a subset scores as in `cross_val_score`
    with the same folds and scoring.

    Examples:
        >>> import statesearch as ss
        >>> from sklearn.naive_bayes import GaussianNB
        >>> round(ss.scorer("iris", Wrapper(GaussianNB(), cv=10))([2, 3]), 3)
        0.96
    """

    estimator: Any
    categorical: Literal["one-hot", "codes", "frame"] | None = option(
        None,
        "How categorical columns reach the estimator: as indicators, as codes from 0, or as the "
        "category columns of a pandas frame. By default as they were given, or else as indicators.",
    )
    fit_params: Mapping[str, Any] | None = attrs.field(
        default=None, kw_only=True, metadata={"help": "Keywords for the estimator's fit."}
    )

    # It takes infinite values, and targets of several columns, from `data.given`.
    sees_given: ClassVar[bool] = True

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if isinstance(self.estimator, type):
            name = self.estimator.__name__
            raise OptionTypeError(f"give an estimator, {name}(), and not its class")
        judges = hasattr(self.estimator, "predict") or hasattr(self.estimator, "score")
        if not (hasattr(self.estimator, "fit") and judges):
            raise OptionError(
                f"{self.estimator!r} cannot judge a subset: "
                "it needs a fit and a predict or score method"
            )
        if not isinstance(self.fit_params, Mapping | None):
            raise OptionTypeError(f"fit_params must be a dictionary, not {self.fit_params!r}")

    def bind(self, data: Dataset) -> Scorer:
        from statesearch.evaluators.wrappers.as_given import with_own_target

        return super().bind(with_own_target(data, task_of(self.estimator)))

    def _needs_ranking(self, data: Dataset) -> bool:
        from statesearch.evaluators.wrappers.parameters import parameters_of

        estimator, parts = self.estimator, parameters_of(self.estimator)
        if any(parts[name] for name in parts if name.endswith("class_weight")):
            return False
        has_margins = len(data.classes) == 2 and hasattr(estimator, "decision_function")
        ranks = has_margins or hasattr(estimator, "predict_proba")
        return ranks and task_of(estimator) == "classification"

    def _fitter(self, data: Dataset) -> "Fitter":
        from statesearch.evaluators.wrappers.fitting import OwnFitter

        task, name = task_of(self.estimator), type(self.estimator).__name__
        if task not in (None, data.task) and (data.given is None or data.given.target is None):
            kinds = "classifier", "regressor"
            kind, other = reversed(kinds) if data.classes else kinds
            fact = "holds classes" if data.classes else "is numeric"
            raise DataError(
                f'{name} is a {kind}, but the target "{data.target}" {fact}; '
                f'use a {other}, or load the table with task="{task}"'
            )
        return OwnFitter(self, data)

    def _shown(self) -> dict[str, Any]:
        # The defaults are spelled as stored journals know them.
        shown = super()._shown() | {"categorical": self.categorical or "one-hot"}
        if not self.fit_params:
            del shown["fit_params"]
        return shown


def task_of(estimator: Any) -> Literal["classification", "regression"] | None:
    """What a scikit-learn estimator says that it is for."""
    from sklearn.base import is_classifier, is_regressor

    if not hasattr(estimator, "__sklearn_tags__") or isinstance(estimator, type):
        return None
    try:
        if is_classifier(estimator):
            return "classification"
        return "regression" if is_regressor(estimator) else None
    except AttributeError:  # It has the mixins of scikit-learn without their base.
        return None
