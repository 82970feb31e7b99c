"""Running strategies against one another on one data set."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

import attrs

from statesearch import registry
from statesearch.analysis.compare.comparison import Comparison, Run
from statesearch.analysis.runs import list_seeds
from statesearch.api import procedure_fields
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.progress import advice_for
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Search, Strategy
from statesearch.errors import OptionError, SearchError, StateSearchError, TooLargeError
from statesearch.keywords import ProcedureKeywords
from statesearch.machine.cores import in_turn, share
from statesearch.machine.workers import is_on_cluster
from statesearch.output.waiting import showing, waiting
from statesearch.procedure import DEFAULT_EVALUATOR, BaseProcedure, Procedure, with_scoring
from statesearch.specs import make_evaluator, make_strategy, maker_of, spec_of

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
    evaluators: Any = DEFAULT_EVALUATOR,
    *,
    seeds: int | Iterable[int] = 1,
    find_optimum: bool = False,
    **keywords: Unpack[ProcedureKeywords],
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
        keywords: As for `select`, for each run. With neither `max_evaluations` nor `max_seconds`,
            a run may score 10,000 subsets. Under `max_seconds` no scores are shared, as later runs
            would get them for free. With `preselect`, the optimum is that of the features kept.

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
    base = Procedure(**procedure_fields(keywords))
    all_seeds = list_seeds(seeds, base.settings.seed)
    contestants = _labelled("strategy", _installed() if strategies is None else strategies)
    by_label = _labelled("evaluator", evaluators)
    with showing(base.settings.progress):
        data = load(data)
    base.feature_map(data.feature_names)  # Refuses contradictions before any work.
    procedures = _sharing_scores(base, by_label, data)
    for procedure in list(procedures.values())[1:]:
        procedure.check_evaluator(data)  # Likewise an evaluator that does not suit the data.

    places = list(itertools.product(procedures, contestants, all_seeds))
    runs: dict[tuple[str, str, int], Run] = {}
    optima: dict[str, float] = {}
    described = {name: value for name, value in base.describe().items() if name != "seed"}
    total = len(procedures) * (len(contestants) * len(all_seeds) + find_optimum)
    seconds = base.settings.max_seconds
    advice = "quicker: leave out find_optimum" if find_optimum else advice_for(seconds)

    def run(place: tuple[str, str, int]) -> None:
        evaluator, label, seed = place
        title = base.settings.progress and f"{label}, {evaluator}, seed {seed}"
        own = attrs.evolve(procedures[evaluator], strategy=contestants[label])
        own = own.changing(seed=seed, progress=title)
        try:  # A strategy that refuses the problem, or finds nothing, does not end the comparison.
            runs[place] = Run(label, evaluator, seed, own.run(data))
        except (SearchError, OptionError) as error:
            runs[place] = Run(label, evaluator, seed, None, str(error))
        except Exception as error:  # Nor does a crash of one that is merely installed.
            if strategies is not None or isinstance(error, StateSearchError):
                raise
            reason = f"it is broken: {type(error).__name__}: {error}"
            runs[place] = Run(label, evaluator, seed, None, reason)
        wait.advance()

    def so_far() -> Comparison:
        ended = tuple(runs[place] for place in places if place in runs)
        for each in ended:
            if each.result is not None and each.result.covered:
                optima.setdefault(each.evaluator, each.result.top_score)
        return Comparison(ended, optima, described)

    try:
        with waiting("runs", shown=base.settings.progress, total=total, advice=advice) as wait:
            for evaluator, shared in procedures.items():
                if find_optimum:
                    optima[evaluator] = _search_all(shared, data).top_score
                    wait.advance()
                # Seed by seed, since a strategy's later seeds may find all their scores known.
                own = [(evaluator, label, seed) for seed in all_seeds for label in contestants]
                with shared.resources():
                    if _suits_threads(shared, data):
                        share(run, [it for it in own if maker_of(contestants[it[1]]) == "built-in"])
                    in_turn(run, [place for place in own if place not in runs])
    except KeyboardInterrupt:
        raise ComparisonInterrupted(so_far()) from None
    if all(each.result is None for each in runs.values()):
        raise SearchError(f"no run found an answer: {runs[places[0]].error}")
    return so_far()


def _suits_threads(procedure: Procedure, data: Dataset) -> bool:
    """Whether runs can share their scores at the same time. Otherwise each uses the cores in turn.

    Where a score's last bits depend on its route, it would matter which run came to it first.
    """
    if procedure.maker != "built-in" or is_on_cluster():
        return False
    if type(procedure.settings.journal) is not ScoreCache:  # It is a file, or runs are timed.
        return False
    return not procedure.objective(procedure.prepare(data)).traits.tolerance


class _Everything:
    def run(self, search: Search) -> None:
        search.sweep(each_size=False)


def _search_all(procedure: Procedure, data: Dataset) -> Result:
    unlimited = attrs.evolve(procedure, strategy=_Everything()).changing(
        **dict.fromkeys([*_STOPS, "tolerance"]),
        progress=procedure.settings.progress and "the optimum",
    )
    try:
        return unlimited.run(data)
    except TooLargeError as error:
        raise SearchError(
            f"the optimum cannot be found: {error.reason}. Narrow the space with max_size, or "
            "compare without it"
        ) from error


def _installed() -> Iterator[Strategy]:
    for plugin, cls in registry.working("strategy"):
        try:
            yield cls()
        except TypeError as error:
            message = f'the strategy "{plugin.name}" of {plugin.package} is left out: {error}'
            warnings.warn(message, registry.PluginWarning, stacklevel=2)


def _labelled(kind: registry.Kind, given: Any) -> dict[str, Any]:
    """Each plugin by its spec. Different ones that read alike are numbered."""
    is_one = isinstance(given, str) or hasattr(given, "fit")  # An ensemble is iterable.
    labelled: dict[str, Any] = {}
    for each in given if isinstance(given, Iterable) and not is_one else [given]:
        plugin = make_strategy(each) if kind == "strategy" else make_evaluator(each)
        spec = spec_of(kind, plugin)
        numbered = (f"{spec} #{n}" if n > 1 else spec for n in itertools.count(1))
        label = next(label for label in numbered if labelled.get(label, plugin) == plugin)
        labelled[label] = plugin
    if not labelled:
        raise OptionError(f"there is no {kind} to compare; name at least one")
    return labelled


@attrs.frozen
class _BindingOnce(Procedure):
    """Its copies share the scorer, since binding can take longer than a search."""

    _objectives: dict[str, Objective] = attrs.field(factory=dict, eq=False)

    def objective(self, data: Dataset) -> Objective:
        if data.fingerprint not in self._objectives:
            objective = super().objective(data)
            objective.recalls = False  # No run may learn from its rivals' scores in a journal.
            self._objectives[data.fingerprint] = objective
        return self._objectives[data.fingerprint]


def _sharing_scores(
    base: Procedure, evaluators: Mapping[str, Any], data: Dataset
) -> dict[str, Procedure]:
    """For each evaluator, a procedure whose runs share their scores."""
    journal, is_timed = base.settings.journal, base.settings.max_seconds is not None
    if is_timed and journal is not None:
        raise OptionError(
            "with a journal, later runs would get more from max_seconds than earlier ones; "
            "compare under max_evaluations, or leave the journal out"
        )
    procedures: dict[str, Procedure] = {}
    fields = {field.name: getattr(base, field.name) for field in attrs.fields(BaseProcedure)}
    for label, evaluator in evaluators.items():
        kind = Procedure if is_timed else _BindingOnce  # A scorer may remember its work.
        own = kind(evaluator=with_scoring(evaluator, base.scoring), **fields)
        if len(evaluators) > 1:
            # A journal holds one evaluator's scores, and cannot tell apart two that read alike.
            n_alike = sum(each.identity == own.identity for each in procedures.values())
            own = own.aside(data, f"evaluator{n_alike or ''}", label)
        if own.settings.journal is None and not is_timed:
            own = own.changing(journal=ScoreCache())
        procedures[label] = own
    return procedures
