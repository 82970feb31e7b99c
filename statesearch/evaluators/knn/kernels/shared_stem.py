"""The kernel for subsets that share a stem. Its lanes are sixteen of them, on one query row.

A lane adds one feature to the stem, or removes one, or adds a pattern of several. The stem's part
of each distance is found once for all lanes, and bounds them all from below (see `shells`). So a
job visits near rows first, and is done when the rest are beyond the limit of each of its lanes.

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
from statesearch.evaluators.knn.kernels.feature_matrix import (
    Features,
    Table,
    exact_term,
    plus_term,
    slack_of,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.feature_bundles import Blocks
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, charge, loss_of
from statesearch.evaluators.knn.kernels.near_rows import Shells, Stem
from statesearch.evaluators.knn.kernels.sorted_rows import Cloud
from statesearch.evaluators.knn.kernels.tail_patterns import Patterns, mix_exactly, mix_rows
from statesearch.evaluators.knn.kernels.voting import CHUNK, Ballot

_PLAIN, _MIXED, _REMOVED, _PATTERNS = range(4)
NONE_COUNTED = np.empty((0, 0), np.uint16)


class Jobs(NamedTuple):
    """A job is a stem with a block of lanes. Stem s has those from `job_ends[s]` to the next."""

    features: Features  # Those that the cloud was laid out on.
    removes: bool
    columns: Features  # Stem s has those of `features` from `column_ends[s]` to the next.
    column_ends: Features
    job_ends: Features
    blocks: Features  # For each job: of `Blocks` or, if there are any, of `Patterns`.
    allowances: Floats  # For each job and lane; negative where the lane is not wanted.
    counted: NDArray[np.uint16]  # Empty, or jobs by rows: the bits of lanes already charged.


class Ledger(NamedTuple):
    """What the jobs have found so far."""

    sums: Floats  # Jobs by limbs by lanes.
    unsure: Floats  # Jobs by lanes: positive where a call was too close for this kernel.
    done: NDArray[np.bool_]  # For each stem: whether all its lanes are abandoned.
    hardness: Floats  # For each row, a running mean of its loss; empty if none is abandoned.


class Memo(NamedTuple):
    """Scratch space: the stem's part of float64 distances, by row."""

    stamps: NDArray[np.int64]
    near: Floats
    largest: Floats


def new_ledger(n_stems: int, n_jobs: int, hardness: Floats) -> Ledger:
    sums, unsure = np.zeros((n_jobs, LIMBS, WIDTH)), np.zeros((n_jobs, WIDTH))
    return Ledger(sums, unsure, np.zeros(n_stems, bool), hardness)


@lean_kernel
def run_jobs(
    table: Table,
    target: Target,
    cloud: Cloud,
    blocks: Blocks,
    patterns: Patterns | None,
    jobs: Jobs,
    ledger: Ledger,
    positions: Features,
    ballot: Ballot,
    shells: Shells,
    memo: Memo,
) -> None:
    """Add the losses of the query rows at these positions of the cloud."""
    align_stack()
    widen, exact_to = stretch(len(jobs.features) + WIDTH), np.float32(np.inf)
    plain = True
    for feature in jobs.features:
        exact_to, plain = min(exact_to, table.exact_to[feature]), plain and table.plain[feature]
    if patterns is not None:
        exact_to = min(exact_to, least(load(blocks.exact_to, 0)))
    stamp = 0
    for row in range(len(memo.stamps)):
        memo.stamps[row] = stamp
        if patterns is not None:
            patterns.mixed_for[row] = -1

    for position in positions:
        query = int(cloud.rows[position])
        label, value = splat(target.labels[query]), splat(target.values[query])
        whole_miss = loss_of(target, value, splat(0.0), splat(1.0))
        shared_slack = splat(cloud.slack[position])
        if patterns is not None:
            own = load(blocks.z, query)
            shared_slack = shared_slack + sum_of(slack_of(own, load(blocks.z_cap, 0)))
        lost, tried = splat(0.0), 0

        for s in range(len(ledger.done)):
            if ledger.done[s]:
                continue
            columns = jobs.columns[jobs.column_ends[s] : jobs.column_ends[s + 1]]
            n_jobs = jobs.job_ends[s + 1] - jobs.job_ends[s]
            stem = Stem(jobs.features, columns, jobs.removes, plain, n_jobs)
            stamp, n_chunks, alive = stamp + 1, 0, not len(ledger.hardness)
            for job in range(jobs.job_ends[s], jobs.job_ends[s + 1]):
                active = load(ledger.sums, job * LIMBS) <= load(jobs.allowances, job)
                if len(jobs.counted):
                    active = active & mask_of(~jobs.counted[job, query])
                if not bits(active):
                    continue
                if not n_chunks:
                    listing.begin(shells, table, cloud, stem, position)
                block = jobs.blocks[job]
                z_block = block if patterns is None else 0
                own = load(blocks.z, z_block * len(table.X) + query)
                cap, fill = load(blocks.z_cap, z_block), load(blocks.z_fill, z_block)
                slack = shared_slack + slack_of(own, cap)
                z = onward(blocks.z, z_block * len(table.X) * WIDTH)
                ahead = onward(z, len(table.X) * WIDTH)
                prefetch(ahead, query)
                lanes = (z, ahead, own, cap, fill, widen, slack)

                kept, chunk, kth = 0, 0, voting.begin(ballot, active)
                while chunk >= 0:
                    if chunk == n_chunks:
                        needed = greatest(multiply_add(kth, widen, slack))
                        n_chunks = listing.grow(shells, table, cloud, stem, needed)
                        if patterns is not None:
                            rows = shells.rows[chunk * CHUNK : n_chunks * CHUNK]
                            mix_rows(patterns, blocks, query, rows)
                    at = (kept, chunk, kth)
                    if patterns is not None:
                        mixed = onward(patterns.mixed, block * len(table.X) * WIDTH)
                        lanes = (
                            mixed,
                            onward(mixed, len(table.X) * WIDTH),
                            own,
                            cap,
                            fill,
                            widen,
                            slack,
                        )
                        at = _scan(ballot, shells, n_chunks, lanes, at, _PATTERNS)
                    elif jobs.removes:
                        at = _scan(ballot, shells, n_chunks, lanes, at, _REMOVED)
                    elif blocks.plain[np.uint64(block)]:
                        at = _scan(ballot, shells, n_chunks, lanes, at, _PLAIN)
                    else:
                        at = _scan(ballot, shells, n_chunks, lanes, at, _MIXED)
                    kept, chunk, kth = at

                rough = kth > lesser(load(blocks.exact_to, z_block), exact_to)
                limit = where(rough, multiply_add(kth, widen, slack), kth)
                kept = voting.sift(ballot, kept, limit)
                polled = voting.poll(ballot, kept, limit, target, label)
                doubt = voting.in_doubt(ballot, target, polled[0], polled[1], rough)
                if bits(doubt):
                    n_doubted = voting.list_doubted(ballot, kept, limit, doubt)
                    _measure(table, ballot, n_doubted, query, stem, blocks, z_block, memo, stamp)
                    for index in range(n_doubted):
                        terms = load(ballot.exact, index)
                        if patterns is not None:
                            terms = mix_exactly(patterns, block, ballot.exact[index])
                        other = ballot.rows[ballot.doubted[index]]
                        if jobs.removes:
                            terms = memo.largest[other] - terms
                        store(ballot.exact, index, memo.near[other] + terms)
                    # The terms are the definition's, but summed in another order.
                    error = (len(columns) + WIDTH) * 2.0**-51
                    unsure = voting.settle(ballot, n_doubted, limit, doubt, error)
                    store(ledger.unsure, job, where(unsure, 1.0, load(ledger.unsure, job)))
                    active = active & (load(ledger.unsure, job) == 0)
                    polled = voting.poll(ballot, kept, limit, target, label)
                if voting.is_clear(target, polled[0], polled[1]):
                    loss, charged = whole_miss, active & (polled[1] + polled[1] < polled[0])
                else:
                    outcome, count = voting.verdict(ballot, kept, limit, target, polled)
                    loss, charged = loss_of(target, value, outcome, count), active
                charge(ledger.sums, job, loss, charged)
                if len(ledger.hardness):
                    lost, tried = (
                        where(charged, lost + loss[0], lost),
                        tried + count_bits(bits(active)),
                    )
                    alive |= bits(load(ledger.sums, job * LIMBS) <= load(jobs.allowances, job)) != 0
            ledger.done[s] = not alive
        if tried:
            ledger.hardness[query] = (ledger.hardness[query] + sum_of(lost) / tried) / 2


@inlined
def _scan(ballot: Ballot, shells: Shells, n_chunks: int, lanes: Any, at: Any, kind: int) -> Any:
    """Offer the listed chunks from `at` on, and say where it stopped: at chunk -1 if it is done.

    `kind` is a constant, so that only one branch is compiled into the loop.
    """
    z, ahead, own, cap, fill, widen, slack = lanes
    kept, first, kth = at
    limit = multiply_add(kth, widen, slack)
    for chunk in range(first, n_chunks):
        rows, near = onward(shells.rows, chunk * CHUNK), onward(shells.near, chunk * CHUNK)
        largest, found = onward(shells.largest, chunk * CHUNK), onward(ballot.found, kept * WIDTH)
        nearest = kth
        for i in range(CHUNK):
            values = load(z, rows[i])
            prefetch(ahead, rows[i])  # The next block will want the same rows.
            if kind == _PATTERNS:
                distance = values + near[i]
            elif kind == _REMOVED:
                # Where the largest term is the one removed, this difference is exactly 0.
                distance = (largest[i] - term(values - own, cap, fill)) + near[i]
            else:
                distance = plus_term(splat(near[i]), values - own, cap, fill, kind == _PLAIN)
            store(found, i, distance)
            nearest = lesser(nearest, distance) if i else distance
        store(onward(ballot.rows, kept), 0, load(rows, 0))
        kept, kth = voting.offer(ballot, kept, nearest, kth, limit)
        limit = multiply_add(kth, widen, slack)
        if not bits(limit > onward(shells.reach, chunk)[0]):
            return kept, -1, kth
    return kept, n_chunks, kth


@inlined
def _measure(
    table: Table,
    ballot: Ballot,
    n_doubted: int,
    query: int,
    stem: Stem,
    blocks: Blocks,
    block: int,
    memo: Memo,
    stamp: int,
) -> None:
    """For each doubted row, put the lanes' float64 terms in `exact` and the stem's in the memo."""
    divisor = load(blocks.divisor, block)
    cap, fill = load(blocks.cap, block), load(blocks.fill, block)
    own = _values(table, query, blocks, block)
    for index in range(n_doubted):
        other = int(ballot.rows[ballot.doubted[index]])
        difference = own - _values(table, other, blocks, block)
        store(ballot.exact, index, term(difference / divisor, cap, fill))
        if memo.stamps[other] != stamp:
            near = largest = 0.0
            for column in stem.columns:
                part = exact_term(table, query, other, stem.features[column])
                if stem.removes:
                    part, largest = min(part, largest), max(part, largest)
                near += part
            memo.stamps[other], memo.near[other], memo.largest[other] = stamp, near, largest


@inlined
def _values(table: Table, row: int, blocks: Blocks, block: int) -> Lanes:
    """A row's float64 values in a block."""
    if not blocks.adjacent[np.uint64(block)]:
        return gather(onward(table.X, row * table.X.shape[1]), load(blocks.features, block), 1)
    values = onward(table.X, row * table.X.shape[1] + onward(blocks.features, block * WIDTH)[0])
    prefetch(values, 1)  # The next block tends to doubt the same rows.
    prefetch(onward(values, WIDTH // 2), 1)
    return load(values, 0)
