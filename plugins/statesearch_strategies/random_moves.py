"""Random subsets and random moves that keep within the size bounds."""

import itertools

import statesearch as ss

_OPERATORS = ("add", "remove", "swap")
_EVENLY_DRAWN_SIZES = 10


def random_subset(search: ss.Search, most_sizes: int | None = None) -> ss.Subset:
    """Any subset within the size bounds, or of the smallest `most_sizes` sizes within them.

    The first few sizes are about equally likely, and beyond them each doubling is. Were all sizes
    equally likely, a wide table would hardly ever yield a small subset.
    """
    n_sizes, scale = search.max_size - search.min_size + 1, _EVENLY_DRAWN_SIZES
    n_sizes = min(n_sizes, most_sizes or n_sizes)
    extra = int(scale * ((1 + n_sizes / scale) ** search.rng.random() - 1))
    size = min(search.min_size + extra, search.max_size)
    return ss.Subset(search.rng.choice(search.n_features, size, replace=False).tolist())


def random_move(search: ss.Search, subset: ss.Subset) -> tuple[ss.Subset, str]:
    """A neighbour, and the operator that leads to it; the subset itself if it has none.

    The operator is drawn first. Flipping any one feature would nearly always add, on a wide table.
    """
    inside, draw = subset.positions, search.rng.random  # Several times faster than rng.integers.
    size = len(inside)
    has_room = size < search.max_size, size > search.min_size, 0 < size < search.n_features
    if not (operators := tuple(itertools.compress(_OPERATORS, has_room))):
        return subset, "move"
    operator = operators[int(draw() * len(operators))]
    moved = [] if operator == "add" else [inside[int(draw() * size)]]
    if operator != "remove":
        moved.append(_outsider(inside, int(draw() * (search.n_features - size))))
    return subset ^ moved, operator


def _outsider(inside: tuple[int, ...], n_before: int) -> int:
    """The position that is not inside, and has this many such before it."""
    position = n_before
    for each in inside:
        if each > position:
            break
        position += 1
    return position
