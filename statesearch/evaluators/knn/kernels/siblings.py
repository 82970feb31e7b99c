"""The kernel for siblings: subsets that differ from one parent in a feature or a few.

A batch is sixteen siblings, one to a lane. For a query row q and another row r, with t_f(q, r) the
term of feature f, their squared distances are

    adding f:            near + t_f,                near = sum of t over the parent
    adding a pattern P:  near + sum of t over P,    near the same
    removing f:          near + (largest - t_f),    near = that sum without its largest term.

So `near` is found once for all lanes, and bounds them all from below. A batch visits rows in its
order (see `near_rows`), and is done when the rest are beyond the limit of each of its lanes.

No loss is negative, so a lane whose losses so far exceed its allowance is abandoned.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    align_stack,
    bits,
    count_bits,
    gather,
    greatest,
    least,
    lesser,
    load,
    mask_of,
    multiply_add,
    onward,
    prefetch,
    splat,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels import near_rows, voting
from statesearch.evaluators.knn.kernels.feature_matrix import (
    Bundles,
    FeatureMatrix,
    Features,
    Patterns,
    Singles,
    exact_term,
    mix_exactly,
    mix_rows,
    slack_of,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, charge, loss_of
from statesearch.evaluators.knn.kernels.near_rows import NearRows, Parent, SortedRows
from statesearch.evaluators.knn.kernels.voting import CHUNK, Candidates, is_clear, verdict_of_lanes

NONE_COUNTED = np.empty((0, 0), np.uint16)


class Batches(NamedTuple):
    """Parent p has the batches from `ends[p]` to the next."""

    features: Features  # Those that the sorted rows were laid out on.
    removes: bool
    columns: Features  # Parent p has those of `features` from `column_ends[p]` to the next.
    column_ends: Features
    ends: Features
    bundles: Features  # For each batch: of `Bundles` or, if there are any, of `Patterns`.
    allowances: Floats  # For each batch and lane; negative where the lane is not wanted.
    counted: NDArray[np.uint16]  # Empty, or batches by rows: the bits of lanes already charged.


class Totals(NamedTuple):
    """What the batches have found so far."""

    sums: Floats  # Batches by limbs by lanes.
    unsure: Floats  # Batches by lanes: positive where a call was too close for this kernel.
    done: NDArray[np.bool_]  # For each parent: whether all its lanes are abandoned.
    hardness: Floats  # For each row, a running mean of its loss; empty if none is abandoned.


class _Lanes(NamedTuple):
    """One batch on one query. The voters' limit is kth * widen + slack (see `feature_matrix`)."""

    z: Singles  # Rows by lanes: the features' values, or the patterns' sums of terms.
    own: Lanes  # The query's values.
    cap: Lanes
    fill: Lanes
    plain: bool
    removes: bool
    n_rows: int
    widen: Any
    slack: Lanes


def new_totals(n_parents: int, n_batches: int, hardness: Floats) -> Totals:
    sums, unsure = np.zeros((n_batches, LIMBS, WIDTH)), np.zeros((n_batches, WIDTH))
    return Totals(sums, unsure, np.zeros(n_parents, bool), hardness)


@lean_kernel
def charge_batches(
    matrix: FeatureMatrix,
    target: Target,
    ordered: SortedRows,
    bundles: Bundles,
    patterns: Patterns | None,
    batches: Batches,
    totals: Totals,
    positions: Features,
    candidates: Candidates,
    nearby: NearRows,
) -> None:
    """Add the losses of the query rows at these positions of the sorted rows."""
    align_stack()
    n_rows, widen = len(matrix.X), stretch(len(batches.features) + WIDTH)
    exact_to, plain = np.float32(np.inf), True
    for feature in batches.features:
        exact_to, plain = min(exact_to, matrix.exact_to[feature]), plain & matrix.plain[feature]

    for position in positions:
        query = int(ordered.rows[position])
        label, value = splat(target.labels[query]), splat(target.values[query])
        whole_miss = loss_of(target, value, splat(0.0), splat(1.0))
        lost, n_tried = splat(0.0), 0
        for p in range(len(totals.done)):
            if totals.done[p]:
                continue
            columns = batches.columns[batches.column_ends[p] : batches.column_ends[p + 1]]
            parent = Parent(batches.features, columns, batches.removes, plain)
            is_begun, alive = False, not len(totals.hardness)
            for batch in range(batches.ends[p], batches.ends[p + 1]):
                allowance = load(batches.allowances, batch)
                active = load(totals.sums, batch * LIMBS) <= allowance
                if len(batches.counted):
                    active = active & mask_of(~batches.counted[batch, query])
                if not bits(active):
                    continue
                if not is_begun:
                    near_rows.begin(nearby, ordered, parent, position)
                    is_begun = True

                # Describe the lanes. Patterns all draw on the only bundle, the tail.
                index = batches.bundles[batch]
                bundle = index if patterns is None else np.int64(0)
                own, cap = load(bundles.z, bundle * n_rows + query), load(bundles.z_cap, bundle)
                slack, exact = slack_of(own, cap), load(bundles.exact_to, bundle)
                if patterns is None:
                    z = onward(bundles.z, index * n_rows * WIDTH)
                else:
                    z = onward(patterns.mixed, index * n_rows * WIDTH)
                    slack, exact = splat(sum_of(slack)), splat(least(exact))
                slack, fill = slack + ordered.slack[position], load(bundles.z_fill, bundle)
                is_plain = bundles.plain[np.uint64(bundle)]
                lanes = _Lanes(z, own, cap, fill, is_plain, parent.removes, n_rows, widen, slack)

                # Find the k-th distance in float32, listing more rows whenever they run out.
                kept = chunk = int(np.int64(0))
                kth = voting.begin(candidates, active)
                while chunk >= 0:
                    if chunk * CHUNK + CHUNK > nearby.state[0].n_listed:
                        needed = greatest(multiply_add(kth, widen, slack))
                        end = near_rows.grow(nearby, ordered, parent, needed)
                        if patterns is not None:
                            rows = nearby.rows[chunk * CHUNK : end * CHUNK]
                            mix_rows(patterns, bundles, query, rows)
                    kept, chunk, kth = _scan(candidates, nearby, lanes, patterns, kept, chunk, kth)

                # Poll, and settle the close calls in float64.
                rough = kth > lesser(exact, exact_to)
                limit = where(rough, multiply_add(kth, widen, slack), kth)
                polled = voting.poll(candidates, kept, limit, target, label, None)
                doubt = voting.in_doubt(candidates, target, polled[0], polled[1], rough)
                if bits(doubt):
                    band = voting.Band(voting.surely_within(kth, widen, slack), limit, doubt)
                    n_doubted, n_needed = voting.list_doubted(candidates, kept, band)
                    _measure(matrix, candidates, n_doubted, query, parent, bundles, patterns, index)
                    # The terms are the definition's, but summed in another order.
                    error = (len(columns) + WIDTH) * 2.0**-51
                    unsure, moved = voting.settle(candidates, n_doubted, n_needed, band, error)
                    store(totals.unsure, batch, where(unsure, 1.0, load(totals.unsure, batch)))
                    active = active & (load(totals.unsure, batch) == 0)
                    if moved:
                        polled = voting.poll(candidates, kept, limit, target, label, None)

                if is_clear(target, polled[0], polled[1]):
                    loss, charged = whole_miss, active & (polled[1] + polled[1] < polled[0])
                else:
                    outcome, count = verdict_of_lanes(candidates, kept, limit, target, polled, None)
                    loss, charged = loss_of(target, value, outcome, count), active
                charge(totals.sums, batch, loss, charged)
                if len(totals.hardness):
                    lost = where(charged, lost + loss[0], lost)
                    n_tried += count_bits(bits(active))
                    alive |= bits(load(totals.sums, batch * LIMBS) <= allowance) != 0
            totals.done[p] = not alive
        if n_tried:
            totals.hardness[query] = (totals.hardness[query] + sum_of(lost) / n_tried) / 2


@inlined
def _scan(
    candidates: Candidates,
    nearby: NearRows,
    lanes: _Lanes,
    patterns: Patterns | None,
    kept: Any,
    first: Any,
    kth: Lanes,
) -> Any:
    """Offer the listed chunks from `first` on.

    Gives the number of slots kept, the next chunk or -1 if none can matter, and the k-th distance.
    """
    n_chunks, ahead = nearby.state[0].n_listed // CHUNK, onward(lanes.z, lanes.n_rows * WIDTH)
    limit = multiply_add(kth, lanes.widen, lanes.slack)
    for chunk in range(first, n_chunks):
        rows, near = onward(nearby.rows, chunk * CHUNK), onward(nearby.near, chunk * CHUNK)
        found, nearest = onward(candidates.found, kept * WIDTH), splat(np.float32(np.inf))
        for i in range(CHUNK):
            values = load(lanes.z, rows[i])
            prefetch(ahead, rows[i])  # The next batch will want the same rows.
            if patterns is not None:
                distance = values + near[i]
            elif lanes.plain and not lanes.removes:
                distance = multiply_add(values - lanes.own, values - lanes.own, near[i])
            else:
                terms = term(values - lanes.own, lanes.cap, lanes.fill)
                if lanes.removes:  # Where the largest term is the one removed, this is exactly 0.
                    terms = onward(nearby.largest, chunk * CHUNK)[i] - terms
                distance = terms + near[i]
            store(found, i, distance)
            nearest = lesser(nearest, distance)
        store(onward(candidates.rows, kept), 0, load(rows, 0))
        kept, kth = voting.offer(candidates, kept, nearest, kth, limit)
        limit = multiply_add(kth, lanes.widen, lanes.slack)
        if not bits(limit > onward(nearby.reach, chunk)[0]):
            return kept, -1, kth
    return kept, n_chunks, kth


@inlined
def _measure(
    matrix: FeatureMatrix,
    candidates: Candidates,
    n_doubted: int,
    query: int,
    parent: Parent,
    bundles: Bundles,
    patterns: Patterns | None,
    index: int,
) -> None:
    """Put each doubted row's float64 distances in `exact`."""
    bundle, width = index if patterns is None else 0, matrix.X.shape[1]
    features, divisor = load(bundles.features, bundle), load(bundles.divisor, bundle)
    cap, fill = load(bundles.cap, bundle), load(bundles.fill, bundle)
    own = gather(onward(matrix.X, query * width), features, 1)
    for i in range(n_doubted):
        other = int(candidates.rows[candidates.doubted[i]])
        near = largest = 0.0
        for column in parent.columns:
            part = exact_term(matrix, query, other, parent.features[column])
            if parent.removes:
                part, largest = min(part, largest), max(part, largest)
            near += part
        values = gather(onward(matrix.X, other * width), features, 1)
        terms = term((own - values) / divisor, cap, fill)
        if patterns is not None:
            store(candidates.exact, i, terms)
            terms = mix_exactly(patterns, index, candidates.exact[i])
        store(candidates.exact, i, near + (largest - terms if parent.removes else terms))
