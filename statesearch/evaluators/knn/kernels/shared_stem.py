"""The kernel for subsets that share a stem. Its lanes are sixteen of them, on one query row.

A lane adds one feature to the stem, or removes one, or adds a pattern of several. The stem's part
of each distance is found once for all lanes, and bounds them all from below (see `near_rows`). So
a job visits near rows first, and is done when the rest are beyond the limit of each of its lanes.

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
from statesearch.evaluators.knn.kernels import near_rows as listing
from statesearch.evaluators.knn.kernels import voting
from statesearch.evaluators.knn.kernels.feature_bundles import Bundles
from statesearch.evaluators.knn.kernels.feature_matrix import (
    FeatureMatrix,
    Features,
    exact_term,
    plus_term,
    slack_of,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, charge, loss_of
from statesearch.evaluators.knn.kernels.near_rows import NearRows, Stem
from statesearch.evaluators.knn.kernels.sorted_rows import SortedRows
from statesearch.evaluators.knn.kernels.tail_patterns import Patterns, mix_exactly, mix_rows
from statesearch.evaluators.knn.kernels.verdicts import is_clear, verdict_of_lanes
from statesearch.evaluators.knn.kernels.voting import CHUNK, Candidates

_PLAIN, _MIXED, _REMOVED, _PATTERNS = range(4)
NONE_COUNTED = np.empty((0, 0), np.uint16)


class Jobs(NamedTuple):
    """A job is a stem with a bundle of lanes. Stem s has those from `job_ends[s]` to the next."""

    features: Features  # Those that the sorted rows were laid out on.
    removes: bool
    columns: Features  # Stem s has those of `features` from `column_ends[s]` to the next.
    column_ends: Features
    job_ends: Features
    bundles: Features  # For each job: of `Bundles` or, if there are any, of `Patterns`.
    allowances: Floats  # For each job and lane; negative where the lane is not wanted.
    counted: NDArray[np.uint16]  # Empty, or jobs by rows: the bits of lanes already charged.


class Totals(NamedTuple):
    """What the jobs have found so far."""

    sums: Floats  # Jobs by limbs by lanes.
    unsure: Floats  # Jobs by lanes: positive where a call was too close for this kernel.
    done: NDArray[np.bool_]  # For each stem: whether all its lanes are abandoned.
    hardness: Floats  # For each row, a running mean of its loss; empty if none is abandoned.


class Memo(NamedTuple):
    """Scratch space: the stem's part of float64 distances, by row."""

    stamps: NDArray[np.int64]  # Each query and stem has its own. After the rows', the last used.
    near: Floats
    largest: Floats


def new_totals(n_stems: int, n_jobs: int, hardness: Floats) -> Totals:
    sums, unsure = np.zeros((n_jobs, LIMBS, WIDTH)), np.zeros((n_jobs, WIDTH))
    return Totals(sums, unsure, np.zeros(n_stems, bool), hardness)


@lean_kernel
def run_jobs(
    matrix: FeatureMatrix,
    target: Target,
    ordered: SortedRows,
    bundles: Bundles,
    patterns: Patterns | None,
    jobs: Jobs,
    totals: Totals,
    positions: Features,
    candidates: Candidates,
    nearby: NearRows,
    memo: Memo,
) -> None:
    """Add the losses of the query rows at these positions of the sorted rows."""
    align_stack()
    widen, exact_to = stretch(len(jobs.features) + WIDTH), np.float32(np.inf)
    plain = True
    for feature in jobs.features:
        exact_to, plain = min(exact_to, matrix.exact_to[feature]), plain and matrix.plain[feature]
    if patterns is not None:
        exact_to = min(exact_to, least(load(bundles.exact_to, 0)))
    stamp = memo.stamps[-1]
    memo.stamps[-1] += len(positions) * len(totals.done)

    for position in positions:
        query = int(ordered.rows[position])
        label, value = splat(target.labels[query]), splat(target.values[query])
        whole_miss = loss_of(target, value, splat(0.0), splat(1.0))
        shared_slack = splat(ordered.slack[position])
        if patterns is not None:
            own = load(bundles.z, query)
            shared_slack = shared_slack + sum_of(slack_of(own, load(bundles.z_cap, 0)))
        lost, tried = splat(0.0), 0

        for s in range(len(totals.done)):
            if totals.done[s]:
                continue
            columns = jobs.columns[jobs.column_ends[s] : jobs.column_ends[s + 1]]
            n_jobs = jobs.job_ends[s + 1] - jobs.job_ends[s]
            stem = Stem(jobs.features, columns, jobs.removes, plain, n_jobs)
            stamp, n_chunks, alive = stamp + 1, 0, not len(totals.hardness)
            for job in range(jobs.job_ends[s], jobs.job_ends[s + 1]):
                active = load(totals.sums, job * LIMBS) <= load(jobs.allowances, job)
                if len(jobs.counted):
                    active = active & mask_of(~jobs.counted[job, query])
                if not bits(active):
                    continue
                if not n_chunks:
                    listing.begin(nearby, matrix, ordered, stem, position)
                bundle = jobs.bundles[job]
                z_bundle = bundle if patterns is None else 0
                own = load(bundles.z, z_bundle * len(matrix.X) + query)
                cap, fill = load(bundles.z_cap, z_bundle), load(bundles.z_fill, z_bundle)
                slack = shared_slack + slack_of(own, cap)
                z = onward(bundles.z, z_bundle * len(matrix.X) * WIDTH)
                ahead = onward(z, len(matrix.X) * WIDTH)
                prefetch(ahead, query)
                lanes = (z, ahead, own, cap, fill, widen, slack)

                kept, chunk, kth = 0, 0, voting.begin(candidates, active)
                while chunk >= 0:
                    if chunk == n_chunks:
                        needed = greatest(multiply_add(kth, widen, slack))
                        n_chunks = listing.grow(nearby, matrix, ordered, stem, needed)
                        if patterns is not None:
                            rows = nearby.rows[chunk * CHUNK : n_chunks * CHUNK]
                            mix_rows(patterns, bundles, query, rows)
                    at = (kept, chunk, kth)
                    if patterns is not None:
                        mixed = onward(patterns.mixed, bundle * len(matrix.X) * WIDTH)
                        lanes = (
                            mixed,
                            onward(mixed, len(matrix.X) * WIDTH),
                            own,
                            cap,
                            fill,
                            widen,
                            slack,
                        )
                        at = _scan(candidates, nearby, n_chunks, lanes, at, _PATTERNS)
                    elif jobs.removes:
                        at = _scan(candidates, nearby, n_chunks, lanes, at, _REMOVED)
                    elif bundles.plain[np.uint64(bundle)]:
                        at = _scan(candidates, nearby, n_chunks, lanes, at, _PLAIN)
                    else:
                        at = _scan(candidates, nearby, n_chunks, lanes, at, _MIXED)
                    kept, chunk, kth = at

                rough = kth > lesser(load(bundles.exact_to, z_bundle), exact_to)
                limit = where(rough, multiply_add(kth, widen, slack), kth)
                polled = voting.poll(candidates, kept, limit, target, label, None)
                doubt = voting.in_doubt(candidates, target, polled[0], polled[1], rough)
                if bits(doubt):
                    band = voting.Band(voting.surely_within(kth, widen, slack), limit, doubt)
                    n_doubted, n_needed = voting.list_doubted(candidates, kept, band)
                    _measure(
                        matrix, candidates, n_doubted, query, stem, bundles, z_bundle, memo, stamp
                    )
                    for index in range(n_doubted):
                        terms = load(candidates.exact, index)
                        if patterns is not None:
                            terms = mix_exactly(patterns, bundle, candidates.exact[index])
                        other = candidates.rows[candidates.doubted[index]]
                        if jobs.removes:
                            terms = memo.largest[other] - terms
                        store(candidates.exact, index, memo.near[other] + terms)
                    # The terms are the definition's, but summed in another order.
                    error = (len(columns) + WIDTH) * 2.0**-51
                    unsure, moved = voting.settle(candidates, n_doubted, n_needed, band, error)
                    store(totals.unsure, job, where(unsure, 1.0, load(totals.unsure, job)))
                    active = active & (load(totals.unsure, job) == 0)
                    if moved:
                        polled = voting.poll(candidates, kept, limit, target, label, None)
                if is_clear(target, polled[0], polled[1]):
                    loss, charged = whole_miss, active & (polled[1] + polled[1] < polled[0])
                else:
                    outcome, count = verdict_of_lanes(candidates, kept, limit, target, polled, None)
                    loss, charged = loss_of(target, value, outcome, count), active
                charge(totals.sums, job, loss, charged)
                if len(totals.hardness):
                    lost, tried = (
                        where(charged, lost + loss[0], lost),
                        tried + count_bits(bits(active)),
                    )
                    alive |= bits(load(totals.sums, job * LIMBS) <= load(jobs.allowances, job)) != 0
            totals.done[s] = not alive
        if tried:
            totals.hardness[query] = (totals.hardness[query] + sum_of(lost) / tried) / 2


@inlined
def _scan(
    candidates: Candidates, nearby: NearRows, n_chunks: int, lanes: Any, at: Any, kind: int
) -> Any:
    """Offer the listed chunks from `at` on, and say where it stopped: at chunk -1 if it is done.

    `kind` is a constant, so that only one branch is compiled into the loop.
    """
    z, ahead, own, cap, fill, widen, slack = lanes
    kept, first, kth = at
    limit = multiply_add(kth, widen, slack)
    for chunk in range(first, n_chunks):
        rows, near = onward(nearby.rows, chunk * CHUNK), onward(nearby.near, chunk * CHUNK)
        largest, found = (
            onward(nearby.largest, chunk * CHUNK),
            onward(candidates.found, kept * WIDTH),
        )
        nearest = kth
        for i in range(CHUNK):
            values = load(z, rows[i])
            prefetch(ahead, rows[i])  # The next bundle will want the same rows.
            if kind == _PATTERNS:
                distance = values + near[i]
            elif kind == _REMOVED:
                # Where the largest term is the one removed, this difference is exactly 0.
                distance = (largest[i] - term(values - own, cap, fill)) + near[i]
            else:
                distance = plus_term(splat(near[i]), values - own, cap, fill, kind == _PLAIN)
            store(found, i, distance)
            nearest = lesser(nearest, distance) if i else distance
        store(onward(candidates.rows, kept), 0, load(rows, 0))
        kept, kth = voting.offer(candidates, kept, nearest, kth, limit)
        limit = multiply_add(kth, widen, slack)
        if not bits(limit > onward(nearby.reach, chunk)[0]):
            return kept, -1, kth
    return kept, n_chunks, kth


@inlined
def _measure(
    matrix: FeatureMatrix,
    candidates: Candidates,
    n_doubted: int,
    query: int,
    stem: Stem,
    bundles: Bundles,
    bundle: int,
    memo: Memo,
    stamp: int,
) -> None:
    """For each doubted row, put the lanes' float64 terms in `exact` and the stem's in the memo."""
    divisor = load(bundles.divisor, bundle)
    cap, fill = load(bundles.cap, bundle), load(bundles.fill, bundle)
    own = _values(matrix, query, bundles, bundle)
    for index in range(n_doubted):
        other = int(candidates.rows[candidates.doubted[index]])
        difference = own - _values(matrix, other, bundles, bundle)
        store(candidates.exact, index, term(difference / divisor, cap, fill))
        if memo.stamps[other] != stamp:
            near = largest = 0.0
            for column in stem.columns:
                part = exact_term(matrix, query, other, stem.features[column])
                if stem.removes:
                    part, largest = min(part, largest), max(part, largest)
                near += part
            memo.stamps[other], memo.near[other], memo.largest[other] = stamp, near, largest


@inlined
def _values(matrix: FeatureMatrix, row: int, bundles: Bundles, bundle: int) -> Lanes:
    """A row's float64 values in a bundle."""
    if not bundles.adjacent[np.uint64(bundle)]:
        return gather(onward(matrix.X, row * matrix.X.shape[1]), load(bundles.features, bundle), 1)
    values = onward(matrix.X, row * matrix.X.shape[1] + onward(bundles.features, bundle * WIDTH)[0])
    prefetch(values, 1)  # The next bundle tends to doubt the same rows.
    prefetch(onward(values, WIDTH // 2), 1)
    return load(values, 0)
