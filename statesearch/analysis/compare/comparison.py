"""What `compare` found: every run, and the strategies' standings."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from statesearch.analysis.runs import Runs
from statesearch.core.arithmetic import subtract
from statesearch.engine.result.result import Result
from statesearch.output.strict_json import json_values
from statesearch.output.text import printable, score_label
from statesearch.output.text_table import aligned, filled_columns

_OF_A_RESULT = ("size", "n_evaluations", "n_helper_evaluations", "stopped", "optimal", "features")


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
