"""`statesearch compare`."""

from functools import partial

from statesearch.analysis import compare as comparing
from statesearch.analysis.compare import Comparison
from statesearch.cli import outputs
from statesearch.cli.flags import DataArgument, JsonFlag, SearchFlags, TableFlags
from statesearch.cli.inputs import check_destinations, read_table, search_keywords, workers
from statesearch.cli.outputs import print_found
from statesearch.engine.search import make_strategy
from statesearch.evaluators.protocols import make_evaluator
from statesearch.procedure import DEFAULT_EVALUATOR
from statesearch.report import plot_progress


def compare(
    data: DataArgument,
    /,
    *,
    strategy: list[str] | None = None,
    evaluator: list[str] | None = None,
    seeds: int = 1,
    find_optimum: bool = False,
    json: JsonFlag = False,
    csv: str | None = None,
    plot: str | None = None,
    table: TableFlags | None = None,
    search: SearchFlags | None = None,
) -> None:
    """Rank strategies on one table, under an equal budget.

    Without --max-evaluations or --max-seconds, each run may score 10,000 subsets.

    Args:
        strategy: Once for each strategy. By default, all that are installed.
        evaluator: Once for each evaluator. By default, knn.
        seeds: Run each with this many seeds, counting from --seed.
        find_optimum: First search exhaustively, with no budget, so that every gap is known.
        csv: Write a row for each run.
        plot: Draw each run's best score against the subsets scored: .png, .svg or .pdf.
    """
    check_destinations([data], csv=csv, plot=plot, journal=search.journal if search else None)
    strategies = list(map(make_strategy, strategy)) if strategy else None
    evaluators = list(map(make_evaluator, evaluator or [DEFAULT_EVALUATOR]))
    dataset = read_table(data, table)
    keywords = search_keywords(search, dataset)

    def deliver(found: Comparison) -> None:
        draw = partial(outputs.write_picture, plot_progress, found)
        outputs.deliver(partial(print_found, found, json), [(csv, found.write_csv), (plot, draw)])

    try:
        with workers(search):
            found = comparing.compare(
                dataset, strategies, evaluators, seeds=seeds, find_optimum=find_optimum, **keywords
            )
    except comparing.ComparisonInterrupted as interrupt:
        if interrupt.comparison.standings:
            deliver(interrupt.comparison)
        raise
    deliver(found)
