"""`statesearch select`."""

from functools import partial
from typing import Any

from statesearch import api
from statesearch.analysis.assess.assessment import Assessment
from statesearch.analysis.assess.judges import final_learner, make_judge
from statesearch.analysis.assess.model import FinalModel
from statesearch.analysis.assess.run import DEFAULT_FOLDS, assess_with
from statesearch.cli import outputs
from statesearch.cli.command_line import Command, quicker
from statesearch.cli.flags import (
    DataArgument,
    EvaluatorFlag,
    JsonFlag,
    SearchFlags,
    StrategyFlag,
    TableFlags,
)
from statesearch.cli.inputs import check_destinations, read_table, search_keywords, workers
from statesearch.cli.predictions import check_prediction, write_predictions
from statesearch.cli.selection_text import print_assessment, print_result
from statesearch.cli.terminal import notice, print_json
from statesearch.data.dataset import Dataset
from statesearch.data.description import describe
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.errors import HeldOutError, OptionError, OutOfTimeError, StateSearchError
from statesearch.output.waiting import waiting
from statesearch.procedure import BaseProcedure
from statesearch.report import write_report


def select(
    data: DataArgument,
    /,
    *,
    strategy: StrategyFlag = None,
    evaluator: EvaluatorFlag = None,
    outer_folds: int = DEFAULT_FOLDS,
    test: str | None = None,
    judge: str | None = None,
    json: JsonFlag = False,
    report: str | None = None,
    graph: str | None = None,
    save: str | None = None,
    output: str | None = None,
    predict: str | None = None,
    predictions: str | None = None,
    table: TableFlags | None = None,
    search: SearchFlags | None = None,
) -> None:
    """Search for the best subset of a table's features.

    Args:
        outer_folds: Search again in this many folds, for a held-out score; 0 turns it off.
        test: A table with the same columns, on which to take the held-out score.
        judge: The learner behind the held-out score and --predict; by default the evaluator.
        report: Write an HTML page with the verdict, charts and the explored graph.
        graph: Write the explored graph: .graphml, .gexf, .json or .dot.
        save: Write the whole result as JSON, which `Result.load` reads.
        output: Write the table with only the chosen features: .csv, .tsv, .xlsx, .parquet or .arff.
        predict: A new table to predict, which needs only the chosen columns.
        predictions: Write its identifiers, predictions and probabilities here: .csv or .tsv.
    """
    journal = search.journal if search else None
    check_destinations(
        [data, test, predict],
        graph=graph,
        save=save,
        report=report,
        output=output,
        journal=journal,
        predictions=predictions,
    )
    check_prediction(predict, predictions)
    if outer_folds < 0 or outer_folds == 1:
        raise OptionError(f"--outer-folds must be at least 2, or 0 for none, not {outer_folds}")
    if graph:
        from statesearch.engine.result.graph import check_graph_path

        check_graph_path(graph)
    api.make_procedure(strategy, evaluator, {})  # Refuses a bad spec before the table is read.
    dataset = read_table(data, table)
    procedure = api.make_procedure(strategy, evaluator, search_keywords(search, dataset))
    learner = None if judge is None else make_judge(judge, dataset, procedure.scoring)
    if output:
        from statesearch.data.writing import check_output, write_selection

        check_output(dataset, output)

    command = Command.of(
        data,
        table,
        search,
        strategy=strategy,
        evaluator=evaluator,
        outer_folds=outer_folds,
        test=test,
        judge=judge,
    )

    def show(result: Result, assessment: Assessment | None) -> None:
        if json:
            held_out = assessment and assessment.summary()
            print_json({**result.summary(), "data": describe(dataset), "held_out": held_out})
        elif assessment:
            print_assessment(assessment, command)
        else:
            print_result(result)

    def write_predicted(result: Result, assessment: Assessment | None, path: str) -> None:
        if predict and result.stopped != "interrupted":
            final = final_learner(procedure, learner, result)
            with procedure.resources():
                model = (
                    assessment.model if assessment else FinalModel(final, dataset, result.subset)
                )
            write_predictions(model, predict, path)

    def deliver(result: Result, assessment: Assessment | None = None) -> None:
        shown = str(command.without_folders())
        writers: list[outputs.Writer] = [
            (save, result.save),
            (graph, result.write_graph),
            (output, lambda path: write_selection(dataset, result.indices, path)),
            (report, partial(write_report, assessment or result, command=shown)),
            (predictions, partial(write_predicted, result, assessment)),
        ]
        outputs.deliver(partial(show, result, assessment), writers)

    advice = "" if procedure.settings.max_seconds is not None else f"quicker: {quicker(command)}"
    try:
        with workers(search), waiting("selecting", advice=advice):
            found = _search(procedure, dataset, outer_folds, test, learner)
    except OutOfTimeError as error:
        raise OutOfTimeError(f"{error}\nTry: {quicker(command)}") from None
    except Interrupted as interrupt:
        if interrupt.result is not None:
            deliver(interrupt.result)
        raise
    except StateSearchError as error:
        if error.result is not None and error.result.stopped != "interrupted":
            deliver(error.result)  # Only the assessment failed.
        raise
    deliver(*found)


def _search(
    procedure: BaseProcedure, data: Dataset, folds: int, test: str | None, judge: Any
) -> tuple[Result, Assessment | None]:
    """The search on all rows and, if it is wanted and the table allows one, its assessment."""
    if not folds and test is None:
        return procedure.run(data), None
    try:
        found = assess_with(procedure, data, folds=folds, test=test, judge=judge)
    except HeldOutError as error:
        if test is not None:
            raise
        notice(f"there is no held-out score: {error}")
        return error.result or procedure.run(data), None
    try:
        found.summary()  # Does the work that is left, while the workers are still there.
    except KeyboardInterrupt:
        raise Interrupted(found.result) from None
    for text in found.notices:
        notice(text)
    return found.result, found
