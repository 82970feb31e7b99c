"""`statesearch benchmark`."""

import itertools
import os
from functools import partial
from pathlib import Path
from typing import Any

from statesearch import report
from statesearch.analysis.assess.run import DEFAULT_FOLDS
from statesearch.analysis.benchmark import run
from statesearch.analysis.benchmark.results import TABLE_FORMATS, Benchmark
from statesearch.api import make_procedure
from statesearch.cli import outputs
from statesearch.cli.flags import JsonFlag, SearchFlags, TableFlags
from statesearch.cli.inputs import check_destinations, read_table, search_keywords, split, workers
from statesearch.cli.outputs import print_found
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError, SearchError
from statesearch.output.files import suffix_of
from statesearch.plugins.registry import load_from_file


def benchmark(
    *data: str,
    strategy: list[str] | None = None,
    evaluator: list[str] | None = None,
    selector: list[str] | None = None,
    folds: int = DEFAULT_FOLDS,
    seeds: int = 1,
    judge: str | None = None,
    truth: list[str] | None = None,
    folder: str | None = None,
    json: JsonFlag = False,
    csv: str | None = None,
    results: str | None = None,
    plot_ranks: str | None = None,
    plot_sizes: str | None = None,
    plot_progress: str | None = None,
    table: TableFlags | None = None,
    search: SearchFlags | None = None,
) -> None:
    """Rank methods over many tables, by their scores on held-out rows.

    Each strategy with each evaluator is a method, and so is each selector.

    Args:
        data: Files or example sets. FILE:COLUMN names the target of one file.
        strategy: Once for each strategy.
        evaluator: Once for each evaluator.
        selector: Once for each scikit-learn selector: file.py:name.
        folds: The outer folds, which are the same for every method and seed.
        seeds: Run each with this many seeds, counting from --seed.
        judge: The learner behind every held-out score; by default each method's own.
        truth: Once for each table whose true features are known: TABLE=a,b,c, or TABLE= if none
            is. It adds precision and recall.
        folder: Keep each finished run here, so that the command resumes.
        csv: Write a row for each run.
        results: Write the table of scores: .md, .tex or .csv.
        plot_ranks: Draw the critical-difference diagram: .png, .svg or .pdf.
        plot_sizes: Draw the score against the size.
        plot_progress: Draw the mean best score against the subsets scored.
    """
    pictures = {"plot-ranks": plot_ranks, "plot-sizes": plot_sizes, "plot-progress": plot_progress}
    plotters = report.plot_ranks, report.plot_score_and_size, report.plot_mean_progress
    plots = list(zip(pictures.values(), plotters, strict=True))
    sources = [_source_and_target(text) for text in data]
    check_destinations([source for source, _ in sources], csv=csv, results=results, **pictures)
    if results:
        suffix_of(results, TABLE_FORMATS, "table")
    methods = _methods(strategy or [], evaluator or [], selector or [])
    tables = _tables(sources, table)
    keywords = search_keywords(search, next(iter(tables.values())))
    keywords |= {"truth": _truth(truth or [], list(tables))}

    def deliver(found: Benchmark) -> None:
        writers: list[outputs.Writer] = [(csv, found.write_csv), (results, found.write_table)]
        drawers = [(path, partial(outputs.write_picture, plot, found)) for path, plot in plots]
        outputs.deliver(partial(print_found, found, json), [*writers, *drawers])

    try:
        with workers(search):
            found = run.benchmark(
                tables, methods, folds=folds, seeds=seeds, judge=judge, folder=folder, **keywords
            )
    except run.BenchmarkInterrupted as interrupt:
        if interrupt.benchmark.runs:
            deliver(interrupt.benchmark)
        raise
    if all(outcome.error for outcome in found.runs.values()):
        raise SearchError(f"every run failed: {next(iter(found.runs.values())).error}")
    deliver(found)


def _methods(strategies: list[str], evaluators: list[str], selectors: list[str]) -> dict[str, Any]:
    methods: dict[str, Any] = {}
    if strategies or evaluators:
        default: list[str | None] = [None]
        for strategy, evaluator in itertools.product(strategies or default, evaluators or default):
            make_procedure(strategy, evaluator, {})  # Refuses a bad spec before a table is read.
            named = [strategy] if strategy and len(evaluators) < 2 else [strategy, evaluator]
            label = " + ".join(filter(None, named))
            methods[label] = {"strategy": strategy, "evaluator": evaluator}
    names = [reference.rpartition(":")[2] for reference in selectors]
    for name, reference in zip(names, selectors, strict=True):
        is_taken = name in methods or names.count(name) > 1
        methods[reference if is_taken else name] = load_from_file(reference)
    if not methods:
        raise OptionError("name the methods, with --strategy, --evaluator or --selector")
    return methods


def _truth(flags: list[str], tables: list[str]) -> dict[str, list[str]]:
    truth: dict[str, list[str]] = {}
    for flag in flags:
        table, equals, features = flag.partition("=")
        if not equals:
            raise OptionError(f'--truth takes TABLE=a,b,c, as in "{tables[0]}={flag}"')
        truth.setdefault(table if table in tables else Path(table).stem, []).extend(split(features))
    return truth


def _source_and_target(text: str) -> tuple[str, str | None]:
    file, colon, column = text.rpartition(":")
    is_split = colon and os.path.exists(file) and not os.path.exists(text)
    return (file, column) if is_split else (text, None)


def _tables(sources: list[tuple[str, str | None]], flags: TableFlags | None) -> dict[str, Dataset]:
    """Each under its file's stem, or under all that was typed where stems are alike."""
    if not sources:
        raise OptionError("name the tables: files, or example sets such as wine")
    stems = [Path(source).stem for source, _ in sources]
    tables = {}
    for stem, (source, target) in zip(stems, sources, strict=True):
        name = stem if stems.count(stem) == 1 else ":".join(filter(None, [source, target]))
        tables[name] = read_table(source, flags, target)
    return tables
