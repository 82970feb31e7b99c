"""`statesearch relevance`."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from statesearch.analysis import relevance as analysis
from statesearch.cli import outputs
from statesearch.cli.flags import DataArgument, JsonFlag, TableFlags
from statesearch.cli.inputs import check_destinations, feature_list, read_table
from statesearch.cli.outputs import print_json, print_table, say
from statesearch.output.text import first_few
from statesearch.output.waiting import tell
from statesearch.report import plot_relevance


def relevance(
    data: DataArgument,
    /,
    *,
    fdr: float = 0.1,
    required: list[str] | None = None,
    excluded: list[str] | None = None,
    exact: bool | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    max_seconds: float | None = None,
    progress: Annotated[bool, Parameter(negative="--no-progress")] = True,
    json: JsonFlag = False,
    plot: str | None = None,
    table: TableFlags | None = None,
) -> None:
    """Tell which features are needed, with the share of false discoveries held.

    Args:
        fdr: The share of false ones to allow, on average, among the strong features and the groups.
        required: Covariates, by name or position: a,b. The question is what the others add.
        excluded: Features to treat as if the table lacked them.
        exact: Take a small discrete table as the whole distribution, however it looks.
        seed: The seed of the random walk.
        n_jobs: The cores to use. By default, all.
        max_seconds: Answer after this many seconds, whether or not the walk has converged.
        progress: Show progress.
        plot: Draw the probabilities: .png, .svg or .pdf.
    """
    check_destinations([data], plot=plot)
    dataset = read_table(data, table)
    found = analysis.relevance(
        dataset,
        fdr=fdr,
        required=feature_list(required or (), dataset.feature_names),
        excluded=feature_list(excluded or (), dataset.feature_names),
        exact=exact,
        seed=seed,
        n_jobs=n_jobs,
        max_seconds=max_seconds,
        progress=progress,
    )
    if found.witnesses and not found.exact:
        tell("the rows look like a sample, so differences that may be chance decide nothing")
    for text in found.notices:
        tell(text)
    show = partial(print_json, found.summary()) if json else partial(_print, found)
    outputs.deliver(show, [(plot, partial(outputs.write_picture, plot_relevance, found))])


def _print(found: analysis.Relevance) -> None:
    if found.exact:
        kinds = ((n, k) for k in ("strong", "weak", "irrelevant") for n in getattr(found, k))
        rows = [(n, kind, found.explain(n) if n in found.witnesses else "") for n, kind in kinds]
        print_table(["feature", "relevance", "witness"], rows)
        return
    if rows := [(kind, f"{chance:.2f}", name) for name, kind, chance in found.ranking(0)]:
        print_table(["relevance", ">probability", "feature"], rows)
        say()
        say(f"The false discovery rate of this list is set to {found.fdr:g}.")
    else:
        say(f"No feature is shown to be needed, at a false discovery rate of {found.fdr:g}.")
    meanings = {"weak": "related, but not shown to be needed", "undecided": "no evidence"}
    for kind, meaning in meanings.items():
        if names := getattr(found, kind):
            say(f"{kind} ({meaning}): {first_few(names, 10)}")
