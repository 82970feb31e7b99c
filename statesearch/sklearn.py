"""The search and `relevance` as scikit-learn feature selectors, for pipelines and grid searches."""

import contextlib
import hashlib
import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import attrs
import narwhals
import numpy as np
import portalocker
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted, validate_data

from statesearch.analysis.relevance import relevance
from statesearch.api import make_procedure
from statesearch.auto.procedure import is_auto
from statesearch.data.dataset import Dataset, Feature, Task
from statesearch.data.given import unfamiliar_kind
from statesearch.data.load import load
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.space.settings import Position, ProcedureKeywords, feature_keys
from statesearch.errors import DataError, FileError, OptionError
from statesearch.evaluators.protocols import Learner, make_evaluator
from statesearch.evaluators.wrappers.as_given import take
from statesearch.evaluators.wrappers.description import describe
from statesearch.evaluators.wrappers.parameters import is_routing, requests_weights
from statesearch.evaluators.wrappers.wrapper import CrossValidated, Wrapper, task_of
from statesearch.migrations import older_journal
from statesearch.output.waiting import showing
from statesearch.procedure import DEFAULT_EVALUATOR, BaseProcedure

__all__ = ["RelevanceSelector", "SearchSelector"]


class _Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Reads X as `load` does, and keeps the columns of `support_`."""

    support_: NDArray[np.bool_]

    # As with scikit-learn's group splitters: these should never pass it by unnoticed.
    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True}

    @property
    def _estimator(self) -> Any:
        return None

    @property
    def _is_unsupervised(self) -> bool:
        estimator = self._estimator
        if not isinstance(estimator, BaseEstimator) or task_of(estimator):
            return False
        return not get_tags(estimator).target_tags.required

    def transform(self, X: Any) -> Any:
        """The chosen columns. Where `set_output` asks for a frame, they keep their types."""
        if not hasattr(X, "columns"):
            return super().transform(X)
        check_is_fitted(self)
        # Before any conversion: the other columns may share no type with these.
        validate_data(self, X, skip_check_array=True, reset=False)
        kept = take(X, self.get_support(indices=True), axis=1)
        own = getattr(self, "_sklearn_output_config", {})
        wanted = own.get("transform", get_config()["transform_output"])
        if wanted == "default":
            return np.asarray(kept)
        frame = narwhals.from_native(kept)
        return frame.to_pandas() if wanted == "pandas" else frame.to_polars()

    def _forget(self) -> None:
        """Or a fit that fails would leave the old answer."""
        for name in ("support_", "result_", "relevance_"):
            self.__dict__.pop(name, None)

    def _load(self, X: Any, y: Any, **rows: Any) -> tuple[Dataset, list[int]]:
        """The table, with a feature for each of X's columns; and those that may not be chosen."""
        if y is None and not self._is_unsupervised:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        is_frame = hasattr(X, "columns")
        names = getattr(X, "column_names", X.columns) if is_frame else ()
        if len(set(names)) < len(names):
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
        if y is None:  # A target that is handed on unread, and that the estimator ignores.
            y = np.arange(2 * X.shape[0]).reshape(-1, 2)
        data = load(
            X,
            target=y,
            task=None if unfamiliar_kind(y) else self.task or task_of(self._estimator),
            categorical=self.categorical,
            include=self.include,
            independent=self.independent,
            match_case=True,  # As the pipeline's other steps do.
            **rows,
        )
        self._saw_nan = bool(np.isnan(data.store.matrix.max()))
        if data.n_features == self.n_features_in_:
            return data, []
        for column in data.left_out:
            if column.name in getattr(self, "feature_names_in_", [column.name]):
                advice = f'to search it, give include=["{column.name}"]'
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
        tags.target_tags.required = not self._is_unsupervised
        tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.allow_nan = getattr(self, "_saw_nan", False) or _takes_nan(self._estimator)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@dataclass(eq=False, repr=False)
class SearchSelector(_Selector):
    """Keeps the columns that `statesearch.select` chooses.

    The keywords that are not listed here are those of `select`. Positions are those of X's columns.

    Args:
        evaluator: A scikit-learn estimator, a spec such as `"knn:k=3"`, or an evaluator.
        strategy: A spec such as `"sffs"`, or a strategy. With neither named, both are `"auto"`.
        cv: The folds on which an estimator is scored: a number, a splitter or a list of splits.
        scoring: A scikit-learn scoring name or scorer, for a learner or for `"auto"`. The default
            is not the estimator's `score`: see `Wrapper`.
        task: Classification or regression. By default the estimator says, or else y's values do.
        categorical: Columns to read as labels, even if they hold numbers.
        include: Columns of a frame to search although they look like identifiers, text or dates.
        independent: Take the rows as independent: infer no groups, time order or copies.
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

    evaluator: Any = None
    strategy: Any = None
    _: KW_ONLY
    cv: Any = None
    scoring: Any = None
    task: Task | None = None
    categorical: Any = None
    include: Any = None
    independent: bool = False
    preselect: Any = None
    keep: int | None = None
    min_size: int | None = None
    max_size: int | None = None
    size: int | None = None
    required: Any = None
    excluded: Any = None
    feature_groups: Any = None
    start: Any = None
    accept: Any = None
    feasible: Any = None
    penalty: Any = None
    tolerance: float | None = None
    max_evaluations: int | None = None
    max_seconds: float | None = None
    target_score: float | None = None
    callback: Any = None
    seed: int = 0
    n_jobs: int | None = None
    journal: Any = None
    progress: bool | str | None = None

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, time: Any = None, **params: Any
    ) -> Self:
        """Search. Rows of one of the `groups`, or near in `time`, are held out together.

        Among `params`, `sample_weight` counts in fitting and in scoring. The others go to the
        estimator's `fit`.
        """
        self._forget()
        weights, fit_params = self._routed(params)
        evaluator = self._evaluator(fit_params)
        keywords = {name: getattr(self, name) for name in ProcedureKeywords.__annotations__}
        procedure = make_procedure(self.strategy, evaluator, keywords)  # Refuses bad ones early.
        with showing(procedure.settings.progress):
            data, unfit = self._load(X, y, row_groups=groups, time=time, weights=weights)
        excluded = (*procedure.settings.excluded, *map(Position, unfit))
        keywords |= {"excluded": excluded, "journal": self._journal(data, evaluator, procedure)}
        with _taking_turns(keywords["journal"]):
            try:
                self._keep(make_procedure(self.strategy, evaluator, keywords).run(data))
            except Interrupted as interrupt:
                if interrupt.result is not None:
                    self._keep(interrupt.result)
                raise
        return self

    def get_metadata_routing(self) -> Any:
        """Its own requests, and those of its estimator's `fit`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self._estimator is not None:
            mapping = MethodMapping().add(caller="fit", callee="fit")
            router.add(estimator=self._estimator, method_mapping=mapping)
        return router

    @property
    def _estimator(self) -> Any:
        """The user's own estimator, if the evaluator is one."""
        if isinstance(self.evaluator, Wrapper):
            return self.evaluator.estimator
        is_bare = hasattr(self.evaluator, "fit") and not hasattr(self.evaluator, "bind")
        return self.evaluator if is_bare else None

    def _routed(self, params: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The weights and the other keywords; under routing, those that the estimator requests."""
        weights = params.get("sample_weight")
        if is_routing() and self._estimator is not None:
            params = dict(process_routing(self, "fit", **params)["estimator"]["fit"])
            if not requests_weights(self._estimator, "score"):
                weights = None
        return params.pop("sample_weight", weights), params

    def _journal(self, data: Dataset, evaluator: Any, procedure: BaseProcedure) -> Any:
        """This fit's journal in the folder. A file that `select` began is used as it is."""
        if not isinstance(self.journal, str | os.PathLike) or os.path.isfile(self.journal):
            return self.journal

        named = make_evaluator(DEFAULT_EVALUATOR) if evaluator is None else evaluator
        owner = f"{data.fingerprint} {describe((procedure.identity, named, self.preselect))}"
        own = Path(self.journal, f"{hashlib.sha256(owner.encode()).hexdigest()[:12]}.journal")
        if own.exists():
            return own
        return older_journal(own.parent, "", data, procedure.identity, evaluator) or own

    def _keep(self, result: Result) -> None:
        self.result_ = result
        self.support_ = np.isin(np.arange(self.n_features_in_), result.indices)

    def _evaluator(self, fit_params: dict[str, Any]) -> Any:
        """The evaluator, with the options that were given beside it."""
        given = {"cv": self.cv, "scoring": self.scoring}
        given = {name: value for name, value in given.items() if value is not None}
        evaluator = self.evaluator
        if evaluator is not None and not is_auto(evaluator):
            evaluator = make_evaluator(evaluator)
        if isinstance(evaluator, Wrapper):
            given["fit_params"] = {**(evaluator.fit_params or {}), **fit_params} or None
            if evaluator is not self.evaluator:
                given["seed"] = self.seed or 0
        elif fit_params:
            raise OptionError(
                f"fit got {' and '.join(fit_params)}, which only an estimator of your own can take"
            )
        if isinstance(evaluator, CrossValidated):
            return attrs.evolve(evaluator, **given)
        if evaluator is None or is_auto(evaluator) or isinstance(evaluator, Learner):
            given.pop("scoring", None)  # The procedure takes it.
        if given:
            named = "the default" if self.evaluator is None else repr(self.evaluator)
            raise OptionError(
                f"{' and '.join(given)} can be given with an estimator only, not with {named}; "
                'name one, such as evaluator="linear"'
            )
        return evaluator


@dataclass(eq=False, repr=False)
class RelevanceSelector(_Selector):
    """Keeps the required and the strong columns, and the likeliest of each group of substitutes.

    The other keywords are those of `statesearch.relevance` and of `SearchSelector`.

    Args:
        weak: Also keep the rest of each group, and the weak columns: all that are relevant.

    Attributes:
        relevance_: What `relevance` found.
        support_: For each column, whether it is kept. On noise, none is.
    """

    fdr: float = 0.1
    _: KW_ONLY
    weak: bool = False
    required: Any = None
    excluded: Any = None
    task: Task | None = None
    categorical: Any = None
    include: Any = None
    independent: bool = False
    seed: int = 0
    n_jobs: int | None = None

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, time: Any = None, sample_weight: Any = None
    ) -> Self:
        """Rows of one of the `groups`, or near in `time`, are taken to depend on each other."""
        self._forget()
        data, unfit = self._load(X, y, row_groups=groups, time=time, weights=sample_weight)
        excluded = () if self.excluded is None else feature_keys(self.excluded)
        self.relevance_ = found = relevance(
            data,
            fdr=self.fdr,
            required=self.required,
            excluded=(*excluded, *map(Position, unfit)),
            seed=self.seed,
            n_jobs=self.n_jobs,
        )
        kept = {*found.required, *found.strong, *(group[0] for group in found.groups)}
        if self.weak:
            kept.update(found.weak, *found.groups)
        self.support_ = np.array([name in kept for name in data.feature_names])
        return self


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
    assert data.given is not None
    positions = data.given.columns.tolist()
    unfit = sorted(set(range(n_columns)).difference(positions))
    X = np.zeros((data.n_rows, n_columns))
    X[:, positions] = data.X
    by_position = dict(zip(positions, data.features, strict=True))
    by_position |= {at: Feature(each.name) for at, each in zip(unfit, data.left_out, strict=False)}
    features = tuple(by_position[at] for at in range(n_columns))
    given = attrs.evolve(data.given, columns=np.arange(n_columns))
    return attrs.evolve(data, X=X, features=features, given=given), unfit


@contextlib.contextmanager
def _taking_turns(path: Any) -> Iterator[None]:
    """Parallel clones may want the same scores. The later one waits, and then reads them."""
    with contextlib.ExitStack() as held:
        if isinstance(path, str | os.PathLike):
            turn = Path(path).with_name(f".{Path(path).stem}.lock")
            try:
                turn.parent.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(portalocker.LockException):  # Some file systems have none.
                    held.enter_context(
                        portalocker.Lock(turn, timeout=math.inf, check_interval=0.05)
                    )
            except OSError as error:
                problem = f"cannot keep journals in {turn.parent}: {error.strerror}"
                raise FileError(problem) from error
        yield
