"""`benchmark`: procedures and selectors on each table, with each seed, in the same outer folds."""

import functools
import hashlib
import itertools
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Unpack, get_args

import attrs
import numpy as np

from statesearch.analysis.assess.held_out import Entry, HeldOut
from statesearch.analysis.assess.judges import final_learner, make_judge
from statesearch.analysis.assess.leaks.bound_scorers import refuse_bound_scorers
from statesearch.analysis.assess.run import DEFAULT_FOLDS
from statesearch.analysis.assess.stability import stability_index
from statesearch.analysis.benchmark.identity import identity, identity_in_version_1
from statesearch.analysis.benchmark.outcome import VERSION, Folder, Outcome, Place
from statesearch.analysis.benchmark.results import Benchmark
from statesearch.analysis.runs import list_seeds
from statesearch.api import make_procedure
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.space.constraints import FeatureNames
from statesearch.engine.space.settings import FeatureKey, ProcedureKeywords, Settings, feature_keys
from statesearch.errors import OptionError, OptionTypeError, StateSearchError, suggest
from statesearch.evaluators.blend.evaluator import Blend
from statesearch.evaluators.protocols import Learner
from statesearch.machine.cores import is_small, on_cores
from statesearch.machine.workers import Maker, spread
from statesearch.output.files import PathLike
from statesearch.output.waiting import advice_for, waiting
from statesearch.plugins.specs import maker_of, spec_of
from statesearch.procedure import BaseProcedure, with_scoring
from statesearch.resampling.metrics import FORMS
from statesearch.resampling.outer_folds import OuterSplits, outer_splits

_SEED_OF_THE_FOLDS = 0  # So they are those of `assess` under its default seed.
_OF_A_RESULT = ("n_evaluations", "n_helper_evaluations", "stopped", "curve")
# The features that a method chose, and its learner and search if it has any.
Choice = tuple[Subset, Any, Result | None]


class BenchmarkInterrupted(Interrupted):
    """Ctrl-C during `benchmark`. `benchmark` holds the tables on which every run had ended."""

    def __init__(self, benchmark: Benchmark) -> None:
        super().__init__()
        self.benchmark = benchmark


@attrs.frozen
class Searching:
    procedure: BaseProcedure

    def choose(self, train: Dataset, seed: int, n_jobs: int | None) -> Choice:
        procedure = self.procedure.changing(seed=self.procedure.settings.seed + seed)
        procedure = procedure.on_worker(n_jobs)
        result = procedure.run(train)
        return result.subset, final_learner(procedure, None, train), result

    @property
    def maker(self) -> Maker:
        # On threads, runs would take time from one another, and so change their answers.
        return self.procedure.maker if self.procedure.settings.max_seconds is None else "other"


@attrs.frozen
class Selecting:
    """A selector gets indicators for categories, and medians in gaps unless it takes NaN."""

    selector: Any
    maker: ClassVar[Maker] = "other"

    def choose(self, train: Dataset, seed: int, n_jobs: int | None) -> Choice:
        from statesearch.evaluators.wrappers.encoding import Indicators
        from statesearch.evaluators.wrappers.parameters import parameters_of, seeded

        selector = seeded(self.selector, seed)
        if isinstance(own_seed := parameters_of(selector).get("seed"), int):
            selector.set_params(seed=own_seed + seed)
        encoding = Indicators(train)
        X = encoding(train)
        if np.isnan(X).any() and not _takes_nan(selector):
            from sklearn.impute import SimpleImputer

            X = SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(X)
        weights = {} if train.weights is None else {"sample_weight": train.weights}
        selector.fit(X, train.y, **weights)
        return Subset(encoding.owners[_kept(selector, X.shape[1])].tolist()), None, None


Method = Searching | Selecting


def make_method(given: Any, shared: Mapping[str, Any]) -> Method:
    """From keywords of `select`, a strategy or its spec, a procedure, or a selector.

    The `shared` keywords apply to the first two, where they do not give their own.
    """
    if hasattr(given, "fit"):
        last = given.steps[-1][1] if hasattr(given, "steps") else given
        if not hasattr(last, "get_support") or isinstance(last, type):
            raise OptionTypeError(
                f"{type(given).__name__} selects no features: it has no get_support. Wrap it in "
                "SelectFromModel, or give dict(evaluator=...) to search with it"
            )
        return Selecting(given)
    if not isinstance(given, BaseProcedure):
        keywords = {**shared, **(given if isinstance(given, Mapping) else {"strategy": given})}
        plugins = keywords.pop("strategy", None), keywords.pop("evaluator", None)
        given = make_procedure(*plugins, keywords)
    if given.settings.journal is not None:
        raise OptionError("a benchmark resumes from its folder; give folder in place of journal")
    refuse_bound_scorers(getattr(given, "strategy", None))
    return Searching(given.changing(progress=False))


def _kept(selector: Any, n_columns: int) -> Any:
    """The columns that a fitted selector keeps. A pipeline's are traced by their names."""
    if hasattr(selector, "get_support"):
        return np.flatnonzero(selector.get_support())
    positions = {f"x{at}": at for at in range(n_columns)}
    names = selector.get_feature_names_out(list(positions))
    if not positions.keys() >= set(names):
        raise OptionError("the pipeline makes new columns, so it selects none of the table's")
    return np.array([positions[name] for name in names], dtype=np.intp)


def _takes_nan(selector: Any) -> bool:
    from sklearn.utils import get_tags

    return hasattr(selector, "__sklearn_tags__") and bool(get_tags(selector).input_tags.allow_nan)


@attrs.frozen
class _Task:
    """One run, on the single split of `outer`. `truth` holds the true features, if known."""

    place: Place
    method: Method
    outer: OuterSplits
    judge: Any
    scoring: Any
    truth: set[str] | None

    @property
    def maker(self) -> Maker:
        """Whose code the run has: the least trusted of the method's and the judge's."""
        return max(self.method.maker, maker_of(self.judge, self.scoring), key=get_args(Maker).index)

    def keys(self) -> list[str]:
        """What a folder may know it by, today's key first; none if its method has no identity."""
        data, (split,), seed = self.outer.known, self.outer.splits, self.place.seed
        table = f"{data.fingerprint} {data.feature_names} {len(split.train)}"
        rows = hashlib.sha256(table.encode())
        rows.update(np.concatenate(split).astype("<i8").tobytes())
        if not (known := identity([self.method, self.judge, self.scoring])):
            return []
        keys = [f"{VERSION} {rows.hexdigest()} {known} {seed}"]
        procedure = getattr(self.method, "procedure", self.method)
        judge, method = identity_in_version_1(self.judge), identity_in_version_1(procedure)
        if method and judge is not None and self.scoring is None:
            keys.append(f"{rows.hexdigest()} {judge} {method} {seed}")
        return keys

    def attempt(self, n_jobs: int | None) -> Outcome:
        try:
            return self._run(n_jobs)
        except Exception as error:  # Whatever one method does, the others still run.
            is_ours = isinstance(error, StateSearchError)
            return Outcome(error=str(error) if is_ours else f"{type(error).__name__}: {error}")

    def _run(self, n_jobs: int | None) -> Outcome:
        data, scoring = self.outer.known, self.scoring
        train, began = data.take_rows(self.outer.splits[0].train), time.perf_counter()
        subset, learner, result = self.method.choose(train, self.place.seed, n_jobs)
        seconds = time.perf_counter() - began
        learner = learner if self.judge is None else self.judge
        if not isinstance(learner, Learner):
            learner = Blend(scoring=scoring)
        # Without one judge, the learners' scorings may differ, and a table needs one for all.
        metric = scoring or (data.metric if self.judge is None else None)
        if scoring is not None and not (isinstance(scoring, str) and scoring in FORMS):
            learner, metric = with_scoring(learner, scoring), None  # Only its model computes it.
        held_out = HeldOut(self.outer, metric, probing=False)
        with on_cores(n_jobs, is_built_in=maker_of(learner) == "built-in"):
            score = held_out.score_alone(Entry(learner, subset))
        return Outcome(
            score=score,
            size=len(subset),
            seconds=seconds,
            metric=held_out.metric,
            judge=spec_of("evaluator", learner),
            features=tuple(data.feature_names[position] for position in subset),
            own_score=result.score if result else math.nan,
            own_metric=result.metric if result else None,
            **{name: getattr(result, name) for name in _OF_A_RESULT if result},
        )


def benchmark(
    tables: Any,
    methods: Any,
    *,
    folds: Any = DEFAULT_FOLDS,
    seeds: int | Iterable[int] = 1,
    judge: Any = None,
    truth: Mapping[str, Iterable[FeatureKey]] | None = None,
    folder: PathLike | None = None,
    **keywords: Unpack[ProcedureKeywords],
) -> Benchmark:
    """Score each method on each table's held-out rows, and rank the methods.

    Args:
        tables: Names, each with anything that `load` takes; or a list of files and example sets.
        methods: Names, each with keywords of `select`, a strategy, a `Procedure` or a scikit-learn
            selector; or a list of strategies' specs.
        folds: A number, or a scikit-learn splitter. All methods and seeds get the same folds.
        seeds: How many seeds, counting from `seed`; or the seeds themselves.
        judge: The learner that predicts the held-out rows for every method. By default each has
            its own evaluator, or the default's model if it is a selector or a filter.
        truth: For some or all of the tables, the features that are known to matter. It adds
            `precision` and `recall`.
        folder: Keeps each finished run, so that the same call, or one with more methods, tables or
            seeds, runs only the rest.
        keywords: Whole runs are shared among the cores of `n_jobs`, and `progress` shows the time
            left. The others are as for `select`, for every search that does not set its own.

    Raises:
        Interrupted: On Ctrl-C. Its `benchmark` holds the tables that were done.

    Examples:
        >>> found = benchmark(["iris", "wine"], {"two": dict(strategy="sfs", size=2), "all": "sbs"})
        >>> len(found.runs), sorted(found.ranks())
        (20, ['all', 'two'])
    """
    shared: dict[str, Any] = dict(keywords)
    taken = {name: shared.pop(name, None) for name in ("seed", "n_jobs", "progress")}
    own = Settings.from_keywords(taken)
    made = {name: make_method(it, shared) for name, it in _named("methods", methods).items()}
    sources, truth, scoring = _named("tables", tables), truth or {}, shared.get("scoring")
    if not isinstance(truth, Mapping):
        raise OptionTypeError('truth maps a table to its true features, as in {"wine": ["hue"]}')
    for table in truth.keys() - sources.keys():
        raise OptionError(f'truth names no table "{table}"; {suggest(str(table), sources)}')
    all_seeds, tasks = list_seeds(seeds, own.seed), []
    with waiting("making the folds", shown=own.progress):
        for table, source in sources.items():
            try:  # A table that cannot be used is refused before any work.
                data = load(source)
                outer = outer_splits(data, folds, _SEED_OF_THE_FOLDS)
                learner = None if judge is None else make_judge(judge, data, scoring)
                true = _names_of(truth[table], data) if table in truth else None
            except StateSearchError as error:
                error.args = (f'the table "{table}": {error}',)
                raise
            singles = [attrs.evolve(outer, splits=[split]) for split in outer.splits]
            for name, seed, fold in itertools.product(made, all_seeds, range(len(singles))):
                place = Place(table, name, seed, fold)
                tasks.append(_Task(place, made[name], singles[fold], learner, scoring, true))
    return _run_all(tasks, folder, own, advice_for(shared.get("max_seconds")))


def _run_all(tasks: list[_Task], path: PathLike | None, own: Settings, advice: str) -> Benchmark:
    folder = None if path is None else Folder(path)
    # Before any run, which may change what its method's code names.
    keys = {task.place: task.keys() for task in tasks if folder}
    stored = ((place, folder.read(key)) for place in keys for key in keys[place] if folder)
    outcomes = {place: outcome for place, outcome in stored if outcome}
    missing = [task for task in tasks if task.place not in outcomes]

    def keep(some: list[_Task], index: int, outcome: Outcome) -> None:
        outcomes[place := some[index].place] = outcome
        if folder and keys[place] and not outcome.error:  # A failure's cause may pass.
            folder.write(keys[place][0], place, outcome)
        wait.advance()

    try:
        with (
            waiting("runs", shown=own.progress, total=len(missing), advice=advice) as wait,
            on_cores(own.n_jobs, is_built_in=False),
        ):
            for maker in get_args(Maker):
                if some := [task for task in missing if task.maker == maker]:
                    data = min((task.outer.known for task in some), key=is_small)
                    take = functools.partial(keep, some)
                    spread(_Task.attempt, some, data, maker, own.n_jobs, take)
    except KeyboardInterrupt:
        unfinished = {task.place.table for task in missing if task.place not in outcomes}
        done = [task for task in tasks if task.place.table not in unfinished]
        raise BenchmarkInterrupted(_gathered(done, outcomes)) from None
    return _gathered(tasks, outcomes)


def _named(what: str, given: Any) -> dict[str, Any]:
    """A mapping as it is; files, example sets and specs under their own names."""
    if not isinstance(given, Mapping):
        listed = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(each, str | os.PathLike | Dataset) for each in listed):
            raise OptionTypeError(f'give the {what} names, as in {{"a name": ..., "another": ...}}')
        names = [each.name if isinstance(each, Dataset) else os.fspath(each) for each in listed]
        if len(given := dict(zip(names, listed, strict=True))) < len(listed):
            raise OptionError(f"two of the {what} have one name; give a dict of names")
    if not given:
        raise OptionError(f"there are no {what}; name at least one")
    return {str(name): value for name, value in given.items()}


def _names_of(features: Iterable[FeatureKey], data: Dataset) -> set[str]:
    known = FeatureNames(data.feature_names)
    return {known.names[known.position(key, "truth")] for key in feature_keys(features)}


def _gathered(tasks: list[_Task], outcomes: dict[Place, Outcome]) -> Benchmark:
    """The runs in order, with the figures that take the other folds, or the truth."""
    runs, chosen = {task.place: outcomes[task.place] for task in tasks}, defaultdict(list)
    done = [task for task in tasks if not runs[task.place].error]
    for task in done:
        chosen[task.place._replace(fold=0)].append(runs[task.place].features)
    for task in done:
        outcome, alike = runs[task.place], chosen[task.place._replace(fold=0)]
        figures: dict[str, Any] = {"stability": stability_index(alike, task.outer.known.n_features)}
        if task.truth is not None:
            n_right = len(task.truth.intersection(outcome.features))
            figures["precision"] = n_right / outcome.size if outcome.size else 1.0
            figures["recall"] = n_right / len(task.truth) if task.truth else None
        runs[task.place] = attrs.evolve(outcome, **figures)
    return Benchmark(runs)
