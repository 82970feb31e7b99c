"""What `benchmark` found: every run, the ranks, the tests and the tables."""

import functools
import html
import io
import itertools
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from statesearch.analysis.benchmark import significance
from statesearch.analysis.benchmark.outcome import Outcome, Place
from statesearch.analysis.benchmark.significance import FEWEST_TABLES, LEVEL, Friedman, PairTest
from statesearch.analysis.runs import Runs, unless_nan
from statesearch.arrays import Floats
from statesearch.errors import OptionError, suggest
from statesearch.output.csv_writer import write_csv
from statesearch.output.files import PathLike, replacing, suffix_of
from statesearch.output.strict_json import json_values
from statesearch.output.text import count_of, first_few, printable, score_label
from statesearch.output.text_table import aligned, filled_columns

# The figures of a run, each with the format of its mean.
FIGURES = {
    "score": "z.3f",
    "own_score": "z.3f",
    "size": ",.1f",
    "n_evaluations": ",.0f",
    "n_helper_evaluations": ",.0f",
    "seconds": ",.2f",
    "stability": "z.2f",
    "precision": ".2f",
    "recall": ".2f",
}
TABLE_FORMATS = {".md": "markdown", ".tex": "latex", ".csv": "csv"}
_HEADINGS = {"n_evaluations": "subsets", "n_helper_evaluations": "by helpers"}
_TEXTS = ("metric", "own_metric", "judge", "stopped", "features", "error")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "²": "$^2$",
    # After a row's end, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
}

Cell = dict[Place, Outcome]  # The runs of one method on one table.


@attrs.frozen(repr=False, eq=False, slots=False)
class Benchmark(Runs):
    """Methods on tables, with each seed and in each outer fold.

    A method's score on a table is the mean over its runs there. If one of those failed, it has no
    score, and ranks last on that table.

    Attributes:
        runs: Each run's outcome, by its table, method, seed and fold.
    """

    runs: Mapping[Place, Outcome]

    @functools.cached_property
    def tables(self) -> list[str]:
        """The tables' names, in the order given."""
        return list(dict.fromkeys(place.table for place in self.runs))

    @functools.cached_property
    def methods(self) -> list[str]:
        """The methods' names, in the order given."""
        return list(dict.fromkeys(place.method for place in self.runs))

    def means(self, figure: str = "score") -> Floats:
        """Tables by methods: the mean of a figure of the runs.

        That is score, own_score, size, n_evaluations, n_helper_evaluations, seconds, stability,
        precision or recall.
        """
        if figure not in FIGURES:
            raise OptionError(f'no figure "{figure}"; {suggest(figure, FIGURES)}')
        return self._by_cell(_mean, figure)

    def ranks(self) -> dict[str, float]:
        """Each method's mean rank over the tables, the best first. 1 is the best."""
        if not len(self._scores):
            return {}
        ranks = significance.ranks_by_table(self._scores).mean(axis=0).tolist()
        return dict(sorted(zip(self.methods, ranks, strict=True), key=lambda pair: pair[1]))

    def friedman(self) -> Friedman | None:
        """Friedman's test over the tables; None with under six tables or three methods."""
        if len(self._scores) < FEWEST_TABLES or len(self.methods) < 3:
            return None
        return significance.friedman(self._scores)

    def pairwise(self) -> list[PairTest]:
        """Wilcoxon's test over the tables, for each pair; none with under six tables."""
        is_tested = len(self._scores) >= FEWEST_TABLES
        return significance.pairwise(self._scores, self.methods) if is_tested else []

    def cliques(self) -> list[list[str]]:
        """Runs of methods, by rank, that the tests cannot tell apart at the 5% level."""
        differing = {(pair.better, pair.worse) for pair in self._differing}
        return significance.cliques(list(self.ranks()), differing)

    @property
    def n_tables_needed(self) -> int:
        """With fewer, no two methods can differ: the least p is 2 / 2^n, times Holm's pairs."""
        return math.floor(math.log2(2 * max(math.comb(len(self.methods), 2), 1) / LEVEL)) + 1

    def explain(self) -> list[str]:
        """Sentences on what the tests show, or on why there are none."""
        n_tables, n_pairs = len(self._scores), math.comb(len(self.methods), 2)
        if not n_pairs:
            return []
        if n_tables < FEWEST_TABLES:
            tables = count_of(n_tables, "table")
            return [f"Too few tables for a test: it needs {FEWEST_TABLES}, and has {tables}."]
        lines = []
        if overall := self.friedman():
            lines.append(
                f"Friedman's test over {n_tables:,} tables: chi-squared {overall.statistic:.2f}, "
                f"p = {overall.p_value:.2g}."
            )
        test = "Wilcoxon's test with Holm's correction"
        if n_tables < (needed := self.n_tables_needed):
            return [*lines, f"Too few tables for {test}: {n_pairs:,} pairs need {needed}."]
        beaten = defaultdict(list)
        for pair in self._differing:
            beaten[pair.better].append(pair.worse)
        if not beaten:
            return [*lines, "No two methods differ at the 5% level."]
        lines.append(f"By {test}, at the 5% level:")
        return lines + [f"  {name} beats {first_few(others)}" for name, others in beaten.items()]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each run."""
        absent = () if self._distinct("precision") else ("precision", "recall")
        names = [name for name in (*FIGURES, *_TEXTS) if name not in absent]
        return [
            place._asdict() | {name: getattr(outcome, name) for name in names}
            for place, outcome in self.runs.items()
        ]

    def table(self, format: str = "markdown", figure: str = "score") -> str:
        """Tables by methods, and the mean ranks, as "markdown", "latex" or "csv".

        In the first two, a mean has its standard error, each table's best score is bold, and the
        mean size follows a score.
        """
        if format not in TABLE_FORMATS.values():
            raise OptionError(f'no format "{format}"; {suggest(format, TABLE_FORMATS.values())}')
        headings, by_rank = ["table", *self.methods], self.ranks()
        ranks = [by_rank.get(name, math.nan) for name in self.methods]
        if format != "csv":
            return self._typeset(format, figure, ranks)
        lines = zip([*self.tables, "mean rank"], [*self.means(figure).tolist(), ranks], strict=True)
        text = io.StringIO()
        write_csv(text, [headings, *([name, *map(unless_nan, line)] for name, line in lines)])
        return text.getvalue()

    def write_table(self, path: PathLike, figure: str = "score") -> None:
        """Write `table` as `.md`, `.tex` or `.csv`."""
        text = self.table(TABLE_FORMATS[suffix_of(path, TABLE_FORMATS, "table")], figure)
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")

    def summary(self) -> dict[str, Any]:
        """The ranks, the tests and every run, as strict JSON values. What is unknown is None."""
        overall = self.friedman()
        whole = {
            "ranks": self.ranks(),
            "friedman": overall and overall._asdict(),
            "pairwise": [pair._asdict() for pair in self.pairwise()],
            "explanation": self.explain(),
            "runs": [{name: unless_nan(it) for name, it in row.items()} for row in self.rows()],
        }
        return dict(json_values(whole))

    def __repr__(self) -> str:
        rows, judges = list(map(self._overview, self.ranks())), self._distinct("judge")
        columns = {heading: [row[heading] for row in rows] for heading in (rows or [{}])[0]}
        counts = f"{count_of(len(self.tables), 'table')} and {count_of(len(self.runs), 'run')}"
        judge = judges[0] if len(judges) == 1 else "each run's own learner"
        lines = [f"Means over {counts}, judged by {judge}:", *aligned(*filled_columns(columns)), ""]
        with_truth = [table for table in self.tables if self._distinct("precision", table=table)]
        if 0 < len(with_truth) < len(self.tables):
            lines.append(f"Precision and recall are those on {first_few(with_truth)}.")
        lines += self.explain()
        for name in self.methods:
            if failed := [it for it in self.tables if self._distinct("error", it, name)]:
                reason = self._distinct("error", method=name)[0].strip().partition("\n")[0]
                lines.append(f"{name} ranks last on {first_few(failed)}, where it failed: {reason}")
        return "\n".join(map(printable, lines)).rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _overview(self, method: str) -> dict[str, str]:
        """A method's means over the tables, by heading. None is taken over two metrics."""
        scored = [table for table in self.tables if self._distinct("size", table=table)]
        # Where it failed, a mean over its other tables would mislead.
        has_failed = any(self._distinct("error", table=it, method=method) for it in scored)

        def mean(figure: str, tables: list[str] = scored) -> str:
            means = [_mean(self._cells[table, method], figure) for table in tables]
            return "" if has_failed else _spell(_mean_of(means), FIGURES[figure])

        row = {"method": method, ">rank": f"{self.ranks()[method]:.2f}"}
        for metric in dict.fromkeys(map(self._metric_of, scored)):
            alike = [table for table in scored if self._metric_of(table) == metric]
            row[f">held-out {metric}"] = mean("score", alike)
        own, score = self._distinct("own_metric", method=method), mean("own_score")
        row["own score"] = f"{score} {score_label(own[0])}" if score and len(own) == 1 else ""
        row |= {f">{_HEADINGS.get(figure, figure)}": mean(figure) for figure in list(FIGURES)[2:]}
        if not any(self._distinct("n_helper_evaluations")):
            del row[">by helpers"]
        return row | {"stopped": ", ".join(self._distinct("stopped", method=method))}

    def _typeset(self, format: str, figure: str, ranks: list[float]) -> str:
        """The table as Markdown, or as a `tabular` that needs no package. Names stay text."""

        def text(words: str, is_bold: bool = False) -> str:
            if format == "latex":
                words = printable(words).translate(str.maketrans(_LATEX))
                return rf"\textbf{{{words}}}" if is_bold else words
            words = re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(words))
            return f"**{words}**" if is_bold else words

        means, sizes, form = self.means(figure), self.means("size"), FIGURES[figure]
        # Stability is a figure of all the folds together.
        errors = self._by_cell(_error, figure) * (math.nan if figure == "stability" else 1)
        is_score, places = figure == "score", significance.ranks_by_table(means)
        metrics = list(filter(None, dict.fromkeys(map(self._metric_of, self.tables))))
        lines = [[text(heading) for heading in ("table", *self.methods)]]
        for row, table in enumerate(self.tables):
            metric = self._metric_of(table) if is_score and metrics[1:] else ""
            lines.append([text(f"{table} ({metric})" if metric else table)])
            for at in ((row, column) for column in range(len(self.methods))):
                cell = text(_spell(means[at], form), is_score and places[at] == places[row].min())
                cell += "" if math.isnan(errors[at]) else text(f" ± {errors[at]:{form}}")
                cell += f" ({sizes[at]:,.1f})" if is_score else ""
                lines[-1].append("failed" if math.isnan(sizes[at]) else cell)
        lines.append(["mean rank", *(text(_spell(it, ".2f"), it == min(ranks)) for it in ranks)])
        what = f"held-out {' or '.join(metrics)} (and size)" if is_score else figure
        note = text(f"Mean {_HEADINGS.get(what, what)} ± standard error over the folds")
        if format == "markdown":
            lines.insert(1, ["---", *["--:"] * len(ranks)])
            below = f"\n{note}\n" if np.isfinite(errors).any() else ""
            return "".join(f"| {' | '.join(line)} |\n" for line in lines) + below
        heading, *body, last = (" & ".join(line) + r" \\" for line in lines)
        begin, rule = rf"\begin{{tabular}}{{l{'r' * len(ranks)}}}", r"\hline"
        below = rf"\multicolumn{{{len(ranks) + 1}}}{{l}}{{\footnotesize {note}}} \\"
        parts = [begin, rule, heading, rule, *body, rule, last, rule, below, r"\end{tabular}", ""]
        return "\n".join(parts)

    def _distinct(self, name: str, table: str = "", method: str = "") -> list[Any]:
        """The known values of one of the runs' attributes, on any table or this one, and so on."""
        tables, methods = [table] if table else self.tables, [method] if method else self.methods
        cells = (self._cells[each] for each in itertools.product(tables, methods))
        found = (getattr(outcome, name) for cell in cells for outcome in cell.values())
        return [value for value in dict.fromkeys(found) if value is not None]

    def _metric_of(self, table: str) -> str:
        return " or ".join(map(score_label, self._distinct("metric", table=table)))

    def _by_cell(self, function: Callable[[Cell, str], float], figure: str) -> Floats:
        rows = [[self._cells[table, name] for name in self.methods] for table in self.tables]
        return np.array([[function(cell, figure) for cell in row] for row in rows])

    @functools.cached_property
    def _cells(self) -> dict[tuple[str, str], Cell]:
        cells: dict[tuple[str, str], Cell] = defaultdict(dict)
        for place, outcome in self.runs.items():
            cells[place.table, place.method][place] = outcome
        return cells

    @functools.cached_property
    def _scores(self) -> Floats:
        """Those of the tables on which some method has one."""
        scores = self.means()
        return np.asarray(scores[~np.isnan(scores).all(axis=1)])

    @property
    def _differing(self) -> list[PairTest]:
        """The pairs count only once Friedman's test has found some difference."""
        if (overall := self.friedman()) and overall.p_value >= LEVEL:
            return []
        return [pair for pair in self.pairwise() if pair.adjusted_p_value < LEVEL]


def _mean(runs: Cell, figure: str) -> float:
    has_failed = any(outcome.error for outcome in runs.values())
    return math.nan if has_failed else _mean_of([getattr(it, figure) for it in runs.values()])


def _error(runs: Cell, figure: str) -> float:
    """Over the folds, each a mean over the seeds."""
    folds = sorted({place.fold for place in runs})
    means = [_mean({at: it for at, it in runs.items() if at.fold == n}, figure) for n in folds]
    known = list(filter(math.isfinite, means))
    return statistics.stdev(known) / math.sqrt(len(known)) if len(known) > 1 else math.nan


def _mean_of(values: list[Any]) -> float:
    """What is unknown, such as the score of a fold whose rows allow none, does not count."""
    known = [value for value in values if unless_nan(value) is not None]
    return sum(known) / len(known) if known else math.nan


def _spell(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)
