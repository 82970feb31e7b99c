"""What the pictures call scores, sizes, features and moves."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.output.text import name_list, printable, score_label, shortened

_DOTS = "\N{HORIZONTAL ELLIPSIS}"
_LONGEST_NAME = 24
_LONGEST_MOVE = 20


def own_metric(result: Result) -> str:
    """What the search's scores measure."""
    metric = score_label(result.metric)
    return f"{metric} less the penalty" if has_penalty(result) else metric


def own_label(result: Result) -> str:
    """The same, said so that it cannot pass for a held-out score."""
    if result.data is None:
        return own_metric(result)
    return f"search's own {own_metric(result)} (optimistic)"


def has_penalty(result: Result) -> bool:
    return bool(result.settings.get("penalty"))


def has_groups(result: Result) -> bool:
    feature_map = result.feature_map
    return feature_map.has_groups or feature_map.required_size < len(feature_map.required)


def size_label(result: Result) -> str:
    return "size (a group of features counts as one)" if has_groups(result) else "features"


def short_names(names: Iterable[str], longest: int = _LONGEST_NAME) -> dict[str, str]:
    """A label for each name. A long one keeps the part in which it differs from the others."""
    ordered = sorted(set(names))
    pairs = itertools.pairwise(["", *ordered, ""])
    # How many letters each name has in common with the one before, from the start.
    shared = [sum(itertools.takewhile(bool, map(str.__eq__, *pair))) for pair in pairs]
    labels = {
        name: _cut_around(name, max(shared[index : index + 2]), longest)
        for index, name in enumerate(ordered)
    }
    counts = Counter(labels.values())
    return {name: printable(it if counts[it] == 1 else name) for name, it in labels.items()}


def _cut_around(name: str, place: int, longest: int) -> str:
    if len(name) <= longest or place < longest * 2 // 3:
        return shortened(name, longest)
    head = longest // 3
    room = longest - head - 1
    start = min(place - room // 3, len(name) - room)
    return name[:head] + _DOTS + shortened(name[start:], room)


def describe_move(
    result: Result, before: Subset, after: Subset, room: float, spell: Callable[[str], str] = str
) -> str:
    """What was added and what was removed, in about so many letters."""
    changes = {"+": after - before, "\N{MINUS SIGN}": before - after}
    parts = {sign: result.names_of(part) for sign, part in changes.items() if part}
    lists = {sign: name_list(map(spell, names), room / len(parts)) for sign, names in parts.items()}
    return printable(" ".join(f"{sign} {names}" for sign, names in lists.items()))


def short_moves(result: Result, path: Sequence[Subset]) -> list[str]:
    """The same for each step along a path, short enough to be written in a picture."""
    short = short_names(name for subset in path for name in result.names_of(subset)).__getitem__
    return [describe_move(result, a, b, _LONGEST_MOVE, short) for a, b in itertools.pairwise(path)]
