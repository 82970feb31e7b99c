"""Random subsets and random moves that keep within the size bounds."""

import statesearch as ss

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
    size = len(subset)
    has_room = {
        "add": size < search.max_size,
        "remove": size > search.min_size,
        "swap": 0 < size < search.n_features,
    }
    operators = [operator for operator, fits in has_room.items() if fits]
    if not operators:
        return subset, "move"
    operator = operators[_below(search, len(operators))]
    moved = [] if operator == "add" else [subset.positions[_below(search, size)]]
    if operator != "remove":
        moved.append(_outsider(search, subset))
    return subset ^ moved, operator


def _outsider(search: ss.Search, subset: ss.Subset) -> int:
    position = _below(search, search.n_features - len(subset))
    for inside in subset:
        if inside > position:
            break
        position += 1
    return position


def _below(search: ss.Search, limit: int) -> int:
    return int(search.rng.random() * limit)  # Several times faster than rng.integers.
