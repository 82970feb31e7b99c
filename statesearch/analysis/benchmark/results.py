"""What `benchmark` found: every run, the ranks, the tests and the tables."""

import functools
import html
import io
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from statesearch.analysis.benchmark import markup, significance
from statesearch.analysis.benchmark.markup import Cell
from statesearch.analysis.benchmark.outcome import Outcome, Place
from statesearch.analysis.benchmark.significance import FEWEST_TABLES, LEVEL, Friedman, PairTest
from statesearch.arrays import Floats
from statesearch.errors import OptionError, import_extra, suggest
from statesearch.output.csv_writer import write_csv
from statesearch.output.files import PathLike, replacing
from statesearch.output.strict_json import json_values
from statesearch.output.text import count_of, first_few, printable, score_label
from statesearch.output.text_table import aligned, filled_columns

if TYPE_CHECKING:
    import pandas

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
_PLUS_MINUS = "\N{PLUS-MINUS SIGN}"
_TEXTS = ("metric", "own_metric", "judge", "stopped", "features", "error")


@attrs.frozen(repr=False, eq=False, slots=False)
class Benchmark:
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
        return self._by_cell(functools.partial(_mean, figure))

    def errors(self, figure: str = "score") -> Floats:
        """Tables by methods: a figure's standard error over the folds, each a mean over the seeds.

        Folds share training rows, so it understates how far the figure varies between samples.
        """
        return np.where(
            np.isnan(self.means(figure)), math.nan, self._by_cell(functools.partial(_error, figure))
        )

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
        return list(self._pairs)

    def cliques(self) -> list[list[str]]:
        """Runs of methods, by rank, that the tests cannot tell apart at the 5% level."""
        differing = {(pair.better, pair.worse) for pair in self._differing}
        return significance.cliques(list(self.ranks()), differing)

    @property
    def is_tested(self) -> bool:
        """Whether there are so many tables that the tests could tell two methods apart."""
        return bool(self._pairs) and len(self._scores) >= self.n_tables_needed

    @property
    def n_tables_needed(self) -> int:
        """With n tables the least p is 2 / 2^n, and Holm multiplies it by the number of pairs."""
        n_pairs = max(math.comb(len(self.methods), 2), 1)
        return math.floor(math.log2(2 * n_pairs / LEVEL)) + 1

    def explain(self) -> list[str]:
        """Sentences on what the tests show, or on why there are none."""
        n_tables, n_pairs = len(self._scores), len(self._pairs)
        if len(self.methods) < 2:
            return []
        if not n_pairs:
            tables = count_of(n_tables, "table")
            return [f"Too few tables for a test: it needs {FEWEST_TABLES}, and has {tables}."]
        lines = []
        if overall := self.friedman():
            lines.append(
                f"Friedman's test over {n_tables:,} tables: chi-squared {overall.statistic:.2f}, "
                f"p = {overall.p_value:.2g}."
            )
        test = "Wilcoxon's test with Holm's correction"
        if not self.is_tested:
            needed = self.n_tables_needed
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
        known = (at._asdict() | attrs.asdict(it, recurse=False) for at, it in self.runs.items())
        return [{name: row[name] for name in self._columns} for row in known]

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas data frame with a row for each run. A failed one has its reason in `error`."""
        frame = import_extra("pandas", "frames").DataFrame(self.rows(), columns=self._columns)
        kinds = {figure: "float" for figure in FIGURES if figure in self._columns}
        return frame.astype(kinds | dict.fromkeys(["size", *_HEADINGS], "Int64"))

    def write_csv(self, path: PathLike) -> None:
        """Write a row for each run. `features` is a JSON list."""
        rows = [
            (row | {"features": json.dumps(row["features"], ensure_ascii=False)}).values()
            for row in self.rows()
        ]
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, [self._columns, *(map(_known, row) for row in rows)])

    def table(self, format: str = "markdown", figure: str = "score") -> str:
        """Tables by methods, and the mean ranks, as "markdown", "latex" or "csv".

        In the first two, a mean has its standard error, each table's best score is bold, and the
        mean size follows a score.
        """
        if format not in TABLE_FORMATS.values():
            raise OptionError(f'no format "{format}"; {suggest(format, TABLE_FORMATS.values())}')
        headings, by_rank = ["table", *self.methods], self.ranks()
        ranks = [by_rank.get(name, math.nan) for name in self.methods]
        if format == "csv":
            lines = zip(
                [*self.tables, "mean rank"], [*self.means(figure).tolist(), ranks], strict=True
            )
            text = io.StringIO()
            write_csv(text, [headings, *([name, *map(_known, line)] for name, line in lines)])
            return text.getvalue()
        names, note = self._labels(figure)
        rows = list(zip(names, self._cells(figure), strict=True))
        rows.append(("mean rank", [Cell(_spell(it, ".2f"), it == min(ranks)) for it in ranks]))
        return (markup.markdown if format == "markdown" else markup.latex)(headings, rows, note)

    def write_table(self, path: PathLike, figure: str = "score") -> None:
        """Write `table` as `.md`, `.tex` or `.csv`."""
        text = self.table(table_format(path), figure)
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")

    def summary(self) -> dict[str, Any]:
        """The ranks, the tests and every run, as strict JSON values. What is unknown is None."""
        overall = self.friedman()
        values: dict[str, Any] = json_values(
            {
                "ranks": self.ranks(),
                "friedman": overall and overall._asdict(),
                "pairwise": [pair._asdict() for pair in self._pairs],
                "explanation": self.explain(),
                "runs": [{name: _known(it) for name, it in row.items()} for row in self.rows()],
            }
        )
        return values

    def __repr__(self) -> str:
        by_rank = [self.methods.index(name) for name in self.ranks()]
        columns = {
            heading: [cells[at] for at in by_rank] for heading, cells in self._overview().items()
        }
        judges = list(dict.fromkeys(it.judge for it in self.runs.values() if it.judge))
        counts = f"{count_of(len(self.tables), 'table')} and {count_of(len(self.runs), 'run')}"
        judge = judges[0] if len(judges) == 1 else "each run's own learner"
        lines = [f"Means over {counts}, judged by {judge}:"]
        lines += [*aligned(*filled_columns(columns)), ""]
        with_truth = {at.table: 0 for at, it in self.runs.items() if it.precision is not None}
        if 0 < len(with_truth) < len(self.tables):
            lines.append(f"Precision and recall are those on {first_few(list(with_truth))}.")
        lines += [*self.explain(), *self._failures()]
        return "\n".join(map(printable, lines)).rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _overview(self) -> dict[str, list[str]]:
        """Columns with a cell for each method. No mean is taken over two metrics."""
        is_scored, ranks = np.asarray(~np.isnan(self.means()).all(axis=1)), self.ranks()
        # A method that failed somewhere has no mean: that over its other tables would mislead.
        failed = {
            at.method
            for at, it in self.runs.items()
            if it.error and is_scored[self.tables.index(at.table)]
        }

        def column(figure: str, tables: Any = is_scored) -> list[str]:
            means = zip(self.methods, self.means(figure)[tables].T, strict=True)
            return [
                "" if name in failed else _spell(_mean_of(it), FIGURES[figure])
                for name, it in means
            ]

        columns = {
            "method": self.methods,
            ">rank": [_spell(ranks.get(name, math.nan), ".2f") for name in self.methods],
        }
        metrics = [self._metric_of(table) for table in self.tables]
        for metric in dict.fromkeys(np.array(metrics)[is_scored]):
            heading = f">held-out {metric}".strip()
            columns[heading] = column("score", is_scored & (np.array(metrics) == metric))
        own = [self._distinct("own_metric", "method", name) for name in self.methods]
        columns["own score"] = [
            f"{mean} {score_label(names[0])}" if mean and len(names) == 1 else ""
            for mean, names in zip(column("own_score"), own, strict=True)
        ]
        for figure in list(FIGURES)[2:]:
            if figure != "n_helper_evaluations" or np.nansum(self.means(figure)):
                columns[f">{_HEADINGS.get(figure, figure)}"] = column(figure)
        columns["stopped"] = [
            ", ".join(self._distinct("stopped", "method", it)) for it in self.methods
        ]
        return columns

    def _distinct(self, text: str, part: str, name: str) -> list[str]:
        """The values of a text of the runs, on the table or of the method that has this name."""
        found = (getattr(it, text) for at, it in self.runs.items() if getattr(at, part) == name)
        return list(dict.fromkeys(filter(None, found)))

    def _metric_of(self, table: str) -> str:
        return " or ".join(map(score_label, self._distinct("metric", "table", table)))

    def _by_cell(self, function: Callable[[dict[Place, Outcome]], float]) -> Floats:
        cells: dict[tuple[str, str], dict[Place, Outcome]] = defaultdict(dict)
        for place, outcome in self.runs.items():
            cells[place.table, place.method][place] = outcome
        return np.array(
            [[function(cells[it, name]) for name in self.methods] for it in self.tables]
        )

    @functools.cached_property
    def _columns(self) -> list[str]:
        has_truth = any(each.precision is not None for each in self.runs.values())
        figures = [it for it in FIGURES if has_truth or it not in ("precision", "recall")]
        return [*Place._fields, *figures, *_TEXTS]

    @functools.cached_property
    def _scores(self) -> Floats:
        """Those of the tables on which some method has one."""
        scores = self.means()
        return np.asarray(scores[~np.isnan(scores).all(axis=1)])

    @functools.cached_property
    def _pairs(self) -> list[PairTest]:
        if len(self._scores) < FEWEST_TABLES:
            return []
        return significance.pairwise(self._scores, self.methods)

    @property
    def _differing(self) -> list[PairTest]:
        """The pairs count only once Friedman's test has found some difference."""
        if (overall := self.friedman()) and overall.p_value >= LEVEL:
            return []
        return [pair for pair in self._pairs if pair.adjusted_p_value < LEVEL]

    def _labels(self, figure: str) -> tuple[list[str], str]:
        """The tables' names, with their metrics if those differ; and a note on the cells."""
        names, metrics = self.tables, [self._metric_of(table) for table in self.tables]
        what, size = _HEADINGS.get(figure, figure.replace("_", " ")), ""
        if figure == "score":
            what, size = f"held-out {max(metrics)}", " (mean size)"
            if not any(metrics):
                return names, ""
            if len(set(metrics) - {""}) > 1:
                what = "held-out score"
                names = [
                    f"{name} ({it})" if it else name
                    for name, it in zip(names, metrics, strict=True)
                ]
        error = "" if figure == "stability" else f" {_PLUS_MINUS} standard error over folds"
        return names, f"Mean {what}{error}{size}"

    def _cells(self, figure: str) -> list[list[Cell]]:
        means, errors, sizes = self.means(figure), self.errors(figure), self.means("size")
        ranks, form = significance.ranks_by_table(means), FIGURES[figure]

        def cell(at: tuple[int, int]) -> Cell:
            if math.isnan(sizes[at]):
                return Cell("failed")
            has_error = figure != "stability" and not math.isnan(errors[at])
            error = f" {_PLUS_MINUS} {errors[at]:{form}}" if has_error else ""
            if figure != "score":
                return Cell(_spell(means[at], form), False, error)
            is_best = ranks[at] == ranks[at[0]].min()
            return Cell(_spell(means[at]), is_best, f"{error} ({sizes[at]:,.1f})")

        return [[cell((row, at)) for at in range(means.shape[1])] for row in range(len(means))]

    def _failures(self) -> list[str]:
        lines = []
        for name in self.methods:
            failed = [at for at, it in self.runs.items() if at.method == name and it.error]
            if failed:
                tables = first_few(list(dict.fromkeys(place.table for place in failed)))
                reason = str(self.runs[failed[0]].error).strip().partition("\n")[0]
                lines.append(f"{name} ranks last on {tables}, where it failed: {reason}")
        return lines


def table_format(path: PathLike) -> str:
    """The format that a file's name asks for."""
    if (suffix := Path(path).suffix.lower()) not in TABLE_FORMATS:
        raise OptionError(f"{path}: a table's name must end in {', '.join(TABLE_FORMATS)}")
    return TABLE_FORMATS[suffix]


def _mean(figure: str, runs: Mapping[Place, Outcome]) -> float:
    if any(outcome.error for outcome in runs.values()):
        return math.nan
    return _mean_of(np.array([getattr(outcome, figure) for outcome in runs.values()], dtype=float))


def _error(figure: str, runs: Mapping[Place, Outcome]) -> float:
    folds = [
        _mean(figure, {at: it for at, it in runs.items() if at.fold == fold})
        for fold in sorted({place.fold for place in runs})
    ]
    known = [mean for mean in folds if math.isfinite(mean)]
    return statistics.stdev(known) / math.sqrt(len(known)) if len(known) > 1 else math.nan


def _mean_of(values: Floats) -> float:
    """NaN, such as the score of a fold whose rows allow none, does not count."""
    known = values[~np.isnan(values)].tolist()
    return sum(known) / len(known) if known else math.nan


def _spell(value: float, form: str = FIGURES["score"]) -> str:
    return "" if math.isnan(value) else format(value, form)


def _known(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
