"""What `benchmark` found: every run, the ranks, the tests and the tables."""

import functools
import html
import io
import json
import math
from collections import defaultdict
from collections.abc import Mapping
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
from statesearch.output.text import count_of, first_few, printable
from statesearch.output.text_table import aligned

if TYPE_CHECKING:
    import pandas

# The figures of a run, each with the format of its mean.
FIGURES = {
    "score": "z.3f",
    "own_score": "z.3f",
    "size": ",.1f",
    "n_evaluations": ",.0f",
    "seconds": ",.2f",
}
TABLE_FORMATS = {".md": "markdown", ".tex": "latex", ".csv": "csv"}
_COLUMNS = (*Place._fields, *FIGURES, "metric", "judge", "features", "error")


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
        """Tables by methods: the mean of score, own_score, size, n_evaluations or seconds."""
        if figure not in FIGURES:
            raise OptionError(f'no figure "{figure}"; {suggest(figure, FIGURES)}')
        cells = defaultdict(list)
        for place, outcome in self.runs.items():
            cells[place.table, place.method].append(outcome)
        return np.array(
            [[_mean(cells[table, name], figure) for name in self.methods] for table in self.tables]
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
        if n_pairs * 2.0 ** (1 - n_tables) >= LEVEL:
            needed = math.floor(math.log2(2 * n_pairs / LEVEL)) + 1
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
        return [{name: row[name] for name in _COLUMNS} for row in known]

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas data frame with a row for each run. A failed one has its reason in `error`."""
        frame = import_extra("pandas", "frames").DataFrame(self.rows(), columns=_COLUMNS)
        return frame.astype({"size": "Int64", "n_evaluations": "Int64"})

    def write_csv(self, path: PathLike) -> None:
        """Write a row for each run. `features` is a JSON list."""
        rows = [
            (row | {"features": json.dumps(row["features"], ensure_ascii=False)}).values()
            for row in self.rows()
        ]
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, [_COLUMNS, *(map(_known, row) for row in rows)])

    def table(self, format: str = "markdown", figure: str = "score") -> str:
        """Tables by methods, and the mean ranks, as "markdown", "latex" or "csv".

        In the first two, each table's best score is bold, and the mean size follows a score.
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
        rows = list(zip(self.tables, self._cells(figure), strict=True))
        rows.append(("mean rank", [Cell(_spell(it, ".2f"), it == min(ranks)) for it in ranks]))
        return (
            markup.markdown(headings, rows)
            if format == "markdown"
            else markup.latex(headings, rows)
        )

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
        # A method that failed somewhere has no mean: that over its other tables would mislead.
        is_scored = ~np.isnan(self.means()).all(axis=1)
        by_method = {figure: self.means(figure)[is_scored].T for figure in FIGURES}
        rows = []
        for name, rank in self.ranks().items():
            at = self.methods.index(name)
            cells = (_spell(by_method[it][at].mean(), form) for it, form in FIGURES.items())
            rows.append([name, f"{rank:.2f}", *cells])
        headings = ["method", ">rank", ">held-out", ">own score", ">size", ">subsets", ">seconds"]
        judges = list(dict.fromkeys(it.judge for it in self.runs.values() if it.judge))
        counts = f"{count_of(len(self.tables), 'table')} and {count_of(len(self.runs), 'run')}"
        judge = judges[0] if len(judges) == 1 else "each run's own learner"
        lines = [f"Means over {counts}, judged by {judge}:"]
        lines += [*aligned(headings, rows), "", *self.explain(), *self._failures()]
        return "\n".join(map(printable, lines)).rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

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

    def _cells(self, figure: str) -> list[list[Cell]]:
        values = self.means(figure)
        if figure != "score":
            return [[Cell(_spell(it, FIGURES[figure])) for it in line] for line in values]
        ranks = significance.ranks_by_table(values)
        is_best = ranks == ranks.min(axis=1, keepdims=True)
        return [
            [
                Cell("failed") if math.isnan(size) else Cell(_spell(it), best, f" ({size:,.1f})")
                for it, best, size in zip(*line, strict=True)
            ]
            for line in zip(values, is_best, self.means("size"), strict=True)
        ]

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


def _mean(outcomes: list[Outcome], figure: str) -> float:
    if any(outcome.error for outcome in outcomes):
        return math.nan
    return _mean_of(np.array([getattr(outcome, figure) for outcome in outcomes], dtype=float))


def _mean_of(values: Floats) -> float:
    """NaN, such as the score of a fold whose rows allow none, does not count."""
    known = values[~np.isnan(values)].tolist()
    return sum(known) / len(known) if known else math.nan


def _spell(value: float, form: str = FIGURES["score"]) -> str:
    return "" if math.isnan(value) else format(value, form)


def _known(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
