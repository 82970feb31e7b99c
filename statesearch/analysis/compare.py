"""Strategies against one another on one table."""

import itertools
import statistics
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack

import attrs

from statesearch.analysis.runs import Runs, list_seeds
from statesearch.api import procedure_fields
from statesearch.core.arithmetic import subtract
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Strategy, make_strategy
from statesearch.engine.space.settings import ProcedureKeywords
from statesearch.errors import OptionError, SearchError, StateSearchError, TooLargeError
from statesearch.evaluators.protocols import make_evaluator
from statesearch.machine.cores import in_turn, is_small, share
from statesearch.machine.workers import is_on_cluster
from statesearch.output.strict_json import json_values
from statesearch.output.text import printable, score_label
from statesearch.output.text_table import aligned, filled_columns
from statesearch.output.waiting import advice_for, showing, waiting
from statesearch.plugins import registry
from statesearch.plugins.specs import maker_of, spec_of
from statesearch.procedure import DEFAULT_EVALUATOR, BaseProcedure, Procedure, with_scoring

_OF_A_RESULT = ("size", "n_evaluations", "n_helper_evaluations", "stopped", "optimal", "features")
DEFAULT_BUDGET = 10_000
_STOPS = ("max_evaluations", "max_seconds", "target_score", "callback")


@attrs.frozen
class Run:
    """One strategy, with one evaluator and one seed.

    Attributes:
        strategy: The strategy's spec.
        evaluator: The evaluator's spec.
        result: None if it found no answer within bounds, or refused the problem.
        error: In that case, why.
    """

    strategy: str
    evaluator: str
    seed: int
    result: Result | None
    error: str | None = None


@attrs.frozen
class Standing:
    """A strategy's runs with one evaluator, as means over the seeds that gave an answer.

    Attributes:
        spread: The standard deviation of the score; None for a single run.
        gap: How far the score is below the optimum; None if that is not known.
        n_evaluations: The subsets that the evaluator scored, in subsearches too.
        n_helper_evaluations: Those that helpers scored besides, which no budget counts.
        n_runs: How many seeds gave an answer.
        stopped: Each reason for which a run ended.
    """

    strategy: str
    evaluator: str
    score: float
    spread: float | None
    gap: float | None
    size: float
    n_evaluations: float
    n_runs: int
    stopped: tuple[str, ...]
    n_helper_evaluations: float = 0


@attrs.frozen(repr=False, eq=False)
class Comparison(Runs):
    """Strategies, evaluators and seeds on one data set, under one budget.

    Attributes:
        runs: In the order given. `run.result.curve` is a run's best-so-far curve.
        optima: The highest score within bounds, for each evaluator for which that is proved.
        settings: The keywords that every run had.
    """

    runs: tuple[Run, ...]
    optima: Mapping[str, float]
    settings: Mapping[str, Any]

    def gap(self, run: Run) -> float | None:
        """How far a run's answer scores below the optimum; None if that is not known."""
        if run.result is None or (optimum := self.optima.get(run.evaluator)) is None:
            return None
        return 0.0 if run.result.score == optimum else subtract(optimum, run.result.score)

    @property
    def standings(self) -> list[Standing]:
        """For each evaluator in turn, the strategies by score; on a tie, the cheaper first."""
        grouped: dict[str, dict[str, list[Run]]] = {}
        for run in self.runs:
            if run.result is not None:
                grouped.setdefault(run.evaluator, {}).setdefault(run.strategy, []).append(run)
        return [
            standing
            for by_strategy in grouped.values()
            for standing in sorted(
                map(self._standing, by_strategy.values()),
                key=lambda each: (-each.score, each.n_evaluations + each.n_helper_evaluations),
            )
        ]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each run. One without a result has None for what it lacks."""
        return [
            {"strategy": run.strategy, "evaluator": run.evaluator, "seed": run.seed}
            | {"score": run.result and run.result.score, "gap": self.gap(run)}
            | {name: run.result and getattr(run.result, name) for name in _OF_A_RESULT}
            | {"error": run.error}
            for run in self.runs
        ]

    def summary(self) -> dict[str, Any]:
        """The standings, and every run with its curve, as strict JSON values."""
        runs = [
            row | {name: run.result and getattr(run.result, name) for name in ("metric", "curve")}
            for run, row in zip(self.runs, self.rows(), strict=True)
        ]
        standings = list(map(attrs.asdict, self.standings))
        whole = {"standings": standings, "runs": runs, "optima": self.optima}
        return {**json_values(whole), "settings": self.settings}

    def __repr__(self) -> str:
        lines: list[str] = []
        standings = self.standings
        for evaluator in dict.fromkeys(run.evaluator for run in self.runs):
            runs = [run for run in self.runs if run.evaluator == evaluator]
            lines += [self._heading(evaluator, runs)]
            lines += _aligned([each for each in standings if each.evaluator == evaluator])
            for strategy in dict.fromkeys(run.strategy for run in runs if run.error):
                errors = [run.error for run in runs if run.strategy == strategy]
                failed = [error for error in errors if error]
                share = "" if failed == errors else f" for {len(failed)} of {len(errors)} seeds"
                lines.append(f"No answer from {strategy}{share}: {failed[0]}")
            lines.append("")
        lines.append("These are the searches' own scores, which are optimistic: each saw all rows.")
        return "\n".join(map(printable, lines))

    def _heading(self, evaluator: str, runs: Sequence[Run]) -> str:
        parts = list({score_label(run.result.metric): 0 for run in runs if run.result})
        if evaluator in self.optima:
            parts.append(f"optimum {self.optima[evaluator]:.4f}")
        if preselect := self.settings.get("preselect"):
            parts.append(f"among the {self.settings['keep']} features that {preselect} preselects")
        if budget := self.settings.get("max_evaluations"):
            parts.append(f"at most {budget:,} subsets a run")
        if (n_seeds := len({run.seed for run in runs})) > 1:
            parts.append(f"means of {n_seeds} seeds")
        return f"{evaluator}: {', '.join(parts)}"

    def _standing(self, runs: Sequence[Run]) -> Standing:
        results = [run.result for run in runs if run.result is not None]
        scores = [result.score for result in results]
        gaps = [gap for run in runs if (gap := self.gap(run)) is not None]
        has_spread = len(scores) > 1 and all(abs(score) < float("inf") for score in scores)
        return Standing(
            strategy=runs[0].strategy,
            evaluator=runs[0].evaluator,
            score=statistics.mean(scores),
            spread=statistics.stdev(scores) if has_spread else None,
            gap=statistics.mean(gaps) if gaps else None,
            size=statistics.fmean(result.size for result in results),
            n_evaluations=statistics.fmean(result.n_evaluations for result in results),
            n_helper_evaluations=statistics.fmean(each.n_helper_evaluations for each in results),
            n_runs=len(results),
            stopped=tuple(dict.fromkeys(result.stopped for result in results)),
        )


def _aligned(standings: Sequence[Standing]) -> list[str]:
    """A table of text, without the columns that are empty."""
    columns = {
        "strategy": [each.strategy for each in standings],
        ">score": [f"{each.score:.4f}" for each in standings],
        ">sd": ["" if each.spread is None else f"{each.spread:.4f}" for each in standings],
        ">gap": ["" if each.gap is None else f"{each.gap:.4f}" for each in standings],
        ">size": [f"{round(each.size, 1):g}" for each in standings],
        ">subsets": [f"{each.n_evaluations:,.0f}" for each in standings],
        ">by helpers": [f"{n:,.0f}" if (n := it.n_helper_evaluations) else "" for it in standings],
        "stopped": [", ".join(each.stopped) for each in standings],
    }
    return aligned(*filled_columns(columns))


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
    if procedure.maker != "built-in" or is_on_cluster() or is_small(data):
        return False
    if type(procedure.settings.journal) is not ScoreCache:  # It is a file, or runs are timed.
        return False
    return not procedure.objective(procedure.prepare(data)).traits.tolerance


def _search_all(procedure: Procedure, data: Dataset) -> Result:
    unlimited = attrs.evolve(procedure, strategy="exhaustive:each_size=false").changing(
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
