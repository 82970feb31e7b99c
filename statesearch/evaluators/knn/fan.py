"""The kernel for subsets that share a stem. Its lanes are sixteen of them, on one query row.

A lane adds one feature to the stem, or removes one, or adds a pattern of several. The stem's part
of each distance is found once for all lanes, and bounds them all from below (see `shells`). So a
job visits near rows first, and is done when the rest are beyond the limit of each of its lanes.

No loss is negative, so a lane whose losses so far exceed its allowance is abandoned.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from statesearch.evaluators.knn.ballot import CHUNK, Ballot
from statesearch.evaluators.knn.blocks import Blocks
from statesearch.evaluators.knn.cloud import Cloud
from statesearch.evaluators.knn.lanes import (
    WIDTH,
    Lanes,
    bits,
    gather,
    greatest,
    least,
    lesser,
    load,
    multiply_add,
    splat,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.knn.losses import LIMBS, charge
from statesearch.evaluators.knn.patterns import Patterns, mix_exactly, mix_rows
from statesearch.evaluators.knn.shells import Shells, Stem
from statesearch.evaluators.knn.table import (
    UNDERFLOW,
    Features,
    Table,
    exact_term,
    plus_term,
    slack_of,
    stretch,
    term,
    z_at,
)

from statesearch.evaluators.compiling import inlined, lean_kernel
from statesearch.evaluators.knn import ballot as voting
from statesearch.evaluators.knn import shells as listing
from statesearch.evaluators.knn.survey import Floats
from statesearch.evaluators.knn.target import Target

_PLAIN, _MIXED, _REMOVED = range(3)


class Jobs(NamedTuple):
    """A job is a stem with a block of lanes. Stem s has those from `job_ends[s]` to the next."""

    features: Features  # Those that the cloud was laid out on.
    removes: bool
    columns: Features  # Stem s has those of `features` from `column_ends[s]` to the next.
    column_ends: Features
    job_ends: Features
    blocks: Features  # For each job: of `Blocks` or, if there are any, of `Patterns`.
    allowances: Floats  # For each job and lane; negative where the lane is not wanted.


class Ledger(NamedTuple):
    """What the jobs have found so far."""

    sums: Floats  # Jobs by limbs by lanes.
    unsure: Floats  # Jobs by lanes: positive where a call was too close for this kernel.
    done: NDArray[np.bool_]  # For each stem: whether all its lanes are abandoned.
    hardness: Floats  # For each row: a running mean of its loss in lanes that were not.


class Memo(NamedTuple):
    """Scratch space: the stem's part of float64 distances, by row."""

    stamps: NDArray[np.int64]
    near: Floats
    largest: Floats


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
    widen, exact_to = stretch(len(jobs.features) + WIDTH), np.float32(np.inf)
    for feature in jobs.features:
        exact_to = min(exact_to, table.exact_to[feature])
    if patterns is not None:
        exact_to = min(exact_to, least(load(blocks.exact_to, 0)))
    stamp = 0
    for row in range(len(memo.stamps)):
        memo.stamps[row] = stamp
        if patterns is not None:
            patterns.mixed_for[row] = -1

    for position in positions:
        query = np.int64(cloud.rows[position])
        label, value = splat(target.labels[query]), splat(target.values[query])
        shared_slack = splat(UNDERFLOW)
        for feature in jobs.features:
            own = splat(z_at(table, query, feature))
            shared_slack = shared_slack + slack_of(own, table.z_cap[feature])
        if patterns is not None:
            own = load(blocks.z, query)
            shared_slack = shared_slack + sum_of(slack_of(own, load(blocks.z_cap, 0)))
        lost = tried = splat(0.0)

        for s in range(len(ledger.done)):
            if ledger.done[s]:
                continue
            columns = jobs.columns[jobs.column_ends[s] : jobs.column_ends[s + 1]]
            stem, n_chunks = Stem(jobs.features, columns, jobs.removes), 0
            listing.begin(shells, table, cloud, stem, position)
            stamp, alive = stamp + 1, 0
            for job in range(jobs.job_ends[s], jobs.job_ends[s + 1]):
                active = load(ledger.sums, job * LIMBS) <= load(jobs.allowances, job)
                if not bits(active):
                    continue
                block = jobs.blocks[job]
                z_block = block if patterns is None else 0
                own = load(blocks.z, z_block * len(table.X) + query)
                cap, fill = load(blocks.z_cap, z_block), load(blocks.z_fill, z_block)
                slack = shared_slack + slack_of(own, cap)
                kind = _REMOVED if jobs.removes else _PLAIN if blocks.plain[z_block] else _MIXED
                z = blocks.z[z_block]

                kept, chunk, kth = 0, 0, voting.begin(ballot, active)
                limit = multiply_add(kth, widen, slack)
                while True:
                    if chunk == n_chunks:
                        n_chunks = listing.grow(shells, table, cloud, stem, greatest(limit))
                        if patterns is not None:
                            rows = shells.rows[chunk * CHUNK : n_chunks * CHUNK]
                            mix_rows(patterns, blocks, query, rows)
                    if patterns is not None:
                        nearest = _scan_patterns(ballot, kept, shells, chunk, patterns, block)
                    elif kind == _PLAIN:
                        nearest = _scan(ballot, kept, shells, chunk, z, own, cap, fill, _PLAIN)
                    elif kind == _MIXED:
                        nearest = _scan(ballot, kept, shells, chunk, z, own, cap, fill, _MIXED)
                    else:
                        nearest = _scan(ballot, kept, shells, chunk, z, own, cap, fill, _REMOVED)
                    kept, kth = voting.offer(ballot, kept, nearest, kth, limit)
                    limit = multiply_add(kth, widen, slack)
                    if not bits(limit > shells.reach[np.uint64(chunk)]):
                        break
                    chunk += 1

                rough = kth > lesser(load(blocks.exact_to, z_block), exact_to)
                limit = where(rough, limit, kth)
                count, total = voting.poll(ballot, kept, limit, target, label)
                doubt = voting.in_doubt(ballot, target, count, total, rough)
                if bits(doubt):
                    n_doubted = voting.list_doubted(ballot, kept, limit, doubt)
                    features = load(blocks.features, z_block)
                    _measure(table, ballot, n_doubted, query, stem, features, memo, stamp)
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
                    count, total = voting.poll(ballot, kept, limit, target, label)
                outcome, count = voting.verdict(ballot, kept, limit, target, count, total)
                lost = lost + charge(ledger.sums, job, target, value, outcome, count, active)
                tried = where(active, tried + 1, tried)
                alive |= bits(load(ledger.sums, job * LIMBS) <= load(jobs.allowances, job))
            ledger.done[s] = not alive
        if sum_of(tried):
            ledger.hardness[query] = (ledger.hardness[query] + sum_of(lost) / sum_of(tried)) / 2


@inlined
def _scan(
    ballot: Ballot,
    kept: int,
    shells: Shells,
    chunk: int,
    z: Any,
    own: Lanes,
    cap: Lanes,
    fill: Lanes,
    kind: int,
) -> Lanes:
    """Write a chunk's distances to the ballot, and return their minimum. `kind` is a constant."""
    nearest = splat(np.float32(np.inf))
    for i in range(CHUNK):
        at = np.uint64(chunk * CHUNK + i)
        row = ballot.rows[np.uint64(kept + i)] = shells.rows[at]
        near, difference = splat(shells.near[at]), load(z, row) - own
        if kind == _REMOVED:
            # Where the largest term is the one removed, this difference is exactly 0.
            distance = near + (shells.largest[at] - term(difference, cap, fill))
        else:
            distance = plus_term(near, difference, cap, fill, kind == _PLAIN)
        store(ballot.found, kept + i, distance)
        nearest = lesser(nearest, distance) if i else distance
    return nearest


@inlined
def _scan_patterns(
    ballot: Ballot, kept: int, shells: Shells, chunk: int, patterns: Patterns, block: int
) -> Lanes:
    nearest, mixed = splat(np.float32(np.inf)), patterns.mixed[block]
    for i in range(CHUNK):
        at = np.uint64(chunk * CHUNK + i)
        row = ballot.rows[np.uint64(kept + i)] = shells.rows[at]
        distance = load(mixed, row) + shells.near[at]
        store(ballot.found, kept + i, distance)
        nearest = lesser(nearest, distance) if i else distance
    return nearest


@inlined
def _measure(
    table: Table,
    ballot: Ballot,
    n_doubted: int,
    query: int,
    stem: Stem,
    features: Lanes,
    memo: Memo,
    stamp: int,
) -> None:
    """For each doubted row, put the lanes' float64 terms in `exact` and the stem's in the memo."""
    own, divisor = gather(table.X[query], features, 1), gather(table.divisor, features, 1)
    cap, fill = gather(table.cap, features, 1), gather(table.fill, features, 1)
    for index in range(n_doubted):
        other = ballot.rows[ballot.doubted[index]]
        difference = own - gather(table.X[other], features, 1)
        store(ballot.exact, index, term(difference / divisor, cap, fill))
        if memo.stamps[other] != stamp:
            near = largest = 0.0
            for column in stem.columns:
                part = exact_term(table, query, other, stem.features[column])
                if stem.removes:
                    part, largest = min(part, largest), max(part, largest)
                near += part
            memo.stamps[other], memo.near[other], memo.largest[other] = stamp, near, largest
