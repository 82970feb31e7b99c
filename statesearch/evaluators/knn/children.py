"""Scoring the children of one subset, with whichever kernel suits the shape of the work."""

import numpy as np
from numpy.typing import NDArray
from statesearch.evaluators.knn.crowds import count_twins, find_crowds
from statesearch.evaluators.knn.runs import score_alone

from statesearch.evaluators.knn import pool
from statesearch.evaluators.knn.blocks import Blocks, blocks_of
from statesearch.evaluators.knn.fan import NONE_COUNTED, Jobs, Ledger, new_ledger, run_jobs
from statesearch.evaluators.knn.lanes import WIDTH
from statesearch.evaluators.knn.losses import read_scores
from statesearch.evaluators.knn.subsets import score_subsets
from statesearch.evaluators.knn.survey import Floats
from statesearch.evaluators.knn.table import Features
from statesearch.evaluators.knn.workspace import MOST_JOBS_PER_STEM, Workspace

_FEWEST_FOR_A_FAN = 3
_FEWEST_PAIRS_FOR_SHORTCUTS = 1 << 21  # With fewer, they save less than they take to load.
_MOST_RUNNING_COUNTS = 1 << 22  # Rows times classes.
_CACHED_VECTORS = 1 << 13  # A task's blocks should fit in the second-level cache.
_FEWEST_BLOCKS = 32  # Each task finds the stem's distances again.
_VECTORS_WORTH_A_COPY = 512
_NO_HARDNESS = np.empty(0)


def score_children(
    space: Workspace, base: Features, features: Features, removes: bool, n_threads: int
) -> Floats:
    """The score of `base`, which is ascending, with each feature added or removed."""
    is_large = space.n_rows**2 * len(features) >= _FEWEST_PAIRS_FOR_SHORTCUTS
    if not len(base) and is_large:
        return _first_step(space, features, n_threads)
    return _with_a_base(space, base, features, removes, is_large, n_threads)


def _with_a_base(
    space: Workspace,
    base: Features,
    features: Features,
    removes: bool,
    is_large: bool,
    n_threads: int,
) -> Floats:
    if len(features) < _FEWEST_FOR_A_FAN:
        return _one_by_one(space, base, features, removes, n_threads)
    scores, unsure = _as_a_fan(space, base, features, removes, is_large, n_threads)
    if unsure.any():
        scores[unsure > 0] = _one_by_one(space, base, features[unsure > 0], removes, n_threads)
    return scores


def _first_step(space: Workspace, features: Features, n_threads: int) -> Floats:
    """Sorting finds the neighbours on one feature; for categories, a fan counts them."""
    scores, table, no_base = np.empty(len(features)), space.table, features[:0]
    ordered = table.plain[features]
    if space.has_groups or space.n_rows * space.target.n_classes > _MOST_RUNNING_COUNTS:
        ordered = ordered & (table.cap[features] > 0)
        scores[ordered] = _one_by_one(space, no_base, features[ordered], False, n_threads)
    else:
        scores[ordered] = _by_runs(space, features[ordered], n_threads)
    scores[~ordered] = _with_a_base(space, no_base, features[~ordered], False, True, n_threads)
    return scores


def _by_runs(space: Workspace, features: Features, n_threads: int) -> Floats:
    scores = np.empty(len(features))

    def work(task: tuple[int, int]) -> None:
        own = features[slice(*task)]
        columns, divisors = space.table.X.T[own], space.table.divisor[own]
        scores[slice(*task)] = score_alone(columns, divisors, space.target, space.problem.k)

    cells = space.n_rows * len(features)
    work_of_all = cells * (60 + 4 * (space.problem.k + space.target.n_classes))
    n_tasks = max(pool.n_tasks(work_of_all, n_threads), cells >> 16)
    pool.share(work, pool.cut(len(features), n_tasks), n_threads)
    return scores


def _one_by_one(
    space: Workspace, base: Features, features: Features, removes: bool, n_threads: int
) -> Floats:
    if not len(features):
        return np.empty(0)
    bases = np.broadcast_to(base, (len(features), len(base)))
    if removes:
        children = bases[bases != features[:, None]]
    else:
        children = np.sort(np.column_stack([bases, features])).ravel()
    ends = np.arange(len(features) + 1) * (len(children) // len(features))
    return score_subsets(space, children, ends, n_threads)


def _as_a_fan(
    space: Workspace,
    base: Features,
    features: Features,
    removes: bool,
    is_large: bool,
    n_threads: int,
) -> tuple[Floats, Floats]:
    """The scores, and where they are unsure."""
    n_rows = space.n_rows
    blocks, first_block, lanes = _arrange(space, features)
    n_blocks = int(lanes.max()) // WIDTH + 1
    allowances = np.full((n_blocks, WIDTH), -1.0)
    allowances.put(lanes, np.inf)
    total, counted = new_ledger(1, n_blocks, _NO_HARDNESS), NONE_COUNTED
    if is_large and not removes and space.may_crowd[base].all():
        counted = _count_crowds(space, base, blocks, first_block, total.sums, n_threads)
    # A removal's bound leaves out the largest term, which may be the key's.
    cloud = space.cloud(base, -1 if removes else space.key(base), 0, n_rows)
    stem = (base, removes, np.arange(len(base)), np.array([0, len(base)]))

    at_once = min(max(_FEWEST_BLOCKS, _CACHED_VECTORS // n_rows), MOST_JOBS_PER_STEM)
    spans = pool.cut(n_blocks, -(-n_blocks // at_once))
    work_of_all = n_rows**2 * (len(features) * (2 + space.problem.k) + len(base)) / WIDTH
    rows = pool.cut(n_rows, -(-pool.n_tasks(work_of_all, n_threads) // len(spans)))
    tasks = [(slice(*span), slice(*some)) for span in spans for some in rows]
    found: list[tuple[slice, Ledger]] = []

    def work(task: tuple[slice, slice]) -> None:
        span, some = task
        own = np.arange(first_block + span.start, first_block + span.stop)
        jobs = Jobs(*stem, np.array([0, len(own)]), own, allowances[span], counted[span])
        ledger = total if len(tasks) == 1 else new_ledger(1, len(own), _NO_HARDNESS)
        arrays = (space.table, space.target, cloud, blocks, None, jobs, ledger)
        run_jobs(*arrays, space.positions[some], *space.scratch)
        if ledger is not total:
            found.append((span, ledger))

    pool.share(work, tasks, n_threads)
    for span, ledger in found:
        total.sums[span] += ledger.sums
        total.unsure[span] += ledger.unsure
    scores = np.empty(len(features))
    read_scores(total.sums, lanes, space.target, scores)
    return scores, total.unsure.take(lanes)


def _count_crowds(
    space: Workspace, base: Features, blocks: Blocks, first_block: int, sums: Floats, n_threads: int
) -> NDArray[np.uint16]:
    rows, ends = find_crowds(space.table, base)
    if not len(rows):
        return NONE_COUNTED
    counted = np.zeros((len(sums), space.n_rows), np.uint16)

    def work(task: tuple[int, int]) -> None:
        ballot, span = space.scratch.ballot, slice(*task)
        arrays = (space.table, space.target, space.problem.k, rows, ends, blocks)
        scratch = (ballot.votes, ballot.rows)
        count_twins(*arrays, first_block + span.start, *scratch, sums[span], counted[span])

    work_of_all = len(rows) * len(sums) * (300 + 10 * space.target.n_classes)
    pool.share(work, pool.cut(len(sums), pool.n_tasks(work_of_all, n_threads)), n_threads)
    return counted


def _arrange(space: Workspace, features: Features) -> tuple[Blocks, int, Features]:
    """The blocks to use, the first of them, and each feature's lane, counted from there.

    The features stay in their own lanes, unless too many others would then be idle.
    """
    needed = -(-len(features) // WIDTH)
    (touched,) = np.bincount(features // WIDTH).nonzero()
    spare = len(touched) - needed
    if 4 * spare > needed and spare * space.n_rows > _VECTORS_WORTH_A_COPY:
        return blocks_of(space.table, features), 0, np.arange(len(features))
    first_block = int(touched[0])
    return space.blocks, first_block, features - first_block * WIDTH
