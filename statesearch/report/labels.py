"""What the pictures call scores, sizes, features and moves."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.output.text import printable, score_label

_DOTS = "\N{HORIZONTAL ELLIPSIS}"
_LONGEST_NAME = 24
_LONGEST_MOVE = 32
_MOST_NAMES_IN_A_MOVE = 3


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


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + _DOTS


def short_names(names: Iterable[str], longest: int = _LONGEST_NAME) -> dict[str, str]:
    """A label for each name. A long one keeps the part in which it differs from the others."""
    ordered = sorted(set(names))
    pairs = itertools.pairwise(["", *ordered, ""])
    shared = [_shared_start(*pair) for pair in pairs]
    labels = {
        name: _cut_around(name, max(shared[index : index + 2]), longest)
        for index, name in enumerate(ordered)
    }
    counts = Counter(labels.values())
    return {name: printable(it if counts[it] == 1 else name) for name, it in labels.items()}


def _shared_start(first: str, second: str) -> int:
    differ = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differ, min(len(first), len(second)))


def _cut_around(name: str, place: int, longest: int) -> str:
    if len(name) <= longest or place < longest * 2 // 3:
        return shortened(name, longest)
    head = longest // 3
    room = longest - head - 1
    start = min(place - room // 3, len(name) - room)
    return name[:head] + _DOTS + shortened(name[start:], room)


def describe_move(result: Result, before: Subset, after: Subset) -> str:
    """What was added and removed: a few features by name, and more by their count."""
    return _move(_changes(result, before, after), _MOST_NAMES_IN_A_MOVE)


def short_moves(result: Result, moves: Sequence[tuple[Subset, Subset]]) -> list[str]:
    """The same for each of these moves, short enough to be written in a picture."""
    changes = [_changes(result, before, after) for before, after in moves]
    short = short_names(name for change in changes for names in change for name in names)
    texts = []
    for change in changes:
        spelled = [[short[name] for name in names] for names in change]
        text = _move(spelled, _MOST_NAMES_IN_A_MOVE)
        if len(text) > _LONGEST_MOVE:
            text = _move(spelled, 1)
        texts.append(text)
    return texts


def _changes(result: Result, before: Subset, after: Subset) -> list[list[str]]:
    return [result.names_of(after - before), result.names_of(before - after)]


def _move(change: list[list[str]], most_names: int) -> str:
    parts = []
    for sign, names in zip("+\N{MINUS SIGN}", change, strict=True):
        if len(names) > most_names:
            parts.append(f"{sign} {len(names):,} features")
        elif names:
            parts.append(f"{sign} {', '.join(names)}")
    return " ".join(parts)
