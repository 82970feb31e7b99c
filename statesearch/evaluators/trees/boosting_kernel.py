"""Rounds of gradient boosting on histograms (Friedman 2001; Ke et al. 2017).

Let g and h be a row's first and second derivatives of the loss, and G and H their sums in a node.
The node's value is -G / (H + penalty), and its merit G^2 / (H + penalty). A tree grows by splitting
the leaf whose children gain most in merit.

A tree's tests are found on a sample of the rows, drawn in proportion to |g| and weighted to make up
for that (Ibragimov and Gusev 2019). Its values come from all the rows.

The plain twin is scikit-learn's `HistGradientBoosting`, which the tests hold to the same trees if
the sample is all the rows. It is many times slower, and holds the GIL between nodes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.store import read_only
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.trees.forest import Bins, Numbers

Pairs = NDArray[np.complex128]  # g + ih, so that one instruction adds both.

# A tree has a row for each leaf. Leaf k takes those rows of an earlier leaf, its PARENT, whose bin
# of the FEATURE is past LAST_BIN. A leaf that was never made has no GAIN.
PARENT, FEATURE, LAST_BIN, GAIN, VALUE = range(5)
# A growing leaf has its best test in the same columns. Its rows are the members from START to
# STOP, and SLOT numbers its histogram.
G, H, G_FIRST, H_FIRST, START, STOP, SLOT = 0, *range(4, 10)

STEP = 10  # Rounds. The held-out loss is taken after each step.
DRAWS = 1024
_BLOCK = 4096  # Rows, whose leaves stay in the cache while they take a tree's tests.
_SURE = 2**16  # A chance of 1.
_LONGEST_STEP = 2.0  # Of log odds. Where a class is rare, Newton's step overshoots by far.


class Problem(NamedTuple):
    """Binned rows. The first are learnt from, and the rest are held out.

    Attributes:
        bins: Features by rows.
        cells: Row after row, the places of its bins in a histogram. Each feature's usual bin
            is left out, so that zeros cost nothing.
        starts: Where each of the first rows' cells start.
        offsets: Where each feature's bins start in a histogram.
        usual: The place of each feature's usual bin.
        draws: Random numbers: `DRAWS`, and one more for each feature and node.
        fewest: The fewest rows in a leaf, as far as H tells.
        density: A factor of each row's chance to be in the sample.
        patience: It ends once so many steps have gained nothing.
    """

    bins: Bins
    cells: NDArray[np.unsignedinteger]
    starts: Ints
    offsets: Ints
    usual: Ints
    y: Floats
    weights: Floats
    draws: Floats
    is_binary: bool
    rate: float
    penalty: float
    fewest: float
    density: float
    patience: float


class Growth(NamedTuple):
    """The trees so far, and room to grow the next.

    Attributes:
        losses: The held-out loss after each step.
        outputs: Each row's prediction. Of a class it is the odds against, which a leaf multiplies,
            so that no row needs an exponential.
        places: Each row's leaf.
        drawn: The slopes of the sample's rows, each divided by its chance.
    """

    trees: Floats
    losses: Floats
    outputs: Floats
    places: Bins
    slopes: Pairs
    drawn: Pairs
    members: Numbers
    leaves: Floats
    histograms: Pairs
    sums: Pairs

    @classmethod
    def of(cls, problem: Problem, n_steps: int, n_leaves: int, output: float) -> "Growth":
        n_rows = len(problem.y)
        slopes, drawn = np.empty((2, len(problem.starts) - 1), complex)
        return cls(
            np.zeros((n_steps * STEP, n_leaves, VALUE + 1)),
            np.full(n_steps, np.inf),
            np.full(n_rows, output),
            np.empty(n_rows, np.uint8),
            slopes,
            drawn,
            np.empty(2 * n_rows + 1, np.uint32),
            np.empty((n_leaves, SLOT + 1)),
            np.empty((n_leaves, problem.offsets[-1]), complex),
            np.empty(n_leaves, complex),
        )


def binned(X: Floats, edges: Floats) -> Bins:
    """Features by rows: how many of the feature's 128 edges lie below the value."""
    bins = np.empty(X.shape[::-1], np.uint8)
    _bisect(read_only(np.ascontiguousarray(X)), edges, bins)  # One type, so one compilation.
    return bins


@lean_kernel
def _bisect(X: Floats, edges: Floats, bins: Bins) -> None:
    """Without a branch, which makes it ten times as fast as `searchsorted`."""
    for row in range(len(X)):
        for feature in range(len(bins)):
            below = 0
            for step in (64, 32, 16, 8, 4, 2, 1):
                below += step * (edges[feature, np.uint64(below + step - 1)] < X[row, feature])
            bins[feature, row] = below


@lean_kernel
def predict(trees: Floats, bins: Bins, places: Bins, outputs: Floats) -> None:
    """Add the trees to the rows' outputs."""
    for at in range(len(trees)):
        _place(trees[at], bins, places)
        for row in range(len(outputs)):
            outputs[row] += trees[at, places[row], VALUE]


@lean_kernel
def boost(problem: Problem, growth: Growth, first: int, stop: int) -> bool:
    """Grow these of the trees, and say whether more are wanted."""
    outputs, slopes, by_g, by_h = growth.outputs, growth.slopes, 0.0, 0.0
    for at in range(first, stop):
        for row in range(len(slopes)):
            said, curvature, weight = outputs[row], 1.0, problem.weights[row]
            if problem.is_binary:
                said = 1 / (1 + said)
                curvature = said * (1 - said)
            slopes[row] = complex(weight * (said - problem.y[row]), weight * curvature)
        if at == first or at % STEP == 0:
            by_g, by_h = _chances(slopes, problem.density)
        tree, draw = growth.trees[at], problem.draws[at % DRAWS]
        count = _sample(growth, by_g, by_h, draw)
        _grow(problem, growth, count, problem.draws[int(draw * DRAWS) :], tree)
        _place(tree, problem.bins, growth.places)
        _add_values(problem, growth, tree)
        if at % STEP == STEP - 1 and len(outputs) > len(slopes):
            step = best = at // STEP
            growth.losses[step] = _held_out_loss(problem, outputs)
            for earlier in range(step):
                best = earlier if growth.losses[earlier] <= growth.losses[best] else best
            if step - best >= problem.patience:
                return False
    return True


@inlined
def _span(start: Any, stop: Any) -> range:
    return range(np.uint64(start), np.uint64(stop))


@inlined
def _chances(slopes: Pairs, density: float) -> tuple[float, float]:
    """The factors a and b of a row's chance a |g| + b h.

    The chances add up to (sum of |g|)^2 / (sum of g^2), which is few once most rows fit well. Those
    still count towards H, so a quarter of the chances go by h.
    """
    spread = squares = curvature = 1e-100
    for slope in slopes:
        spread, squares = spread + abs(slope.real), squares + slope.real * slope.real
        curvature += slope.imag
    total = _SURE * density * spread * spread / squares
    return 0.75 * total / spread, 0.25 * total / curvature


@inlined
def _sample(growth: Growth, by_g: float, by_h: float, draw: float) -> int:
    """Take a row whenever the running sum of the chances passes a whole number, and count them."""
    slopes, members, passed = growth.slopes, growth.members, int(draw * _SURE)
    for row in range(len(slopes)):
        members[np.uint64(passed // _SURE)] = row
        passed += int(min(by_g * abs(slopes[row].real) + by_h * slopes[row].imag, _SURE))
    for row in members[: passed // _SURE]:
        factor = _SURE / min(by_g * abs(slopes[row].real) + by_h * slopes[row].imag, _SURE)
        growth.drawn[row] = complex(slopes[row].real * factor, slopes[row].imag * factor)
    return passed // _SURE


@inlined
def _add_values(problem: Problem, growth: Growth, tree: Floats) -> None:
    outputs, places, sums = growth.outputs, growth.places, growth.sums
    for leaf in range(len(tree)):
        sums[leaf] = 0
    for row in range(len(growth.slopes)):
        sums[places[row]] += growth.slopes[row]
    for leaf in range(len(tree)):
        value = -problem.rate * sums[leaf].real / (sums[leaf].imag + problem.penalty)
        tree[leaf, VALUE] = min(max(value, -_LONGEST_STEP), _LONGEST_STEP)
    for leaf in range(len(tree) - 1, -1, -1):  # Each goes back into its parent.
        own, parent, value = sums[leaf], int(tree[leaf, PARENT]), tree[leaf, VALUE]
        if tree[leaf, GAIN]:  # The sample that chose the test flatters it.
            gain = _merit(problem, own) + _merit(problem, sums[parent])
            sums[parent] += own
            tree[leaf, GAIN] = max(gain - _merit(problem, sums[parent]), 1e-300)
        # The sum gives way to a factor and a term.
        sums[leaf] = complex(math.exp(-value), 0) if problem.is_binary else complex(1, value)
    for row in range(len(outputs)):
        outputs[row] = outputs[row] * sums[places[row]].real + sums[places[row]].imag


@inlined
def _merit(problem: Problem, total: complex) -> float:
    return total.real * total.real / (total.imag + problem.penalty)


@inlined
def _held_out_loss(problem: Problem, outputs: Floats) -> float:
    loss = 0.0
    for row in _span(len(problem.starts) - 1, len(outputs)):
        said, y = outputs[row], problem.y[row]
        miss = math.log1p(said if y else 1 / said) if problem.is_binary else (said - y) * (said - y)
        loss += problem.weights[row] * miss
    return loss


@inlined
def _grow(problem: Problem, growth: Growth, count: int, draws: Floats, tree: Floats) -> None:
    """Node k tries feature j if draw j + k is over a half, or if there are hardly any others."""
    leaves, histograms, whole = growth.leaves, growth.histograms, 0j
    for place in range(count):
        whole += growth.drawn[growth.members[place]]
    _begin(leaves[0], whole.real, whole.imag, 0, count)
    leaves[0, SLOT] = small = large = 0
    for new in range(1, len(tree)):
        # The smaller child is counted, and the larger is what that leaves of their parent.
        counted, left = histograms[int(leaves[small, SLOT])], histograms[int(leaves[large, SLOT])]
        _count(problem, leaves[small], growth.members, growth.drawn, counted)
        for place in range(len(left) if new > 1 else 0):
            left[place] -= counted[place]
        for child in range(min(new, 2)):
            leaf = leaves[large if child else small]
            n_rows = (leaf[STOP] - leaf[START]) * len(growth.slopes) / count
            _find_test(problem, leaf, n_rows, histograms[int(leaf[SLOT])], draws[2 * new + child :])
        best = 0
        for at in range(new):
            best = at if leaves[at, GAIN] > leaves[best, GAIN] else best
        old = leaves[best]
        if not old[GAIN]:
            return
        tree[new, PARENT], tree[new, FEATURE] = best, old[FEATURE]
        tree[new, LAST_BIN], tree[new, GAIN] = old[LAST_BIN], old[GAIN]
        middle = _partition(problem.bins[int(old[FEATURE])], old, growth.members)
        small, large = (new, best) if 2 * middle > old[START] + old[STOP] else (best, new)
        leaves[large, SLOT], leaves[small, SLOT] = old[SLOT], new
        _begin(leaves[new], old[G] - old[G_FIRST], old[H] - old[H_FIRST], middle, old[STOP])
        _begin(old, old[G_FIRST], old[H_FIRST], old[START], middle)


@inlined
def _begin(leaf: Floats, g: float, h: float, start: float, stop: float) -> None:
    leaf[G], leaf[H], leaf[START], leaf[STOP], leaf[GAIN] = g, h, start, stop, 0


@inlined
def _count(
    problem: Problem, leaf: Floats, members: Numbers, slopes: Pairs, histogram: Pairs
) -> None:
    for place in range(len(histogram)):
        histogram[place] = 0
    for place in _span(leaf[START], leaf[STOP]):
        row = members[place]
        slope = slopes[row]
        for at in _span(problem.starts[row], problem.starts[row + 1]):
            histogram[problem.cells[at]] += slope


@inlined
def _find_test(
    problem: Problem, leaf: Floats, n_rows: float, histogram: Pairs, draws: Floats
) -> None:
    whole, penalty = complex(leaf[G], leaf[H]), problem.penalty
    least, n_features = problem.fewest * leaf[H] / n_rows, len(problem.bins)
    before = best = _merit(problem, whole)
    for feature in range(n_features if n_rows >= 2 * problem.fewest else 0):
        if draws[feature] < 0.5 and n_features > 3:
            continue
        start, usual = problem.offsets[feature], problem.usual[feature]
        # The usual bin was not counted, so the sums run towards it from both ends.
        for step in (1, -1):
            end, outer = start if step > 0 else problem.offsets[feature + 1] - 1, 0j
            for place in range(end, usual, step):
                outer += histogram[np.uint64(place)]
                inner = whole - outer
                a, b = outer.imag + penalty, inner.imag + penalty
                merit = outer.real * outer.real * b + inner.real * inner.real * a  # Times a b.
                if merit > best * a * b and outer.imag >= least and inner.imag >= least:
                    best, first = merit / (a * b), outer if step > 0 else inner
                    leaf[GAIN], leaf[FEATURE] = best - before, feature
                    leaf[LAST_BIN] = place - start - (step < 0)
                    leaf[G_FIRST], leaf[H_FIRST] = first.real, first.imag


@inlined
def _partition(bins: Bins, leaf: Floats, members: Numbers) -> int:
    """Put the rows that stay first, and say where they end. Half of `members` is spare."""
    last, middle, spare = np.uint8(leaf[LAST_BIN]), np.uint64(leaf[START]), np.uint64(len(bins))
    for place in _span(leaf[START], leaf[STOP]):
        members[middle] = members[spare] = row = members[place]
        middle += np.uint64(bins[row] <= last)
        spare += np.uint64(bins[row] > last)
    for place in _span(middle, leaf[STOP]):
        members[place] = members[place - middle + np.uint64(len(bins))]
    return int(middle)


@inlined
def _place(tree: Floats, bins: Bins, places: Bins) -> None:
    """Find each row's leaf. All rows take every test, since a vector tries dozens at once."""
    for first in range(0, len(places), _BLOCK):
        rows = _span(first, min(first + _BLOCK, len(places)))
        for row in rows:
            places[row] = 0
        for leaf in range(1, len(tree)):
            if not tree[leaf, GAIN]:
                break
            column = bins[int(tree[leaf, FEATURE])]
            old, last = np.uint8(tree[leaf, PARENT]), np.uint8(tree[leaf, LAST_BIN])
            for row in rows:
                moves = (places[row] == old) & (column[row] > last)
                places[row] = max(places[row], np.uint8(moves * leaf))
