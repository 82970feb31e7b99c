"""A selection, as `statesearch select` prints it."""

from statesearch.cli.terminal import print_table, say
from statesearch.engine.result import Result
from statesearch.engine.subset import Subset

_MOST_SIZES = 25
_MOST_NAMES = 8


def print_result(result: Result) -> None:
    count = f"{len(result.subset)} of {len(result.feature_names):,}"
    say(f"Selected {count} features: {', '.join(result.features)}", "bold")
    for line in result.explain():
        say(line)
    say()
    print_sizes(result)


def print_sizes(result: Result) -> None:
    """The best subset of each size; in a long search, of the sizes around the answer."""
    states = list(result.by_size.values())
    answer_size = result.states[result.answer].size
    n_below = sum(state.size < answer_size for state in states)
    first = max(min(n_below - _MOST_SIZES // 2, len(states) - _MOST_SIZES), 0)
    rows, above = [], Subset()
    for state in states[first : first + _MOST_SIZES]:
        mark = "*" * (state.subset == result.subset)
        rows.append(
            (f"{mark} {state.size}", f"{state.score:.4f}", _spell(result, state.subset, above))
        )
        above = state.subset
    print_table([">size", ">score", "best subset of that size"], rows)
    if len(states) > len(rows):
        say(f"({len(states) - len(rows):,} more sizes are in --json)")


def _spell(result: Result, subset: Subset, above: Subset) -> str:
    """The subset's names or, where that is shorter, its difference from the row above."""
    if len(subset ^ above) >= len(subset):
        return _names(result, subset)
    added, removed = subset - above, above - subset
    return f"the above + {_names(result, added)}" + f" - {_names(result, removed)}" * bool(removed)


def _names(result: Result, subset: Subset) -> str:
    names = result.names_of(subset)
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)
