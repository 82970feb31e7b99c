"""`statesearch select`."""

from statesearch import api
from statesearch.cli.flags import (
    DataArgument,
    EvaluatorFlag,
    JsonFlag,
    SearchFlags,
    StrategyFlag,
    TableFlags,
)
from statesearch.cli.inputs import check_destinations, read_table, search_keywords, workers
from statesearch.cli.selection_text import print_result
from statesearch.cli.terminal import print_json
from statesearch.engine.result import Result
from statesearch.engine.running import Interrupted
from statesearch.specs import make_evaluator, make_strategy


def select(
    data: DataArgument,
    /,
    *,
    strategy: StrategyFlag = api.DEFAULT_STRATEGY,
    evaluator: EvaluatorFlag = api.DEFAULT_EVALUATOR,
    preselect: str | None = None,
    keep: int | None = None,
    json: JsonFlag = False,
    graph: str | None = None,
    save: str | None = None,
    table: TableFlags | None = None,
    search: SearchFlags | None = None,
) -> None:
    """Search for the best subset of a table's features.

    Args:
        preselect: An evaluator that scores each feature alone, before the search.
        keep: How many of the best features --preselect leaves for the search.
        graph: Write the explored graph: .graphml, .gexf, .json or .dot.
        save: Write the whole result as JSON, which `Result.load` reads.
    """
    check_destinations([data], graph=graph, save=save, journal=search and search.journal)
    if graph:
        from statesearch.engine.graph import check_graph_path

        check_graph_path(graph)
    plugins = make_strategy(strategy), make_evaluator(evaluator)
    dataset = read_table(data, table)
    keywords = search_keywords(search, dataset)

    def deliver(result: Result) -> None:
        if json:
            print_json({**result.summary(), "held_out": None})
        else:
            print_result(result)
        if save:
            result.save(save)
        if graph:
            result.write_graph(graph)

    try:
        with workers(search):
            result = api.select(dataset, *plugins, preselect=preselect, keep=keep, **keywords)
    except Interrupted as interrupt:
        if interrupt.result is not None:
            deliver(interrupt.result)
        raise
    deliver(result)
