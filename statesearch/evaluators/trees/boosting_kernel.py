"""Rounds of gradient boosting on histograms (Friedman 2001; Ke et al. 2017).

Let g and h be a row's first and second derivatives of the loss, and G and H their sums in a node.
The node's value is -G / (H + penalty), and its merit G^2 / (H + penalty). A tree grows by splitting
the leaf whose children gain most in merit.

The plain twin is scikit-learn's `HistGradientBoosting`, which the tests hold to the same trees. It
is four times slower on a few thousand rows, and holds the GIL between nodes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.jit.compiling import inlined, lean_kernel

Numbers = NDArray[np.uint32]  # An unsigned index needs no test for being negative.
Pairs = NDArray[np.complex128]  # g + ih, so that one instruction adds both.

# The columns of a node. Bins up to LAST_BIN go to CHILD, and the rest to the node after it. Its
# rows are the members from START to STOP, and SLOT numbers its histogram.
CHILD, FEATURE, LAST_BIN, VALUE, GAIN, G, H, G_FIRST, H_FIRST, START, STOP, SLOT = range(12)
N_COLUMNS = 12


class Problem(NamedTuple):
    """Binned rows. The first have targets and are learnt from; the rest are only predicted.

    Attributes:
        bins: Features by rows.
        cells: Row after row, the places of its bins in a histogram. Each feature's usual bin
            is left out, so that zeros cost nothing.
        starts: Where each row's cells start.
        offsets: Where each feature's bins start in a histogram.
        usual: The place of each feature's usual bin.
        fewest: The fewest rows in a leaf, as far as H tells.
    """

    bins: NDArray[np.uint8]
    cells: Numbers
    starts: Ints
    offsets: Numbers
    usual: Numbers
    y: Floats
    weights: Floats
    is_binary: bool
    rate: float
    penalty: float
    fewest: float


def binned(X: NDArray[np.float32], edges: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Features by rows: how many of the feature's 128 edges lie below the value."""
    bins = np.empty(X.shape[::-1], np.uint8)
    _bisect(X, edges, bins)
    return bins


@lean_kernel
def _bisect(X: NDArray[np.float32], edges: NDArray[np.float32], bins: NDArray[np.uint8]) -> None:
    """Without a branch, which makes it ten times as fast as `searchsorted`."""
    for row in range(len(X)):
        for feature in range(len(bins)):
            below = 0
            for step in (64, 32, 16, 8, 4, 2, 1):
                below += step * (edges[feature, np.uint64(below + step - 1)] < X[row, feature])
            bins[feature, row] = below


@lean_kernel
def boost(
    problem: Problem,
    tried: NDArray[np.bool_],
    trees: Floats,
    outputs: Floats,
    slopes: Pairs,
    histograms: Pairs,
    members: Numbers,
) -> None:
    """Grow `trees`, which start as zeros, and add them to the rows' `outputs`.

    `tried` says for each tree and node, from there on, which features the node tries.
    """
    for tree in range(len(trees)):
        nodes, total = trees[tree], 0j
        for row in range(len(problem.y)):
            said, curvature = outputs[row], 1.0
            if problem.is_binary:
                said = 1 / (1 + math.exp(-said))
                curvature = said * (1 - said)
            weight = problem.weights[row]
            slopes[row] = complex(weight * (said - problem.y[row]), weight * curvature)
            total += slopes[row]
        for row in range(len(outputs)):
            members[row] = row
        nodes[0, G], nodes[0, H], nodes[0, STOP] = total.real, total.imag, len(outputs)
        n_nodes, small, large = 1, 0, 0
        while n_nodes < len(nodes):
            # The smaller child is counted, and the larger is what that leaves of their parent.
            counted, left = histograms[int(nodes[small, SLOT])], histograms[int(nodes[large, SLOT])]
            _count(problem, nodes[small], members, slopes, counted)
            for place in range(len(left) if large else 0):
                left[place] -= counted[place]
            for at in range(max(n_nodes - 2, 0), n_nodes):
                _find_test(problem, nodes[at], histograms[int(nodes[at, SLOT])], tried[tree, at:])
            best, most = 0, 0.0
            for at in range(n_nodes):
                if not nodes[at, CHILD] and nodes[at, GAIN] > most:
                    best, most = at, nodes[at, GAIN]
            if not most:
                break
            parent, first, second = nodes[best], nodes[n_nodes], nodes[n_nodes + 1]
            middle = _partition(problem.bins[int(parent[FEATURE])], parent, members)
            parent[CHILD] = n_nodes
            first[G], first[H] = parent[G_FIRST], parent[H_FIRST]
            second[G], second[H] = parent[G] - first[G], parent[H] - first[H]
            first[START], first[STOP] = parent[START], middle
            second[START], second[STOP] = middle, parent[STOP]
            is_longer = 2 * middle > parent[START] + parent[STOP]
            small, large = n_nodes + is_longer, n_nodes + 1 - is_longer
            nodes[small, SLOT], nodes[large, SLOT] = (n_nodes + 1) // 2, parent[SLOT]
            n_nodes += 2
        for at in range(n_nodes):
            if not nodes[at, CHILD]:
                value = -problem.rate * nodes[at, G] / (nodes[at, H] + problem.penalty)
                nodes[at, VALUE] = value
                for place in _span(nodes[at, START], nodes[at, STOP]):
                    outputs[members[place]] += value


@inlined
def _span(start: Any, stop: Any) -> range:
    return range(np.uint64(start), np.uint64(stop))


@inlined
def _count(
    problem: Problem, node: Floats, members: Numbers, slopes: Pairs, histogram: Pairs
) -> None:
    for place in range(len(histogram)):
        histogram[place] = 0
    for place in _span(node[START], node[STOP]):
        row = members[place]
        if row >= len(problem.y):  # A node's rows stay in order.
            break
        slope = slopes[row]
        for at in _span(problem.starts[row], problem.starts[row + 1]):
            histogram[problem.cells[at]] += slope


@inlined
def _find_test(problem: Problem, node: Floats, histogram: Pairs, tried: NDArray[np.bool_]) -> None:
    whole, penalty = complex(node[G], node[H]), problem.penalty
    n_rows = (node[STOP] - node[START]) * len(problem.y) / problem.bins.shape[1]
    least = problem.fewest * node[H] / n_rows
    before = best = node[G] * node[G] / (node[H] + penalty)
    for feature in range(len(problem.bins) if n_rows >= 2 * problem.fewest else 0):
        if not tried[feature]:
            continue
        start, stop = problem.offsets[feature], problem.offsets[feature + 1]
        histogram[problem.usual[feature]], rest, first = 0, whole, 0j
        for place in _span(start, stop):
            rest -= histogram[place]
        histogram[problem.usual[feature]] = rest
        for place in _span(start, stop - 1):
            first += histogram[place]
            second = whole - first
            a, b = first.imag + penalty, second.imag + penalty
            merit = first.real * first.real * b + second.real * second.real * a  # Times a b.
            if merit > best * a * b and first.imag >= least and second.imag >= least:
                best = merit / (a * b)
                node[GAIN], node[FEATURE], node[LAST_BIN] = best - before, feature, place - start
                node[G_FIRST], node[H_FIRST] = first.real, first.imag


@inlined
def _partition(bins: NDArray[np.uint8], node: Floats, members: Numbers) -> int:
    """Put the first child's rows first, and say where they end. Half of `members` is spare."""
    last, middle, spare = np.uint8(node[LAST_BIN]), np.uint64(node[START]), np.uint64(len(bins))
    for place in _span(node[START], node[STOP]):
        members[middle] = members[spare] = row = members[place]
        middle += np.uint64(bins[row] <= last)
        spare += np.uint64(bins[row] > last)
    for place in _span(middle, node[STOP]):
        members[place] = members[place - middle + np.uint64(len(bins))]
    return int(middle)
