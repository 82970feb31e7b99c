"""Scoring the children of one subset, with whichever kernel suits the shape of the work."""

import numpy as np
from statesearch.evaluators.knn.blocks import Blocks, blocks_of
from statesearch.evaluators.knn.fan import Jobs, Ledger, run_jobs
from statesearch.evaluators.knn.lanes import WIDTH
from statesearch.evaluators.knn.losses import LIMBS
from statesearch.evaluators.knn.subsets import score_subsets
from statesearch.evaluators.knn.table import Features
from statesearch.evaluators.knn.workspace import MOST_JOBS_PER_STEM, Workspace

from statesearch.evaluators.knn import losses, pool
from statesearch.evaluators.knn.survey import Floats

_FEWEST_FOR_A_FAN = 3
_MOST_ROWS_UNSORTED = 256  # Up to here, a scan of all rows beats sorting each column.
_CACHED_VECTORS = 1 << 13  # A task's blocks should fit in the second-level cache.
_FEWEST_BLOCKS = 32  # Each task finds the stem's distances again.
_VECTORS_WORTH_A_COPY = 512


def score_children(
    space: Workspace, base: Features, features: Features, removes: bool, n_threads: int
) -> Floats:
    """The score of `base`, which is ascending, with each feature added or removed."""
    size = len(base) - 1 if removes else len(base) + 1
    if len(features) < _FEWEST_FOR_A_FAN or (size == 1 and space.n_rows > _MOST_ROWS_UNSORTED):
        return _one_by_one(space, base, features, removes, n_threads)
    scores, unsure = _as_a_fan(space, base, features, removes, n_threads)
    if unsure.any():
        scores[unsure > 0] = _one_by_one(space, base, features[unsure > 0], removes, n_threads)
    return scores


def _one_by_one(
    space: Workspace, base: Features, features: Features, removes: bool, n_threads: int
) -> Floats:
    bases = np.broadcast_to(base, (len(features), len(base)))
    if removes:
        children = bases[bases != features[:, None]]
    else:
        children = np.sort(np.column_stack([bases, features])).ravel()
    ends = np.arange(len(features) + 1) * (len(children) // len(features))
    return score_subsets(space, children, ends, n_threads)


def _as_a_fan(
    space: Workspace, base: Features, features: Features, removes: bool, n_threads: int
) -> tuple[Floats, Floats]:
    n_rows = space.n_rows
    blocks, lanes = _arrange(space, features)
    allowances = np.full((len(blocks.z), WIDTH), -1.0)
    allowances.put(lanes, np.inf)
    # A removal's bound leaves out the largest term, which may be the key's.
    cloud = space.cloud(base, -1 if removes else space.key(base), 0, n_rows)
    columns, column_ends = np.arange(len(base)), np.array([0, len(base)])

    first_block, last_block = int(lanes.min()) // WIDTH, int(lanes.max()) // WIDTH + 1
    n_blocks = last_block - first_block
    at_once = min(max(_FEWEST_BLOCKS, _CACHED_VECTORS // n_rows), MOST_JOBS_PER_STEM)
    spans = pool.cut(n_blocks, -(-n_blocks // at_once))
    work_of_all = n_rows**2 * (len(features) * (2 + space.problem.k) + len(base)) / WIDTH
    rows = pool.cut(n_rows, -(-pool.n_tasks(work_of_all, n_threads) // len(spans)))
    found: list[tuple[slice, Ledger]] = []

    def work(task: tuple[tuple[int, int], tuple[int, int]]) -> None:
        first, last = first_block + task[0][0], first_block + task[0][1]
        own = (np.array([0, last - first]), np.arange(first, last), allowances[first:last])
        jobs = Jobs(base, removes, columns, column_ends, *own)
        ledger = new_ledger(1, last - first, np.zeros(n_rows))
        arrays = (space.table, space.target, cloud, blocks, None, jobs, ledger)
        run_jobs(*arrays, space.positions[slice(*task[1])], *space.scratch)
        found.append((slice(first, last), ledger))

    pool.share(work, [(span, some) for span in spans for some in rows], n_threads, run_jobs)
    total = new_ledger(1, len(blocks.z), space.hardness)
    for span, ledger in found:
        total.sums[span] += ledger.sums
        total.unsure[span] += ledger.unsure
    limbs = total.sums.transpose(1, 0, 2).reshape(LIMBS, -1).take(lanes, axis=1)
    return losses.scores(*limbs, space.target), total.unsure.take(lanes)


def new_ledger(n_stems, n_jobs, hardness):
    return Ledger(
        np.zeros((n_jobs, LIMBS, WIDTH)),
        np.zeros((n_jobs, WIDTH)),
        np.zeros(n_stems, bool),
        hardness,
    )


def _arrange(space: Workspace, features: Features) -> tuple[Blocks, Features]:
    """The blocks to use, and each feature's lane: its own, unless too many would then be idle."""
    needed = -(-len(features) // WIDTH)
    spare = np.count_nonzero(np.bincount(features // WIDTH)) - needed
    if 4 * spare > needed and spare * space.n_rows > _VECTORS_WORTH_A_COPY:
        return blocks_of(space.table, features), np.arange(len(features))
    return space.blocks, features
