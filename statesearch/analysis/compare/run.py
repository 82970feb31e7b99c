"""Running strategies against one another on one data set."""

import hashlib
import itertools
import numbers
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from statesearch import api, registry
from statesearch.analysis.compare.comparison import Comparison, Run
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Strategy
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.errors import OptionError, SearchError, StateSearchError
from statesearch.specs import make_evaluator, make_strategy, spec_of

DEFAULT_BUDGET = 10_000
_STOPS = ("max_evaluations", "max_seconds", "target_score", "callback")


class ComparisonInterrupted(Interrupted):
    """Ctrl-C during `compare`. `comparison` holds the runs that had ended."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__()
        self.comparison = comparison


def compare(
    data: Any,
    strategies: str | Strategy | Iterable[str | Strategy] | None = None,
    evaluators: Any = api.DEFAULT_EVALUATOR,
    *,
    seeds: int | Iterable[int] = 1,
    find_optimum: bool = False,
    preselect: Any = None,
    keep: int | None = None,
    **keywords: Any,
) -> Comparison:
    """Run each strategy with each evaluator and each seed, under one budget.

    A subset is scored once for all the runs, but each run counts every subset that it asks for.

    Args:
        data: A `Dataset`, or anything that `load` takes.
        strategies: Specs or strategies; by default all that are installed.
        evaluators: Specs, evaluators or scikit-learn estimators.
        seeds: How many seeds, counting from `seed`; or the seeds themselves.
        find_optimum: First search exhaustively, with no budget, so that every gap is known.
            Otherwise gaps are known only if one of the runs proves its optimum.
        preselect: As in `select`. The optimum is then that of the features which it keeps.
        keep: As in `select`.
        keywords: The fields of `Settings`, for each run. With neither `max_evaluations` nor
            `max_seconds`, a run may score 10,000 subsets. Under `max_seconds` no scores are
            shared, as later runs would get them for free.

    Raises:
        Interrupted: On Ctrl-C. Its `comparison` holds the runs that had ended.

    Examples:
        >>> found = compare("iris", ["sfs", "exhaustive"])
        >>> for each in found.standings:
        ...     print(each.strategy, each.gap, each.n_evaluations)
        sfs 0.0 10.0
        exhaustive 0.0 15.0
    """
    if keywords.get("max_evaluations") is None and keywords.get("max_seconds") is None:
        keywords["max_evaluations"] = DEFAULT_BUDGET
    settings = Settings.from_keywords(keywords)
    keywords = {name: getattr(settings, name) for name in keywords}  # Iterators are now tuples.
    keywords |= {"preselect": preselect, "keep": keep}
    all_seeds = _seeds(seeds, settings.seed)
    contestants = _labelled("strategy", _installed() if strategies is None else strategies)
    judges = _labelled("evaluator", evaluators)
    journals = _journals(settings, list(judges))
    data = load(data)
    build_space(data.feature_names, settings)  # Refuses contradictions before any work.
    for evaluator in list(judges.values())[1:]:
        api.scorer(data, evaluator)  # Likewise an evaluator that does not suit the data.

    runs: list[Run] = []
    optima: dict[str, float] = {}
    described = {name: value for name, value in settings.describe().items() if name != "seed"}
    if preselect is not None:
        described |= {"preselect": spec_of("evaluator", make_evaluator(preselect)), "keep": keep}
    try:
        for judge, evaluator in judges.items():
            shared = keywords | {"journal": journals[judge]}
            if find_optimum:
                optima[judge] = _top_score(_search_all(data, evaluator, shared))
            for (label, strategy), seed in itertools.product(contestants.items(), all_seeds):
                title = settings.progress and f"{label}, {judge}, seed {seed}"
                own = shared | {"seed": seed, "progress": title}
                result, error = _attempt(data, strategy, evaluator, own, strategies is not None)
                runs.append(Run(label, judge, seed, result, error))
                if result is not None and _proves_optimum(result):
                    optima.setdefault(judge, _top_score(result))
    except KeyboardInterrupt:
        raise ComparisonInterrupted(Comparison(tuple(runs), optima, described)) from None
    if all(run.result is None for run in runs):
        raise SearchError(f"no run found an answer: {runs[0].error}")
    return Comparison(tuple(runs), optima, described)


def _attempt(
    data: Dataset, strategy: Strategy, evaluator: Any, keywords: dict[str, Any], is_named: bool
) -> tuple[Result | None, str | None]:
    """A strategy that refuses the problem, or finds nothing, does not end the comparison.

    Nor does a crash of one that is merely installed. Whoever named a strategy wants its traceback.
    """
    try:
        return api.select(data, strategy, evaluator, **keywords), None
    except (SearchError, OptionError) as error:
        return None, str(error)
    except Exception as error:
        if is_named or isinstance(error, StateSearchError):
            raise
        return None, f"it is broken: {type(error).__name__}: {error}"


def _search_all(data: Dataset, evaluator: Any, keywords: dict[str, Any]) -> Result:
    unlimited = keywords | dict.fromkeys([*_STOPS, "tolerance"])
    unlimited["progress"] = keywords.get("progress") and "the optimum"
    try:
        return api.select(data, "exhaustive:each_size=false", evaluator, **unlimited)
    except SearchError as error:
        reason = str(error).partition(". ")[0]
        raise SearchError(
            f"the optimum cannot be found: {reason}. Narrow the space with max_size, or compare "
            "without it"
        ) from error


def _proves_optimum(result: Result) -> bool:
    """An answer picked by a tolerance is not optimal, though the search may have seen what is."""
    is_exhaustive = result.strategy.partition(":")[0] == "exhaustive"
    return result.optimal or (is_exhaustive and result.stopped == "finished")


def _top_score(result: Result) -> float:
    return max([result.score, *(score for _, score in result.curve)])


def _installed() -> Iterator[Strategy]:
    for plugin, cls in registry.working("strategy"):
        try:
            yield cls()
        except TypeError as error:
            message = f'the strategy "{plugin.name}" of {plugin.package} is left out: {error}'
            warnings.warn(message, registry.PluginWarning, stacklevel=2)


def _labelled(kind: registry.Kind, given: Any) -> dict[str, Any]:
    """Each plugin by its spec. Different ones that read alike are numbered."""
    is_one = (
        isinstance(given, str)
        or not isinstance(given, Iterable)
        or hasattr(given, "fit")  # An ensemble is iterable.
    )
    labelled: dict[str, Any] = {}
    for each in [given] if is_one else given:
        plugin = make_strategy(each) if kind == "strategy" else make_evaluator(each)
        spec = spec_of(kind, plugin)
        numbered = (f"{spec} #{n}" if n > 1 else spec for n in itertools.count(1))
        labelled[next(label for label in numbered if labelled.get(label, plugin) == plugin)] = (
            plugin
        )
    if not labelled:
        raise OptionError(f"there is no {kind} to compare; name at least one")
    return labelled


def _seeds(given: int | Iterable[int], first: int) -> list[int]:
    if isinstance(given, numbers.Integral):
        given = range(first, first + int(given))
    listed = list(dict.fromkeys(given)) if isinstance(given, Iterable) else []
    if not listed or not all(isinstance(seed, numbers.Integral) and seed >= 0 for seed in listed):
        raise OptionError("seeds must be a count of at least 1, or a list of whole numbers from 0")
    return list(map(int, listed))


def _journals(settings: Settings, evaluators: Sequence[str]) -> dict[str, Any]:
    """Where each evaluator's runs share their scores. A journal file holds one evaluator's."""
    journal = settings.journal
    if settings.max_seconds is not None:
        if journal is not None:
            raise OptionError(
                "with a journal, later runs would get more from max_seconds than earlier ones; "
                "compare under max_evaluations, or leave the journal out"
            )
        return dict.fromkeys(evaluators)
    if journal is not None and len(evaluators) == 1:
        return {evaluators[0]: journal}
    if isinstance(journal, str | os.PathLike):
        digests = {each: hashlib.sha256(each.encode()).hexdigest()[:8] for each in evaluators}
        return {each: f"{os.fspath(journal)}.{digest}" for each, digest in digests.items()}
    return {each: ScoreCache() for each in evaluators}
