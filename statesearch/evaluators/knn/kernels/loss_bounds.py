"""The sieve: a lower bound on losses that abandons subsets of an exhaustive search with k = 1.

It gives no score, so it needs no float64 and no votes. Where the second nearest row is beyond the
limit (see `feature_matrix`), the nearest votes alone and the loss is known. Other queries count 0.

Siblings differ by a pattern of the tail's features. Take any row as the rival, with
its parts of the distance multiplied by `stretch`. Another row is beyond the rival's limit under
every pattern if it is so under the one that favours it most: that of the features on which it is
nearer. Adding the rival's other terms to both sides, that is

    near + sum(min(term, rival's term)) > rival's near + sum(rival's terms) + slack.

No part is negative, so one more factor of `stretch` on the right covers the rounding. With the row
that is nearest under the average pattern as the rival, a dozen or two are left to try.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    STRIP,
    WIDTH,
    align_stack,
    bits,
    count_bits,
    greater,
    least,
    lesser,
    load,
    load_strip,
    lowest_bit,
    multiply_add,
    onward,
    splat,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.feature_matrix import (
    Bundles,
    FeatureMatrix,
    Features,
    Patterns,
    Rows,
    Singles,
    aligned,
    mix_rows,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.near_rows import SortedRows, n_strips, point_offset
from statesearch.evaluators.knn.kernels.voting import FAR

_MOST_CLOSE = 0.1  # With a larger share of ties, the bound is too weak to pay.
_ROWS_TO_JUDGE_BY = 32


class Parents(NamedTuple):
    """Some of a `Covering`'s parents with their batches, and each lane's allowance."""

    features: Features  # Those of the sorted rows: the head, the base, then the tail.
    n_head: int
    members: Features
    member_ends: Features
    batch_ends: Features
    bundles: Features
    left: Singles  # Batches by lanes: what is left of it, negative once the lane is abandoned.
    done: NDArray[np.bool_]


class Sieve(NamedTuple):
    """Scratch space for one query. All but the last two are by row."""

    terms: Singles  # For each feature.
    shared: Singles  # The base's part of a distance.
    average: Singles  # Half of the tail's part.
    near: Singles  # The base's and the parent's.
    losses: Singles  # If the row votes alone.
    rivals: Singles  # The rival's stretched term on each feature of the tail.
    contenders: Rows


def new_sieve(n_rows: int, n_features: int) -> Sieve:
    memory = aligned((6 + n_features, n_strips(n_rows) * STRIP), np.float32)
    shared, average, near, losses, rivals, contenders = memory[:6]
    return Sieve(memory[6:], shared, average, near, losses, rivals, contenders.view(np.uint32))


def in_singles(allowances: Floats, n_rows: int) -> Singles:
    """Raised by more than float32 can lose in taking a loss off them for each row."""
    return (np.minimum(allowances, FAR) * (1 + (n_rows + 2) * 2.0**-23)).astype(np.float32)


@lean_kernel
def sift_parents(
    matrix: FeatureMatrix,
    target: Target,
    ordered: SortedRows,
    tail: Bundles,
    patterns: Patterns,
    parents: Parents,
    queries: Features,
    hardness: Floats,
    sieve: Sieve,
) -> bool:
    """Charge these query rows, and say whether more would be worth it.

    `ordered` has the rows in the table's own order.
    """
    align_stack()
    widen, n_tried, n_close = stretch(len(parents.features) + WIDTH), 0, 0
    first_tail = len(parents.features) - patterns.weights.shape[1]
    for n_done, query in enumerate(queries):
        _find_terms(matrix, ordered, parents, first_tail, query, sieve)
        _find_losses(target, query, sieve.losses)
        slack, lost, n_before = ordered.slack[query], splat(np.float32(0)), n_tried
        for s in range(len(parents.done)):
            if parents.done[s]:
                continue
            rival = _measure(parents, s, sieve)
            n_listed = _list_contenders(sieve, first_tail, rival, widen, slack)
            mix_rows(patterns, tail, query, sieve.contenders[:n_listed])
            alive = 0
            for batch in range(parents.batch_ends[s], parents.batch_ends[s + 1]):
                left = load(parents.left, batch)
                if not bits(left >= 0):
                    continue
                mixed = onward(patterns.mixed, parents.bundles[batch] * len(matrix.X) * WIDTH)
                nearest = second = loss = splat(FAR)
                for i in range(n_listed):
                    other = sieve.contenders[np.uint64(i)]
                    distance = load(mixed, other) + sieve.near[other]
                    loss = where(distance < nearest, sieve.losses[other], loss)
                    second = lesser(second, greater(distance, nearest))
                    nearest = lesser(nearest, distance)
                known = (left >= 0) & (second > multiply_add(nearest, widen, slack))
                n_tried += count_bits(bits(left >= 0))
                n_close += count_bits(bits(left >= 0) ^ bits(known))
                lost, left = where(known, lost + loss, lost), where(known, left - loss, left)
                store(parents.left, batch, left)
                alive |= bits(left >= 0)
            parents.done[s] = not alive
        if n_tried == n_before or (n_done >= _ROWS_TO_JUDGE_BY and n_close > _MOST_CLOSE * n_tried):
            return False
        hardness[query] = (hardness[query] + sum_of(lost) / (n_tried - n_before)) / 2
    return True


@inlined
def _find_losses(target: Target, query: int, losses: Singles) -> None:
    label, value = target.labels[query], target.values[query]
    for row in range(len(target.labels)):
        if target.n_classes:
            losses[row] = (target.labels[row] != label) * (target.unit / value)
        else:
            losses[row] = (target.values[row] - value) ** 2


@inlined
def _find_terms(
    matrix: FeatureMatrix,
    ordered: SortedRows,
    parents: Parents,
    first_tail: int,
    query: int,
    sieve: Sieve,
) -> None:
    n_columns = len(parents.features)
    own = onward(ordered.points, point_offset(query, n_columns))
    for strip in range(len(sieve.near) // STRIP):
        start = load_strip(ordered.start, strip)
        shared = where(load_strip(ordered.groups, strip) == ordered.groups[query], np.inf, start)
        whole = start
        for column, feature in enumerate(parents.features):
            difference = (
                load_strip(ordered.points, strip * n_columns + column) - own[STRIP * column]
            )
            terms = term(difference, matrix.z_cap[feature], matrix.z_fill[feature])
            store(sieve.terms[column], strip, terms)
            if column >= first_tail:
                whole = whole + terms
            elif column >= parents.n_head:
                shared = shared + terms
        store(sieve.shared, strip, shared)
        store(sieve.average, strip, whole * 0.5)


@inlined
def _measure(parents: Parents, parent: int, sieve: Sieve) -> int:
    """Fill in `near`, and give the row that is nearest under the average pattern."""
    n_all = len(sieve.near) // STRIP
    members = parents.members[parents.member_ends[parent] : parents.member_ends[parent + 1]]
    lowest = load_strip(sieve.shared, 0) + np.inf
    for strip in range(n_all):
        near = load_strip(sieve.shared, strip)
        for member in members:
            near = near + load_strip(sieve.terms, member * n_all + strip)
        store(sieve.near, strip, near)
        lowest = lesser(lowest, near + load_strip(sieve.average, strip))
    low, rival = least(lowest), 0
    for strip in range(n_all):
        found = bits(load_strip(sieve.near, strip) + load_strip(sieve.average, strip) <= low)
        rival = strip * STRIP + lowest_bit(found) if found else rival
    return rival


@inlined
def _list_contenders(sieve: Sieve, first_tail: int, rival: int, widen: float, slack: float) -> int:
    """List the rows that the rival does not rule out, itself included, and say how many."""
    n_all, n_tail, n_listed = len(sieve.near) // STRIP, len(sieve.terms) - first_tail, 0
    reach = sieve.near[rival] * widen + slack
    for i in range(n_tail):
        sieve.rivals[i] = sieve.terms[first_tail + i, rival] * widen
        reach += sieve.rivals[i]
    tail = onward(sieve.terms, first_tail * len(sieve.near))
    for strip in range(n_all):
        best_case = load_strip(sieve.near, strip)
        for i in range(n_tail):
            best_case = best_case + lesser(load_strip(tail, i * n_all + strip), sieve.rivals[i])
        members = bits(best_case <= reach * widen)
        while members:
            sieve.contenders[np.uint64(n_listed)] = strip * STRIP + lowest_bit(members)
            members, n_listed = members & (members - 1), n_listed + 1
    return n_listed
