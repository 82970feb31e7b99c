"""What trees are grown from, and the forest that they form.

Targets and weights are whole numbers, so sums do not depend on their order, and the kernels grow
the very trees that the plain code does.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Mask

Singles = NDArray[np.float32]
Whole = NDArray[np.int32]
Bins = NDArray[np.uint8]
Numbers = NDArray[np.uint32]  # An unsigned index needs no test for being negative.

WINDOW = 16  # A node tries this many adjacent columns at once.
SPARE_WINDOWS = 2  # It tries these besides, if no column so far has varied.
FEWEST_TO_SPLIT = 4
DEEPEST = 40
MOST_ROWS = 8192  # Of one tree that scores a subset.
N_DRAWS = 2039
DRAW_BITS = 20
RESOLUTION = 256.0  # Of an importance, in parts of a whole weight.


class Rows(NamedTuple):
    """Rows with their targets. A class is a target of 1 in that class's output.

    Attributes:
        X: The subset's features. A missing value is minus infinity.
        outputs: Each row's class; 0 under a numeric target.
        amounts: Its target times its weight.
        weights: Its weight, at least 1.
    """

    X: Singles
    outputs: Whole
    amounts: Whole
    weights: Whole


class Plan(NamedTuple):
    """All that decides how trees grow on some rows.

    Attributes:
        trains: For each tree and row, whether the tree learns from the row.
        columns: The features in shuffled order, several times over, for the windows to lie on.
        floors: For each of those, infinity if it is categorical, and else minus infinity.
        draws: Pairs of random numbers, which pick a node's window and its pivot row.
        n_windows: How many windows a node tries.
        n_outputs: The number of classes, or 1.
    """

    trains: Mask
    columns: Whole
    floors: Singles
    draws: NDArray[np.int64]
    n_windows: int
    n_outputs: int


class Forest(NamedTuple):
    """Trees as columns of nodes, and their leaves' entries. Node t is the root of tree t.

    Attributes:
        children: Each node's first child, which the second follows; 0 for a leaf.
        features: With `lows` and `highs`, the test: a value between them leads to the first child.
        weights: The weight of the node's rows.
        gains: The fall in squared error that each test brought about.
        spans: Where a leaf's entries start and end. It has none for a class that its rows lack.
        outputs: Each entry's output, ascending within a leaf.
        values: The mean target of the leaf's rows, in that output.
    """

    children: Whole
    features: Whole
    lows: Singles
    highs: Singles
    weights: Floats
    gains: Floats
    spans: Whole
    outputs: Whole
    values: Floats

    def part(self, nodes: slice, entries: slice) -> "Forest":
        columns: list[Any] = [column[nodes] for column in self[:-2]]
        columns += self.outputs[entries], self.values[entries]
        return Forest(*columns)


def empty_forest(plan: Plan) -> Forest:
    """Room for the most nodes that the trees can have. Memory that is never touched is free."""
    n_entries = int(np.count_nonzero(plan.trains))
    n = 2 * n_entries + len(plan.trains)
    children, features = np.empty((2, n), np.int32)
    lows, highs = np.empty((2, n), np.float32)
    entries = np.empty((n, 2), np.int32), np.empty(n_entries, np.int32), np.empty(n_entries)
    return Forest(children, features, lows, highs, np.empty(n), np.empty(n), *entries)


def draw_number(tree: int, depth: int, first_row: int, window: int) -> int:
    """Which of the draws a node takes. It does not depend on the order in which nodes are grown."""
    return (977 * tree + 61 * depth + first_row + 331 * window) % N_DRAWS
