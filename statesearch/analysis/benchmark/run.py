"""`benchmark`: each method on each table, with each seed, in the same outer folds."""

import functools
import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Unpack, get_args

import attrs

from statesearch.analysis.assess.judges import make_judge
from statesearch.analysis.assess.run import DEFAULT_FOLDS
from statesearch.analysis.assess.stability import stability_index
from statesearch.analysis.benchmark.identity import identity, identity_in_version_1
from statesearch.analysis.benchmark.methods import Method, make_method, run_once
from statesearch.analysis.benchmark.outcome import VERSION, Folder, Outcome, Place
from statesearch.analysis.benchmark.results import Benchmark
from statesearch.analysis.compare.run import list_seeds
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.engine.progress import advice_for
from statesearch.engine.run import Interrupted
from statesearch.engine.space.constraints import FeatureNames
from statesearch.engine.space.settings import FeatureKey, Settings, feature_keys
from statesearch.errors import OptionError, OptionTypeError, StateSearchError, suggest
from statesearch.keywords import ProcedureKeywords
from statesearch.machine.cores import on_cores
from statesearch.machine.workers import Maker, spread
from statesearch.output.files import PathLike
from statesearch.output.waiting import waiting
from statesearch.resampling.outer_folds import OuterSplits, outer_splits
from statesearch.specs import maker_of

_SEED_OF_THE_FOLDS = 0  # So they are those of `assess` under its default seed.


class BenchmarkInterrupted(Interrupted):
    """Ctrl-C during `benchmark`. `benchmark` holds the tables on which every run had ended."""

    def __init__(self, benchmark: Benchmark) -> None:
        super().__init__()
        self.benchmark = benchmark


class _Task(NamedTuple):
    """A run. Its key holds all that the outcome depends on; None if that cannot be told."""

    place: Place
    key: str | None
    key_in_version_1: str | None
    method: Method
    outer: OuterSplits
    judge: Any
    scoring: Any

    @property
    def maker(self) -> Maker:
        """Whose code the run has: the least trusted of the method's and the judge's."""
        return max(self.method.maker, maker_of(self.judge, self.scoring), key=get_args(Maker).index)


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
    own = Settings.from_keywords(
        {it: shared.pop(it, None) for it in ("seed", "n_jobs", "progress")}
    )
    made = {name: make_method(it, shared) for name, it in _named("methods", methods).items()}
    scoring = shared.get("scoring")
    all_seeds, tasks = list_seeds(seeds, own.seed), dict[Place, _Task]()
    true_features, sources, truth = {}, _named("tables", tables), truth or {}
    _check_truth(truth, list(sources))
    with waiting("making the folds", shown=own.progress):
        for table, source in sources.items():
            try:  # A table that cannot be used is refused before any work.
                data = load(source)
                tasks |= _tasks(table, data, made, folds, all_seeds, judge, scoring)
                if table in truth:
                    true_features[table] = _names_of(truth[table], data)
            except StateSearchError as error:
                error.args = (f'the table "{table}": {error}',)
                raise
    stored = None if folder is None else Folder(folder)
    outcomes = {
        place: outcome
        for place, task in tasks.items()
        for key in (task.key_in_version_1, task.key)
        if stored and key and (outcome := stored.read(key))
    }
    missing = [task for place, task in tasks.items() if place not in outcomes]

    def keep(some: list[_Task], index: int, outcome: Outcome) -> None:
        task = some[index]
        outcomes[task.place] = outcome
        if stored and task.key and not outcome.error:  # A failure's cause may be gone next time.
            stored.write(task.key, task.place, outcome)
        wait.advance()

    try:
        advice = advice_for(shared.get("max_seconds"))
        with (
            waiting("runs", shown=own.progress, total=len(missing), advice=advice) as wait,
            on_cores(own.n_jobs, is_built_in=False),
        ):
            for maker in get_args(Maker):
                if some := [task for task in missing if task.maker == maker]:
                    spread(_run, some, maker, own.n_jobs, functools.partial(keep, some))
    except KeyboardInterrupt:
        unfinished = {place.table for place in tasks if place not in outcomes}
        done = {place: outcomes[place] for place in tasks if place.table not in unfinished}
        raise BenchmarkInterrupted(_gathered(done, tasks, true_features)) from None
    return _gathered({place: outcomes[place] for place in tasks}, tasks, true_features)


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


def _check_truth(truth: Any, tables: list[str]) -> None:
    if not isinstance(truth, Mapping):
        raise OptionTypeError('truth maps a table to its true features, as in {"wine": ["hue"]}')
    for table in truth:
        if table not in tables:
            raise OptionError(f'truth names no table "{table}"; {suggest(str(table), tables)}')


def _names_of(features: Iterable[FeatureKey], data: Dataset) -> set[str]:
    known = FeatureNames(data.feature_names)
    return {known.names[known.position(key, "truth")] for key in feature_keys(features)}


def _tasks(
    table: str,
    data: Dataset,
    methods: Mapping[str, Method],
    folds: Any,
    seeds: list[int],
    judge: Any,
    scoring: Any,
) -> dict[Place, _Task]:
    """Every run on one table."""
    outer = outer_splits(data, folds, _SEED_OF_THE_FOLDS)
    learner = None if judge is None else make_judge(judge, data, scoring)
    singles = [attrs.evolve(outer, splits=[split]) for split in outer.splits]
    tasks, digests = {}, list(map(_identity_of_fold, singles))
    for name, method in methods.items():
        known = identity([learner, scoring, method.definition])
        earlier = identity_in_version_1(learner), identity_in_version_1(method.definition)
        if scoring is not None or (learner is None and hasattr(method.definition, "fit")):
            earlier = None, None  # It had no scoring, and another default judge for a selector.
        for seed, (fold, rows) in itertools.product(seeds, enumerate(digests)):
            key = known and f"{VERSION} {rows} {known} {seed}"
            old_key = None if None in earlier else f"{rows} {earlier[0]} {earlier[1]} {seed}"
            place = Place(table, name, seed, fold)
            tasks[place] = _Task(
                place, key, key and old_key, method, singles[fold], learner, scoring
            )
    return tasks


def _gathered(
    outcomes: dict[Place, Outcome], tasks: Mapping[Place, _Task], truth: Mapping[str, set[str]]
) -> Benchmark:
    """The runs, with the figures that take the other folds, or the truth."""
    done, chosen = {at: it for at, it in outcomes.items() if not it.error}, defaultdict(list)
    for place, outcome in done.items():
        chosen[place._replace(fold=0)].append(outcome.features)
    for place, outcome in done.items():
        index = stability_index(chosen[place._replace(fold=0)], tasks[place].outer.known.n_features)
        figures: dict[str, Any] = {"stability": index}
        if (true := truth.get(place.table)) is not None:
            n_right = len(true.intersection(outcome.features))
            figures["precision"] = n_right / outcome.size if outcome.size else 1.0
            figures["recall"] = n_right / len(true) if true else None
        outcomes[place] = attrs.evolve(outcome, **figures)
    return Benchmark(outcomes)


def _identity_of_fold(outer: OuterSplits) -> str:
    data, (split,) = outer.known, outer.splits
    digest = hashlib.sha256(f"{data.fingerprint} {data.feature_names} {len(split.train)}".encode())
    for rows in split:
        digest.update(rows.astype("<i8").tobytes())
    return digest.hexdigest()


def _run(task: _Task, n_jobs: int | None) -> Outcome:
    try:
        return run_once(task.method, task.outer, task.place.seed, task.judge, task.scoring, n_jobs)
    except Exception as error:  # Whatever one method does, the others still run.
        is_ours = isinstance(error, StateSearchError)
        return Outcome(error=str(error) if is_ours else f"{type(error).__name__}: {error}")
