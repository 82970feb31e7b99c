"""The search as a scikit-learn feature selector, for pipelines and grid searches."""

import contextlib
import hashlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import portalocker
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from statesearch.api import select
from statesearch.data.dataset import Dataset, Feature, Task
from statesearch.data.load import load
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.space.settings import Settings, feature_keys
from statesearch.errors import DataError, FileError, OptionError
from statesearch.evaluators.protocols import Evaluator
from statesearch.evaluators.wrappers.description import describe
from statesearch.evaluators.wrappers.wrapper import CrossValidated, Wrapper, task_of
from statesearch.procedure import DEFAULT_EVALUATOR, DEFAULT_STRATEGY
from statesearch.specs import make_evaluator

__all__ = ["SearchSelector"]


class SearchSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the columns that `statesearch.select` chooses.

    The keywords that are not listed here are those of `select`. Positions are those of X's columns.

    Args:
        evaluator: A scikit-learn estimator, a spec such as `"knn:k=3"`, or an evaluator.
        strategy: A spec such as `"sffs"`, or a strategy.
        cv: The folds on which an estimator is scored, as in `cross_val_score`.
        scoring: How an estimator is scored, as in `cross_val_score`.
        task: Classification or regression. By default the estimator says, or else y's values do.
        categorical: Columns to read as labels, even if they hold numbers.
        include: Columns of a frame to search although they look like identifiers, text or dates.
        journal: A folder. Each table and evaluator gets its own journal there, so the same fit
            resumes, also in every fold of a grid search.

    Attributes:
        result_: The search's `Result`. After Ctrl-C, the best so far.
        support_: For each column, whether it is kept.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> SearchSelector("knn", "sfs", size=3).fit(X, y).get_support(indices=True).tolist()
        [6, 9, 12]
    """

    # As with scikit-learn's group splitters: routed groups should never pass it by unnoticed.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        evaluator: Any = DEFAULT_EVALUATOR,
        strategy: Any = DEFAULT_STRATEGY,
        *,
        cv: Any = None,
        scoring: Any = None,
        task: Task | None = None,
        categorical: Any = None,
        include: Any = None,
        preselect: Any = None,
        keep: int | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        size: int | None = None,
        required: Any = None,
        excluded: Any = None,
        feature_groups: Any = None,
        start: Any = None,
        accept: Any = None,
        penalty: Any = None,
        tolerance: float | None = None,
        max_evaluations: int | None = None,
        max_seconds: float | None = None,
        target_score: float | None = None,
        callback: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
        journal: Any = None,
        progress: bool | str = False,
    ) -> None:
        self.evaluator = evaluator
        self.strategy = strategy
        self.cv = cv
        self.scoring = scoring
        self.task = task
        self.categorical = categorical
        self.include = include
        self.preselect = preselect
        self.keep = keep
        self.min_size = min_size
        self.max_size = max_size
        self.size = size
        self.required = required
        self.excluded = excluded
        self.feature_groups = feature_groups
        self.start = start
        self.accept = accept
        self.penalty = penalty
        self.tolerance = tolerance
        self.max_evaluations = max_evaluations
        self.max_seconds = max_seconds
        self.target_score = target_score
        self.callback = callback
        self.seed = seed
        self.n_jobs = n_jobs
        self.journal = journal
        self.progress = progress

    def fit(self, X: Any, y: Any = None, groups: Any = None, time: Any = None) -> Self:
        """Search. Rows of one of the `groups`, or near in `time`, are held out together."""
        if self.__sklearn_is_fitted__():
            del self.result_, self.support_  # Or a fit that fails would leave the old answer.
        keywords = {name: getattr(self, name) for name in attrs.fields_dict(Settings)}
        settings = Settings.from_keywords(keywords)
        evaluator = self._evaluator(settings.seed)
        data, unfit = self._load(X, y, groups, time, evaluator)
        self._saw_nan = bool(np.isnan(data.X).any())
        keywords["excluded"] = (*feature_keys(settings.excluded), *unfit)
        with _journal_for(self.journal, data, evaluator, self.preselect) as keywords["journal"]:
            try:
                result = select(
                    data,
                    self.strategy,
                    evaluator,
                    preselect=self.preselect,
                    keep=self.keep,
                    **keywords,
                )
            except Interrupted as interrupt:
                if interrupt.result is not None:
                    self._keep(interrupt.result)
                raise
        self._keep(result)
        return self

    def transform(self, X: Any) -> Any:
        """The chosen columns."""
        try:
            return super().transform(X)
        except np.exceptions.DTypePromotionError:
            # scikit-learn converts the whole frame first, and dates share no type with numbers.
            return X.iloc[:, self.get_support()].to_numpy()

    def _keep(self, result: Result) -> None:
        self.result_ = result
        self.support_ = np.isin(np.arange(self.n_features_in_), result.indices)

    def _evaluator(self, seed: int) -> Evaluator:
        evaluator = make_evaluator(self.evaluator)
        given = {"cv": self.cv, "scoring": self.scoring}
        given = {name: value for name, value in given.items() if value is not None}
        if isinstance(evaluator, CrossValidated):
            is_bare = hasattr(self.evaluator, "fit")
            return attrs.evolve(evaluator, **given, seed=seed if is_bare else evaluator.seed)
        if given:
            raise OptionError(
                f"{' and '.join(given)} can be given with an estimator only, "
                f"not with {self.evaluator!r}"
            )
        return evaluator

    def _load(
        self, X: Any, y: Any, groups: Any, time: Any, evaluator: Evaluator
    ) -> tuple[Dataset, list[int]]:
        """The table, with a feature for each of X's columns; and those that may not be chosen."""
        if y is None:
            raise DataError("SearchSelector requires y to be passed, but the target y is None")
        is_frame = hasattr(X, "columns")
        if is_frame and len(set(X.columns)) < len(X.columns):
            load(X, target=y)  # Names the repeated column, which scikit-learn's own error does not.
        X = validate_data(
            self,
            X,
            skip_check_array=is_frame,
            accept_sparse=True,
            dtype=None,
            ensure_all_finite=False,
            ensure_min_samples=2,
        )
        implied = task_of(evaluator.estimator) if isinstance(evaluator, Wrapper) else None
        data = load(
            X,
            target=y,
            row_groups=groups,
            time=time,
            task=self.task or implied,
            categorical=self.categorical,
            include=self.include,
            match_case=True,  # As the pipeline's other steps do.
        )
        if data.n_features == self.n_features_in_:
            return data, []
        for column in data.left_out:
            if column.name in getattr(self, "feature_names_in_", [column.name]):
                advice = f'drop it, or give include=["{column.name}"]'
                message = f'column "{column.name}" is never selected ({column.reason}): {advice}'
                warnings.warn(message, stacklevel=3)
        return _with_every_column(data, self.n_features_in_)

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = tags.input_tags.string = True
        given = self.evaluator
        estimator = given.estimator if isinstance(given, Wrapper) else given
        tags.input_tags.allow_nan = getattr(self, "_saw_nan", False) or _takes_nan(estimator)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _takes_nan(evaluator: Any) -> bool:
    """As far as can be told before a fit: a pipeline's own tags always say no."""
    if not isinstance(evaluator, BaseEstimator):
        return True
    if isinstance(evaluator, Pipeline) and _takes_nan(evaluator[-1]):
        return True
    imputes = any("Imputer" in type(part).__name__ for part in evaluator.get_params().values())
    return imputes or bool(get_tags(evaluator).input_tags.allow_nan)


def _with_every_column(data: Dataset, n_columns: int) -> tuple[Dataset, list[int]]:
    """Zeros stand in for the columns that `load` left out, so that no position shifts."""
    assert data.origin.table is not None
    names = data.origin.table.names[:n_columns]
    loaded = dict(zip(data.feature_names, data.features, strict=True))
    is_loaded = np.array([name in loaded for name in names])
    X = np.zeros((data.n_rows, n_columns))
    X[:, is_loaded] = data.X
    features = tuple(loaded.get(name, Feature(name)) for name in names)
    return attrs.evolve(data, X=X, features=features), np.flatnonzero(~is_loaded).tolist()


@contextlib.contextmanager
def _journal_for(folder: Any, data: Dataset, *evaluators: Any) -> Iterator[Any]:
    """This fit's journal in the folder. A file that `select` began is used as it is."""
    if not isinstance(folder, str | os.PathLike) or Path(folder).is_file():
        yield folder
        return
    name = hashlib.sha256(f"{data.fingerprint} {describe(evaluators)}".encode()).hexdigest()[:16]
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        turn = Path(folder, f".{name}.lock").open("ab")  # noqa: SIM115
    except OSError as error:
        raise FileError(f"cannot keep journals in {folder}: {error.strerror}") from error
    with turn:
        # Parallel clones may want the same scores. The later one waits, and then reads them.
        portalocker.lock(turn, portalocker.LOCK_EX)
        yield Path(folder, f"{name}.journal")
