"""`statesearch relevance`."""

from statesearch.analysis import relevance as analysis
from statesearch.cli.flags import DataArgument, JsonFlag, TableFlags
from statesearch.cli.inputs import read_table
from statesearch.cli.terminal import notice, print_json, print_table

_UNDECIDED = "what it changes may be chance"


def relevance(
    data: DataArgument,
    /,
    *,
    exact: bool | None = None,
    json: JsonFlag = False,
    table: TableFlags | None = None,
) -> None:
    """Tell which features of a small discrete table are strongly, weakly or not relevant.

    Args:
        exact: Take the table as the whole distribution, even if it looks like a sample.
    """
    found = analysis.relevance(read_table(data, table), exact=bool(exact))
    if not found.exact:
        notice("the rows look like a sample, so differences that may be chance decide nothing")
    if json:
        print_json(found.summary())
        return
    rows = [(name, "strong", found.explain(name)) for name in found.strong]
    rows += [(name, "weak", found.explain(name)) for name in found.weak]
    rows += [(name, "undecided", _UNDECIDED) for name in found.undecided]
    rows += [(name, "irrelevant", "") for name in found.irrelevant]
    print_table(["feature", "relevance", "witness"], rows)
