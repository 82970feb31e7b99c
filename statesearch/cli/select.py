"""`statesearch select`."""

import math
from functools import partial
from typing import Any

from statesearch import api
from statesearch.analysis.assess.answer import Answer
from statesearch.analysis.assess.assessment import Assessment
from statesearch.analysis.assess.judges import final_learner, make_judge
from statesearch.analysis.assess.model import FinalModel
from statesearch.analysis.assess.run import DEFAULT_FOLDS, assess_with
from statesearch.cli import inputs, outputs
from statesearch.cli.command_line import quicker, spelled, without_folders
from statesearch.cli.flags import DataArgument, EvaluatorFlag, JsonFlag, SearchFlags, TableFlags
from statesearch.cli.outputs import print_json, print_table, say
from statesearch.data.dataset import Dataset
from statesearch.data.description import describe
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.errors import HeldOutError, OptionError, OutOfTimeError, StateSearchError
from statesearch.output.files import suffix_of
from statesearch.output.text import screen_lines
from statesearch.output.waiting import tell, waiting
from statesearch.procedure import BaseProcedure
from statesearch.report import sections, write_report

_LINES = 26  # What a screen of 30 leaves, beside the progress and the last lines.
_MOST_SIZES = 25


def select(
    data: DataArgument,
    /,
    *,
    strategy: str | None = None,
    evaluator: EvaluatorFlag = None,
    outer_folds: int = DEFAULT_FOLDS,
    test: str | None = None,
    judge: str | None = None,
    json: JsonFlag = False,
    verbose: bool = False,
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
        strategy: `name` or `name:option=value,...`; `statesearch plugins` lists them.
        outer_folds: Search again in this many folds, for a held-out score. With 0 it only searches,
            and confirms no feature.
        test: A table with the same columns, on which to take the held-out score.
        judge: The learner behind the held-out score and --predict; by default the evaluator.
        verbose: Also print every name, the search's own score, the reasons and each size.
        report: Write an HTML page with the verdict, charts and the explored graph.
        graph: Write the explored graph: .graphml, .gexf, .json or .dot.
        save: Write the whole result as JSON, which `Result.load` reads.
        output: Write the table with only the chosen features: .csv, .tsv, .xlsx, .parquet or .arff.
        predict: A new table to predict, which needs only the chosen columns.
        predictions: Write its identifiers, predictions and probabilities here: .csv or .tsv.
    """
    journal = search.journal if search else None
    files = {"graph": graph, "save": save, "report": report, "output": output, "journal": journal}
    inputs.check_destinations([data, test, predict], **files, predictions=predictions)
    outputs.check_prediction(predict, predictions)
    if outer_folds < 0 or outer_folds == 1:
        raise OptionError(f"--outer-folds must be at least 2, or 0 for none, not {outer_folds}")
    if graph:
        from statesearch.engine.result.graph import WRITERS

        suffix_of(graph, WRITERS, "graph")
    api.make_procedure(strategy, evaluator, {})  # Refuses a bad spec before the table is read.
    dataset = inputs.read_table(data, table, verbose=verbose)
    procedure = api.make_procedure(strategy, evaluator, inputs.search_keywords(search, dataset))
    learner = None if judge is None else make_judge(judge, dataset, procedure.scoring)
    if output:
        from statesearch.data.writing import check_output, write_selection

        check_output(dataset, output)

    flags: dict[str, Any] = {"data": data, "strategy": strategy, "evaluator": evaluator}
    flags |= inputs.given(table) | inputs.given(search) | {"test": test, "judge": judge}
    flags |= {} if outer_folds == DEFAULT_FOLDS else {"outer_folds": outer_folds}

    def show(result: Result, assessment: Assessment | None) -> None:
        answer = assessment.answer if assessment else Answer.of_search(result)
        if json:
            more = {"data": describe(dataset), "held_out": assessment and assessment.summary()}
            print_json({"answer": answer.summary(), **result.summary(), **more})
        else:
            notes = inputs.notes_on(assessment.data if assessment else dataset, verbose)
            notes += assessment.notices if assessment else []
            _print(answer, result, assessment, verbose, _LINES - screen_lines(notes))

    def write_predicted(result: Result, found: Assessment | None, path: str) -> None:
        if predict and result.stopped != "interrupted":
            with procedure.resources():
                final = final_learner(procedure, learner, dataset)
                model = found.model if found else FinalModel(final, dataset, result.subset)
            outputs.write_predictions(model, predict, path)

    def deliver(result: Result, assessment: Assessment | None = None) -> None:
        shown = spelled(without_folders(flags))
        writers: list[outputs.Writer] = [
            (save, result.save),
            (graph, result.write_graph),
            (output, lambda path: write_selection(dataset, result.indices, path)),
            (report, partial(write_report, assessment or result, command=shown)),
            (predictions, partial(write_predicted, result, assessment)),
        ]
        outputs.deliver(partial(show, result, assessment), writers)

    in_full = bool(json or verbose or report)
    advice = "" if procedure.settings.max_seconds is not None else f"quicker: {quicker(flags)}"
    try:
        with inputs.workers(search), waiting("selecting", advice=advice):
            found = _search(procedure, dataset, outer_folds, test, learner, in_full)
    except OutOfTimeError as error:
        raise OutOfTimeError(f"{error}\nTry: {quicker(flags)}") from None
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
    procedure: BaseProcedure, data: Dataset, folds: int, test: str | None, judge: Any, in_full: bool
) -> tuple[Result, Assessment | None]:
    """The search on all rows and, if it is wanted and the table allows one, its assessment."""
    if not folds and test is None:
        return procedure.run(data), None
    try:
        found = assess_with(procedure, data, folds=folds, test=test, judge=judge)
    except HeldOutError as error:
        if test is not None:
            raise
        tell(f"there is no held-out score: {error}")
        return error.result or procedure.run(data), None
    try:
        (found if in_full else found.answer).summary()  # While the workers are still there.
    except KeyboardInterrupt:
        raise Interrupted(found.result) from None
    for text in (*found.data.notices, *found.notices):  # Stricter folds add to the table's.
        if text not in data.notices:
            tell(text)
    return found.result, found


def _print(
    answer: Answer, result: Result, found: Assessment | None, verbose: bool, most: int
) -> None:
    """The answer. Without a held-out score, the search's own figures fill the rest of a screen."""
    lines = answer.lines(math.inf if verbose else most if found else most / 2)
    for line in lines:
        say(line, "bold" if line == answer.verdict or line.startswith("Selected") else "")
    shown = [search := sections.search(result, found)]
    n_left = most - screen_lines([*lines, *search.lines]) - 3
    if verbose:
        shown += [sections.reasons(found), sections.sizes(result, found, _MOST_SIZES, 200)]
    elif found:
        shown = [sections.Section("", ["--verbose adds every name, the search and each size."])]
    elif n_left > 2:
        shown.append(sections.sizes(result, found, n_left, 32))
    for section in filter(lambda each: each.lines, shown):
        for line in ["", *section.lines]:
            say(line)
        if section.table[1]:
            print_table(*section.table)
